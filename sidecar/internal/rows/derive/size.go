package derive

import (
	"slices"
	"strings"

	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/rows/block"
)

// guessedBytes is the size taken for a value that is computed from nothing that we send.
const guessedBytes = 64

// CountComputed tells the layout about all that the server adds to a block: the columns that we
// leave out, and the results of sort and index expressions.
func (t *Table) CountComputed() {
	for _, live := range t.Schema.Columns {
		if t.Sent(live.Name) != nil || live.DefaultKind == "ALIAS" || live.DefaultKind == "EPHEMERAL" {
			continue
		}
		if live.DefaultExpression != "" {
			t.countExpression(schema.Expression{SQL: live.DefaultExpression, Type: live.Type})
		} else {
			t.countEmpty(live.Name, column.Parse(live.Type))
		}
	}
	for _, expression := range t.Schema.Computed {
		t.countExpression(expression)
	}
}

func (t *Table) countEmpty(name string, typ *column.Type) {
	bytes, _ := typ.EmptyBytes()
	t.Layout.CountRow(bytes, dictionaryBytes(typ))
	// A member of a Nested gets as many elements as its siblings have.
	if nested, _, ok := strings.Cut(name, "."); ok && typ.Class == column.Array {
		for _, sibling := range t.Layout.Columns() {
			if strings.HasPrefix(sibling.Name, nested+".") && sibling.Root.Type.Class == column.Array {
				bytes, _ = typ.Elements[0].EmptyBytes()
				t.Layout.CountElements(sibling.Root, bytes)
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

func (t *Table) countExpression(e schema.Expression) {
	typ := column.Parse(e.Type)
	bytes, fixed := typ.EmptyBytes()
	literal, isLiteral := sqltext.Literal(e.SQL)
	switch {
	case fixed:
		t.Layout.CountRow(bytes, 0)
	case e.SQL == "[]" || e.SQL == "map()" || e.SQL == "NULL" || isLiteral && literal == "":
		t.countEmpty("", typ)
	case isLiteral && typ.Class == column.LowCardinality:
		t.Layout.CountRow(bytes, dictionaryBytes(typ)+8+len(literal))
	case isLiteral:
		t.Layout.CountRow(bytes+len(literal), 0)
	case !t.lookUp(e.SQL, typ) && !t.countCopy(e.SQL, typ):
		t.guess(e.SQL, bytes)
	}
}

func (t *Table) lookUp(sql string, typ *column.Type) bool {
	return t.CountLookup != nil && t.CountLookup(sql, typ)
}

// countCopy recognises the expressions whose result is as large as what they read.
func (t *Table) countCopy(sql string, typ *column.Type) bool {
	function, args := sqltext.Call(sql)
	if args == nil {
		function, args = "", []string{sql}
	}
	if len(args) != 1 {
		return false
	}
	side := slices.Index([]string{"mapKeys", "mapValues"}, function)
	name := sqltext.Name(args[0])
	sent := t.Sent(name)
	if live := t.Schema.Column(name); sent == nil && live != nil && live.DefaultExpression == "" && (side >= 0 || keepsLength(function)) {
		t.Layout.CountRow(8, 0)
		return true
	}
	switch {
	case sent == nil:
		return false
	case side >= 0 && sent.Type.Class == column.Map:
		t.Layout.CountRow(8, 0)
		t.Layout.CountCopy(sent.Elements[side])
	case keepsLength(function) && sent.Type.Plain().Class == column.String:
		t.Layout.CountCopy(sent)
		if typ.Class == column.LowCardinality {
			t.Layout.Guess()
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
func (t *Table) guess(sql string, emptyBytes int) {
	t.Layout.Guess()
	read := slices.DeleteFunc(slices.Clone(t.Layout.Columns()), func(sent *block.Column) bool {
		return !sqltext.Mentions(sql, sent.Name)
	})
	for _, sent := range read {
		t.Layout.CountCopy(sent.Root)
	}
	t.Layout.CountRow(emptyBytes, 0)
	if len(read) == 0 {
		t.Layout.CountRow(guessedBytes, 0)
	}
}
