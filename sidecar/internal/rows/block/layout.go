// Package block holds rows as the streams of ClickHouse's Native format, sizes them as the server
// will, and joins them into blocks.
//
// A column has a level. At the row level it holds a value for each row. At a shared level, such as
// a resource, it holds each value once, and runs say which rows have which.
package block

import (
	"encoding/binary"
	"slices"

	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/rows"
)

// RowLevel is the level of the columns that have a value for each row. Lower levels are shared.
const RowLevel = 4

// The streams that every segment has, before those of its columns.
const (
	itemsStream = iota // pairs of a row and its item, wherever items do not simply count up
	dictionaryStream
	hashesStream
	firstRunsStream
	firstColumnStream = firstRunsStream + RowLevel
)

// A Form is the way in which a stream holds values.
type Form uint8

// The forms of a stream.
const (
	// Fixed values of one width are in data.
	Fixed Form = iota
	// Strings are in data with their lengths, and words has 0 and the end of each.
	Strings
	// Offsets has in words 0 and the number of elements up to the end of each array.
	Offsets
	// LowCardinality has in words an id from the segment's dictionary for each value. 0 is NULL.
	LowCardinality
)

// A Node is one step of a column's type.
type Node struct {
	// Type is never LowCardinality: that shows in Form.
	Type   *column.Type
	Form   Form
	Stream int
	// Elements are those of an Array, Map or Nullable. A JSON column has two that are not sent: the
	// offsets of its paths, with their ids below them, and the running size of its values.
	Elements []*Node
	// Binary marks bytes that are not text.
	Binary bool

	level int
	// path is the offsets streams between a value of the column and those of this node.
	path     []int
	nullable bool // of LowCardinality
	sent     bool
	// valueBytes and textCopies say what each value adds to the server's block, with all that is
	// computed from it: a fixed amount, and so many times its length.
	valueBytes, textCopies int
	// pathsOf is the JSON node whose paths this node holds.
	pathsOf *Node
}

// A Column is one column of a Layout.
type Column struct {
	Name  string
	Level int
	Root  *Node

	// header is the name and type, and prefix what comes before the first value.
	header, prefix []byte
	// nodes are in the order of their streams on the wire.
	nodes []*Node
}

// A Layout is the columns of one table. It must not change once a Builder has been made of it.
type Layout struct {
	target  rows.Target
	columns []*Column
	nodes   []*Node
	// roots are the nodes that have a value for each row or shared value, sent or not.
	roots []*Node
	forms []Form // by stream
	// lowCardinality are the nodes of that form.
	lowCardinality []*Node
	// rowBytes and blockBytes are what the server adds by itself, for each row and once.
	rowBytes, blockBytes int
	guessed              bool
}

// NewLayout returns a layout without columns.
func NewLayout(table string) *Layout {
	return &Layout{target: rows.Target{Table: table, Format: rows.Native}, forms: make([]Form, firstColumnStream)}
}

// Columns returns the columns that are sent.
func (l *Layout) Columns() []*Column { return l.columns }

// Table implements rows.Layout.
func (l *Layout) Table() string { return l.target.Table }

// Target implements rows.Layout. It is the same for any rows.
func (l *Layout) Target([]rows.Range) rows.Target { return l.target }

// Exact implements rows.Layout.
func (l *Layout) Exact() bool { return !l.guessed }

// NewOffsets returns a stream that several Array columns can share.
func (l *Layout) NewOffsets() int { return l.newStream(Offsets) }

func (l *Layout) newStream(form Form) int {
	l.forms = append(l.forms, form)
	return len(l.forms) - 1
}

// Add adds a column. If offsets is not 0, it is an Array that uses that stream of NewOffsets. A
// column that is not sent stands for one that the server computes.
func (l *Layout) Add(name string, t *column.Type, level, offsets int, sent bool) *Column {
	c := &Column{Name: name, Level: level}
	for _, text := range []string{name, t.Text} {
		c.header = append(binary.AppendUvarint(c.header, uint64(len(text))), text...)
	}
	c.Root = l.addNode(c, t, nil, offsets, sent)
	l.roots = append(l.roots, c.Root)
	if sent {
		l.columns, l.target.Columns = append(l.columns, c), append(l.target.Columns, name)
		l.target.Types = append(l.target.Types, t.Text)
	}
	return c
}

