// Package builtin defines the tables of the OpenTelemetry Collector's ClickHouse exporter, as mappings.
package builtin

import (
	"cmp"
	"slices"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/otlp/reader"
	"outrigger/sidecar/internal/rows/mapping"
)

// Names are the keys of Options.Names.
var Names = slices.Concat([]string{"traces", "logs"}, reader.MetricTypes, []string{"profiles"})

// Options vary the built-in tables. The zero value gives the Collector's defaults.
type Options struct {
	// Names replaces table names, by the keys in Names.
	Names map[string]string
	// JSON creates the attribute columns of traces and logs as JSON. An existing table is written
	// by the types that it has.
	JSON bool
	// TTL is the age at which new tables delete rows, or 0.
	TTL time.Duration
	// Drop is the Drop of every mapping.
	Drop []string
	// Cluster is where new tables are created, or empty for the server that is asked.
	Cluster string
	// Engine is that of new tables.
	Engine Engine
}

// A Creation is what a built-in mapping needs to create its table.
type Creation struct {
	Cluster string
	Engine  Engine

	key  string
	json bool
	ttl  time.Duration
}

// CreationOf returns nil for a mapping to a user's table.
func CreationOf(m mapping.Mapping) *Creation {
	creation, _ := m.Builtin.(*Creation)
	return creation
}

// Mappings returns the mapping of each built-in table.
func Mappings(options Options) []mapping.Mapping {
	mappings := make([]mapping.Mapping, len(Names))
	for i, key := range Names {
		m := mapping.Mapping{Table: "otel_" + key, Signal: protocol.Signal(key), Drop: options.Drop}
		if slices.Contains(reader.MetricTypes, key) {
			m.Table = "otel_metrics_" + key
			m.Signal = protocol.Metrics
			m.Types = []string{key}
		}
		m.Table = cmp.Or(options.Names[key], m.Table)
		m.Builtin = &Creation{Cluster: options.Cluster, Engine: options.Engine, key: key, json: options.JSON, ttl: options.TTL}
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

// Schema implements mapping.Definition.
func (b *Creation) Schema(table string) *schema.Schema {
	d := define(b.key, b.json, true)
	live := &schema.Schema{
		Name: table, PartitionKey: d.partitionKey(), Computed: d.computed, TTL: d.ttl(b.ttl), TimeZone: "UTC",
		WideBytes: 10 << 20, DedupWindow: dedupWindow, HasViews: b.key == "traces",
	}
	for _, x := range d.indexes {
		if x.resultType != "" {
			live.Computed = append(live.Computed, schema.Expression{SQL: x.expression, Type: x.resultType})
		}
	}
	for _, c := range d.columns {
		column := schema.Column{Name: c.Column, Type: c.typ, DefaultExpression: c.materialized}
		if c.materialized != "" {
			column.DefaultKind = "MATERIALIZED"
		}
		live.Columns = append(live.Columns, column)
	}
	return live
}
