package otlp

import (
	"math"
	"strings"
	"unicode/utf8"

	"outrigger/sidecar/internal/scratch"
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
func (r *Reader) ListJSON(list *List, attributes *Selection) []byte {
	dst := r.put(r.text[:0], "[")
	for elements := r.Elements(list); r.Next(&elements); {
		dst = r.put(r.separate(dst), "{")
		for _, field := range list.Fields {
			dst = r.put(r.put(r.put(r.separate(dst), `"`), field.Name[strings.LastIndexByte(field.Name, '.')+1:]), `":`)
			if field.Kind == Attributes {
				dst = r.appendObject(dst, r.Select(attributes), jsonStyle{})
			} else {
				dst = r.appendJSON(dst, field.Get(r), jsonStyle{})
			}
		}
		dst = r.put(dst, "}")
	}
	r.text = r.put(dst, "]")
	return r.text
}

func (r *Reader) put(dst []byte, text string) []byte {
	return append(scratch.Reserve(r.meter, dst, len(text)), text...)
}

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
		return r.appendString(dst, r.valid(v.Bytes()))
	case v.Kind == Map:
		o := r.Open(v)
		defer r.Close()
		if style.column {
			o = r.Flatten(o, true)
			defer r.Close()
		}
		return r.appendObject(dst, o, style)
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

func (r *Reader) appendObject(dst []byte, o *Object, style jsonStyle) []byte {
	dst = r.put(dst, "{")
	for i, k := range o.Keys {
		dst = r.put(r.appendString(r.separate(dst), k.Text), ":")
		dst = r.appendJSON(dst, r.Member(o, i), style)
	}
	return r.put(dst, "}")
}

// appendString quotes valid UTF-8 as encoding/json does without HTML escaping, which is what the
// Collector stores. That package has no call that appends without allocating.
func (r *Reader) appendString(dst, text []byte) []byte {
	const digits = "0123456789abcdef"
	dst = append(scratch.Reserve(r.meter, dst, len(text)+2), '"')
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
