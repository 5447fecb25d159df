// Package rows holds the two forms that rows take on their way to ClickHouse: a call's Segment, and
// a Frozen batch. The packages below it make segments.
package rows

// A Segment is rows of one call for one table and partition. It never changes, and it lives as
// long as the memory account that it was made with. A long call has several.
type Segment interface {
	Layout() Layout
	// Partition tells apart the partitions of a table. It is 0 where they are not known.
	Partition() int64
	Rows() int
	// Item is the place of a row among all the rows that its call has for this table, from 0, bad ones
	// included. It grows with row, and depends on the payload alone, so that it means the same after a restart.
	Item(row int) int
}

// A Range is the rows From up to To of a segment.
type Range struct {
	Segment
	From, To int
}

// A Layout is what segments must share to be in one insert. Layouts are compared with ==, and are
// safe for concurrent use.
type Layout interface {
	Table() string
	// Target says where and in which format Encode sends these rows.
	Target(ranges []Range) Target
	// NewSizer starts the sum of one batch.
	NewSizer() Sizer
	// Exact reports whether a Sizer's result is ClickHouse's own or a close bound above it. If not,
	// it is a guess, which the batcher scales by what the server measures.
	Exact() bool
	// Encode writes the ranges as the body of one insert.
	Encode(w *Writer, ranges []Range) error
}

// A Sizer predicts the size that ClickHouse compares with min_bytes_for_wide_part.
type Sizer interface {
	// Add takes the longest start of the range that keeps Bytes within limit, and returns its
	// number of rows. An empty Sizer takes at least one row. After it has left rows behind, Add
	// is not called again.
	Add(rows Range, limit int) int
	Bytes() int
}
