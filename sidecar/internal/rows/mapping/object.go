package mapping

import (
	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/memory/scratch"
	"outrigger/sidecar/internal/otlp/reader"
	"outrigger/sidecar/internal/rows/block"
	"outrigger/sidecar/internal/rows/expr"
)

// An objectPutter adds attributes, or the members of a map, to a node of the worker's draft.
type objectPutter func(*worker, *reader.Object)

// An object is a source of keys with values: a selection of attributes, or one value that is a map.
type object struct {
	column    *binding
	selection *reader.Selection
	get       getter
}

func (b *binding) objectOf(s *expr.Source) *object {
	if s.Op == expr.SetOp {
		return &object{column: b, selection: b.compiler.selection(s.Parts...)}
	}
	return &object{column: b, get: b.getter(s, true)}
}

func (o *object) writer(put objectPutter) writer {
	if selection := o.selection; selection != nil {
		return func(w *worker) { put(w, w.reader.Select(selection)) }
	}
	putValue := o.column.opening(put)
	return func(w *worker) { putValue(w, o.get(w)) }
}

// opening makes an objectPutter take values that are maps.
func (b *binding) opening(put objectPutter) putter {
	return func(w *worker, v reader.Value) {
		if v.Kind != reader.Map && v.Kind != reader.Absent {
			b.reject("it is %s, not a map", v.Kind)
		}
		put(w, w.reader.Open(v))
		w.reader.Close()
	}
}

// putKeyIDs adds an object's keys to LowCardinality. The object remembers their ids for its next turn.
func (w *worker) putKeyIDs(stream int, o *reader.Object) {
	if o.Owner != w.draft.generation {
		o.IDs = scratch.Reserve(&w.meter, o.IDs[:0], len(o.Keys))
		for _, key := range o.Keys {
			o.IDs = append(o.IDs, w.draft.builder.Intern(key.Text))
		}
		o.Owner = w.draft.generation
	}
	w.streams[stream].PutIDs(o.IDs)
}

// keysInto adds the count of an object's keys to the offsets of n, and the keys to its first element.
func (b *binding) keysInto(n *block.Node) objectPutter {
	offsets, keys := n.Stream, n.Elements[0]
	if keys.Form == block.LowCardinality && keys.Type.Class == column.String {
		return func(w *worker, o *reader.Object) {
			w.streams[offsets].PutCount(len(o.Keys))
			if len(o.Keys) > 0 {
				w.putKeyIDs(keys.Stream, o)
			}
		}
	}
	put := b.putter(keys, reader.Text)
	return func(w *worker, o *reader.Object) {
		w.streams[offsets].PutCount(len(o.Keys))
		for _, key := range o.Keys {
			put(w, textValue(key.Text))
		}
	}
}

func (b *binding) keysPutter(n *block.Node, paths bool) objectPutter {
	if n.Type.Class != column.Array {
		b.unfit("a list of keys")
	}
	put := b.keysInto(n)
	if !paths {
		return put
	}
	return func(w *worker, o *reader.Object) {
		put(w, w.reader.Flatten(o, false))
		w.reader.Close()
	}
}

func (b *binding) mapPutter(n *block.Node) objectPutter {
	putKeys, values := b.keysInto(n), n.Elements[1]
	if values.Form == block.Strings && values.Type.Class == column.String {
		return func(w *worker, o *reader.Object) {
			putKeys(w, o)
			s, r := &w.streams[values.Stream], w.reader
			for i := range o.Keys {
				if text, ok := r.MemberText(o, i); !ok || !s.PutASCII(text) {
					s.PutString(r.TextOf(r.Member(o, i)))
				}
			}
		}
	}
	put := b.putter(values, reader.Any)
	return func(w *worker, o *reader.Object) {
		putKeys(w, o)
		for i := range o.Keys {
			put(w, w.reader.Member(o, i))
		}
	}
}

func (b *binding) jsonPutter(n *block.Node) objectPutter {
	paths, sizes := n.Elements[0], n.Elements[1]
	return func(w *worker, o *reader.Object) {
		flat := w.reader.Flatten(o, true)
		w.streams[n.Stream].PutString(w.reader.ColumnJSON(flat))
		w.streams[paths.Stream].PutCount(len(flat.Keys))
		w.putKeyIDs(paths.Elements[0].Stream, flat)
		w.streams[sizes.Stream].PutCount(w.memberBytes(flat))
		w.reader.Close()
	}
}

func (w *worker) memberBytes(o *reader.Object) (size int) {
	for i := range o.Keys {
		size += w.jsonBytes(w.reader.Member(o, i))
	}
	return size
}

// jsonBytes estimates what a value takes in a JSON column on the server, on the high side.
func (w *worker) jsonBytes(v reader.Value) int {
	const word, tag = 8, 9
	switch v.Kind {
	case reader.Array:
		size, values := word, w.reader.Values(v)
		for element, ok := w.reader.NextValue(v, &values); ok; element, ok = w.reader.NextValue(v, &values) {
			size += tag + w.jsonBytes(element)
		}
		return size
	case reader.Map:
		o := w.reader.Open(v)
		defer w.reader.Close()
		size := word + w.memberBytes(o)
		for _, key := range o.Keys {
			size += 2*tag + len(key.Text)
		}
		return size
	case reader.Binary:
		return 2*word + len(v.Bytes())*4/3
	default:
		return word + len(v.Bytes())
	}
}
