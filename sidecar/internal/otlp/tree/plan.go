package tree

import (
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"outrigger/sidecar/internal/otlp/schema"
)

// A message is a message type, prepared for reading from the wire.
type message struct {
	index    int
	fields   []field
	byNumber []*field
	recurs   bool
}

type field struct {
	schema.Field
	index    uint8
	bit      uint32
	wireType protowire.Type
	message  *message
	enum     [][]byte
}

var plans = sync.OnceValue(func() []*message {
	messages := make([]*message, len(schema.Messages()))
	for i := range messages {
		messages[i] = &message{index: i}
	}
	for i, source := range schema.Messages() {
		m := messages[i]
		m.recurs = source.Name == "KeyValue" || source.Name == "Resource" || source.Name == "InstrumentationScope"
		m.fields = make([]field, len(source.Fields))
		m.byNumber = make([]*field, source.Fields[len(source.Fields)-1].Number+1)
		for index, sourceField := range source.Fields {
			f := &m.fields[index]
			*f = field{Field: sourceField, index: uint8(index), bit: 1 << index, wireType: sourceField.WireType()}
			if f.Message != nil {
				f.message = messages[f.Message.Index]
			}
			for _, name := range f.Enum {
				f.enum = append(f.enum, []byte(name))
			}
			m.byNumber[f.Number] = f
		}
	}
	return messages
})

// field returns the field that a tag names, or nil. Like protobufjs it ignores the wire type.
func (m *message) field(tag uint32) *field {
	if number := int(tag >> 3); number < len(m.byNumber) {
		return m.byNumber[number]
	}
	return nil
}

func (f *field) isPacked(tag uint32) bool {
	return f.Repeated && f.wireType != protowire.BytesType && protowire.Type(tag&7) == protowire.BytesType
}

// pass moves the cursor past what follows the field's tag, and returns a message's bytes. Only an
// empty packed list has no value.
func (f *field) pass(c *cursor, tag uint32) (content []byte, hasValue bool) {
	switch {
	case f.Kind == protoreflect.StringKind:
		return c.string(), true
	case f.wireType == protowire.BytesType:
		return c.bytes(), true
	case !f.isPacked(tag):
		f.passNumber(c)
		return nil, true
	}
	packed := cursor{wire: c.bytes()}
	for packed.at < len(packed.wire) {
		f.passNumber(&packed)
	}
	c.bad = c.bad || packed.bad
	return nil, len(packed.wire) > 0
}

func (f *field) passNumber(c *cursor) {
	switch {
	case f.wireType == protowire.Fixed64Type:
		c.take(8)
	case f.wireType == protowire.Fixed32Type:
		c.take(4)
	case f.Kind == protoreflect.Int64Kind || f.Kind == protoreflect.Uint64Kind:
		c.uint64()
	default:
		c.uint32()
	}
}
