package mapping

import (
	"slices"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse/schema"
)

// A Mapping says what fills the columns of one table. It makes a row of each span, log record, data
// point or profile sample. Mappings can be compared with reflect.DeepEqual.
type Mapping struct {
	// Table is a name, or database.name, unquoted.
	Table  string
	Signal protocol.Signal
	// Types are the reader.MetricTypes whose points go to this table. Empty means all.
	Types   []string
	Columns []Pair
	// Drop lists the attribute keys that are left out. A final * matches any ending.
	Drop []string

	// Builtin is nil for a user's table.
	Builtin Definition
}

// A Definition is a table that the sidecar can create.
type Definition interface {
	Schema(table string) *schema.Schema
	DDL(table, version string) []string
}

// Schema returns a built-in table as DDL would create it on a server in UTC, and nil for a user's.
func (m Mapping) Schema() *schema.Schema {
	if m.Builtin == nil {
		return nil
	}
	return m.Builtin.Schema(m.Table)
}

// DDL returns the statements that create a built-in table if it is missing, and nil for a user's
// table. The version is the server's, such as 26.7.2.1; an empty one stands for the newest.
func (m Mapping) DDL(version string) []string {
	if m.Builtin == nil {
		return nil
	}
	return m.Builtin.DDL(m.Table, version)
}

// A Pair is a column and the source of its values.
type Pair struct {
	Column string
	// Source is in the language of expr.ParseSource.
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
func (m Mapping) Misses(pair Pair, live *schema.Schema) bool {
	if live.Column(pair.Column) != nil || live.Column(pair.Formerly) != nil {
		return false
	}
	return pair.Addition == "" || slices.ContainsFunc(m.Columns, func(other Pair) bool {
		return other.Addition == pair.Addition && live.Column(other.Column) != nil
	})
}

// Replaces reports whether m takes the items of a built-in mapping.
func (m Mapping) Replaces(builtin Mapping) bool {
	return m.Signal == builtin.Signal && (len(builtin.Types) == 0 || m.Takes(builtin.Types[0]))
}
