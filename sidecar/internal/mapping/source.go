package mapping

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"slices"

	"outrigger/sidecar/internal/otlp"
	"outrigger/sidecar/internal/scratch"
	"outrigger/sidecar/internal/table"
)

// A getter returns a source's value for the worker's current item.
type getter func(*worker) otlp.Value

// getter compiles a source of single values. A constant that is required must be given.
func (t *target) getter(s *table.Source, required bool) getter {
	switch s.Op {
	case table.FieldOp:
		if s.Kind == otlp.Messages {
			return t.jsonGetter(s, required)
		}
		get := s.Field.Get
		return func(w *worker) otlp.Value { return get(w.reader) }
	case table.AttributeOp:
		level, key := s.Field.Level, s.Text
		return func(w *worker) otlp.Value { return w.reader.Attribute(level, key) }
	case table.SetOp:
		return t.jsonGetter(s, required)
	case table.ConstantOp:
		return t.constantGetter(s.Text, required)
	case table.LiteralOp:
		return func(*worker) otlp.Value { return s.Literal }
	case table.ReceivedOp:
		return func(w *worker) otlp.Value {
			return otlp.Value{Kind: otlp.Time, Number: uint64(w.in.ReceivedAt.UnixNano())}
		}
	case table.UUIDOp:
		return newUUID
	case table.FirstOp:
		return t.firstGetter(s.Args, required)
	case table.JSONOp:
		return t.jsonGetter(s.Args[0], required)
	case table.KeysOp, table.PathsOp:
		t.unfit("a list of keys, which needs an Array of text")
	}
	return t.conversionGetter(s.Op, t.getter(s.Args[0], required))
}

func (t *target) constantGetter(name string, required bool) getter {
	i := slices.Index(t.plan.constants, name)
	if i < 0 {
		i, t.plan.constants = len(t.plan.constants), append(t.plan.constants, name)
	}
	return func(w *worker) otlp.Value {
		if required && w.constants[i].Kind == otlp.Absent {
			t.reject("the call has no constant %q", name)
		}
		return w.constants[i]
	}
}

func (t *target) firstGetter(sources []*table.Source, required bool) getter {
	if len(sources) == 1 {
		return t.getter(sources[0], required)
	}
	first, rest := t.getter(sources[0], false), t.firstGetter(sources[1:], required)
	return func(w *worker) otlp.Value {
		if v := first(w); v.Kind != otlp.Absent {
			return v
		}
		return rest(w)
	}
}

func textValue(text []byte) otlp.Value { return otlp.BytesValue(otlp.Text, text) }

func (t *target) jsonGetter(s *table.Source, required bool) getter {
	switch s.Kind {
	case otlp.Attributes:
		selection := t.selection(s.Parts...)
		return func(w *worker) otlp.Value { return textValue(w.reader.ObjectJSON(w.reader.Select(selection))) }
	case otlp.Messages:
		list, attributes := s.Field.List, t.selection(otlp.Part{Level: otlp.Element})
		if t.source.List != nil {
			t.unfit("a whole list beside the elements of one")
		}
		none := textValue(append(make([]byte, 0, 64), "[]"...)) // with the capacity that PutASCII wants
		return func(w *worker) otlp.Value {
			if !w.reader.Has(list) {
				return none
			}
			return textValue(w.reader.ListJSON(list, attributes))
		}
	}
	get := t.getter(s, required)
	return func(w *worker) otlp.Value {
		if v := get(w); v.Kind != otlp.Absent {
			return textValue(w.reader.ValueJSON(v))
		}
		return otlp.Value{}
	}
}

func (t *target) conversionGetter(op table.Op, get getter) getter {
	return func(w *worker) otlp.Value {
		v := get(w)
		switch {
		case v.Kind == otlp.Absent:
		case op == table.NumberOp && v.Kind == otlp.Time:
			v.Kind = otlp.Uint
		case op == table.NumberOp:
			v.Kind = otlp.Int
		case v.Kind != otlp.ID && v.Kind != otlp.UUID && v.Kind != otlp.Binary:
			t.reject("it is %s, not bytes", v.Kind)
		case op == table.HexOp:
			w.text = hex.AppendEncode(scratch.Reserve(&w.meter, w.text[:0], 2*len(v.Bytes())), v.Bytes())
			return textValue(w.text)
		default:
			v.Kind = otlp.Raw
		}
		return v
	}
}

// newUUID returns a UUID of version 7: the time of receipt in milliseconds, then 74 random bits.
func newUUID(w *worker) otlp.Value {
	binary.BigEndian.PutUint64(w.id[:], uint64(w.in.ReceivedAt.UnixMilli())<<16|0x7000|rand.Uint64()>>52)
	binary.BigEndian.PutUint64(w.id[8:], 1<<63|rand.Uint64()>>2)
	return otlp.BytesValue(otlp.UUID, w.id[:])
}
