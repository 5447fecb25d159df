// Package route finds out where a signal's or a table's rows go: it reads the live schema, creates
// what is missing, and compiles the mappings against the result.
package route

import (
	"context"
	"fmt"
	"reflect"
	"sync/atomic"

	"outrigger/protocol"
	"outrigger/sidecar/internal/batch"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/catalog"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/delivery"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/rows/mapping"
)

// A Route is the tables of one signal, or one table, as they were last read. It never changes.
type Route struct {
	// Plan maps OTLP payloads. It is nil for a single table.
	Plan   *mapping.Plan
	tables map[string]*batch.Table
}

// Table returns the size model of a layout's table.
func (r *Route) Table(layout rows.Layout) *batch.Table { return r.tables[layout.Target().Table] }

// A Resolver keeps the route of either Signal or Table current.
type Resolver struct {
	// Client is nil when there is no server.
	Client *clickhouse.Client
	Tenant config.Tenant
	Signal protocol.Signal
	Table  string
	// ReadOnly uses the built-in schema of a missing table, instead of creating it.
	ReadOnly bool
	// MaxBatchBytes is the largest batch that memory allows.
	MaxBatchBytes int

	stale   atomic.Bool
	current *Route
}

// Stale reports whether an insert has shown that the schema changed since the last Resolve.
func (r *Resolver) Stale() bool { return r.stale.Load() }

// Resolve reads the schema. Only one call may run at a time. Its errors are *protocol.Error.
func (r *Resolver) Resolve(ctx context.Context) (*Route, error) {
	r.stale.Store(false)
	tables, err := r.read(ctx)
	if err != nil {
		return nil, delivery.Explain(err, false)
	}
	next, changed := &Route{tables: map[string]*batch.Table{}}, r.current == nil
	for _, t := range tables {
		model := r.model(t.Schema.Name)
		if next.tables[t.Schema.Name] = model; !reflect.DeepEqual(model.Schema(), t.Schema) {
			model.SetSchema(t.Schema)
			changed = true
		}
	}
	if !changed {
		return r.current, nil
	}
	if r.Signal != "" {
		if next.Plan, err = mapping.Compile(r.Signal, tables); err != nil {
			r.current = nil
			return nil, protocol.AsError(err, protocol.Misconfigured)
		}
	}
	r.current = next
	return next, nil
}

func (r *Resolver) model(name string) *batch.Table {
	if r.current != nil && r.current.tables[name] != nil {
		return r.current.tables[name]
	}
	batching, overridden := r.Tenant.Tables[name]
	if !overridden {
		batching = r.Tenant.Batching
	}
	return &batch.Table{Batching: batching, MaxBytes: r.MaxBatchBytes, Recheck: func() { r.stale.Store(true) }}
}

func (r *Resolver) read(ctx context.Context) ([]mapping.Table, error) {
	if r.Signal == "" {
		schema, err := catalog.New(r.Client).Describe(ctx, r.Table)
		return []mapping.Table{{Schema: schema}}, err
	}
	var tables []mapping.Table
	for _, m := range r.Tenant.Mappings {
		if m.Signal != r.Signal {
			continue
		}
		schema, err := r.describe(ctx, m)
		if err != nil {
			return nil, err
		}
		tables = append(tables, mapping.Table{Mapping: m, Schema: schema})
	}
	return tables, nil
}

func (r *Resolver) describe(ctx context.Context, m mapping.Mapping) (*schema.Schema, error) {
	builtin := m.Schema()
	if r.Client == nil {
		if builtin == nil {
			return nil, protocol.Errorf(protocol.Misconfigured, "the column types of %s come from ClickHouse, and no server is set (--clickhouse)", m.Table)
		}
		return builtin, nil
	}
	schema, err := catalog.New(r.Client).Describe(ctx, m.Table)
	switch {
	case !clickhouse.IsMissingTable(err) || builtin == nil:
		return schema, err
	case r.ReadOnly:
		return builtin, nil
	case !r.Tenant.CreateTables:
		return nil, fmt.Errorf("%w; `outrigger schema` prints the statements that create it", err)
	}
	if err := r.create(ctx, m, clickhouse.IsMissingDatabase(err)); err != nil {
		return nil, fmt.Errorf("create the table %s (`outrigger schema` prints the statements): %w", m.Table, err)
	}
	return catalog.New(r.Client).Describe(ctx, m.Table)
}

func (r *Resolver) create(ctx context.Context, m mapping.Mapping, database bool) error {
	if database {
		if err := r.Client.CreateDatabase(ctx); err != nil {
			return err
		}
	}
	version, err := r.Client.Version(ctx)
	if err != nil {
		return err
	}
	for _, statement := range m.DDL(version) {
		if err := r.Client.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
