package lines

import (
	"fmt"
	"slices"
	"strings"

	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/memory/scratch"
	"outrigger/sidecar/internal/rows/block"
	"outrigger/sidecar/internal/rows/value"
)

// readValue reads the value at hand into a field. null is its zero, unless it takes NULL.
func (r *reader) readValue(f *field) bool {
	if r.readPlain(f) {
		return true
	}
	first := r.scanner.Peek()
	switch {
	case first == '"' && f.kind <= scalarKind:
		text, ok := r.text()
		return ok && r.putText(f, text, true)
	case first == 'n' && r.takeNull():
		r.putZero(f)
		return true
	}
	switch f.kind {
	case textKind, fixedTextKind:
		return r.readAsText(f, first)
	case scalarKind:
		return r.readBare(f, first)
	case opaqueKind:
		text, ok := r.raw()
		r.putBytes(f, text)
		return ok
	}
	if f.nulls != nil {
		r.putFlag(f.nulls, false)
	}
	switch f.kind {
	case arrayKind:
		return r.readArray(f, first)
	case mapKind:
		return r.readMap(f, first)
	case tupleKind:
		return r.readTuple(f, first)
	default:
		return r.readJSON(f, first)
	}
}

// maxTypeBytes is the longest type that a message spells out.
const maxTypeBytes = 40

// unfit is the fault of a value, which blame completes.
func (r *reader) unfit(typ *column.Type, why any) bool {
	name := typ.Text
	if len(name) > maxTypeBytes {
		name, _, _ = strings.Cut(name, "(")
	}
	return r.refuse(fmt.Sprintf("cannot take a value as %s: %v", name, why))
}

func (r *reader) mismatch(f *field, wanted string) bool {
	found := "a number or a word"
	switch r.scanner.Peek() {
	case '"':
		found = "text"
	case '[':
		found = "an array"
	case '{':
		found = "an object"
	}
	return r.skip(0) && r.unfit(f.typ, "it is "+found+", and not "+wanted)
}

func (r *reader) readBare(f *field, first byte) bool {
	if first == '[' || first == '{' {
		return r.mismatch(f, "a single value")
	}
	word, ok := r.bare()
	return ok && r.putText(f, word, false)
}

// readAsText gives a String any other value as it is written.
func (r *reader) readAsText(f *field, first byte) bool {
	options := &r.layout.options
	start := r.scanner.Pos
	text, ok := r.raw()
	switch {
	case !ok:
		return false
	case first == '{':
		ok = options.objectsAsText
	case first == '[':
		ok = options.arraysAsText
	case string(text) == "true" || string(text) == "false":
		ok = options.boolsAsText
	default:
		ok = options.numbersAsText && value.IsNumber(text)
	}
	if !ok {
		r.scanner.Pos = start
		return r.mismatch(f, "text in double quotes")
	}
	return r.putText(f, text, false)
}

// putText takes the text of a string, or a bare word, for a field that has no elements.
func (r *reader) putText(f *field, text []byte, quoted bool) bool {
	switch f.kind {
	case scalarKind:
		if err := f.scalar.Read(&r.cell, text, quoted); err != nil {
			return r.unfit(f.typ, err)
		}
		text = r.cell[:f.typ.Width]
	case fixedTextKind:
		if len(text) > f.typ.Width {
			return r.unfit(f.typ, fmt.Sprintf("it has %d bytes", len(text)))
		}
		r.padded = scratch.Append(&r.meter, scratch.Append(&r.meter, r.padded[:0], text...), f.zero[len(text):]...)
		text = r.padded
	}
	r.putBytes(f, text)
	return true
}

// putBytes stores a value that is not NULL, for a field that has no elements.
func (r *reader) putBytes(f *field, stored []byte) {
	if f.nulls != nil {
		r.putFlag(f.nulls, false)
	}
	r.putInNode(f.node, stored)
}

func (r *reader) putInNode(node *block.Node, stored []byte) {
	switch stream := &r.streams[node.Stream]; node.Form {
	case block.Strings:
		stream.PutString(stored)
	case block.LowCardinality:
		stream.PutID(r.builder.Intern(stored))
	default:
		stream.PutBytes(stored)
	}
}

func (r *reader) putFlag(node *block.Node, on bool) {
	var flag uint64
	if on {
		flag = 1
	}
	r.streams[node.Stream].PutNumber(flag, 1)
}

// putZero stores NULL where the field takes that.
func (r *reader) putZero(f *field) {
	if f.nulls != nil {
		r.putFlag(f.nulls, true)
	}
	switch {
	case f.takesNull && f.nulls == nil:
		r.streams[f.node.Stream].PutID(0)
	case f.kind == arrayKind || f.kind == mapKind:
		r.streams[f.node.Stream].PutCount(0)
	case f.kind == tupleKind:
		for _, element := range f.elements {
			r.putZero(element)
		}
	case f.kind == jsonKind:
		r.putJSON(f, []byte("{}"), 0)
	default:
		r.putInNode(f.node, f.zero)
	}
}

func (r *reader) readArray(f *field, first byte) bool {
	if first != '[' {
		return r.mismatch(f, "an array")
	}
	count := 0
	ok := r.each(']', func() bool {
		count++
		return r.readValue(f.elements[0])
	})
	r.streams[f.node.Stream].PutCount(count)
	return ok
}

// readMap takes an object, or an array of pairs.
func (r *reader) readMap(f *field, first byte) bool {
	count := 0
	var ok bool
	switch first {
	case '{':
		ok = r.each('}', func() bool {
			count++
			return r.readValue(f.elements[0]) && r.colon() && r.readValue(f.elements[1])
		})
	case '[':
		pair := &field{kind: tupleKind, typ: f.typ, elements: f.elements, names: pairNames}
		ok = r.each(']', func() bool {
			count++
			return r.readTuple(pair, r.scanner.Peek())
		})
	default:
		return r.mismatch(f, "an object")
	}
	r.streams[f.node.Stream].PutCount(count)
	return ok
}

var pairNames = []string{"key", "value"}

// readTuple takes an array of all its elements or, if they have names, an object of some.
func (r *reader) readTuple(f *field, first byte) bool {
	switch {
	case first == '{' && f.names != nil:
		return r.readNamedElements(f)
	case first != '[':
		return r.mismatch(f, "an array of its elements")
	}
	count := 0
	ok := r.each(']', func() bool {
		count++
		if count > len(f.elements) {
			return r.skip(0)
		}
		return r.readValue(f.elements[count-1])
	})
	if ok && count != len(f.elements) {
		return r.unfit(f.typ, fmt.Sprintf("it has %d elements, and not %d", count, len(f.elements)))
	}
	return ok
}

func (r *reader) readNamedElements(f *field) bool {
	base := len(r.marks)
	r.marks = append(r.marks, make([]bool, len(f.elements))...)
	ok := r.each('}', func() bool {
		name, ok := r.key()
		at := slices.IndexFunc(f.names, func(known string) bool { return known == string(name) })
		switch {
		case !ok:
			return false
		case at < 0 && r.layout.options.skipUnknownElements:
			return r.skip(0)
		case at < 0:
			return r.unfit(f.typ, "it has the key "+quoteKey(name)+", which the type lacks")
		case r.marks[base+at]:
			return r.unfit(f.typ, "it has the key "+quoteKey(name)+" twice")
		}
		r.marks[base+at] = true
		return r.readValue(f.elements[at])
	})
	for at, element := range f.elements {
		if ok && !r.marks[base+at] {
			r.putZero(element)
		}
	}
	r.marks = r.marks[:base]
	return ok
}
