// Package schema describes a table as a server has it.
package schema

import "slices"

// A Schema is a table as the server has it now. For a Distributed table, all but Name, Columns and
// Cluster describe the local table behind it, as far as the server shows it.
type Schema struct {
	Name    string
	Columns []Column
	// PartitionKey is the partition expression, or empty.
	PartitionKey string
	// CanCommitEachPart means that the table has partitions, and is expected to take each row that parses and
	// meets its constraints. An insert need not build all of its parts before it commits one.
	CanCommitEachPart bool
	// Computed are the distinct sort and skip-index expressions that are not bare columns. Each
	// adds a column to the block whose size decides between a Compact and a Wide part.
	Computed []Expression
	// TTL is the table's rule for deleting rows, or empty.
	TTL string
	// TimeZone is the server's, in which days begin unless a column names its own.
	TimeZone string

	// A part is Wide when it has at least WideBytes bytes and at least WideRows rows.
	WideBytes, WideRows int

	// DedupWindow is how many parts back a token is remembered, by the table and by each view
	// target that the server shows. It is 0 if a repeated insert would be stored again.
	DedupWindow int
	// Replicated means that tokens hold across the replicas.
	Replicated bool
	// HasViews means that materialized views read the table, and add to the server's reports.
	HasViews bool
	// Cluster is set for a Distributed table.
	Cluster string
	// RandomSharding means that a repeated insert can reach other shards than the first.
	RandomSharding bool
}

// Column returns the column of that name, or nil.
func (s *Schema) Column(name string) *Column { return FindColumn(s.Columns, name) }

// FindColumn returns the column of that name, or nil.
func FindColumn(columns []Column, name string) *Column {
	if at := slices.IndexFunc(columns, func(c Column) bool { return c.Name == name }); at >= 0 {
		return &columns[at]
	}
	return nil
}

// A Column is one column of a Schema. Each member of a Nested is a column with a dotted name.
type Column struct {
	Name string
	Type string
	// DefaultKind is empty, DEFAULT, MATERIALIZED, ALIAS or EPHEMERAL.
	DefaultKind       string
	DefaultExpression string
}

// An Expression is SQL as the server prints it, with the type of its result.
type Expression struct {
	SQL  string
	Type string
}
