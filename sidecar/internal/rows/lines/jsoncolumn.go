package lines

import (
	"bytes"
	"unicode/utf8"

	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/memory/scratch"
	"outrigger/sidecar/internal/otlp/jsonscan"
	"outrigger/sidecar/internal/rows/value"
)

// The value of a JSON column travels as text. It is written anew, as strict JSON that the server reads exactly.

// typedPaths has the paths whose values, or their elements, are of a scalar type.
func (l *Layout) typedPaths(typ *column.Type, columnName string) (map[string]*value.Scalar, error) {
	paths := map[string]*value.Scalar{}
	for _, path := range typ.Paths {
		inner := path.Plain()
		for inner.Class == column.Array {
			inner = inner.Elements[0].Plain()
		}
		scalar, err := l.newScalar(inner, columnName)
		if err != nil {
			return nil, err
		}
		paths[sqltext.Unquote(path.Label)] = scalar
	}
	return paths, nil
}

// exactBools keep the server from turning a boolean into the kind of its neighbours in an array.
var exactBools = map[string]string{"input_format_json_read_bools_as_numbers": "0", "input_format_json_read_bools_as_strings": "0"}

// A document is the value of a JSON column while it is being copied.
type document struct {
	*reader
	field *field
	// paths counts its leaves, and arrays the arrays around the value in hand.
	paths, arrays int
	// untyped means that it is in an array's object, to which the column's typed paths do not reach.
	untyped bool
}

// maxPathBytes is how much of a path tells it from others. Without a bound, each of a long key's many members would cost its length.
const maxPathBytes = 1024

func (d *document) pathName() []byte { return d.path[max(len(d.path)-maxPathBytes, 0):] }

// typed returns the type of the path in hand, or nil.
func (d *document) typed() *value.Scalar {
	if d.untyped {
		return nil
	}
	return d.field.paths[string(d.pathName())]
}

func (r *reader) readJSON(f *field, first byte) bool {
	if first != '{' {
		return r.mismatch(f, "an object")
	}
	d := document{reader: r, field: f}
	r.json = r.json[:0]
	r.path = r.path[:0]
	if !d.copyObject(0) {
		return false
	}
	if !utf8.Valid(r.json) {
		return r.unfit(f.typ, "it is not UTF-8")
	}
	r.putJSON(f, r.json, d.paths)
	return true
}

// putJSON follows the ids of its paths. Its text stands for the size of its values.
func (r *reader) putJSON(f *field, text []byte, paths int) {
	r.streams[f.node.Stream].PutString(text)
	r.streams[f.node.Elements[0].Stream].PutCount(paths)
	r.streams[f.node.Elements[1].Stream].PutCount(len(text))
}

func (d *document) write(text ...byte) { d.json = scratch.Append(&d.meter, d.json, text...) }

func (d *document) writeString(text []byte) {
	d.json = appendQuoted(scratch.Reserve(&d.meter, d.json, maxQuotedBytes(text)), text)
}

// close takes the place of the comma after the last member.
func (d *document) close(closing byte) {
	d.json = bytes.TrimSuffix(d.json, []byte{','})
	d.write(closing)
}

func (d *document) copyObject(depth int) bool {
	outer, wasUntyped := len(d.path), d.untyped
	d.untyped = d.arrays > 0
	d.write('{')
	ok := d.each('}', func() bool {
		name, ok := d.key()
		if !ok {
			return false
		}
		d.writeString(name)
		d.write(':')
		d.path = d.path[:outer]
		if outer > 0 {
			d.path = scratch.Append(&d.meter, d.path, '.')
		}
		d.path = scratch.Append(&d.meter, d.path, name...)
		if d.scanner.Peek() != '{' && d.arrays == 0 {
			d.paths++
			d.streams[d.field.node.Elements[0].Elements[0].Stream].PutID(d.builder.Intern(d.pathName()))
		}
		ok = d.copyValue(depth + 1)
		d.write(',')
		return ok
	})
	d.path = d.path[:outer]
	d.untyped = wasUntyped
	d.close('}')
	return ok
}

func (d *document) copyArray(depth int) bool {
	d.arrays++
	d.write('[')
	ok := d.each(']', func() bool {
		ok := d.copyValue(depth + 1)
		d.write(',')
		return ok
	})
	d.close(']')
	d.arrays--
	return ok
}

func (d *document) copyValue(depth int) bool {
	first := d.scanner.Peek()
	switch {
	case depth > maxDepth:
		return d.tooDeep()
	case first == '{':
		return d.copyObject(depth)
	case first == '[':
		return d.copyArray(depth)
	case d.takeNull():
		d.write([]byte("null")...)
		return true
	}
	read := d.bare
	if first == '"' {
		read = d.text
	}
	text, ok := read()
	switch typed := d.typed(); {
	case !ok:
		return false
	case typed != nil:
		return d.copyTyped(typed, text, first == '"')
	case first == '"':
		d.writeString(text)
		return true
	}
	return d.copyWord(text)
}

func (d *document) copyTyped(typed *value.Scalar, text []byte, quoted bool) bool {
	if err := typed.Read(&d.cell, text, quoted); err != nil {
		return d.unfit(typed.Type, err)
	}
	d.padded = appendScalar(d.padded[:0], typed, d.cell[:typed.Type.Width])
	d.write(d.padded...)
	return true
}

// copyWord makes a float of an integer past 64 bits, at which the server's parser would give up.
func (d *document) copyWord(word []byte) bool {
	if string(word) == "true" || string(word) == "false" {
		d.write(word...)
		return true
	}
	if _, err := value.ParseFloat(word, 8); err != nil || !jsonscan.IsNumber(word) {
		return d.unfit(d.field.typ, "it has a word that is no finite JSON number")
	}
	d.write(word...)
	if bytes.ContainsAny(word, ".eE") {
		return true
	}
	n, err := value.ParseInteger(word)
	if _, overflow := n.Word(8, n.Negative); err != nil || overflow != nil {
		d.write('.', '0')
	}
	return true
}
