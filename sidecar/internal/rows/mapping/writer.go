package mapping

import (
	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/otlp/reader"
	"outrigger/sidecar/internal/rows/block"
	"outrigger/sidecar/internal/rows/expr"
)

// enumValues is more than the values of any OTLP enum that has names.
const enumValues = 8

// A putter adds a value to a node of the worker's draft.
type putter func(*worker, reader.Value)

// writer compiles the binding's source into a node.
func (b *binding) writer(n *block.Node) writer {
	source, plain := b.source, n.Type.Plain()
	if source.Op == expr.JSONOp && plain.Class == column.JSON {
		source = source.Args[0]
	}
	switch {
	case source.Op == expr.KeysOp || source.Op == expr.PathsOp:
		b.object = b.objectOf(source.Args[0])
		return b.object.writer(b.keysPutter(n, source.Op == expr.PathsOp))
	case source.Op == expr.SetOp && n.Type.Class == column.Map:
		b.object = b.objectOf(source)
		return b.object.writer(b.mapPutter(n))
	case source.Op == expr.SetOp && n.Type.Class == column.JSON:
		return b.objectOf(source).writer(b.jsonPutter(n))
	}
	get, kind := b.getter(source, !n.Type.TakesNull() && !n.Nullable()), source.Kind
	if plain.Class == column.FixedString && (kind == reader.ID || kind == reader.UUID) {
		if plain.Width == source.IDBytes {
			get, kind = b.conversionGetter(expr.BytesOp, get), reader.Raw
		} else if plain.Width < 2*source.IDBytes {
			b.unfit("an id that is longer")
		}
	}
	put := b.putter(n, kind)
	b.checkLiterals(plain, source)
	if source.Op == expr.FieldOp && source.Field.Get != nil && kind == source.Kind {
		// Most columns are a plain field, for which calls are spared.
		get := source.Field.Get
		if stream := n.Stream; n.Form == block.Strings && plain.Class == column.String {
			return func(w *worker) { w.putString(&w.streams[stream], get(w.reader)) }
		}
		return func(w *worker) { put(w, get(w.reader)) }
	}
	return func(w *worker) { put(w, get(w)) }
}

// checkLiterals refuses now what would be refused in every payload.
func (b *binding) checkLiterals(typ *column.Type, source *expr.Source) {
	switch {
	case source.Op == expr.FirstOp:
		for _, arg := range source.Args {
			b.checkLiterals(typ, arg)
		}
	case source.Op == expr.LiteralOp && typ.Width > 0:
		w := newWorker(b.compiler.plan)
		w.meter.Open(memory.Unlimited())
		defer w.meter.Close()
		b.cell(typ, source.Kind)(w, source.Literal)
	case source.Op == expr.LiteralOp && typ.Class != column.String:
		b.unfit("a single value")
	}
}

// putter compiles the way of values of a kind into a node. An absent value becomes NULL where the
// type has that, and else the type's zero.
func (b *binding) putter(n *block.Node, kind reader.Kind) putter {
	stream := n.Stream
	n.Binary = kind == reader.Raw
	if n.Form == block.LowCardinality {
		return b.lowCardinalityPutter(n, kind)
	}
	switch n.Type.Class {
	case column.String:
		return func(w *worker, v reader.Value) { w.putString(&w.streams[stream], v) }
	case column.Nullable:
		return b.nullablePutter(n, kind)
	case column.Array:
		return b.arrayPutter(n, kind)
	case column.Map:
		b.need(kind)
		return b.opening(b.mapPutter(n))
	case column.JSON:
		b.need(kind)
		return b.opening(b.jsonPutter(n))
	}
	if put := b.wordPutter(n, kind); put != nil {
		return put
	}
	encode := b.cell(n.Type, kind)
	return func(w *worker, v reader.Value) { w.streams[stream].PutBytes(encode(w, v)) }
}

func (b *binding) lowCardinalityPutter(n *block.Node, kind reader.Kind) putter {
	stream := n.Stream
	encode := b.cell(n.Type, kind)
	nullable := n.Nullable()
	if kind == reader.Enum && b.source.Op == expr.FieldOp {
		first := b.compiler.table.enumIDs
		b.compiler.table.enumIDs += enumValues
		return func(w *worker, v reader.Value) {
			var unknown uint32
			id := &unknown
			if v.Number < enumValues {
				id = &w.draft.enumIDs[first+int(v.Number)]
			}
			if *id == 0 {
				*id = w.draft.builder.Intern(encode(w, v))
			}
			w.streams[stream].PutID(*id)
		}
	}
	return func(w *worker, v reader.Value) {
		var id uint32
		if v.Kind != reader.Absent || !nullable {
			id = w.draft.builder.Intern(encode(w, v))
		}
		w.streams[stream].PutID(id)
	}
}

func (w *worker) putString(s *block.Stream, v reader.Value) {
	switch {
	case v.Kind == reader.Text && s.PutASCII(v.Bytes()):
	case v.Kind == reader.ID || v.Kind == reader.Absent:
		s.PutHex(v.Bytes())
	default:
		s.PutString(w.reader.TextOf(v))
	}
}

func (b *binding) nullablePutter(n *block.Node, kind reader.Kind) putter {
	nulls, inner := n.Stream, n.Elements[0]
	put := b.putter(inner, kind)
	// An Enum has no zero, so what lies under its NULL is written here.
	var filler uint64
	if members := inner.Type.Members; len(members) > 0 {
		filler = uint64(members[0].Value)
	}
	return func(w *worker, v reader.Value) {
		if v.Kind != reader.Absent {
			w.streams[nulls].PutNumber(0, 1)
			put(w, v)
			return
		}
		w.streams[nulls].PutNumber(1, 1)
		if inner.Type.Class == column.Enum {
			w.streams[inner.Stream].PutNumber(filler, inner.Type.Width)
		} else {
			put(w, v)
		}
	}
}

func (b *binding) arrayPutter(n *block.Node, kind reader.Kind) putter {
	if kind.Element() == reader.Absent {
		b.unfit(kind)
	}
	offsets, element := n.Stream, n.Elements[0]
	// Lists of words that the column takes as they are.
	same := map[column.Class]reader.Kind{column.Int: reader.Ints, column.Uint: reader.Uints, column.Float: reader.Doubles}[element.Type.Class]
	if same == kind && element.Type.Width == 8 && element.Form == block.Fixed {
		return func(w *worker, v reader.Value) {
			w.streams[offsets].PutCount(len(v.Bytes()) / 8)
			w.streams[element.Stream].PutBytes(v.Bytes())
		}
	}
	put := b.putter(element, kind.Element())
	return func(w *worker, list reader.Value) {
		if list.Kind != reader.Absent && list.Kind.Element() == reader.Absent {
			b.rejectKind(list)
		}
		count, values := 0, w.reader.Values(list)
		for v, ok := w.reader.NextValue(list, &values); ok; v, ok = w.reader.NextValue(list, &values) {
			put(w, v)
			count++
		}
		w.streams[offsets].PutCount(count)
	}
}
