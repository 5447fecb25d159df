package pipeline

import (
	"errors"
	"reflect"
	"slices"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/batch"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/delivery"
	"outrigger/sidecar/internal/write/ledger"
)

// A tenant is a destination in use. It is made by its first call, and closed with its last lane.
type tenant struct {
	name   string
	config config.Tenant
	// outlet is nil when the tenant has no server.
	outlet *batch.Outlet
	lanes  map[laneKey]*lane
	// held is the memory of its batched handoffs, and share the limit on that.
	held, share int
	starved     map[*lane]struct{}
}

func (p *Pipeline) tenantNamed(name string) (*tenant, error) {
	if t := p.tenants[name]; t != nil {
		return t, nil
	}
	settings, known := p.Config.Tenants[name]
	if !known {
		return nil, protocol.Errorf(protocol.Misconfigured, "the config file has no tenant %q", name)
	}
	t := &tenant{
		name: name, config: settings, lanes: map[laneKey]*lane{}, starved: map[*lane]struct{}{},
		share: int(settings.MemoryShare * float64(p.budget.Capacity())),
	}
	if settings.ClickHouse.URL != "" {
		var err error
		if t.outlet, err = p.newOutlet(name, settings.ClickHouse); err != nil {
			return nil, protocol.AsError(err, protocol.Misconfigured)
		}
	}
	p.tenants[name] = t
	return t, nil
}

func (p *Pipeline) newOutlet(name string, server clickhouse.Options) (*batch.Outlet, error) {
	client, err := clickhouse.New(server, p.pool)
	if err != nil {
		return nil, err
	}
	return &batch.Outlet{
		Context: p.ctx, Shipping: &p.goroutines, Client: client, Courier: delivery.NewCourier(client, p.Config.RetryFor),
		Ledger: p.Ledger, Metrics: p.Metrics, Log: p.Log,
		Destination: ledger.Destination{
			Tenant: name, URL: client.Destination(),
			PasswordFile: server.PasswordFile, CAFile: server.CAFile, CertFile: server.CertFile, KeyFile: server.KeyFile,
		},
	}, nil
}

// finishRecovered sends each batch of an earlier sidecar to the destination that it was frozen for.
func (p *Pipeline) finishRecovered(batches []*ledger.Batch) {
	for _, b := range batches {
		to := b.Destination
		current, known := p.Config.Tenants[to.Tenant]
		if !known {
			current.ClickHouse = config.Default().Tenants[""].ClickHouse
		}
		server, reached := current.ClickHouse.Reaching(to.URL)
		if !reached {
			server = clickhouse.Options{
				URL: to.URL, PasswordFile: to.PasswordFile, CAFile: to.CAFile, CertFile: to.CertFile, KeyFile: to.KeyFile,
				StreamedInserts: current.ClickHouse.StreamedInserts,
			}
		}
		outlet, err := p.newOutlet(to.Tenant, server)
		if err != nil {
			p.Log.Error("cannot finish a batch from before the restart; a resend of its rows will be maybeDuplicated",
				"destination", to.URL, "error", errors.Join(err, b.Drop(true)))
			continue
		}
		p.unfinished++
		p.goroutines.Go(func() {
			outlet.Finish(b)
			outlet.Client.Close()
			p.mu.Lock()
			defer p.mu.Unlock()
			p.finishOne()
		})
	}
}

// Reconfigure takes new tenants. Calls that have begun finish with the settings that they began with.
func (p *Pipeline) Reconfigure(tenants map[string]config.Tenant) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Config.Tenants = tenants
	for name, t := range p.tenants {
		if !reflect.DeepEqual(t.config, tenants[name]) {
			delete(p.tenants, name)
			p.retired = append(p.retired, t)
			for _, l := range t.lanes {
				l.flush()
			}
		}
	}
}

func (p *Pipeline) eachTenant(visit func(*tenant)) {
	for _, t := range p.tenants {
		visit(t)
	}
	for _, t := range p.retired {
		visit(t)
	}
}

func (p *Pipeline) eachLane(visit func(*lane)) {
	p.eachTenant(func(t *tenant) {
		for _, l := range t.lanes {
			visit(l)
		}
	})
}

// reap closes the lanes that have been idle for so long, and the tenants that have none left.
func (p *Pipeline) reap(idle time.Duration) {
	p.eachLane(func(l *lane) {
		if l.calls == 0 && time.Since(l.lastUsed) >= idle {
			l.close()
		}
	})
	unused := func(t *tenant) bool {
		if len(t.lanes) > 0 {
			return false
		}
		p.goroutines.Go(t.close)
		return true
	}
	p.retired = slices.DeleteFunc(p.retired, unused)
	for name, t := range p.tenants {
		if unused(t) {
			delete(p.tenants, name)
		}
	}
}

func (t *tenant) close() {
	if t.outlet != nil {
		t.outlet.Client.Close()
	}
}

func (t *tenant) relieve() {
	for _, l := range t.lanes {
		if l.batcher != nil {
			l.batcher.Relieve()
		}
	}
}

// release takes back a handoff's memory, and lets in the lanes that waited for it.
func (t *tenant) release(bytes int) {
	if t.held -= bytes; len(t.starved) == 0 || t.held >= t.share {
		return
	}
	starved := t.starved
	t.starved = map[*lane]struct{}{}
	for l := range starved {
		l.advance()
	}
}
