package lines

import (
	"fmt"

	"outrigger/sidecar/internal/otlp/jsonscan"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/rows/value"
)

// writeText writes rows as JSON lines.
func writeText(w *rows.Writer, columns []*columnPlan, ranges []rows.Range) {
	var line []byte
	for _, r := range ranges {
		s := r.Segment.(*segment)
		for row := r.From; row < r.To; row++ {
			line = append(line[:0], '{')
			for _, c := range columns {
				// A member of a Nested must be as long as the others, so its zeros are sent.
				if c.given == nil || s.flag(c.given, row) || (c.nested != nil && !c.computed) {
					line = append(appendQuoted(line, []byte(c.live.Name)), ':')
					line = append(s.appendValue(line, c.field, row), ',')
				}
			}
			line = append(closeWith(line, '}'), '\n')
			w.Append(line)
		}
	}
}

// closeWith takes the place of the comma after the last member.
func closeWith(dst []byte, closing byte) []byte {
	if last := len(dst) - 1; dst[last] == ',' {
		dst = dst[:last]
	}
	return append(dst, closing)
}

func (s *segment) appendValue(dst []byte, f *field, i int) []byte {
	if f.nulls != nil && s.flag(f.nulls, i) {
		return append(dst, "null"...)
	}
	switch f.kind {
	case arrayKind:
		return s.appendArray(dst, f, i)
	case mapKind:
		return s.appendMap(dst, f, i)
	case tupleKind:
		return s.appendTuple(dst, f, i)
	}
	stored, isSet := s.Value(f.node, i)
	switch {
	case !isSet:
		return append(dst, "null"...)
	case f.kind == scalarKind:
		return appendScalar(dst, f.scalar, stored)
	case f.kind == jsonKind || f.kind == opaqueKind:
		return append(dst, stored...)
	}
	return appendQuoted(dst, stored)
}

func (s *segment) appendArray(dst []byte, f *field, i int) []byte {
	dst = append(dst, '[')
	for at, end := s.Elements(f.node, i); at < end; at++ {
		dst = append(s.appendValue(dst, f.elements[0], at), ',')
	}
	return closeWith(dst, ']')
}

// appendMap leaves a key that is a number bare, which the server takes.
func (s *segment) appendMap(dst []byte, f *field, i int) []byte {
	dst = append(dst, '{')
	for at, end := s.Elements(f.node, i); at < end; at++ {
		dst = append(s.appendValue(dst, f.elements[0], at), ':')
		dst = append(s.appendValue(dst, f.elements[1], at), ',')
	}
	return closeWith(dst, '}')
}

func (s *segment) appendTuple(dst []byte, f *field, i int) []byte {
	brackets := "[]"
	if f.names != nil {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for at, element := range f.elements {
		if f.names != nil {
			dst = append(appendQuoted(dst, []byte(f.names[at])), ':')
		}
		dst = append(s.appendValue(dst, element, i), ',')
	}
	return closeWith(dst, brackets[1])
}

func appendScalar(dst []byte, scalar *value.Scalar, stored []byte) []byte {
	var buffer [64]byte
	text, quoted := scalar.AppendText(buffer[:0], stored)
	if quoted {
		return appendQuoted(dst, text)
	}
	return append(dst, text...)
}

func maxQuotedBytes(text []byte) int {
	if jsonscan.PlainEnd(text, 0) == len(text) {
		return len(text) + len(`""`)
	}
	return len(text)*len(`\u0000`) + len(`""`)
}

// appendQuoted keeps bytes that are not UTF-8, as a String may hold any. The library would replace them.
func appendQuoted(dst, text []byte) []byte {
	dst = append(dst, '"')
	for {
		end := jsonscan.PlainEnd(text, 0)
		dst = append(dst, text[:end]...)
		switch {
		case end == len(text):
			return append(dst, '"')
		case text[end] < ' ':
			dst = fmt.Appendf(dst, `\u%04x`, text[end])
		default:
			dst = append(dst, '\\', text[end])
		}
		text = text[end+1:]
	}
}
