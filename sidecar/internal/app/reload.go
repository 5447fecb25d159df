package app

import (
	"context"
	"log/slog"
	"reflect"
	"time"

	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/metrics"
	"outrigger/sidecar/internal/server/call"
)

const (
	pollEvery = 500 * time.Millisecond
	// settleFor is how long a changed file must hold still. The start of a file that is being
	// rewritten can be valid by itself, and lack a tenant or a drop.
	settleFor = 3 * time.Second
	// remindEvery is how often a fault that lasts is logged again.
	remindEvery = time.Minute
)

// A reloader gives the running sidecar the changes of its config file, and reports their faults.
type reloader struct {
	live       *config.Live
	level      *slog.LevelVar
	dispatcher *call.Dispatcher
	held       *heldBatches
	recorder   *metrics.Recorder
	log        *slog.Logger

	// current is the settings in use.
	current config.Config
	// reportedAt is when the fault was last logged.
	reportedAt time.Time
}

// watch runs until ctx ends. It compares the file's bytes, which also sees the swapped links of a
// Kubernetes volume.
func (r *reloader) watch(ctx context.Context) {
	if r.current.File == "" && r.current.Fault == nil {
		<-ctx.Done()
		return
	}
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	seen := r.live.Content()
	var seenSince time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		content := config.ReadContent(r.current.File)
		if content != seen {
			seen = content
			seenSince = time.Now()
		} else if content != r.live.Content() && time.Since(seenSince) >= settleFor {
			r.apply(r.live.Update(content))
		}
		if time.Since(r.reportedAt) >= remindEvery {
			r.reportFault()
		}
	}
}

func (r *reloader) apply(next config.Config) {
	mended := r.current.Fault != nil && next.Fault == nil
	changed := !reflect.DeepEqual(next.Tenants, r.current.Tenants)
	r.current.Tenants = next.Tenants
	r.current.Fault = next.Fault
	r.current.LogLevel = next.LogLevel
	r.dispatcher.Reconfigure(next.Tenants, next.Fault)
	r.held.release(next)
	r.publish()
	if changed || mended {
		r.log.Info("reloaded the tenants", "file", next.File, "tenants", max(len(next.Tenants)-1, 0))
	}
	if next.Fault == nil && !reflect.DeepEqual(next, r.current) {
		r.log.Warn("the config file has changes that take a restart", "file", next.File)
	}
}

// publish shows the current settings to the log, the metrics and the next run.
func (r *reloader) publish() {
	_ = r.level.UnmarshalText([]byte(r.current.LogLevel)) // config has checked it
	r.recorder.SetConfigFault(r.current.Fault != nil)
	r.reportFault()
	if err := r.live.Keep(r.current.StateDir); err != nil {
		r.log.Warn("cannot keep a copy of the settings, so a restart with a fault in the file would refuse inserts", "error", err)
	}
}

func (r *reloader) reportFault() {
	if r.current.Fault == nil {
		return
	}
	r.reportedAt = time.Now()
	r.log.Error("the settings have a fault; tenants with last good settings use those, and the others are refused",
		"error", r.current.Fault, "tenantsServed", len(r.current.Tenants))
}
