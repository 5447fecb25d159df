// Package derive foresees what ClickHouse makes of the columns that it is sent: the size of those that it
// computes, and each row's partition.
package derive

import (
	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/rows/block"
)

// A Table is a schema, and a layout with some of its columns.
type Table struct {
	Schema *schema.Schema
	Layout *block.Layout
	// Sent returns the node of a column that the layout has, or nil.
	Sent func(name string) *block.Node
	// CountLookup may be set. It counts an expression such as attributes['key'], or reports that it cannot.
	CountLookup func(sql string, typ *column.Type) bool
}
