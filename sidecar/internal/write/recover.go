package write

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/write/ledger"
)

// Recover sends a batch of an earlier sidecar to the destination that it was frozen for, and calls
// done when that has ended one way or another.
func (w *Writer) Recover(frozen *ledger.Batch, tenants map[string]config.Tenant, done func()) {
	w.spawn(func(ctx context.Context) {
		to := frozen.Manifest.Destination
		settings, current := settingsFor(to, tenants)
		destination, err := w.Open(to.Tenant, settings)
		if err != nil {
			w.options.Log.Error("cannot finish a batch from before the restart; a resend of its rows will be maybeDuplicated",
				"destination", to.URL, "error", errors.Join(err, frozen.Drop(true)))
		} else {
			destination.retired.Store(!current)
			destination.sender.Finish(ctx, frozen)
			destination.Close()
		}
		if ctx.Err() == nil {
			done()
		}
	})
}

// settingsFor finds the login for a frozen batch, whose file holds none. A password or token goes only to
// an address that it was set for. current means that some tenant still has that address.
func settingsFor(to ledger.Destination, tenants map[string]config.Tenant) (settings config.Tenant, current bool) {
	// The batch's own tenant comes first, and any other serves if it has the same user on that server.
	for _, name := range append([]string{to.Tenant}, slices.Sorted(maps.Keys(tenants))...) {
		tenant := tenants[name]
		if login, reaches := tenant.ClickHouse.Reaching(to.URL); reaches {
			tenant.ClickHouse = login
			return tenant, true
		}
	}

	tenant, known := tenants[to.Tenant]
	if !known {
		tenant = config.Default().Tenants[""]
	}
	tenant.ClickHouse = clickhouse.Options{
		URL: to.URL, PasswordFile: unlessReused(to.PasswordFile, tenants), TokenFile: unlessReused(to.TokenFile, tenants),
		CAFile: to.CAFile, CertFile: to.CertFile, KeyFile: to.KeyFile,
		StreamedInserts: tenant.ClickHouse.StreamedInserts,
	}
	return tenant, false
}

// unlessReused returns the path of a secret, or "" if that file now holds the secret of another server.
func unlessReused(path string, tenants map[string]config.Tenant) string {
	for _, tenant := range tenants {
		if sameFile(tenant.ClickHouse.PasswordFile, path) || sameFile(tenant.ClickHouse.TokenFile, path) {
			return ""
		}
	}
	return path
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return a == b || (firstErr == nil && secondErr == nil && os.SameFile(first, second))
}
