package send

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
)

const (
	// baselineLife is the age at which a baseline is read again, in the background.
	baselineLife = 10 * time.Second
	// baselineWait is how long inserts wait for one if there is none from the last minute. Then they go all the same.
	baselineWait, staleAfter = time.Second, time.Minute
	// readTries covers a connection that is cut under the query.
	readTries = 3
	// Uptime comes in whole seconds, so a server that is under a second old at an attempt could not be
	// told from its successor. It gets its first insert at this age.
	minUptime = 1300 * time.Millisecond
)

// A baseline is counters from before an attempt. Any earlier ones will do: they only overstate what has happened since.
type baseline struct {
	counters clickhouse.Counters
	// at is zero if there are none.
	at time.Time
}

// baselines keeps them fresh without holding up inserts.
type baselines struct {
	server Server
	spawn  func(func(context.Context))

	mu     sync.Mutex
	gauges map[string]*gauge
}

// A gauge is the baseline of some tables at one address.
type gauge struct {
	baseline baseline
	// askedAt is when the last reading began, and endedAt when one last had an answer or ran out of time.
	askedAt, endedAt time.Time
	// reading is nil unless it is being read.
	reading *reading
}

type reading struct {
	done chan struct{}
	// patienceEnds is when inserts stop waiting for it.
	patienceEnds time.Time
	err          error
}

// before returns the baseline for an insert that is about to start. With an error, the server would not take it.
func (b *baselines) before(ctx context.Context, address string, table *schema.Schema) (baseline, error) {
	g, running := b.refresh(address, table)
	if running != nil {
		select {
		case <-running.done:
			if running.err != nil {
				return baseline{}, running.err
			}
		case <-time.After(time.Until(running.patienceEnds)):
		case <-ctx.Done():
		}
	}
	b.mu.Lock()
	known := g.baseline
	b.mu.Unlock()
	if age := known.counters.Uptime + time.Since(known.at); known.counters.Complete && age < minUptime {
		SleepUntil(ctx, time.Now().Add(minUptime-age))
	}
	return known, nil
}

// refresh starts a reading if one is due. It returns that reading only while the baseline is missing or stale.
func (b *baselines) refresh(address string, table *schema.Schema) (*gauge, *reading) {
	key := fmt.Sprint(address, table.Sites)
	b.mu.Lock()
	defer b.mu.Unlock()
	g := b.gauges[key]
	if g == nil {
		b.forgetUnused()
		g = &gauge{}
		b.gauges[key] = g
	}
	if g.reading == nil && time.Since(g.askedAt) > baselineLife {
		g.reading = &reading{done: make(chan struct{}), patienceEnds: time.Now().Add(baselineWait)}
		g.askedAt = time.Now()
		b.spawn(func(ctx context.Context) { b.read(ctx, g, address, table) })
	}
	if time.Since(g.endedAt) > staleAfter {
		return g, g.reading
	}
	return g, nil
}

func (b *baselines) forgetUnused() {
	for key, g := range b.gauges {
		if time.Since(g.askedAt) > time.Hour {
			delete(b.gauges, key)
		}
	}
}

func (b *baselines) read(ctx context.Context, g *gauge, address string, table *schema.Schema) {
	counters, err := readCounters(ctx, b.server, address, table)
	for tries := 1; tries < readTries && isCut(err); tries++ {
		counters, err = readCounters(ctx, b.server, address, table)
	}
	if errors.Is(err, clickhouse.ErrReadOnly) || errors.Is(err, clickhouse.ErrSilent) {
		b.server.Avoid(address)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case errors.Is(err, context.DeadlineExceeded):
	case err != nil:
		g.askedAt = time.Now().Add(-baselineLife)
	case g.baseline.at.IsZero() || !knowsLess(counters, g.baseline.counters):
		g.baseline = baseline{counters, time.Now()}
	}
	if err == nil || errors.Is(err, context.DeadlineExceeded) {
		g.endedAt = time.Now()
	}
	// After any other failure the insert may still get through.
	if errors.Is(err, clickhouse.ErrReadOnly) {
		g.reading.err = err
	}
	close(g.reading.done)
	g.reading = nil
}

func isCut(err error) bool {
	return err != nil && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, clickhouse.ErrSilent) && !errors.Is(err, clickhouse.ErrReadOnly)
}

// knowsLess reports whether newer counters lack something, as while a server of a cluster is down.
func knowsLess(newer, older clickhouse.Counters) bool {
	return (newer.PartsWritten < 0 && older.PartsWritten >= 0) || (newer.Replicas.Logs == 0 && older.Replicas.Logs != 0)
}

// doubt has the baselines read again, after a failure that may have been a restart.
func (b *baselines) doubt() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, g := range b.gauges {
		g.askedAt = time.Now().Add(-baselineLife)
	}
}

// readCounters takes a refusal for an incomplete answer. The insert may be allowed where this query is not,
// and otherwise has the better message.
func readCounters(ctx context.Context, server Server, address string, table *schema.Schema) (clickhouse.Counters, error) {
	counters, err := server.Counters(ctx, address, table.Sites)
	if refusal, ok := errors.AsType[*clickhouse.Error](err); ok && refusal.Class == clickhouse.Setup {
		return clickhouse.Counters{PartsWritten: -1}, nil
	}
	return counters, err
}
