package write

import (
	"context"
	"fmt"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/rows/mapping"
)

// A Resolver finds the schemas of the tables that a tenant's mappings fill, for the sidecar and the
// commands alike.
type Resolver struct {
	// Server is nil when the tenant has none.
	Server  Server
	Tenant  config.Tenant
	Builtin BuiltinPolicy
}

// A BuiltinPolicy says how a built-in table's schema is found.
type BuiltinPolicy int

const (
	// CreateIfMissing asks the server, and creates the table if the tenant allows that.
	CreateIfMissing BuiltinPolicy = iota
	// AssumeIfMissing takes a missing table as it would be created.
	AssumeIfMissing
	// Assume does so without asking. It is also what happens without a server.
	Assume
)

// Tables returns the mappings of one signal, each with its table's schema.
func (r Resolver) Tables(ctx context.Context, signal protocol.Signal) ([]mapping.Table, error) {
	var tables []mapping.Table
	for _, m := range r.Tenant.Mappings {
		if m.Signal != signal {
			continue
		}
		live, err := r.describe(ctx, m)
		if err != nil {
			return nil, err
		}
		tables = append(tables, mapping.Table{Mapping: m, Schema: live})
	}
	return tables, nil
}

func (r Resolver) describe(ctx context.Context, m mapping.Mapping) (*schema.Schema, error) {
	builtin := m.Schema()
	if r.Server == nil && builtin == nil {
		return nil, protocol.Errorf(protocol.Misconfigured, "the column types of %s come from ClickHouse, and no server is set (--clickhouse)", m.Table)
	}
	if builtin != nil && (r.Server == nil || r.Builtin == Assume) {
		return builtin, nil
	}
	live, err := r.Server.Describe(ctx, m.Table)
	switch {
	case !clickhouse.IsMissingTable(err) || builtin == nil:
		return live, err
	case r.Builtin == AssumeIfMissing:
		return builtin, nil
	case !r.Tenant.CreateTables:
		return nil, fmt.Errorf("%w; `outrigger schema` prints the statements that create it", err)
	}
	failure := r.Server.Create(ctx, m)
	live, err = r.Server.Describe(ctx, m.Table)
	// If the table itself came to be, it takes rows, and the rest is finished later.
	if err != nil && failure != nil {
		return nil, fmt.Errorf("create the table %s (`outrigger schema` prints the statements): %w", m.Table, failure)
	}
	return live, err
}
