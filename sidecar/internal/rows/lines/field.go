package lines

import (
	"cmp"
	"maps"
	"slices"

	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/rows/block"
	"outrigger/sidecar/internal/rows/value"
)

// A kind is a way to read a value.
type kind uint8

const (
	textKind kind = iota
	fixedTextKind
	scalarKind
	arrayKind
	mapKind
	tupleKind
	jsonKind
	// opaqueKind is a type that only the server can read. Its JSON is kept as it came.
	opaqueKind
)

// A field is one step of a column's type, with Nullable and LowCardinality folded in.
type field struct {
	kind kind
	// typ is without Nullable and LowCardinality, and node holds its values.
	typ  *column.Type
	node *block.Node
	// nulls has the flags of a Nullable. A LowCardinality one has none, but takesNull too.
	nulls     *block.Node
	takesNull bool
	// zero is the stored bytes of a value that is left out.
	zero   []byte
	scalar *value.Scalar
	// plainBelow bounds the bare numbers that are stored as they are. It is 0 if none are.
	plainBelow uint64

	elements []*field
	// names are those of a Tuple's elements, if they have any.
	names []string
	// paths are those of a JSON that have a type.
	paths map[string]*value.Scalar
}

func isOpaque(typ *column.Type) bool {
	return typ.Class == column.Other || slices.ContainsFunc(typ.Elements, isOpaque)
}

func withTextForOpaque(typ *column.Type) *column.Type {
	if typ.Class == column.Other {
		return &column.Type{Text: typ.Text, Name: typ.Name, Class: column.String}
	}
	copied := *typ
	copied.Elements = nil
	for _, element := range typ.Elements {
		copied.Elements = append(copied.Elements, withTextForOpaque(element))
	}
	return &copied
}

func (l *Layout) newField(typ *column.Type, node *block.Node, columnName string) (f *field, err error) {
	f = &field{typ: typ.Plain(), node: node, takesNull: typ.TakesNull()}
	if typ.Class == column.Nullable {
		f.nulls = node
		f.node = node.Elements[0]
	}
	switch f.typ.Class {
	case column.String:
	case column.FixedString:
		f.kind = fixedTextKind
		f.zero = make([]byte, f.typ.Width)
	case column.Other:
		f.kind = opaqueKind
		f.zero = []byte("null")
	case column.JSON:
		f.kind = jsonKind
		l.blockSettings = exactBools
		maps.Copy(l.textSettings, exactBools)
		f.paths, err = l.typedPaths(f.typ, columnName)
	case column.Array, column.Map, column.Tuple:
		f.kind = map[column.Class]kind{column.Array: arrayKind, column.Map: mapKind, column.Tuple: tupleKind}[f.typ.Class]
		err = l.addElements(f, columnName)
	default:
		f.kind = scalarKind
		f.scalar, err = l.newScalar(f.typ, columnName)
		if err == nil {
			zero := f.scalar.Zero()
			f.zero = zero[:f.typ.Width]
		}
		if err == nil && f.node.Form == block.Fixed {
			f.plainBelow = f.scalar.PlainBelow()
		}
	}
	return f, err
}

func (l *Layout) addElements(f *field, columnName string) error {
	for i, typ := range f.typ.Elements {
		element, err := l.newField(typ, f.node.Elements[i], columnName)
		if err != nil {
			return err
		}
		f.elements = append(f.elements, element)
		if typ.Label != "" {
			f.names = append(f.names, sqltext.Unquote(typ.Label))
		}
	}
	return nil
}

// newScalar returns nil for a type that is none.
func (l *Layout) newScalar(typ *column.Type, columnName string) (s *value.Scalar, err error) {
	s = value.NewScalar(typ)
	if typ.Class != column.Date && typ.Class != column.DateTime {
		return s, nil
	}
	s.Order = l.options.order
	s.Basic = l.options.basicTimes
	s.Span.Last = min(s.Span.Last, value.LastKeptSecond(l.table, columnName))
	s.Zone, err = value.Zone(l.table, cmp.Or(typ.Zone, l.options.zone))
	return s, err
}
