package lines

import (
	"fmt"
	"slices"
	"strings"
)

// maxQuotedKey bounds the part of a key that a message repeats.
const maxQuotedKey = 100

func quoteKey(name []byte) string {
	return fmt.Sprintf("%q", strings.ToValidUTF8(string(name[:min(len(name), maxQuotedKey)]), ""))
}

func noSuchColumn(name []byte) string {
	return "there is no column " + quoteKey(name) + " that takes values"
}

func (r *reader) refuse(message string) bool {
	r.fault = Fault{Message: message}
	return false
}

// readRow puts a value in every column. After a fault, some may have one.
func (r *reader) readRow(row []byte) bool {
	r.rowStamp++
	r.marks = r.marks[:0]
	r.givenCount = 0
	ok := r.begin(row, r.positions != nil)
	if ok && r.positions != nil {
		ok = r.readPositions()
	} else if ok {
		ok = r.readKeys()
	}
	if !ok || !r.end() {
		return false
	}
	if r.givenCount < len(r.layout.columns) || r.layout.hasFlags {
		r.fillTheRest()
	}
	return true
}

func (r *reader) readKeys() bool {
	previous := 0
	for more, ok := r.open('}'), true; more; {
		// Most rows have their keys in the order of the last.
		k := r.follower[previous]
		if k == nil || !r.takeToken(k.token) {
			k, ok = r.lookUpKey()
		}
		switch {
		case !ok:
		case k == nil:
			ok = r.skip(0)
		default:
			r.follower[previous] = k
			previous = k.number
			ok = r.readPlainColumn(k.column) || r.readUnder(k)
		}
		if ok && r.takeCommaBeforeKey() {
			continue
		}
		if ok {
			more, ok = r.next('}')
		}
		if !ok {
			return false
		}
	}
	return true
}

// readPlainColumn is readPlain for a column, which may be nil.
func (r *reader) readPlainColumn(c *columnPlan) bool {
	if c == nil || r.named[c.index] == r.rowStamp || !r.readPlain(c.field) {
		return false
	}
	r.named[c.index] = r.rowStamp
	r.given[c.index] = r.rowStamp
	r.givenCount++
	return true
}

func (r *reader) takeCommaBeforeKey() bool {
	s := &r.scanner
	if s.Pos+1 >= len(s.Data) || s.Data[s.Pos] != ',' || s.Data[s.Pos+1] != '"' {
		return false
	}
	s.Pos++
	return true
}

func (r *reader) takeToken(token string) bool {
	s := &r.scanner
	rest := s.Data[s.Pos:]
	if token == "" || len(rest) < len(token) || string(rest[:len(token)]) != token {
		return false
	}
	s.Pos += len(token)
	return true
}

// lookUpKey returns nil for a key whose value is to be skipped.
func (r *reader) lookUpKey() (k *key, ok bool) {
	name, ok := r.key()
	if !ok {
		return nil, false
	}
	k = r.layout.keys.find(name)
	return k, k != nil || r.unknownKey(name)
}

func (r *reader) unknownKey(name []byte) (ok bool) {
	if r.layout.options.skipUnknownKeys {
		return true
	}
	r.fault = Fault{Message: noSuchColumn(name), UnknownKey: true, Key: string(name)}
	return false
}

func (r *reader) readPositions() bool {
	count := 0
	ok := r.each(']', func() bool {
		count++
		if count > len(r.positions) {
			return r.skip(0)
		}
		return r.readUnder(r.positions[count-1])
	})
	switch {
	case !ok || r.layout.options.anyNumberOfValues:
		return ok
	case count < len(r.positions):
		return r.refuse("found fewer values than columns")
	case count > len(r.positions):
		return r.refuse("found more values than columns")
	}
	return true
}

func (r *reader) readUnder(k *key) bool {
	if k.nested != nil {
		return r.readNested(k.nested)
	}
	return r.readColumn(k.column)
}

func (r *reader) readColumn(c *columnPlan) bool {
	if !r.name(c) {
		return false
	}
	if r.takeOmitted(c) {
		return true
	}
	r.given[c.index] = r.rowStamp
	r.givenCount++
	return r.readValue(c.field) || r.blame(c.live.Name)
}

func (r *reader) name(c *columnPlan) bool {
	if r.named[c.index] == r.rowStamp {
		return r.refuse("the key " + quoteKey([]byte(c.live.Name)) + " occurs twice")
	}
	r.named[c.index] = r.rowStamp
	return true
}

// takeOmitted passes a value that stands for the column's default.
func (r *reader) takeOmitted(c *columnPlan) bool {
	options := &r.layout.options
	switch r.scanner.Peek() {
	case 'n':
		mayBeAValue := c.field.takesNull || c.field.kind == opaqueKind
		hasDefault := c.computed || c.constant != nil
		return (!hasDefault || (options.nullIsOmitted && !mayBeAValue)) && r.takeNull()
	case '"':
		return options.emptyIsOmitted && r.takeToken(`""`)
	}
	return false
}

// blame adds the column to the fault of one of its values.
func (r *reader) blame(name string) bool {
	if !r.fault.Malformed && !r.fault.UnknownKey {
		r.fault.Message = fmt.Sprintf("column %q %s", name, r.fault.Message)
	}
	return false
}

// readNested takes an array of objects, or an object of arrays.
func (r *reader) readNested(n *nested) bool {
	switch r.scanner.Peek() {
	case '[':
		return r.readNestedElements(n)
	case '{':
		return r.each('}', func() bool { return r.readNestedMember(n) })
	}
	return r.takeNull() || r.mismatch(n.element, "an array of objects") || r.blame(n.name)
}

func (r *reader) readNestedElements(n *nested) bool {
	for _, member := range n.members {
		if !r.name(member) {
			return false
		}
		r.given[member.index] = r.rowStamp
	}
	count := 0
	ok := r.each(']', func() bool {
		count++
		return r.readValue(n.element)
	})
	for _, member := range n.members {
		r.streams[member.field.node.Stream].PutCount(count)
	}
	return ok || r.blame(n.name)
}

func (r *reader) readNestedMember(n *nested) bool {
	name, ok := r.key()
	if !ok {
		return false
	}
	if at := slices.Index(n.element.names, string(name)); at >= 0 {
		return r.readColumn(n.members[at])
	}
	return r.unknownKey([]byte(n.name+"."+string(name))) && r.skip(0)
}

// fillTheRest gives a value to the columns that the row has left out. For a default that the server
// computes, that is only a placeholder.
func (r *reader) fillTheRest() {
	for _, c := range r.layout.columns {
		isGiven := r.given[c.index] == r.rowStamp
		if c.given != nil {
			r.putFlag(c.given, isGiven)
		}
		switch {
		case isGiven:
		case c.constant != nil:
			r.putBytes(c.field, c.constant)
		case c.nested != nil:
			r.fillMember(c)
		default:
			r.putZero(c.field)
		}
	}
}

// fillMember makes a member of a Nested as long as the others, as the server does.
func (r *reader) fillMember(c *columnPlan) {
	count := 0
	for _, other := range c.nested.members {
		if r.given[other.index] == r.rowStamp {
			count = r.builder.LastCount(other.field.node)
		}
	}
	for range count {
		r.putZero(c.field.elements[0])
	}
	r.streams[c.field.node.Stream].PutCount(count)
}
