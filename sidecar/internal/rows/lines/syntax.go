package lines

import (
	"fmt"

	"outrigger/sidecar/internal/memory/scratch"
	"outrigger/sidecar/internal/otlp/jsonscan"
)

// The methods of a reader that return a bool return false once they have set its fault.

// maxDepth is ClickHouse's own limit on nesting.
const maxDepth = 1000

func (r *reader) malformed(message string) bool {
	r.fault = Fault{Message: message, Malformed: true}
	return false
}

func (r *reader) expected(what string) bool {
	if r.scanner.AtEnd() {
		return r.malformed("the line ends before its row does; rows are one a line")
	}
	return r.malformed(fmt.Sprintf("the row is malformed JSON at byte %d: expected %s", r.scanner.Pos+1, what))
}

// open passes the bracket at hand, and reports whether a member follows.
func (r *reader) open(closing byte) (more bool) {
	r.scanner.Pos++
	return !r.scanner.Take(closing)
}

// next passes what follows a member. Like ClickHouse, it allows a comma after the last.
func (r *reader) next(closing byte) (more, ok bool) {
	switch r.scanner.Peek() {
	case ',':
		return r.open(closing), true
	case closing:
		r.scanner.Pos++
		return false, true
	}
	return false, r.expected("',' or '" + string(closing) + "'")
}

// each reads the members of the object or array at hand.
func (r *reader) each(closing byte, member func() bool) bool {
	more, ok := r.open(closing), true
	for more {
		if !member() {
			return false
		}
		more, ok = r.next(closing)
	}
	return ok
}

// text reads the string at hand. The result lasts until the next. A lone surrogate becomes U+FFFD.
func (r *reader) text() (text []byte, ok bool) {
	raw, escaped, err := r.scanner.String()
	if err != nil {
		return nil, r.expected("a valid escape")
	}
	if !escaped {
		return raw, true
	}
	r.unescaped, _ = jsonscan.AppendUnescaped(scratch.Reserve(&r.meter, r.unescaped[:0], len(raw)), raw)
	return r.unescaped, true
}

// key reads a member's key and its colon.
func (r *reader) key() (name []byte, ok bool) {
	if r.scanner.Peek() != '"' {
		return nil, r.expected("a key in double quotes")
	}
	name, ok = r.text()
	return name, ok && r.colon()
}

func (r *reader) colon() bool { return r.scanner.Take(':') || r.expected("':'") }

// bare reads a number or a word.
func (r *reader) bare() (word []byte, ok bool) {
	word = r.scanner.Bare()
	return word, len(word) > 0 || r.expected("a value")
}

// takeNull passes the value at hand if it is null.
func (r *reader) takeNull() bool {
	s := &r.scanner
	if s.Peek() != 'n' || len(s.Data)-s.Pos < len("null") || string(s.Data[s.Pos:s.Pos+len("null")]) != "null" {
		return false
	}
	s.Pos += len("null")
	return true
}

// raw reads any value, and returns it as it is written.
func (r *reader) raw() (text []byte, ok bool) {
	r.scanner.Peek()
	start := r.scanner.Pos
	ok = r.skip(0)
	return r.scanner.Data[start:r.scanner.Pos], ok
}

func (r *reader) skip(depth int) bool {
	if depth > maxDepth {
		return r.tooDeep()
	}
	switch r.scanner.Peek() {
	case '"':
		_, _, err := r.scanner.String()
		return err == nil || r.expected("a valid escape")
	case '[':
		return r.each(']', func() bool { return r.skip(depth + 1) })
	case '{':
		// The keys of a Map may be bare numbers.
		return r.each('}', func() bool { return r.skip(depth+1) && r.colon() && r.skip(depth+1) })
	}
	_, ok := r.bare()
	return ok
}

func (r *reader) tooDeep() bool {
	return r.malformed(fmt.Sprintf("the row is nested more than %d deep", maxDepth))
}
