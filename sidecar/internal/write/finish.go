package write

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/rows/mapping"
)

const (
	// finishEvery is how often built-in tables that are in use are checked for missing parts.
	finishEvery = time.Minute
	// viewPatience is how long the first calls wait for a missing view, which would never see their rows.
	viewPatience = 2 * time.Second
)

// A finisher paces the work on a target's half-created tables.
type finisher struct {
	// began belongs to the one goroutine that reads the schemas.
	began time.Time
	// denied means that the user may not create, so the tables are an operator's business.
	denied atomic.Bool
}

// finishTables has whatever the built-in tables lack created in the background. No failure of that
// reaches a call. It reports whether it has waited, so that the schemas may have changed.
func (t *Target) finishTables(tables []mapping.Table) (waited bool) {
	f := &t.finisher
	if t.options.ReadOnly || !t.destination.tenant.CreateTables || f.denied.Load() || time.Since(f.began) < finishEvery {
		return false
	}
	isFirst := f.began.IsZero()
	f.began = time.Now()
	done := make(chan struct{})
	t.destination.writer.spawn(func(ctx context.Context) {
		defer close(done)
		ctx, cancel := context.WithTimeout(ctx, finishEvery)
		defer cancel()
		for _, table := range tables {
			if table.Mapping.Builtin != nil && !t.finishTable(ctx, table) {
				return
			}
		}
	})
	if !isFirst || !slices.ContainsFunc(tables, mayLackView) {
		return false
	}
	select {
	case <-done:
	case <-time.After(viewPatience):
	}
	return true
}

// finishTable reports whether the next table is worth a try.
func (t *Target) finishTable(ctx context.Context, table mapping.Table) bool {
	d := t.destination
	err := d.server.Finish(ctx, table.Mapping, table.Schema)
	log := d.writer.options.Log.With("tenant", d.name, "table", table.Mapping.Table, "error", err)
	switch {
	case err == nil:
		return true
	case clickhouse.MayNotCreate(err):
		t.finisher.denied.Store(true)
		log.Info("a built-in table seems to lack its view or a replica, which this user may not create")
	case clickhouse.IsRefusal(err):
		log.Warn("cannot create the view or the replica that a built-in table lacks")
		return true
	default:
		log.Debug("cannot check a built-in table at every address")
	}
	return false
}

// mayLackView also holds for a view whose target is missing, since that target remembers no tokens.
func mayLackView(table mapping.Table) bool {
	whole := table.Mapping.Schema()
	return whole != nil && whole.HasViews && (!table.Schema.HasViews || table.Schema.DedupWindow == 0)
}
