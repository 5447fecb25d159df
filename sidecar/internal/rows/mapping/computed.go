package mapping

import (
	"slices"
	"strings"

	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/otlp/reader"
	"outrigger/sidecar/internal/rows/block"
)

// guessedBytes is the size taken for a value that is computed from nothing that we send.
const guessedBytes = 64

// countComputed tells the layout about all that the server adds to a block: the columns that we
// leave out, and the results of sort and index expressions.
func (c *compiler) countComputed() {
	for _, live := range c.schema.Columns {
		if c.filled[live.Name] != nil || live.DefaultKind == "ALIAS" || live.DefaultKind == "EPHEMERAL" {
			continue
		}
		if live.DefaultExpression != "" {
			c.countExpression(schema.Expression{SQL: live.DefaultExpression, Type: live.Type})
		} else {
			c.countEmpty(live.Name, column.Parse(live.Type))
		}
	}
	for _, expression := range c.schema.Computed {
		c.countExpression(expression)
	}
}

func (c *compiler) countEmpty(name string, typ *column.Type) {
	bytes, _ := typ.EmptyBytes()
	c.table.layout.CountRow(bytes, dictionaryBytes(typ))
	// A member of a Nested gets as many elements as its siblings have.
	if nested, _, ok := strings.Cut(name, "."); ok && typ.Class == column.Array {
		for _, sibling := range c.table.layout.Columns() {
			if strings.HasPrefix(sibling.Name, nested+".") && sibling.Root.Type.Class == column.Array {
				bytes, _ = typ.Elements[0].EmptyBytes()
				c.table.layout.CountElements(sibling.Root, bytes)
				return
			}
		}
	}
}

// dictionaryBytes is the size of a type's dictionaries while they hold nothing but their defaults.
func dictionaryBytes(typ *column.Type) (size int) {
	if typ.Class == column.LowCardinality {
		size, _ = typ.Plain().EmptyBytes()
		if typ.TakesNull() {
			size *= 2
		}
		return size
	}
	for _, element := range typ.Elements {
		size += dictionaryBytes(element)
	}
	return size
}

func (c *compiler) countExpression(e schema.Expression) {
	typ := column.Parse(e.Type)
	bytes, fixed := typ.EmptyBytes()
	literal, isLiteral := sqltext.Literal(e.SQL)
	switch {
	case fixed:
		c.table.layout.CountRow(bytes, 0)
	case e.SQL == "[]" || e.SQL == "map()" || e.SQL == "NULL" || isLiteral && literal == "":
		c.countEmpty("", typ)
	case isLiteral && typ.Class == column.LowCardinality:
		c.table.layout.CountRow(bytes, dictionaryBytes(typ)+8+len(literal))
	case isLiteral:
		c.table.layout.CountRow(bytes+len(literal), 0)
	case !c.countLookup(e.SQL, typ) && !c.countCopy(e.SQL, typ):
		c.guess(e.SQL, bytes)
	}
}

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

// countCopy recognises the expressions whose result is as large as what they read.
func (c *compiler) countCopy(sql string, typ *column.Type) bool {
	function, args := sqltext.Call(sql)
	if args == nil {
		function, args = "", []string{sql}
	}
	if len(args) != 1 {
		return false
	}
	side := slices.Index([]string{"mapKeys", "mapValues"}, function)
	name := sqltext.Name(args[0])
	b := c.filled[name]
	if live := c.schema.Column(name); b == nil && live != nil && live.DefaultExpression == "" && (side >= 0 || keepsLength(function)) {
		c.table.layout.CountRow(8, 0)
		return true
	}
	switch {
	case b == nil:
		return false
	case side >= 0 && b.typ.Class == column.Map:
		c.table.layout.CountRow(8, 0)
		c.table.layout.CountCopy(b.root.Elements[side])
	case keepsLength(function) && b.typ.Plain().Class == column.String:
		c.table.layout.CountCopy(b.root)
		if typ.Class == column.LowCardinality {
			c.table.layout.Guess()
		}
	default:
		return false
	}
	return true
}

func keepsLength(function string) bool {
	return slices.Contains([]string{"", "lower", "upper", "lowerUTF8", "upperUTF8", "reverse", "toString"}, function)
}

// guess takes an unknown expression to be as large as the columns that it reads.
func (c *compiler) guess(sql string, emptyBytes int) {
	c.table.layout.Guess()
	read := slices.DeleteFunc(slices.Clone(c.table.layout.Columns()), func(sent *block.Column) bool {
		return !sqltext.Mentions(sql, sent.Name)
	})
	for _, sent := range read {
		c.table.layout.CountCopy(sent.Root)
	}
	c.table.layout.CountRow(emptyBytes, 0)
	if len(read) == 0 {
		c.table.layout.CountRow(guessedBytes, 0)
	}
}
