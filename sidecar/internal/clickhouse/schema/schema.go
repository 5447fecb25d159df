// Package schema describes a table as a server has it.
package schema

import (
	"slices"

	"outrigger/sidecar/internal/clickhouse/sqltext"
)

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
	// SessionZone is that in which the user's profile has times read, or empty.
	SessionZone string

	// A part is Wide when it has at least WideBytes bytes and at least WideRows rows. A Null table has the
	// limits of its tightest ViewTarget.
	WideBytes, WideRows int
	// AlwaysCompact means that no inserted part is Wide. WideBytes is then only a good size for a batch.
	AlwaysCompact bool
	// ViewTargets are the tables whose parts a batch must be sized for, besides this one's.
	ViewTargets []ViewTarget

	// Refusal says why no receipt for this table would be true, and Remedy what to do. They are empty for most tables.
	Refusal, Remedy string

	// DedupWindow is how many parts back a token is remembered, by the table and by each view
	// target that the server shows. It is 0 if a repeated insert would be stored again.
	DedupWindow int
	// DedupSeconds is how long the replicated ones among them remember it.
	DedupSeconds int
	// Sites are where those tables are.
	Sites []Site
	// HasViews means that materialized views read the table, and add to the server's reports.
	HasViews bool
	// KeepsNoRows is set for a Null table, and SoleView if it also has one view, which fills one table.
	KeepsNoRows, SoleView bool
	// ViewsTakeSubsets means that a view which has stored a batch drops a repeat of only some of its rows too.
	ViewsTakeSubsets bool
	// Cluster is set for a Distributed table.
	Cluster string
	// RandomSharding means that a repeated insert can reach other shards than the first.
	RandomSharding bool
}

// UsualWideBytes is ClickHouse's default for WideBytes.
const UsualWideBytes = 10 << 20

// A ViewTarget is a table that materialized views fill, and one way to it.
type ViewTarget struct {
	// Views lead to the table, and the last of them has its columns. There are none if the server hides the way.
	Views               []View
	Computed            []Expression
	WideBytes, WideRows int
}

// A View is one materialized view on that way.
type View struct {
	// Select is its query, which reads the table before it by the bare name Source.
	Select, Source string
	// Columns are those of the table that it fills.
	Columns []Column
}

// A Site is the server that takes an insert, or a cluster behind it, with the tables there that store its rows.
type Site struct {
	// Cluster is empty for the server itself.
	Cluster    string
	Replicated []sqltext.TableName
	// HasPlain means that some of its tables are not replicated.
	HasPlain bool
}

// HasPlain reports whether some rows go to a table that is not replicated.
func (s *Schema) HasPlain() bool {
	return slices.ContainsFunc(s.Sites, func(site Site) bool { return site.HasPlain })
}

// HasReplicated reports whether some rows go to a replicated table.
func (s *Schema) HasReplicated() bool {
	return slices.ContainsFunc(s.Sites, func(site Site) bool { return len(site.Replicated) > 0 })
}

// IsReplicated reports whether all rows do, so that a token holds at every address.
func (s *Schema) IsReplicated() bool { return s.HasReplicated() && !s.HasPlain() }

// HasShards reports whether some rows pass through a Distributed table.
func (s *Schema) HasShards() bool {
	return slices.ContainsFunc(s.Sites, func(site Site) bool { return site.Cluster != "" })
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
