package app

import (
	"bytes"
	"context"
	"os"
	"reflect"
	"time"

	"outrigger/sidecar/internal/server/call"
)

const pollEvery = 500 * time.Millisecond

// watchConfig hands changed tenants to the dispatcher until ctx ends. It compares the file's bytes,
// which also sees the swapped links of a Kubernetes volume.
func watchConfig(ctx context.Context, options Options, dispatcher *call.Dispatcher) {
	if options.Config.File == "" {
		<-ctx.Done()
		return
	}
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	var applied, previous []byte
	current := options.Config
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		content, err := os.ReadFile(current.File)
		// A file counts once it has held still, so that one caught in mid-write removes no tenant.
		settled := err == nil && bytes.Equal(content, previous)
		previous = content
		if !settled || bytes.Equal(content, applied) {
			continue
		}
		applied = content
		next, err := options.Reload()
		if err != nil {
			options.Log.Error("the changed config file is not used", "error", err)
			continue
		}
		if !reflect.DeepEqual(next.Tenants, current.Tenants) {
			current.Tenants = next.Tenants
			dispatcher.Reconfigure(next.Tenants, next.Fault)
			options.Log.Info("reloaded the tenants", "file", current.File, "tenants", len(next.Tenants)-1)
		}
		// Reload itself has applied the log level.
		current.LogLevel = next.LogLevel
		if !reflect.DeepEqual(next, current) {
			options.Log.Warn("the config file has changes that take a restart", "file", current.File)
		}
	}
}
