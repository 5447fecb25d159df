package fromjson

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"strconv"

	"outrigger/sidecar/internal/otlp/jsonscan"
	"outrigger/sidecar/internal/otlp/schema"
)

// scalar reads a string, unescaped, or a bare value. The text is valid until the next read.
func (c *converter) scalar(expected string) (text []byte, quoted bool, err error) {
	switch c.json.Peek() {
	case '"':
		text, escaped, err := c.json.String()
		if escaped {
			text, err = c.unescape(text, true)
		}
		return text, true, err
	case '{', '[':
		return nil, false, c.wrongType(expected)
	}
	start := c.json.Pos
	text = c.json.Bare()
	if jsonscan.IsNumber(text) {
		return text, false, nil
	}
	switch string(text) {
	case "true", "false", "null", "NaN", "Infinity", "-Infinity": // Python writes the last three
		return text, false, nil
	}
	c.json.Pos = start
	return nil, false, c.json.Expected(expected)
}

func isNull(text []byte, quoted bool) bool { return !quoted && string(text) == "null" }

func (c *converter) unescape(raw []byte, escaped bool) (text []byte, err error) {
	if !escaped {
		return raw, nil
	}
	c.scratch, err = c.account.Grow(c.scratch[:0], len(raw))
	if err != nil {
		return nil, err
	}
	text, _ = jsonscan.AppendUnescaped(c.scratch, raw)
	return text, nil
}

// wrongType returns the error for the value at Pos.
func (c *converter) wrongType(expected string) error {
	var found string
	switch first := c.json.Peek(); {
	case first == '{':
		found = "an object"
	case first == '[':
		found = "an array"
	case first == '"':
		found = "a string"
	case first == 't' || first == 'f':
		found = "a boolean"
	case first == '-' || first-'0' <= 9:
		found = "a number"
	default:
		return c.json.Expected(expected)
	}
	return badValue("expected %s, but found %s", expected, found)
}

// text writes a string field. A number or a boolean there stands for its spelling.
func (c *converter) text(f *field) error {
	text, _, err := c.scalar("a string")
	if err != nil {
		return err
	}
	return c.put(f, text)
}

func (c *converter) bytes(f *field) error {
	before := len(c.out)
	start, err := c.open(f)
	if err != nil {
		return err
	}
	if first := c.json.Peek(); first == '"' {
		err = c.encodedBytes(f)
	} else {
		err = c.listedBytes()
	}
	if err != nil {
		return err
	}
	if size := len(c.out) - start; f.idBytes > 0 && !f.isIDSize(size) {
		c.out = c.out[:before]
		if size > 0 {
			return c.put(f, []byte(schema.UnreadableID))
		}
		return nil
	}
	return c.close(start)
}

// isIDSize also allows the 64-bit trace ids of Zipkin and Jaeger, which become rows as in protobuf.
func (f *field) isIDSize(size int) bool { return size == f.idBytes || size == 8 && f.Name == "traceId" }

func (c *converter) encodedBytes(f *field) error {
	text, _, err := c.scalar("a string")
	if err != nil {
		return err
	}
	if err := c.reserve(len(text)); err != nil {
		return err
	}
	if f.idBytes > 0 {
		start := len(c.out)
		if !c.appendID(f, text) {
			c.out = append(c.out[:start], schema.UnreadableID...)
		}
		return nil
	}
	if !c.appendBase64(text) {
		return badValue("expected base64")
	}
	return nil
}

func (c *converter) appendBase64(text []byte) bool {
	alphabet := base64.RawStdEncoding
	if bytes.ContainsAny(text, "-_") {
		alphabet = base64.RawURLEncoding
	}
	out, err := alphabet.AppendDecode(c.out, bytes.TrimRight(text, "=\r\n"))
	c.out = out
	return err == nil
}

// appendID takes hex digits, alone, after 0x or grouped as in a UUID, and else base64.
func (c *converter) appendID(f *field, text []byte) bool {
	const uuidBytes = 36
	if len(text) > uuidBytes {
		return false
	}
	digits := text
	if len(text) != 2*f.idBytes {
		digits = bytes.ReplaceAll(bytes.TrimPrefix(text, []byte("0x")), []byte("-"), nil)
	}
	if out, err := hex.AppendDecode(c.out, digits); err == nil && f.isIDSize(len(digits)/2) {
		c.out = out
		return true
	}
	if len(bytes.Trim(text, "0")) == 0 {
		return true // a way to say that there is none
	}
	// A hex id that has lost digits could pass for unpadded base64.
	if len(bytes.Trim(text, "0123456789abcdef")) == 0 {
		return false
	}
	start := len(c.out)
	ok := c.appendBase64(text)
	return ok && len(c.out) > start
}

// listedBytes reads what JSON encoders make of a byte array: [1,2], a Uint8Array's {"0":1,"1":2},
// or a Buffer's {"type":"Buffer","data":[1,2]}.
func (c *converter) listedBytes() error {
	const expected = "a string, or a list of bytes"
	count := 0
	one := func() error {
		text, _, err := c.scalar("a byte")
		if err != nil {
			return err
		}
		value, err := strconv.ParseUint(string(text), 10, 8)
		if err != nil {
			return badValue("expected %s from 0 to 255", expected)
		}
		if err := c.reserve(1); err != nil {
			return err
		}
		c.out = append(c.out, byte(value))
		count++
		return nil
	}
	switch c.json.Peek() {
	case '[':
		return c.elements(one)
	case '{':
		return c.members(func(key []byte) error {
			switch {
			case string(key) == strconv.Itoa(count):
				return one()
			case string(key) == "data" && count == 0 && c.json.Peek() == '[':
				return c.elements(one)
			case string(key) == "type":
				_, _, err := c.scalar("a string")
				return err
			}
			return badValue("expected %s, but found an object", expected)
		})
	}
	return c.wrongType(expected)
}
