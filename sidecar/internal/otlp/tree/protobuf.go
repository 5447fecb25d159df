// Package tree turns a payload into the tape of the tree that a host would have got by itself: from
// protobufjs 7's decode().toJSON(), or from JSON.parse.
package tree

import (
	"encoding/base64"
	"math"
	"math/bits"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"outrigger/protocol"
	"outrigger/protocol/tape"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/otlp/schema"
)

// FromProtobuf returns the tape of a request's tree, in chunks that belong to the account.
func FromProtobuf(signal protocol.Signal, wire []byte, account *memory.Account, maxOutputBytes int) ([][]byte, error) {
	request, err := schema.Request(signal)
	if err != nil {
		return nil, err
	}
	r := wireReaders.Get().(*wireReader)
	r.account = account
	r.tape = tape.NewWriter(account, maxOutputBytes)
	r.recent = newRecent(wire)
	defer r.release()
	r.tape.Expect(len(wire) / 20)
	if err := r.message(plans()[request.Index], wire, 0); err != nil {
		if tapeErr := r.tape.Err(); tapeErr != nil {
			return nil, tapeErr
		}
		return nil, err
	}
	return r.tape.Finish()
}

type wireReader struct {
	account *memory.Account
	tape    *tape.Writer
	recent  *recent
	scratch []byte // for base64
	shapes  [1 << shapeBits]knownShape
	// spans holds, for the message at each depth, where each field's values lie.
	spans [protocol.MaxDepth + 1][schema.MaxFields]span
}

// A span runs from the tag of a field's first value that counts to the tag of its last.
type span struct{ first, last int }

const shapeBits = 7

// A knownShape remembers the shape of a message type with one set of fields.
type knownShape struct {
	key   uint64
	shape tape.Shape
}

var wireReaders = sync.Pool{New: func() any { return new(wireReader) }}

func (r *wireReader) release() {
	r.account.Free(r.scratch)
	r.recent.release()
	r.account = nil
	r.tape = nil
	r.recent = nil
	r.scratch = nil
	clear(r.shapes[:])
	wireReaders.Put(r)
}

// message writes the fields in the order of their numbers, wherever they stand on the wire.
func (r *wireReader) message(m *message, wire []byte, depth int) error {
	present, err := r.scan(m, wire, depth, false)
	if err != nil {
		return err
	}
	r.tape.BeginShape(r.shape(m, present))
	for ; present != 0; present &= present - 1 {
		index := bits.TrailingZeros32(present)
		f, where := &m.fields[index], r.spans[depth][index]
		c := cursor{wire: wire, at: where.first}
		if f.Repeated {
			err = r.list(m, f, &c, where.last, depth)
		} else {
			c.uint32()
			err = r.value(f, &c, depth)
		}
		if err != nil {
			return schema.InField(f.Name, err)
		}
	}
	r.tape.End()
	return r.tape.Err()
}

// recurring is message for a type whose values tend to come again.
func (r *wireReader) recurring(m *message, wire []byte, depth int) error {
	if len(wire) == 0 {
		return r.message(m, wire, depth)
	}
	slot := r.recent.slot(wire)
	if r.recent.match(slot, wire, m.index, depth) == len(wire) {
		r.tape.Repeat(slot.value)
		return nil
	}
	err := r.message(m, wire, depth)
	r.recent.remember(slot, wire, m.index, depth, r.tape.Last())
	return err
}

// scan checks a message's own fields, notes their spans, and returns the set that has values. Of a
// single field the last value counts, and messages are not merged, but each must still be valid:
// deep checks the nested messages too.
func (r *wireReader) scan(m *message, wire []byte, depth int, deep bool) (present uint32, err error) {
	if depth > protocol.MaxDepth {
		return 0, protocol.TooDeep()
	}
	spans := &r.spans[depth]
	for c := (cursor{wire: wire}); c.at < len(wire); {
		at := c.at
		tag := c.uint32()
		f := m.field(tag)
		if f == nil {
			if err := c.skip(protowire.Type(tag&7), depth); err != nil {
				return 0, err
			}
			if c.bad {
				return 0, errCutShort()
			}
			continue
		}
		content, hasValue := f.pass(&c, tag)
		switch {
		case c.bad:
			err = errCutShort()
		case f.message == nil:
		case deep:
			_, err = r.scan(f.message, content, depth+1, true)
		case !f.Repeated && present&f.bit != 0:
			replaced := cursor{wire: wire, at: spans[f.index].last}
			replaced.uint32()
			_, err = r.scan(f.message, replaced.bytes(), depth+1, true)
		}
		if err != nil {
			return 0, schema.InField(f.Name, err)
		}
		if hasValue {
			if !f.Repeated || present&f.bit == 0 {
				spans[f.index].first = at
			}
			spans[f.index].last = at
			present |= f.bit
		}
	}
	return present, nil
}

