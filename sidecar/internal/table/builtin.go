package table

import (
	"cmp"
	"slices"
	"time"

	"outrigger/protocol"
)

// BuiltinNames are the keys of BuiltinOptions.Names.
var BuiltinNames = slices.Concat([]string{"traces", "logs"}, MetricTypes, []string{"profiles"})

// BuiltinOptions vary the built-in tables. The zero value gives the Collector's defaults.
type BuiltinOptions struct {
	// Names replaces table names, by the keys in BuiltinNames.
	Names map[string]string
	// JSON creates the attribute columns of traces and logs as JSON. An existing table is written
	// by the types that it has.
	JSON bool
	// TTL is the age at which new tables delete rows, or 0.
	TTL time.Duration
	// Drop is the Drop of every mapping.
	Drop []string
}

// creation is what a built-in mapping needs to create its table.
type creation struct {
	key  string
	json bool
	ttl  time.Duration
}

// Builtin returns the mappings for the tables of the OpenTelemetry Collector's ClickHouse exporter.
func Builtin(options BuiltinOptions) []Mapping {
	mappings := make([]Mapping, len(BuiltinNames))
	for i, key := range BuiltinNames {
		m := Mapping{Table: "otel_" + key, Signal: protocol.Signal(key), Drop: options.Drop}
		if slices.Contains(MetricTypes, key) {
			m.Table, m.Signal, m.Types = "otel_metrics_"+key, protocol.Metrics, []string{key}
		}
		m.Table = cmp.Or(options.Names[key], m.Table)
		m.builtin = &creation{key: key, json: options.JSON, ttl: options.TTL}
		// The JSON variant has every column of the other one.
		for _, c := range define(key, true, true).columns {
			if c.Source != "" {
				m.Columns = append(m.Columns, c.Pair)
			}
		}
		mappings[i] = m
	}
	return mappings
}

// Schema returns a built-in table as DDL would create it on a server in UTC, and nil for a user's.
func (m Mapping) Schema() *Schema {
	if m.builtin == nil {
		return nil
	}
	d := define(m.builtin.key, m.builtin.json, true)
	schema := &Schema{
		Name: m.Table, PartitionKey: d.partitionKey(), Computed: d.computed, TTL: d.ttl(m.builtin.ttl), TimeZone: "UTC",
		WideBytes: 10 << 20, DedupWindow: dedupWindow, HasViews: m.Signal == protocol.Traces,
	}
	for _, x := range d.indexes {
		if x.resultType != "" {
			schema.Computed = append(schema.Computed, Expression{SQL: x.expression, Type: x.resultType})
		}
	}
	for _, c := range d.columns {
		column := Column{Name: c.Column, Type: c.typ, DefaultExpression: c.materialized}
		if c.materialized != "" {
			column.DefaultKind = "MATERIALIZED"
		}
		schema.Columns = append(schema.Columns, column)
	}
	return schema
}
