package batch

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/catalog"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/delivery"
	"outrigger/sidecar/internal/metrics"
	"outrigger/sidecar/internal/write/ledger"
)

// An Outlet is where a tenant's batches go.
type Outlet struct {
	// Context ends when the process must stop, and Shipping counts the goroutines that heed it.
	Context     context.Context
	Shipping    *sync.WaitGroup
	Destination ledger.Destination
	Client      *clickhouse.Client
	Courier     *delivery.Courier
	Ledger      *ledger.Ledger
	Metrics     *metrics.Recorder
	Log         *slog.Logger
}

// deliver takes a spooled batch to its verdict and records that in the ledger. When the process is
// stopping, the batch stays for the next one.
func (o *Outlet) deliver(job delivery.Job) delivery.Outcome {
	name, setback := job.Batch.Frozen.Target.Table, job.Setback
	job.Setback = func(err error, mayBeWritten bool, next time.Time) bool {
		o.Metrics.Retry(o.Destination.Tenant, name)
		o.Log.Warn("an insert failed and will be retried", "tenant", o.Destination.Tenant, "table", name, "error", err)
		return setback(err, mayBeWritten, next)
	}
	outcome := o.Courier.Deliver(o.Context, job)
	var err error
	switch {
	case outcome.Landed:
		job.Batch.Land(outcome.Doubt)
		if outcome.Doubt {
			o.Log.Warn("a batch may be stored twice", "tenant", o.Destination.Tenant, "table", name, "rows", job.Batch.Frozen.Rows)
		}
	case o.Context.Err() != nil:
		err = job.Batch.Leave()
	default:
		err = job.Batch.Drop(outcome.Doubt)
	}
	if err != nil {
		o.Log.Error("cannot update the state directory", "error", err)
		outcome.Doubt = true
	}
	return outcome
}

// Finish delivers a batch that an earlier sidecar froze. If that fails, its keys are free again, and
// a client's resend brings the rows anew.
func (o *Outlet) Finish(spooled *ledger.Batch) {
	began, name := time.Now(), spooled.Frozen.Target.Table
	outcome := o.deliver(delivery.Job{
		Batch:   spooled,
		Backoff: &delivery.Backoff{},
		Schema:  func(ctx context.Context) (*schema.Schema, error) { return catalog.New(o.Client).Describe(ctx, name) },
		Setback: func(error, bool, time.Time) bool { return true },
	})
	if outcome.Landed {
		o.Metrics.Batch(metrics.Batch{
			Tenant: o.Destination.Tenant, Table: name, Trigger: "restart", Rows: spooled.Frozen.Rows, Duration: time.Since(began),
			Bytes: outcome.Report.Bytes, CompactParts: outcome.Report.CompactParts, WideParts: outcome.Report.WideParts, MaybeDuplicated: outcome.Doubt,
		})
	}
	if outcome.Err != nil && o.Context.Err() == nil {
		o.report(name, delivery.Explain(outcome.Err, false))
	}
}

func (o *Outlet) report(table string, err *protocol.Error) {
	o.Metrics.BatchFailed(o.Destination.Tenant, table, err.Code)
	o.Log.Warn("an insert failed", "tenant", o.Destination.Tenant, "table", table, "code", err.Code, "error", err)
}
