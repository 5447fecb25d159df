// Package delivery sends a frozen batch until it has a verdict, and settles the attempts that
// ClickHouse leaves open. Its rule: never lose, never double in silence.
package delivery

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/write/ledger"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = 2 * time.Second
	// loyalty is how long a batch that may be written waits for the server that may have it.
	loyalty = 5 * time.Second
	// Uptime comes in whole seconds, so a server that is under a second old at an attempt could not be
	// told from its successor. It gets its first insert youthMargin after that.
	youthMargin = 300 * time.Millisecond
	// witnessLife is how long a server's count of parts serves as the count before an attempt.
	witnessLife = 10 * time.Second
)

// A Courier delivers to one destination. It is safe for concurrent use.
type Courier struct {
	client   *clickhouse.Client
	retryFor time.Duration

	mu        sync.Mutex
	preferred int // of the client's addresses
	witnesses map[witnessKey]testimony
}

type witnessKey struct{ address, cluster string }

type testimony struct {
	partsWritten int64
	at           time.Time
}

// NewCourier returns a Courier that retries a batch for at most retryFor.
func NewCourier(client *clickhouse.Client, retryFor time.Duration) *Courier {
	return &Courier{client: client, retryFor: retryFor, witnesses: map[witnessKey]testimony{}}
}

// A Job is one batch to deliver.
type Job struct {
	Batch   *ledger.Batch
	Backoff *Backoff
	// Schema describes the batch's table.
	Schema func(context.Context) (*schema.Schema, error)
	// Setback hears of each failed attempt that would be followed by another at next. Unless the
	// batch may be written, it can return false to have it back instead.
	Setback func(err error, mayBeWritten bool, next time.Time) bool
}

// An Outcome is the verdict on a batch.
type Outcome struct {
	// Landed means that the table holds the rows. Err can be set all the same, if a view refused them.
	Landed bool
	// Doubt means that a landed batch may be stored twice, or that any other may be stored.
	Doubt bool
	// Duplicate means that the server knew the caller's token from another insert.
	Duplicate bool
	Report    clickhouse.Report
	Err       error
}

// Deliver returns when the batch has a verdict, which it has not recorded, or when ctx ends.
func (c *Courier) Deliver(ctx context.Context, job Job) Outcome {
	trip := trip{Courier: c, Job: job, attempt: job.Batch.Attempt}
	for began := time.Now(); ; {
		outcome, final := trip.try(ctx)
		if final || ctx.Err() != nil {
			return outcome
		}
		next := job.Backoff.extend()
		goOn := job.Setback(outcome.Err, outcome.Doubt, next) || outcome.Doubt
		if !goOn || next.Sub(began) > c.retryFor || job.Backoff.Wait(ctx) != nil {
			return outcome
		}
	}
}

// A Backoff spaces the attempts at some rows, also when they are frozen anew. Its zero value is ready.
type Backoff struct {
	pause time.Duration
	next  time.Time
}

func (b *Backoff) extend() time.Time {
	b.pause = min(max(2*b.pause, firstPause), longestPause)
	b.next = time.Now().Add(b.pause/2 + rand.N(b.pause/2))
	return b.next
}

// Wait returns when the next attempt is due.
func (b *Backoff) Wait(ctx context.Context) error { return sleep(ctx, time.Until(b.next)) }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Courier) preferredAddress() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.client.Addresses()[c.preferred]
}

// avoid moves later attempts on from an address that has failed.
func (c *Courier) avoid(address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if addresses := c.client.Addresses(); addresses[c.preferred] == address {
		c.preferred = (c.preferred + 1) % len(addresses)
	}
	clear(c.witnesses)
}

// partsBefore returns a count of the server's parts from before now, or -1.
func (c *Courier) partsBefore(ctx context.Context, address, cluster string) (int64, error) {
	key := witnessKey{address, cluster}
	c.mu.Lock()
	known := c.witnesses[key]
	c.mu.Unlock()
	if time.Since(known.at) < witnessLife {
		return known.partsWritten, nil
	}
	witness, err := c.witness(ctx, address, cluster)
	for began := time.Now(); err == nil && witness.Complete && witness.Uptime == 0 && time.Since(began) < 2*time.Second && sleep(ctx, youthMargin/3) == nil; {
		witness, err = c.witness(ctx, address, cluster)
	}
	if err == nil && witness.Uptime == time.Second {
		err = sleep(ctx, youthMargin)
	}
	if err != nil {
		return 0, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.witnesses[key] = testimony{witness.PartsWritten, time.Now()}
	return witness.PartsWritten, nil
}

// witness takes a refusal for an incomplete answer. The insert may be allowed where this query is not,
// and otherwise has the better message.
func (c *Courier) witness(ctx context.Context, address, cluster string) (clickhouse.Counters, error) {
	witness, err := c.client.Counters(ctx, address, cluster)
	if fault, ok := errors.AsType[*clickhouse.Error](err); ok && fault.Class == clickhouse.Setup {
		return clickhouse.Counters{PartsWritten: -1}, nil
	}
	return witness, err
}
