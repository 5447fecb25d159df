// Package jsonscan reads JSON text in place. It leaves the grammar of objects and arrays to a
// caller that knows what to expect, which is what makes it faster than a general tokenizer.
package jsonscan

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"outrigger/protocol"
)

// A Scanner is a position in JSON text.
type Scanner struct {
	Data []byte
	Pos  int
	// Lenient lets strings hold raw control characters.
	Lenient bool
}

// Peek skips white space and returns the next byte, or 0 at the end.
func (s *Scanner) Peek() byte {
	for ; s.Pos < len(s.Data); s.Pos++ {
		if c := s.Data[s.Pos]; c > ' ' || spaces>>c&1 == 0 {
			return c
		}
	}
	return 0
}

const spaces uint64 = 1<<' ' | 1<<'\t' | 1<<'\n' | 1<<'\r'

// Take passes the next byte if it is c.
func (s *Scanner) Take(c byte) bool {
	if s.Peek() != c {
		return false
	}
	s.Pos++
	return true
}

// AtEnd reports whether only white space is left.
func (s *Scanner) AtEnd() bool { return s.Peek() == 0 && s.Pos == len(s.Data) }

// More passes the comma or the closing bracket after a member, and reports whether another follows.
func (s *Scanner) More(closing byte) (bool, error) {
	if c := s.Peek(); c == ',' || c == closing {
		s.Pos++
		return c == ',', nil
	}
	return false, s.Expected("',' or '" + string(closing) + "'")
}

// Key reads a member's key and its colon. The results are those of String.
func (s *Scanner) Key() (raw []byte, escaped bool, err error) {
	if s.Peek() != '"' {
		return nil, false, s.Expected("a key in double quotes")
	}
	raw, escaped, err = s.String()
	if err == nil && !s.Take(':') {
		err = s.Expected("':'")
	}
	return raw, escaped, err
}

// String reads the string whose quote is at Pos. It returns the text between the quotes, and
// whether that has escapes, which it has checked.
func (s *Scanner) String() (raw []byte, escaped bool, err error) {
	data, start := s.Data, s.Pos+1
	for at := start; ; {
		at = PlainEnd(data, at)
		switch {
		case at == len(data):
			s.Pos = at
			return nil, false, s.Expected("a closing quote")
		case data[at] == '"':
			s.Pos = at + 1
			return data[start:at], escaped, nil
		case data[at] == '\\':
			_, size := readEscape(data[at:])
			if size == 0 {
				s.Pos = at
				return nil, false, s.Expected("a valid escape")
			}
			escaped = true
			at += size
		case s.Lenient:
			at++
		default:
			s.Pos = at
			return nil, false, s.Expected("an escape in place of a control character")
		}
	}
}

// PlainEnd returns the offset of the first quote, backslash or control character from at on, or
// the length of data.
func PlainEnd(data []byte, at int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; at+8 <= len(data); at += 8 {
		eight := binary.LittleEndian.Uint64(data[at : at+8])
		// Flipping bit 1 moves the quote to 0x20, next to the control characters. A byte below a
		// bound borrows when the bound is subtracted, and the lowest borrow is always a true one.
		if found := (((eight ^ 2*ones) - 0x21*ones) | ((eight ^ '\\'*ones) - ones)) &^ eight & highs; found != 0 {
			return at + bits.TrailingZeros64(found)>>3
		}
	}
	for at < len(data) && data[at] >= ' ' && data[at] != '"' && data[at] != '\\' {
		at++
	}
	return at
}

// Bare reads a value without quotes or brackets: a number, a word such as true, or nothing.
func (s *Scanner) Bare() []byte {
	data, at := s.Data, s.Pos
	for ; at < len(data); at++ {
		if c := data[at]; c-'0' > 9 && c|0x20-'a' > 'z'-'a' && c != '.' && c != '-' && c != '+' {
			break
		}
	}
	bare := data[s.Pos:at]
	s.Pos = at
	return bare
}

// IsNumber reports whether text is a number by JSON's grammar.
func IsNumber(text []byte) bool {
	at := 0
	take := func(a, b byte) bool {
		found := at < len(text) && (text[at] == a || text[at] == b)
		if found {
			at++
		}
		return found
	}
	digits := func() bool {
		start := at
		for at < len(text) && text[at]-'0' <= 9 {
			at++
		}
		return at > start
	}
	take('-', '-')
	if !take('0', '0') && !digits() || take('.', '.') && !digits() {
		return false
	}
	if take('e', 'E') {
		take('+', '-')
		if !digits() {
			return false
		}
	}
	return at == len(text)
}

// Expected returns the error for a syntax fault at Pos.
func (s *Scanner) Expected(what string) error {
	if s.Pos >= len(s.Data) {
		return protocol.Errorf(protocol.BadPayload, "the JSON is cut short after %d bytes: expected %s", len(s.Data), what)
	}
	before := s.Data[:s.Pos]
	line, column := bytes.Count(before, []byte{'\n'})+1, s.Pos-bytes.LastIndexByte(before, '\n')
	return protocol.Errorf(protocol.BadPayload, "invalid JSON at line %d, column %d: expected %s", line, column, what)
}

// Inner returns the depth of the object or array at Pos. Objects count as protocol.MaxDepth counts
// messages, and an array counts only where it is not a member of an object. The outermost value is
// given an outer depth of -1.
func (s *Scanner) Inner(outer int, inObject bool) (depth int, err error) {
	if inObject && s.Data[s.Pos] == '[' {
		return outer, nil
	}
	if outer >= protocol.MaxDepth {
		return 0, protocol.TooDeep()
	}
	return outer + 1, nil
}
