// Package lines reads the JSON rows of insertRows into columns, by their table's schema. It refuses what
// ClickHouse would change in silence, and so knows each row's partition and size.
//
// A batch goes as a Native block. Only if the server must read a value itself, or compute a default for
// some of its rows, does it go as JSON again, in spellings that leave nothing to guess.
package lines

import (
	"cmp"
	"strings"
	"sync"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/rows/block"
	"outrigger/sidecar/internal/rows/derive"
	"outrigger/sidecar/internal/rows/value"
)

// A Layout is a table, with the settings of the calls that may share an insert. It is safe for concurrent use.
type Layout struct {
	table   *schema.Schema
	options options
	// These are the settings that a batch needs as a block, and as text.
	blockSettings, textSettings map[string]string

	block   *block.Layout
	columns []*columnPlan
	// hasFlags means that some column has the flag given.
	hasFlags bool
	nesteds  []*nested
	keys     keys
	parts    []part
	readers  sync.Pool
}

// A columnPlan is a column that an insert may name.
type columnPlan struct {
	index int
	live  *schema.Column
	block *block.Column
	field *field
	// constant is its default, if that is a literal and not the type's zero.
	constant []byte
	// computed means that only the server knows its default, and opaque that only the server can read its values.
	computed, opaque bool
	// given is a flag for each row, where it is either.
	given *block.Node
	// nested is nil unless it is a member of one.
	nested *nested
}

// NewLayout compiles a table, for all the settings that its inserts will have. An error is a *protocol.Error.
func NewLayout(table *schema.Schema, settings map[string]string) (*Layout, error) {
	l := &Layout{table: table, options: optionsOf(settings), textSettings: textSettings(settings), block: block.NewLayout(table.Name)}
	l.options.zone = cmp.Or(l.options.zone, table.SessionZone)
	byName := map[string]*columnPlan{}
	for i := range table.Columns {
		live := &table.Columns[i]
		if live.DefaultKind == "ALIAS" || (live.DefaultKind == "MATERIALIZED" && !l.options.fillMaterialized) {
			continue
		}
		c, err := l.addColumn(live)
		if err != nil {
			return nil, protocol.Errorf(protocol.Misconfigured, "table %s, column %s: %v", table.Name, live.Name, err)
		}
		byName[live.Name] = c
	}
	l.findNested(byName)
	l.keys = newKeys(l.columns, l.nesteds)

	derived := derive.Table{Schema: table, Layout: l.block, Sent: func(name string) *block.Node {
		if c := byName[name]; c != nil {
			return c.block.Root
		}
		return nil
	}}
	derived.CountComputed()
	if err := l.compileParts(&derived, byName); err != nil {
		return nil, protocol.Errorf(protocol.Misconfigured, "table %s: %v", table.Name, err)
	}
	return l, nil
}

func (l *Layout) addColumn(live *schema.Column) (c *columnPlan, err error) {
	typ := column.Parse(live.Type)
	c = &columnPlan{index: len(l.columns), live: live, opaque: isOpaque(typ)}
	c.block = l.block.Add(live.Name, withTextForOpaque(typ), block.RowLevel, 0, true)
	c.field, err = l.newField(typ, c.block.Root, live.Name)
	if err != nil {
		return nil, err
	}
	if l.options.fillDefaults {
		c.constant, c.computed = defaultOf(c.field, live.DefaultExpression)
	}
	if c.computed || c.opaque {
		c.given = l.block.AddFlag()
		l.hasFlags = true
	}
	// An EPHEMERAL column is counted although it is not stored.
	if _, fixed := typ.EmptyBytes(); c.opaque || (!fixed && (c.computed || live.DefaultKind == "EPHEMERAL")) {
		l.block.Guess()
	}
	l.columns = append(l.columns, c)
	return c, nil
}

// defaultOf returns the stored bytes of a default that is a literal, or nil for the type's zero.
func defaultOf(f *field, sql string) (constant []byte, computed bool) {
	if sql == "" || sql == "[]" || sql == "map()" || sql == "NULL" || strings.HasPrefix(sql, "defaultValueOfTypeName(") {
		return nil, false
	}
	text, quoted := sqltext.Literal(sql)
	if !quoted {
		text = sql
	}
	switch {
	case f.kind == textKind && quoted:
		return append([]byte{}, text...), false
	// The server reads a time by other rules than a row's.
	case f.kind != scalarKind || f.typ.Class == column.Date || f.typ.Class == column.DateTime:
		return nil, true
	}
	var cell value.Cell
	if f.scalar.Read(&cell, []byte(text), quoted) != nil || (!quoted && !value.IsNumber([]byte(text)) && f.typ.Class != column.Bool) {
		return nil, true
	}
	return cell[:f.typ.Width], false
}

// Table implements rows.Layout.
func (l *Layout) Table() string { return l.table.Name }

// Exact implements rows.Layout.
func (l *Layout) Exact() bool { return l.block.Exact() }
