// Package write gets rows into ClickHouse. It keeps the destinations and the schemas of their tables,
// and joins each table's batcher to its destination's sender.
package write

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/metrics"
	"outrigger/sidecar/internal/write/ledger"
	"outrigger/sidecar/internal/write/send"
)

// Options are what a Writer is made of.
type Options struct {
	// Connect must do no I/O.
	Connect  func(clickhouse.Options) (Server, error)
	RetryFor time.Duration
	Ledger   *ledger.Ledger
	Metrics  *metrics.Recorder
	Log      *slog.Logger
}

// A Writer owns the goroutines that talk to ClickHouse.
type Writer struct {
	options Options
	slots   send.Slots

	ctx  context.Context
	stop context.CancelFunc
	// starting keeps a goroutine from being added while Close waits.
	starting   sync.RWMutex
	goroutines sync.WaitGroup
}

// New returns a Writer.
func New(options Options) *Writer {
	w := &Writer{options: options}
	w.ctx, w.stop = context.WithCancel(context.Background())
	return w
}

// Close interrupts all inserts and queries. Frozen batches stay in the state directory.
func (w *Writer) Close() {
	w.starting.Lock()
	w.stop()
	w.starting.Unlock()
	w.goroutines.Wait()
}

// spawn runs work in the background, unless the writer is closed.
func (w *Writer) spawn(work func(context.Context)) {
	w.starting.RLock()
	defer w.starting.RUnlock()
	if w.ctx.Err() == nil {
		w.goroutines.Go(func() { work(w.ctx) })
	}
}

// A Destination is where a tenant's rows go.
type Destination struct {
	writer *Writer
	name   string
	tenant config.Tenant
	// server and sender are nil for a tenant without a ClickHouse.
	server  Server
	sender  *send.Sender
	retired atomic.Bool
}

// Open returns a tenant's destination. It does no I/O.
func (w *Writer) Open(name string, tenant config.Tenant) (*Destination, error) {
	d := &Destination{writer: w, name: name, tenant: tenant}
	login := tenant.ClickHouse
	if login.URL == "" {
		return d, nil
	}
	server, err := w.options.Connect(login)
	if err != nil {
		return nil, err
	}
	d.server = server
	d.sender = send.New(send.Options{
		Server: server, Slots: &w.slots, MaxInserts: tenant.MaxInserts, RetryFor: w.options.RetryFor,
		Current: func() bool { return !d.retired.Load() }, Spawn: w.spawn, Settings: tenant.InsertSettings.For,
		Ledger: w.options.Ledger, Metrics: w.options.Metrics, Log: w.options.Log,
		Destination: ledger.Destination{
			Tenant: name, URL: server.Destination(),
			PasswordFile: login.PasswordFile, TokenFile: login.TokenFile,
			CAFile: login.CAFile, CertFile: login.CertFile, KeyFile: login.KeyFile,
		},
	})
	return d, nil
}

// Retire says that the tenant's settings have changed, so that no batch waits for this destination for ever.
func (d *Destination) Retire() { d.retired.Store(true) }

// TakesInserts reports whether the tenant has a ClickHouse.
func (d *Destination) TakesInserts() bool { return d.server != nil }

// Close closes the destination's connections as they fall idle. It does not block.
func (d *Destination) Close() {
	if d.server != nil {
		d.server.Close()
	}
}
