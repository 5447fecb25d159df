package reader

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory/scratch"
	"outrigger/sidecar/internal/otlp/schema/fieldnum"
)

// An attribute is a key and an AnyValue.
type attribute struct {
	key uint64
	// word is a number or a place.
	word uint64
	kind Kind
}

func (r *Reader) value(a *attribute) Value {
	if a.kind == Text || a.kind == Binary {
		return BytesValue(a.kind, r.bytes(a.word))
	}
	return Value{Kind: a.kind, Number: a.word}
}

// The tags of the commonest attributes, which take one byte each.
const (
	keyTag         = fieldnum.KeyValueKey<<3 | byte(protowire.BytesType)
	valueTag       = fieldnum.KeyValueValue<<3 | byte(protowire.BytesType)
	stringValueTag = fieldnum.AnyValueStringValue<<3 | byte(protowire.BytesType)
	intValueTag    = fieldnum.AnyValueIntValue<<3 | byte(protowire.VarintType)
)

// readAttributes reads the KeyValue at a place, which has depth messages around it, and the short
// ones that follow it in data under the same tag. It returns the position after the last.
func (r *Reader) readAttributes(rec *record, data []byte, tag byte, at uint64, depth int) int {
	list := rec.attributes
	for pos, end := bounds(at); ; pos, end = end+2, end+2+int(data[end+1]) {
		if len(list) == cap(list) {
			list = scratch.Grow(r.meter, list, 1)
		}
		// Nearly all are a short key, then a short string or a small integer.
		var a attribute
		if pair := data[pos:end]; len(pair) >= 6 && len(pair) < 0x80 && pair[0] == keyTag && int(pair[1])+6 <= len(pair) {
			value := pair[2+int(pair[1]):]
			if len(value) >= 4 && int(binary.LittleEndian.Uint16(value)) == int(valueTag)|(len(value)-2)<<8 {
				a.key = place(pos+2, end-len(value))
				if int(binary.LittleEndian.Uint16(value[2:])) == int(stringValueTag)|(len(value)-4)<<8 {
					a.kind, a.word = Text, place(end-len(value)+4, end)
				} else if value[2] == intValueTag {
					if number, n := protowire.ConsumeVarint(value[3:]); n == len(value)-3 {
						a.kind, a.word = Int, number
					}
				}
			}
		}
		if a.kind == Absent {
			a = r.parseAttribute(place(pos, end), depth)
		}
		list = append(list, a)
		if end+2 > len(data) || data[end] != tag || data[end+1] >= 0x80 || end+2+int(data[end+1]) > len(data) {
			rec.attributes = list
			return end
		}
	}
}

func (r *Reader) parseAttribute(at uint64, depth int) (a attribute) {
	checkDepth(depth)
	for pos, end := bounds(at); pos < end; {
		var tag, word uint64
		tag, word, pos = next(r.wire[:end], pos)
		switch {
		case tag == key(fieldnum.KeyValueKey, protowire.BytesType):
			if len(r.bytes(word)) > 0 || !r.indexed() {
				a.key = word
			}
		case tag == key(fieldnum.KeyValueValue, protowire.BytesType):
			a = r.parseValue(a, word, depth+1)
		case tag == key(fieldnum.KeyValueKeyStrindex, protowire.VarintType) && r.indexed() && word != 0:
			a.key = r.stringAt(word)
		case tag>>3 <= fieldnum.KeyValueValue:
			failWireType("attributes", protowire.Type(tag&7))
		}
	}
	return a
}

// parseValue reads an AnyValue into an attribute.
func (r *Reader) parseValue(a attribute, at uint64, depth int) attribute {
	checkDepth(depth)
	for pos, end := bounds(at); pos < end; {
		var tag, word uint64
		tag, word, pos = next(r.wire[:end], pos)
		var kind Kind
		switch tag {
		case key(fieldnum.AnyValueStringValue, protowire.BytesType):
			kind = Text
		case key(fieldnum.AnyValueBoolValue, protowire.VarintType):
			kind, word = Bool, min(word, 1)
		case key(fieldnum.AnyValueIntValue, protowire.VarintType):
			kind = Int
		case key(fieldnum.AnyValueDoubleValue, protowire.Fixed64Type):
			kind = Double
		case key(fieldnum.AnyValueArrayValue, protowire.BytesType):
			kind = Array
		case key(fieldnum.AnyValueKvlistValue, protowire.BytesType):
			kind = Map
		case key(fieldnum.AnyValueBytesValue, protowire.BytesType):
			kind = Binary
		default:
			if tag>>3 <= fieldnum.AnyValueBytesValue {
				failWireType("value", protowire.Type(tag&7))
			}
			if tag != key(fieldnum.AnyValueStringValueStrindex, protowire.VarintType) || !r.indexed() {
				continue
			}
			kind, word = Text, r.stringAt(word)
		}
		a.kind, a.word = kind, word
		if (kind == Array || kind == Map) && depth > checked {
			r.checkNested(a, depth+1)
		}
	}
	return a
}

// checked is the depth to pass when a value is read again, so that its content is checked once.
const checked = 0

func (r *Reader) checkNested(a attribute, depth int) {
	checkDepth(depth)
	for pos, end := bounds(a.word); pos < end; {
		var tag, word uint64
		tag, word, pos = next(r.wire[:end], pos)
		switch {
		case tag>>3 != nestedValues:
		case tag != key(nestedValues, protowire.BytesType):
			failWireType("values", protowire.Type(tag&7))
		case a.kind == Map:
			r.parseAttribute(word, depth+1)
		default:
			r.parseValue(attribute{}, word, depth+1)
		}
	}
}

func checkDepth(depth int) {
	if depth > protocol.MaxDepth {
		scratch.Abort(protocol.TooDeep())
	}
}
