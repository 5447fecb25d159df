package fromjson

import (
	"bytes"
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"outrigger/protocol"
	"outrigger/sidecar/internal/otlp/schema"
)

// A progress is what one object has given so far.
type progress struct {
	start    int    // of its fields in out
	written  uint32 // the fields with a value
	repeated uint32 // those whose key came twice
	stray    []byte // an unknown key that holds data
	wrapped  bool   // within the object that is named for the oneof
}

// object writes the fields of the object at Pos.
func (c *converter) object(m *message, depth int) error {
	p := progress{start: len(c.out)}
	err := c.fields(m, &p, depth)
	if err == nil && p.stray != nil && m.value != 0 && p.written&m.value == 0 {
		return badValue("it has no value, but has data under the key %.40q, which %s does not have", p.stray, m.name)
	}
	return err
}

func (c *converter) fields(m *message, p *progress, depth int) error {
	c.json.Pos++
	if c.json.Take('}') {
		return nil
	}
	for next := 0; ; {
		f := c.exactKey(m, next)
		if f == nil {
			var err error
			f, err = c.otherKey(m, p, depth)
			if err != nil {
				return err
			}
		}
		if f != nil {
			next = f.next
			start := len(c.out)
			err := c.value(f, depth)
			if err == nil && len(c.out) > start {
				if p.written&f.excludes != 0 {
					err = c.dropDuplicate(f, p, start)
				}
				p.written |= f.bit
			}
			if err != nil {
				return schema.InField(f.Name, err)
			}
		}
		if c.json.Take(',') {
			continue
		}
		_, err := c.json.More('}')
		return err
	}
}

// exactKey passes a key in the standard spelling and its colon, without scanning it as a string.
func (c *converter) exactKey(m *message, next int) *field {
	if c.json.Peek() != '"' || len(c.json.Data)-c.json.Pos < 9 {
		return nil
	}
	text := c.json.Data[c.json.Pos+1:]
	start := binary.LittleEndian.Uint64(text)
	for range m.fields {
		if next >= len(m.fields) {
			next = 0
		}
		f := m.fields[next]
		if n := len(f.key); start&f.keyMask == f.keyStart && n < len(text) && text[n] == ':' && (n <= 8 || string(text[:n]) == f.key) {
			c.json.Pos += n + 2
			return f
		}
		next++
	}
	return nil
}

// otherKey reads a key in any spelling. If it names no field, it deals with the value too and returns nil.
func (c *converter) otherKey(m *message, p *progress, depth int) (*field, error) {
	raw, escaped, err := c.json.Key()
	if err != nil {
		return nil, err
	}
	key, err := c.unescape(raw, escaped)
	if err != nil {
		return nil, err
	}
	var room [maxNameBytes]byte
	name := fold(room[:0], key)
	if f, ok := m.byFoldedName[string(name)]; ok {
		return f, nil
	}
	if m.oneof == "" || string(name) != m.oneof || p.wrapped {
		return nil, c.unknown(m, p, raw, depth)
	}
	if err := c.wrappedOneof(m, p, depth); err != nil {
		return nil, schema.InField(m.oneof, err)
	}
	return nil, nil
}

// wrappedOneof reads the value of a key that is named for a oneof. Encoders that know nothing of
// protobuf nest the chosen field there, and protobufjs can put that field's name there.
func (c *converter) wrappedOneof(m *message, p *progress, depth int) error {
	if c.json.Peek() == '{' {
		p.wrapped = true
		defer func() { p.wrapped = false }()
		return c.fields(m, p, depth)
	}
	text, quoted, err := c.scalar("an object")
	if err != nil || isNull(text, quoted) || m.byFoldedName[string(fold(nil, text))] != nil {
		return err
	}
	for _, f := range m.fields {
		if f.Oneof != "" {
			return badValue("%s has no such field; give the value under a key for its type, such as %s", m.name, f.Name)
		}
	}
	return nil
}

