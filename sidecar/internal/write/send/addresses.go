package send

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"outrigger/sidecar/internal/clickhouse"
)

const (
	// Uptime comes in whole seconds, so a server that is under a second old at an attempt could not be
	// told from its successor. It gets its first insert uptimeMargin after it has minUptime.
	minUptime    = time.Second
	uptimeMargin = 300 * time.Millisecond
	// partCountLife is how long a server's count of parts serves as the count before an attempt.
	partCountLife = 10 * time.Second
)

// addresses knows which of a destination's servers to try next, and their counts of parts.
type addresses struct {
	server Server
	all    []string

	mu         sync.Mutex
	current    int
	partCounts map[countKey]partCount
}

type countKey struct{ address, cluster string }

type partCount struct {
	parts int64
	at    time.Time
}

func newAddresses(server Server) *addresses {
	return &addresses{server: server, all: server.Addresses(), partCounts: map[countKey]partCount{}}
}

func (s *addresses) has(address string) bool { return slices.Contains(s.all, address) }

func (s *addresses) preferred() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.all[s.current]
}

// avoid moves later attempts on from an address that has failed.
func (s *addresses) avoid(address string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all[s.current] == address {
		s.current = (s.current + 1) % len(s.all)
	}
	clear(s.partCounts)
}

// partsBefore returns a count of the server's parts from before now, or -1.
func (s *addresses) partsBefore(ctx context.Context, address, cluster string) (int64, error) {
	key := countKey{address, cluster}
	s.mu.Lock()
	known := s.partCounts[key]
	s.mu.Unlock()
	if time.Since(known.at) < partCountLife {
		return known.parts, nil
	}
	counters, err := s.countersOnceUp(ctx, address, cluster)
	if err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.partCounts[key] = partCount{counters.PartsWritten, time.Now()}
	return counters.PartsWritten, nil
}

// countersOnceUp waits for a server that has only just started.
func (s *addresses) countersOnceUp(ctx context.Context, address, cluster string) (clickhouse.Counters, error) {
	for began := time.Now(); ; {
		counters, err := s.counters(ctx, address, cluster)
		switch {
		case err != nil:
			return counters, err
		case counters.Uptime == minUptime:
			return counters, awaitUptime(ctx, uptimeMargin)
		case counters.Uptime > minUptime || !counters.Complete || time.Since(began) >= 2*minUptime:
			return counters, nil
		}
		if err := awaitUptime(ctx, uptimeMargin/3); err != nil {
			return counters, err
		}
	}
}

func awaitUptime(ctx context.Context, wait time.Duration) error {
	SleepUntil(ctx, time.Now().Add(wait))
	if ctx.Err() != nil {
		return &clickhouse.Error{Class: clickhouse.Transient, Cause: clickhouse.Transient, Message: "ClickHouse has only just started"}
	}
	return nil
}

// counters takes a refusal for an incomplete answer. The insert may be allowed where this query is not,
// and otherwise has the better message.
func (s *addresses) counters(ctx context.Context, address, cluster string) (clickhouse.Counters, error) {
	counters, err := s.server.Counters(ctx, address, cluster)
	if refusal, ok := errors.AsType[*clickhouse.Error](err); ok && refusal.Class == clickhouse.Setup {
		return clickhouse.Counters{PartsWritten: -1}, nil
	}
	return counters, err
}