// AddFlag adds a byte for each row that is neither sent nor counted.
func (l *Layout) AddFlag() *Node {
	n := &Node{Type: &column.Type{Width: 1}, level: RowLevel}
	l.register(n, 0)
	l.roots = append(l.roots, n)
	return n
}

func (l *Layout) addNode(c *Column, t *column.Type, path []int, stream int, sent bool) *Node {
	n := &Node{Type: t, level: c.Level, path: path, sent: sent, valueBytes: t.Width}
	switch t.Class {
	case column.String:
		n.Form = Strings
		n.valueBytes = 8
		n.textCopies = 1
	case column.JSON:
		n.Form = Strings
		n.valueBytes = 8
		l.guessed = true
	case column.Array, column.Map:
		n.Form, n.valueBytes = Offsets, 8
	case column.Nullable:
		n.valueBytes = 1
	case column.LowCardinality:
		n.Form = LowCardinality
		n.Type = t.Plain()
		n.nullable = t.TakesNull()
	}
	if t.Class == column.JSON || n.Form == LowCardinality {
		// Version 1 of either: JSON as text, and LowCardinality with a dictionary in each block.
		c.prefix = binary.LittleEndian.AppendUint64(c.prefix, 1)
	}
	l.register(n, stream)
	c.nodes = append(c.nodes, n)
	if n.Form == Offsets {
		path = n.below()
	}
	if n.Form != LowCardinality {
		for _, element := range t.Elements {
			n.Elements = append(n.Elements, l.addNode(c, element, path, 0, sent))
		}
	}
	if t.Class == column.JSON {
		paths, sizes := l.addUnsent(Offsets, n, path), l.addUnsent(Offsets, n, path)
		paths.Elements = []*Node{l.addUnsent(LowCardinality, n, paths.below())}
		paths.Elements[0].pathsOf = n
		l.addUnsent(Fixed, n, sizes.below()).valueBytes = 1
		n.Elements = []*Node{paths, sizes}
	}
	return n
}

func (l *Layout) register(n *Node, stream int) {
	n.Stream = stream
	if stream == 0 {
		n.Stream = l.newStream(n.Form)
	}
	l.nodes = append(l.nodes, n)
	if n.Form == LowCardinality {
		l.lowCardinality = append(l.lowCardinality, n)
	}
}

func (l *Layout) addUnsent(form Form, beside *Node, path []int) *Node {
	n := &Node{Type: &column.Type{}, Form: form, level: beside.level, path: path}
	l.register(n, 0)
	return n
}

// Nullable reports whether LowCardinality values may be NULL.
func (n *Node) Nullable() bool { return n.nullable }

func (n *Node) below() []int { return append(slices.Clip(n.path), n.Stream) }

// width is the size of a Fixed node's values.
func (n *Node) width() int {
	if n.Type.Class == column.Nullable {
		return 1
	}
	return n.Type.Width
}

// CountRow notes that the server adds so many bytes for each row, and so many for the block.
func (l *Layout) CountRow(bytes, once int) {
	l.rowBytes += bytes
	l.blockBytes += once
}

// CountElements notes that the server adds so many bytes for each element of an array.
func (l *Layout) CountElements(array *Node, bytes int) {
	l.addUnsent(Fixed, array, array.below()).valueBytes = bytes
}

// CountCopy notes that the server computes a copy of a node's values, without dictionaries.
func (l *Layout) CountCopy(n *Node) {
	if n.Type.Width > 0 || n.Type.Class == column.Nullable {
		n.valueBytes += n.width()
	} else {
		n.valueBytes += 8
		n.textCopies++
	}
	if n.Type.Class != column.JSON {
		for _, element := range n.Elements {
			l.CountCopy(element)
		}
	}
}

// Guess notes that one of the counts is an estimate.
func (l *Layout) Guess() { l.guessed = true }