func errCutShort() error {
	return protocol.Errorf(protocol.BadPayload, "invalid protobuf: a field is cut short or runs past the end of its message")
}

func (r *wireReader) shape(m *message, present uint32) tape.Shape {
	key := uint64(m.index+1)<<32 | uint64(present)
	known := &r.shapes[key*0x9E3779B97F4A7C15>>(64-shapeBits)]
	if known.key != key {
		names := make([]string, 0, schema.MaxFields)
		for ; present != 0; present &= present - 1 {
			names = append(names, m.fields[bits.TrailingZeros32(present)].Name)
		}
		*known = knownShape{key, r.tape.Shape(names...)}
	}
	return known.shape
}

// list writes the values of f from the cursor up to the one whose tag is at last.
func (r *wireReader) list(m *message, f *field, c *cursor, last, depth int) error {
	r.tape.BeginArray()
	for index := 0; c.at <= last; {
		tag := c.uint32()
		var err error
		switch other := m.field(tag); {
		case other == nil:
			err = c.skip(protowire.Type(tag&7), depth)
		case other != f:
			other.pass(c, tag)
		case f.isPacked(tag):
			for packed := (cursor{wire: c.bytes()}); packed.at < len(packed.wire) && err == nil; {
				err = r.value(f, &packed, depth)
			}
		default:
			err = r.value(f, c, depth)
			if err != nil {
				err = schema.AtIndex(index, err)
			}
			index++
		}
		if err != nil {
			return err
		}
	}
	r.tape.End()
	return nil
}

// value writes one value, which scan has found to lie within its message.
func (r *wireReader) value(f *field, c *cursor, depth int) (err error) {
	switch f.Kind {
	case protoreflect.MessageKind:
		if f.message.recurs {
			return r.recurring(f.message, c.bytes(), depth+1)
		}
		return r.message(f.message, c.bytes(), depth+1)
	case protoreflect.StringKind:
		r.tape.String(c.string())
	case protoreflect.BytesKind:
		content := c.bytes()
		r.scratch, err = r.account.Grow(r.scratch, base64.StdEncoding.EncodedLen(len(content)))
		if err != nil {
			return err
		}
		r.tape.String(base64.StdEncoding.AppendEncode(r.scratch, content))
	case protoreflect.EnumKind:
		number := c.uint32()
		if int(number) < len(f.enum) {
			r.tape.String(f.enum[number])
		} else {
			r.tape.Number(float64(int32(number)))
		}
	case protoreflect.BoolKind:
		r.tape.Bool(c.uint32() != 0)
	case protoreflect.DoubleKind:
		r.double(math.Float64frombits(c.fixed64()))
	case protoreflect.Int32Kind:
		r.tape.Number(float64(int32(c.uint32())))
	case protoreflect.Sint32Kind:
		r.tape.Number(float64(protowire.DecodeZigZag(uint64(c.uint32()))))
	case protoreflect.Uint32Kind:
		r.tape.Number(float64(c.uint32()))
	case protoreflect.Fixed32Kind:
		r.tape.Number(float64(c.fixed32()))
	case protoreflect.Int64Kind:
		r.tape.Int64String(int64(c.uint64()))
	case protoreflect.Uint64Kind:
		r.tape.Uint64String(c.uint64())
	case protoreflect.Fixed64Kind:
		r.tape.Uint64String(c.fixed64())
	case protoreflect.Sfixed64Kind:
		r.tape.Int64String(int64(c.fixed64()))
	default:
		return protocol.Errorf(protocol.Misconfigured, "the tree has no form for a field of type %s", f.Kind)
	}
	return nil
}

func (r *wireReader) double(value float64) {
	switch {
	case math.IsNaN(value):
		r.tape.String([]byte("NaN"))
	case math.IsInf(value, 1):
		r.tape.String([]byte("Infinity"))
	case math.IsInf(value, -1):
		r.tape.String([]byte("-Infinity"))
	default:
		r.tape.Number(value)
	}
}
