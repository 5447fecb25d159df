package table

import (
	"slices"

	"outrigger/protocol"
	"outrigger/sidecar/internal/otlp"
)

// MetricTypes are the kinds of data point, in the order of their built-in tables.
var MetricTypes = otlp.MetricTypes

// A Mapping says what fills the columns of one table. It makes a row of each span, log record, data
// point or profile sample. Mappings can be compared with reflect.DeepEqual.
type Mapping struct {
	// Table is a name, or database.name, unquoted.
	Table  string
	Signal protocol.Signal
	// Types are the MetricTypes whose points go to this table. Empty means all.
	Types   []string
	Columns []Pair
	// Drop lists the attribute keys that are left out. A final * matches any ending.
	Drop []string

	builtin *creation // nil for a user's table
}

// A Pair is a column and the source of its values.
type Pair struct {
	Column string
	// Source is in the language of ParseSource.
	Source string
	// Addition names the change with which the column came to the Collector's table. A table may
	// lack an addition, but only as a whole.
	Addition string
	// Formerly is the name of the column in older tables.
	Formerly string
}

// Takes reports whether the mapping makes rows of a metric type's points.
func (m Mapping) Takes(metricType string) bool {
	return len(m.Types) == 0 || slices.Contains(m.Types, metricType)
}

// Misses reports whether a table lacks a pair's column, and may not.
func (m Mapping) Misses(pair Pair, schema *Schema) bool {
	if schema.Column(pair.Column) != nil || schema.Column(pair.Formerly) != nil {
		return false
	}
	return pair.Addition == "" || slices.ContainsFunc(m.Columns, func(other Pair) bool {
		return other.Addition == pair.Addition && schema.Column(other.Column) != nil
	})
}

// Replaces reports whether m takes the items of a built-in mapping.
func (m Mapping) Replaces(builtin Mapping) bool {
	return m.Signal == builtin.Signal && (len(builtin.Types) == 0 || m.Takes(builtin.Types[0]))
}