// dropDuplicate takes back the field written from start on, if it only says the same again.
func (c *converter) dropDuplicate(f *field, p *progress, start int) error {
	if p.written&f.bit == 0 {
		return badValue("another kind of %s is given too, and only one can count", f.Oneof)
	}
	if p.repeated&f.bit != 0 {
		return badValue("the key is given more than twice")
	}
	p.repeated |= f.bit
	var from, to int
	for at := p.start; at < start; {
		number, _, size := protowire.ConsumeField(c.out[at:start])
		at += size
		if number == f.Number {
			if to == 0 {
				from = at - size
			}
			to = at
		}
	}
	if !bytes.Equal(c.out[from:to], c.out[start:]) {
		return badValue("the key is given twice, with different values")
	}
	c.out = c.out[:start]
	return nil
}

// value writes a field. It writes nothing for null or an empty list.
func (c *converter) value(f *field, depth int) error {
	if c.takeNull() {
		return nil
	}
	if f.Repeated {
		return c.list(f, depth)
	}
	return c.single(f, depth)
}

func (c *converter) single(f *field, depth int) error {
	switch f.Kind {
	case protoreflect.MessageKind:
		return c.nested(f, depth+1)
	case protoreflect.StringKind:
		return c.text(f)
	case protoreflect.BytesKind:
		return c.bytes(f)
	default:
		return c.number(f)
	}
}

func (c *converter) takeNull() bool {
	return c.json.Peek() == 'n' && c.takeWord("null")
}

func (c *converter) takeWord(word string) bool {
	if !bytes.HasPrefix(c.json.Data[c.json.Pos:], []byte(word)) {
		return false
	}
	c.json.Pos += len(word)
	return true
}

// takeEmpty passes an empty object or array. Lua and PHP cannot tell the two apart.
func (c *converter) takeEmpty(opening, closing byte) bool {
	start := c.json.Pos
	if c.json.Take(opening) && c.json.Take(closing) {
		return true
	}
	c.json.Pos = start
	return false
}

func (c *converter) list(f *field, depth int) (err error) {
	if !c.json.Take('[') {
		if c.takeEmpty('{', '}') {
			return nil
		}
		return c.wrongType("an array")
	}
	if c.json.Take(']') {
		return nil
	}
	start := 0
	if f.packed {
		start, err = c.open(f)
		if err != nil {
			return err
		}
	}
	attributes := f.message != nil && f.message.isKeyValue && depth+2 <= protocol.MaxDepth
	for index, more := 0, true; more; index++ {
		switch {
		case attributes && c.plainAttribute(f):
		case c.takeNull():
			err = c.nullElement(f)
		default:
			err = c.single(f, depth)
		}
		if err == nil && !c.json.Take(',') {
			more, err = c.json.More(']')
		}
		if err != nil {
			return schema.AtIndex(index, err)
		}
	}
	if f.packed {
		return c.close(start)
	}
	return nil
}

// nullElement keeps the place of a null in an array value, and drops one in a list of messages.
func (c *converter) nullElement(f *field) error {
	switch {
	case f.message == nil:
		return badValue("null cannot stand in this list")
	case f.message.isAnyValue:
		return c.put(f, nil)
	}
	return nil
}

// nested writes one message, which has this depth.
func (c *converter) nested(f *field, depth int) error {
	if depth > protocol.MaxDepth {
		return protocol.TooDeep()
	}
	start, err := c.open(f)
	if err != nil {
		return err
	}
	m := f.message
	switch first := c.json.Peek(); {
	case first == '{':
		err = c.object(m, depth)
	case c.takeEmpty('[', ']'):
	case m.isAnyValue:
		err = c.untypedValue(m, depth)
	case first == '[' && len(m.fields) == 1 && m.fields[0].Repeated:
		err = c.list(m.fields[0], depth) // an arrayValue or kvlistValue without its "values"
	default:
		err = c.wrongType("an object")
	}
	if err != nil {
		return err
	}
	c.hasItems = c.hasItems || m.isItem
	return c.close(start)
}

// untypedValue writes a plain JSON value that stands in place of an AnyValue.
func (c *converter) untypedValue(m *message, depth int) error {
	name := "stringvalue"
	switch first, start := c.json.Peek(), c.json.Pos; first {
	case '"':
	case '[':
		name = "arrayvalue"
	case 't', 'f':
		name = "boolvalue"
	default:
		name = "intvalue"
		if bytes.ContainsAny(c.json.Bare(), ".eEIN") {
			name = "doublevalue"
		}
		c.json.Pos = start
	}
	return c.single(m.byFoldedName[name], depth)
}
