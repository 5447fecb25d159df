// Package doctor checks a sidecar's surroundings, and says how to mend each fault that it finds.
// It changes nothing: its one insert into each table has no rows.
package doctor

import (
	"context"
	"io"
	"maps"
	"slices"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/config"
)

// Run prints its findings to out, and reports whether none of them is a failure. A failure stops
// calls or loses rows. A warning costs speed or certainty.
func Run(ctx context.Context, cfg config.Config, out io.Writer) (ok bool) {
	r := &report{out: out}
	r.section("Sidecar")
	if cfg.Fault != nil {
		r.fail(advise("correct the setting; a running sidecar reads a mended file by itself."), "The settings have a fault: %v.", cfg.Fault)
	}
	running := checkSocket(ctx, r, cfg.Socket)
	checkStateDir(r, cfg, running != nil)
	checkLimits(r, cfg, running)
	if running != nil {
		checkQueue(r, running.Queue)
	}
	pool := clickhouse.NewPool()
	defer pool.Close()
	for _, name := range slices.Sorted(maps.Keys(cfg.Tenants)) {
		checkTenant(ctx, r, pool, name, cfg, running)
	}
	r.summary()
	return r.failures == 0
}
