// Package fromjson turns OTLP/JSON into protobuf wire bytes, so that one reader interprets both.
// It takes JSON as it is really sent: docs/payloads.md lists the accepted spellings.
package fromjson

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/otlp/jsonscan"
	"outrigger/sidecar/internal/otlp/schema"
)

// A converter reads one body.
type converter struct {
	json    jsonscan.Scanner
	account *memory.Account
	signal  protocol.Signal
	out     []byte
	scratch []byte // for unescaped text
	// hasItems is set by the first span, log record, data point or sample.
	hasItems bool
	// stray is the first unknown key that holds data where items could be.
	stray   []byte
	strayIn *message
}

// ToWire returns a request, or several in a row, as one protobuf request in a buffer from the
// account. Strings are not checked for valid UTF-8, and a bad id becomes schema.UnreadableID.
func ToWire(signal protocol.Signal, json []byte, account *memory.Account) ([]byte, error) {
	request, err := schema.Request(signal)
	if err != nil {
		return nil, err
	}
	c := converter{json: jsonscan.Scanner{Lenient: true}, account: account, signal: signal}
	c.json.Data, err = jsonscan.UTF8(json, account)
	if err != nil {
		return nil, err
	}
	if err := c.reserve(len(c.json.Data) / 8 * 5); err != nil {
		return nil, err
	}
	if err := c.requests(plans()[request.Index]); err != nil {
		return nil, err
	}
	if c.stray != nil && !c.hasItems {
		return nil, protocol.Errorf(protocol.BadPayload,
			"the body holds no OTLP %s, but has data under the key %.40q, which %s does not have", signal, c.stray, c.strayIn.name)
	}
	account.Free(c.scratch)
	return c.out, nil
}

// requests reads values in a row, each a request or an array of them. Protobuf joins their lists.
func (c *converter) requests(m *message) error {
	count := 0
	one := func() error {
		start := len(c.out)
		if c.json.Peek() != '{' {
			return c.json.Expected("an OTLP request, which starts with '{'")
		}
		if err := c.object(m, 0); err != nil {
			if count > 0 {
				return fmt.Errorf("request %d: %w", count+1, err)
			}
			return err
		}
		count++
		if c.signal == protocol.Profiles && start > 0 && len(c.out) > start {
			return badValue("the body holds several profiles requests, each with its own dictionary; send them one at a time")
		}
		return nil
	}
	for c.skipSeparators() {
		var err error
		if c.json.Peek() == '[' {
			err = c.elements(one)
		} else {
			err = one()
		}
		if errors.Is(err, memory.ErrNoRoom) {
			return memory.ErrNoRoom
		}
		if err != nil {
			return protocol.AsError(err, protocol.BadPayload)
		}
	}
	return nil
}

// skipSeparators passes what files and streams put between requests, and reports whether more follows.
func (c *converter) skipSeparators() bool {
	const recordSeparator, endOfFile = 0x1E, 0x1A
	for !c.json.AtEnd() {
		switch next := c.json.Peek(); {
		case next == 0 || next == recordSeparator || next == endOfFile:
			c.json.Pos++
		case bytes.HasPrefix(c.json.Data[c.json.Pos:], []byte(jsonscan.ByteOrderMark)):
			c.json.Pos += len(jsonscan.ByteOrderMark)
		default:
			return true
		}
	}
	return false
}

// unknown skips the value of a key that the message lacks, as OTLP requires, but notes where that
// could lose a sender's data.
func (c *converter) unknown(m *message, p *progress, key []byte, depth int) error {
	first, start := c.json.Peek(), c.json.Pos
	if err := c.skip(depth, true); err != nil {
		return err
	}
	if first == 'n' || len(bytes.Trim(c.json.Data[start:c.json.Pos], "{}[] \t\r\n")) == 0 {
		return nil
	}
	p.stray = key
	var room [maxNameBytes]byte
	name := string(fold(room[:0], key))
	if slices.Contains(m.retired, name) {
		return badValue("the key %.40q is from OTLP before 0.9, which is not supported; update the sender", key)
	}
	if isContainer := first == '{' || first == '['; !m.holdsItems || !isContainer && depth > 0 {
		return nil
	}
	if c.stray == nil {
		c.stray, c.strayIn = key, m
	}
	if depth > 0 {
		return nil
	}
	for _, other := range protocol.Signals {
		if request, _ := schema.Request(other); name == strings.ToLower(request.Fields[0].Name) {
			return badValue("the body holds %s (%s), but was sent as %s", other, request.Fields[0].Name, c.signal)
		}
	}
	return nil
}

func (c *converter) skip(outer int, inObject bool) error {
	first := c.json.Peek()
	if first != '{' && first != '[' {
		_, _, err := c.scalar("a value")
		return err
	}
	depth, err := c.json.Inner(outer, inObject)
	if err != nil {
		return err
	}
	if first == '[' {
		return c.elements(func() error { return c.skip(depth, false) })
	}
	return c.members(func([]byte) error { return c.skip(depth, true) })
}

// elements calls read at each element of the array at Pos.
func (c *converter) elements(read func() error) error { return c.each(']', read) }

// members calls read at the value of each member of the object at Pos, with its raw key.
func (c *converter) members(read func(key []byte) error) error {
	return c.each('}', func() error {
		key, _, err := c.json.Key()
		if err != nil {
			return err
		}
		return read(key)
	})
}

func (c *converter) each(closing byte, read func() error) (err error) {
	c.json.Pos++
	for more := !c.json.Take(closing); more && err == nil; {
		err = read()
		if err == nil {
			more, err = c.json.More(closing)
		}
	}
	return err
}

func badValue(format string, args ...any) error {
	return protocol.Errorf(protocol.BadPayload, format, args...)
}
