package mapping

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"slices"

	"outrigger/sidecar/internal/memory/scratch"
	"outrigger/sidecar/internal/otlp/reader"
	"outrigger/sidecar/internal/rows/expr"
)

// A getter returns a source's value for the worker's current item.
type getter func(*worker) reader.Value

// getter compiles a source of single values. A constant that is required must be given.
func (b *binding) getter(s *expr.Source, required bool) getter {
	switch s.Op {
	case expr.FieldOp:
		if s.Kind == reader.Messages {
			return b.jsonGetter(s, required)
		}
		get := s.Field.Get
		return func(w *worker) reader.Value { return get(w.reader) }
	case expr.AttributeOp:
		level, key := s.Field.Level, s.Text
		return func(w *worker) reader.Value { return w.reader.Attribute(level, key) }
	case expr.SetOp:
		return b.jsonGetter(s, required)
	case expr.ConstantOp:
		return b.constantGetter(s.Text, required)
	case expr.LiteralOp:
		return func(*worker) reader.Value { return s.Literal }
	case expr.ReceivedOp:
		return func(w *worker) reader.Value {
			return reader.Value{Kind: reader.Time, Number: uint64(w.in.ReceivedAt.UnixNano())}
		}
	case expr.UUIDOp:
		return newUUID
	case expr.FirstOp:
		return b.firstGetter(s.Args, required)
	case expr.JSONOp:
		return b.jsonGetter(s.Args[0], required)
	case expr.KeysOp, expr.PathsOp:
		b.unfit("a list of keys, which needs an Array of text")
	}
	return b.conversionGetter(s.Op, b.getter(s.Args[0], required))
}

func (b *binding) constantGetter(name string, required bool) getter {
	i := slices.Index(b.compiler.plan.constants, name)
	if i < 0 {
		i, b.compiler.plan.constants = len(b.compiler.plan.constants), append(b.compiler.plan.constants, name)
	}
	return func(w *worker) reader.Value {
		if required && w.constants[i].Kind == reader.Absent {
			b.reject("the call has no constant %q", name)
		}
		return w.constants[i]
	}
}

func (b *binding) firstGetter(sources []*expr.Source, required bool) getter {
	if len(sources) == 1 {
		return b.getter(sources[0], required)
	}
	first, rest := b.getter(sources[0], false), b.firstGetter(sources[1:], required)
	return func(w *worker) reader.Value {
		if v := first(w); v.Kind != reader.Absent {
			return v
		}
		return rest(w)
	}
}

func textValue(text []byte) reader.Value { return reader.BytesValue(reader.Text, text) }

func (b *binding) jsonGetter(s *expr.Source, required bool) getter {
	switch s.Kind {
	case reader.Attributes:
		selection := b.compiler.selection(s.Parts...)
		return func(w *worker) reader.Value { return textValue(w.reader.ObjectJSON(w.reader.Select(selection))) }
	case reader.Messages:
		list, attributes := s.Field.List, b.compiler.selection(reader.Part{Level: reader.Element})
		if b.source.List != nil {
			b.unfit("a whole list beside the elements of one")
		}
		none := textValue(append(make([]byte, 0, 64), "[]"...)) // with the capacity that PutASCII wants
		return func(w *worker) reader.Value {
			if !w.reader.Has(list) {
				return none
			}
			return textValue(w.reader.ListJSON(list, attributes))
		}
	}
	get := b.getter(s, required)
	return func(w *worker) reader.Value {
		if v := get(w); v.Kind != reader.Absent {
			return textValue(w.reader.ValueJSON(v))
		}
		return reader.Value{}
	}
}

func (b *binding) conversionGetter(op expr.Op, get getter) getter {
	return func(w *worker) reader.Value {
		v := get(w)
		switch {
		case v.Kind == reader.Absent:
		case op == expr.NumberOp && v.Kind == reader.Time:
			v.Kind = reader.Uint
		case op == expr.NumberOp:
			v.Kind = reader.Int
		case v.Kind != reader.ID && v.Kind != reader.UUID && v.Kind != reader.Binary:
			b.reject("it is %s, not bytes", v.Kind)
		case op == expr.HexOp:
			w.text = hex.AppendEncode(scratch.Reserve(&w.meter, w.text[:0], 2*len(v.Bytes())), v.Bytes())
			return textValue(w.text)
		default:
			v.Kind = reader.Raw
		}
		return v
	}
}

// newUUID returns a UUID of version 7: the time of receipt in milliseconds, then 74 random bits.
func newUUID(w *worker) reader.Value {
	binary.BigEndian.PutUint64(w.id[:], uint64(w.in.ReceivedAt.UnixMilli())<<16|0x7000|rand.Uint64()>>52)
	binary.BigEndian.PutUint64(w.id[8:], 1<<63|rand.Uint64()>>2)
	return reader.BytesValue(reader.UUID, w.id[:])
}
