package reader

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"math"
	"strconv"
	"time"
	"unicode/utf8"
	"unsafe"

	"outrigger/sidecar/internal/memory/scratch"
)

// A Kind says what a Value holds.
type Kind uint8

// The kinds of value.
const (
	Absent Kind = iota
	// Text is in Bytes, and may be invalid UTF-8.
	Text
	Bool
	Int
	Uint
	Double
	// Binary is in Bytes, and its text is base64. Raw is bytes that a column takes as they are.
	Binary
	Raw
	// Array and Map are an attribute's nested values.
	Array
	Map
	// Time is nanoseconds since 1970.
	Time
	// ID is a trace, span or profile id in Bytes, and UUID a generated one.
	ID
	UUID
	// Enum has a number, and its name in Bytes.
	Enum
	// Ints, Uints and Doubles are little-endian words in Bytes.
	Ints
	Uints
	Doubles

	// The remaining kinds describe a Field, never a Value.

	// Any is any kind that an attribute can have.
	Any
	// Number is Int or Double.
	Number
	// Attributes are read with Reader.Select.
	Attributes
	// Messages are read with Reader.Elements.
	Messages
)

func (k Kind) String() string {
	return [...]string{
		"nothing", "text", "a boolean", "an integer", "an integer", "a floating-point number", "bytes", "bytes", "an array", "a map",
		"a time", "an id", "a UUID", "an enum", "a list of integers", "a list of integers", "a list of floating-point numbers",
		"an attribute value", "a number", "a set of attributes", "a list of messages",
	}[k]
}

// A Value is one value of a payload. Its Bytes last until the reader is next asked for one.
type Value struct {
	Kind Kind
	// spare is some of the capacity behind data. A slice in their place would make the struct too
	// large for the compiler to keep in registers, which costs a fifth of the mapping's speed.
	spare  uint8
	Number uint64
	data   string
}

// BytesValue returns a value of a kind that has Bytes. It does not copy them.
func BytesValue(kind Kind, data []byte) Value {
	return Value{Kind: kind, spare: uint8(min(cap(data)-len(data), math.MaxUint8)), data: unsafe.String(unsafe.SliceData(data), len(data))}
}

// Bytes returns the value's bytes, which must not be changed.
func (v Value) Bytes() []byte {
	return unsafe.Slice(unsafe.StringData(v.data), len(v.data)+int(v.spare))[:len(v.data)]
}

// TextOf returns a value as valid UTF-8, unless it is Raw, in the form that the Collector stores in a String column.
func (r *Reader) TextOf(v Value) []byte {
	switch v.Kind {
	case Absent:
		return nil
	case Text:
		return r.valid(v.Bytes())
	case Enum, Raw:
		return v.Bytes()
	case Array, Map, Ints, Uints, Doubles:
		r.text = r.appendJSON(r.text[:0], v, jsonStyle{})
	default:
		r.text = appendScalar(scratch.Reserve(r.meter, r.text[:0], scalarBytes(v)), v)
	}
	return r.text
}

// valid replaces what is not UTF-8 by U+FFFD.
func (r *Reader) valid(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	if len(text) > 64<<10 {
		r.meter.Charge(2 * len(text))
	}
	return bytes.ToValidUTF8(text, []byte("\uFFFD"))
}

// scalarBytes is enough room for appendScalar.
func scalarBytes(v Value) int { return 64 + base64.StdEncoding.EncodedLen(len(v.Bytes())) }

func appendScalar(dst []byte, v Value) []byte {
	switch v.Kind {
	case Bool:
		return strconv.AppendBool(dst, v.Number != 0)
	case Int:
		return strconv.AppendInt(dst, int64(v.Number), 10)
	case Double:
		return AppendDouble(dst, math.Float64frombits(v.Number))
	case Binary, Raw:
		return base64.StdEncoding.AppendEncode(dst, v.Bytes())
	case ID:
		return hex.AppendEncode(dst, v.Bytes())
	case UUID:
		return AppendUUID(dst, v.Bytes())
	case Time:
		// Only the layouts of RFC 3339 are quick, and the one with a fraction trims its zeros.
		dst = time.Unix(int64(v.Number/1e9), 0).UTC().AppendFormat(dst, time.RFC3339)
		point := len(dst) - 1
		dst = append(strconv.AppendUint(dst[:point], 1e9+v.Number%1e9, 10), 'Z')
		dst[point] = '.'
		return dst
	default:
		return strconv.AppendUint(dst, v.Number, 10)
	}
}

// AppendUUID appends the usual text of a 16-byte UUID.
func AppendUUID(dst, id []byte) []byte {
	dst = hex.AppendEncode(dst, id[:4])
	for _, group := range [...][]byte{id[4:6], id[6:8], id[8:10], id[10:]} {
		dst = hex.AppendEncode(append(dst, '-'), group)
	}
	return dst
}

// AppendDouble writes a number as JavaScript does.
func AppendDouble(dst []byte, number float64) []byte {
	size := math.Abs(number)
	switch {
	case math.IsInf(number, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(number, -1):
		return append(dst, "-Infinity"...)
	case size >= 1e21 || 0 < size && size < 1e-6:
		dst = strconv.AppendFloat(dst, number, 'e', -1, 64)
		if exponent := dst[len(dst)-3:]; string(exponent[:2]) == "-0" {
			dst = append(dst[:len(dst)-2], exponent[2])
		}
		return dst
	default:
		return strconv.AppendFloat(dst, number, 'f', -1, 64)
	}
}
