package reader

import (
	"encoding/binary"
	"math"
	"strings"
	"unicode/utf8"

	"outrigger/sidecar/internal/memory/scratch"
)

// A jsonStyle is a way to write nested values.
type jsonStyle struct {
	// column is for a JSON column, which refuses a path that comes twice and an integer past 64 bits.
	column bool
}

// ValueJSON returns a value as JSON text. Like the other texts of a reader it lasts until the next.
func (r *Reader) ValueJSON(v Value) []byte {
	r.text = r.appendJSON(r.text[:0], v, jsonStyle{})
	return r.text
}

// ObjectJSON returns an object as JSON text.
func (r *Reader) ObjectJSON(o *Object) []byte {
	r.text = r.appendObject(r.text[:0], o, jsonStyle{})
	return r.text
}

// ColumnJSON returns the result of Flatten as text for a JSON column.
func (r *Reader) ColumnJSON(flat *Object) []byte {
	r.text = r.appendObject(r.text[:0], flat, jsonStyle{column: true})
	return r.text
}

// ListJSON returns a list of the item as an array of objects, with the given choice of attributes.
// Absent fields, and counts and flags of 0, are left out.
func (r *Reader) ListJSON(list *List, attributes *Selection) []byte {
	dst := r.put(r.text[:0], "[")
	for elements := r.Elements(list); r.Next(&elements); {
		dst = r.put(r.separate(dst), "{")
		for _, field := range list.Fields {
			if field.Kind == Attributes {
				dst = r.appendObject(r.put(r.separate(dst), field.member), r.Select(attributes), jsonStyle{})
			} else if v := field.Get(r); v.Kind != Absent && (v.Kind != Uint || v.Number != 0) {
				dst = r.appendJSON(r.put(r.separate(dst), field.member), v, jsonStyle{})
			}
		}
		dst = r.put(dst, "}")
	}
	r.text = r.put(dst, "]")
	return r.text
}

func (r *Reader) put(dst []byte, text string) []byte {
	if cap(dst)-len(dst) < len(text) {
		dst = r.grow(dst, len(text))
	}
	return append(dst, text...)
}

//go:noinline
func (r *Reader) grow(dst []byte, more int) []byte { return scratch.Grow(r.meter, dst, more) }

// separate adds a comma unless an array or object has just begun.
func (r *Reader) separate(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '[' || last == '{' {
		return dst
	}
	return r.put(dst, ",")
}

func (r *Reader) appendJSON(dst []byte, v Value, style jsonStyle) []byte {
	number := math.Float64frombits(v.Number)
	switch {
	case v.Kind == Absent, v.Kind == Binary && len(v.Bytes()) == 0:
		return r.put(dst, "null")
	case v.Kind == Text, v.Kind == Enum:
		return r.appendString(dst, v.Bytes())
	case v.Kind == Map:
		return r.appendMap(dst, v, style)
	case v.Kind.Element() != Absent:
		dst = r.put(dst, "[")
		values := r.Values(v)
		for element, ok := r.NextValue(v, &values); ok; element, ok = r.NextValue(v, &values) {
			dst = r.appendJSON(r.separate(dst), element, style)
		}
		return r.put(dst, "]")
	}
	dst = scratch.Reserve(r.meter, dst, scalarBytes(v))
	switch {
	case v.Kind == Double && style.column && (number >= 1<<64 || number <= -1<<63) && math.Abs(number) < 1e21:
		return append(appendScalar(dst, v), ".0"...)
	case v.Kind == Bool, v.Kind == Int, v.Kind == Uint, v.Kind == Double && !math.IsNaN(number) && !math.IsInf(number, 0):
		return appendScalar(dst, v)
	default:
		return append(appendScalar(append(dst, '"'), v), '"')
	}
}

func (r *Reader) appendMap(dst []byte, v Value, style jsonStyle) []byte {
	o := r.Open(v)
	defer r.Close()
	if style.column {
		o = r.Flatten(o, true)
		defer r.Close()
	}
	return r.appendObject(dst, o, style)
}

func (r *Reader) appendObject(dst []byte, o *Object, style jsonStyle) []byte {
	dst = r.put(dst, "{")
	for i, k := range o.Keys {
		dst = r.put(r.appendString(r.separate(dst), k.Text), ":")
		dst = r.appendJSON(dst, r.Member(o, i), style)
	}
	return r.put(dst, "}")
}

// appendString quotes text as encoding/json does without HTML escaping, which is what the
// Collector stores. That package has no call that appends without allocating.
func (r *Reader) appendString(dst, text []byte) []byte {
	const digits = "0123456789abcdef"
	plain := isPlain(text)
	if !plain {
		text = r.valid(text)
	}
	dst = append(scratch.Reserve(r.meter, dst, len(text)+2), '"')
	if plain {
		return append(append(dst, text...), '"')
	}
	done := 0
	for i, c := range text {
		if c >= ' ' && c != '"' && c != '\\' && c != 0xe2 {
			continue
		}
		char, size := utf8.DecodeRune(text[i:])
		if c == 0xe2 && char != '\u2028' && char != '\u2029' {
			continue
		}
		dst = append(scratch.Reserve(r.meter, dst, len(text)-done+7), text[done:i]...)
		if short := strings.IndexByte("\"\\\b\f\n\r\t", c); short >= 0 {
			dst = append(dst, '\\', `"\bfnrt`[short])
		} else {
			dst = append(dst, '\\', 'u', digits[char>>12], digits[char>>8&15], digits[char>>4&15], digits[char&15])
		}
		done = i + size
	}
	return append(append(dst, text[done:]...), '"')
}

// isPlain reports whether text is ASCII that needs no escape. It looks at eight bytes at a time.
func isPlain(text []byte) bool {
	const ones = 0x0101010101010101
	var special uint64
	for i := 0; i < len(text); i += 8 {
		var word uint64
		if len(text) >= 8 {
			word = binary.LittleEndian.Uint64(text[min(i, len(text)-8):])
		} else {
			word = ' ' * ones
			for _, c := range text {
				word = word<<8 | uint64(c)
			}
		}
		// Among ASCII bytes, a subtraction sets a high bit only if one of them is below its operand.
		special |= word | (word - ' '*ones) | ((word ^ '"'*ones) - ones) | ((word ^ '\\'*ones) - ones)
	}
	return special&(0x80*ones) == 0
}
