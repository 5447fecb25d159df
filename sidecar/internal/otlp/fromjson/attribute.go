package fromjson

import (
	"google.golang.org/protobuf/encoding/protowire"

	"outrigger/sidecar/internal/otlp/jsonscan"
	"outrigger/sidecar/internal/otlp/schema/fieldnum"
)

// The text around the key and the value of a string attribute, as every SDK writes it.
const (
	beforeKey   = `{"key":"`
	beforeValue = `","value":{"stringValue":"`
	afterValue  = `"}}`
)

// The tags of KeyValue's key and value, and of AnyValue's stringValue.
const (
	keyTag         = fieldnum.KeyValueKey<<3 | byte(protowire.BytesType)
	valueTag       = fieldnum.KeyValueValue<<3 | byte(protowire.BytesType)
	stringValueTag = fieldnum.AnyValueStringValue<<3 | byte(protowire.BytesType)
)

// plainAttribute writes the KeyValue at Pos if it is a short string attribute with no escapes.
// Those are most of a request's text, and this spares them the general way.
func (c *converter) plainAttribute(f *field) bool {
	text := c.json.Data[c.json.Pos:]
	if len(text) < len(beforeKey) || string(text[:len(beforeKey)]) != beforeKey {
		return false
	}
	keyEnd := jsonscan.PlainEnd(text, len(beforeKey))
	valueStart := keyEnd + len(beforeValue)
	if len(text) < valueStart || string(text[keyEnd:valueStart]) != beforeValue {
		return false
	}
	valueEnd := jsonscan.PlainEnd(text, valueStart)
	end := valueEnd + len(afterValue)
	if len(text) < end || string(text[valueEnd:end]) != afterValue {
		return false
	}
	key, value := text[len(beforeKey):keyEnd], text[valueStart:valueEnd]
	size := len(key) + len(value) + 6
	if size >= 0x80 || f.tag >= 0x80 || cap(c.out)-len(c.out) < size+2 {
		return false
	}
	out := append(append(c.out, byte(f.tag), byte(size), keyTag, byte(len(key))), key...)
	c.out = append(append(out, valueTag, byte(len(value)+2), stringValueTag, byte(len(value))), value...)
	c.json.Pos += end
	return true
}
