package mapping

import (
	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/otlp/reader"
)

// countLookup follows an expression of the form attributes['key'] with a column that is not sent.
func (c *compiler) countLookup(sql string, typ *column.Type) bool {
	name, key, ok := sqltext.Subscript(sql)
	b := c.filled[name]
	if !ok || b == nil || b.object == nil || b.object.selection == nil || b.typ.Class != column.Map ||
		b.typ.Elements[1].Plain().Class != column.String || typ.Plain().Class != column.String {
		return false
	}
	level := b.source.Level()
	wanted := []byte(key)
	selection := b.object.selection
	put := b.putter(c.table.layout.Add(sql, typ, int(level), 0, false).Root, reader.Any)
	c.table.writers[level] = append(c.table.writers[level], func(w *worker) { put(w, w.reader.Find(w.reader.Select(selection), wanted)) })
	return true
}
