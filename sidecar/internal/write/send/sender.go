// Package send takes a sealed batch to ClickHouse. One loop freezes its rows, makes an attempt, judges
// that, and then lands, repeats, divides or fails them. Its rule: never lose, never double in silence.
package send

import (
	"context"
	"log/slog"
	"time"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/metrics"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/write/batch"
	"outrigger/sidecar/internal/write/ledger"
)

// A Server is a destination's ClickHouse. Each method is one attempt or one question.
type Server interface {
	// AddressesInTurn begins with the address to try first, which Avoid changes.
	AddressesInTurn() []string
	Avoid(address string)
	Insert(ctx context.Context, address string, frozen *rows.Frozen) (clickhouse.Report, error)
	Counters(ctx context.Context, address string, sites []schema.Site) (clickhouse.Counters, error)
	AwaitParts(ctx context.Context, address string, sites []schema.Site) (bool, error)
	Describe(ctx context.Context, table string) (*schema.Schema, error)
	Measure(ctx context.Context, table *schema.Schema, sample *rows.Frozen) (int, error)
}

// Options are what a Sender is made of.
type Options struct {
	Server      Server
	Destination ledger.Destination
	// Settings returns those of an insert into a table, given its calls' own.
	Settings func(table string, own map[string]string) map[string]string
	// Slots are shared by all senders, since several tenants may use one server.
	Slots      *Slots
	MaxInserts int
	// RetryFor bounds the attempts at one frozen batch.
	RetryFor time.Duration
	// Current reports whether the settings still name this destination. Only then does a batch with
	// queued rows outlast RetryFor.
	Current func() bool
	// Spawn runs work in the background, until its context ends.
	Spawn   func(work func(context.Context))
	Ledger  *ledger.Ledger
	Metrics *metrics.Recorder
	Log     *slog.Logger
}

// A Sender sends batches to one destination. It is safe for concurrent use.
type Sender struct {
	options   Options
	baselines *baselines
}

// New returns a Sender.
func New(options Options) *Sender {
	return &Sender{options: options, baselines: &baselines{server: options.Server, spawn: options.Spawn, gauges: map[string]*gauge{}}}
}

// Send returns when each row of the batch is settled or given back, or when ctx ends. What is frozen
// by then stays in the state directory, for the next sidecar.
func (s *Sender) Send(ctx context.Context, sealed *batch.Batch) {
	size := s.fit(ctx, sealed)
	if len(sealed.Ranges) == 0 {
		return
	}
	l := &loop{sender: s, sealed: sealed, table: sealed.Model.Schema().Name, trigger: string(sealed.Trigger)}
	l.jobs = []*job{{ranges: sealed.Ranges, size: size}}
	l.run(ctx)
}

// Finish sends a batch that an earlier sidecar froze. If that fails, its keys are free again, and a
// client's resend brings the rows anew.
func (s *Sender) Finish(ctx context.Context, frozen *ledger.Batch) {
	l := &loop{sender: s, table: frozen.Manifest.Frozen.Target.Table, trigger: "restart"}
	l.jobs = []*job{{frozen: frozen, history: frozen.Attempt, began: time.Now()}}
	l.run(ctx)
}
