package tape

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// ErrBadTape means that the bytes are not a tape.
var ErrBadTape = errors.New("bad tape")

// maxNesting is above what any payload within protocol.MaxDepth gives.
const maxNesting = 1000

// WriteJSON writes a tape's value as compact JSON. As in JavaScript, a number that is not finite
// becomes null. Keys stand as they were written, so equal ones may recur.
func WriteJSON(out io.Writer, tape []byte) error {
	r := reader{out: bufio.NewWriter(out)}
	if !r.split(tape) {
		return fmt.Errorf("%w: its tables do not fit its %d bytes", ErrBadTape, len(tape))
	}
	if end, ok := r.value(0, 0); !ok || end != len(r.words)/wordBytes {
		return fmt.Errorf("%w: no valid value at word %d", ErrBadTape, end)
	}
	return r.out.Flush()
}

// A reader leaves write errors to the final Flush, as a bufio.Writer keeps the first.
type reader struct {
	out             *bufio.Writer
	words           []byte
	shapes, strings table
}

func (r *reader) split(tape []byte) bool {
	ok := true
	take := func(size uint64) (piece []byte) {
		ok = ok && size <= uint64(len(tape))
		if ok {
			piece, tape = tape[:size], tape[size:]
		}
		return piece
	}
	header := take(headerWords * wordBytes)
	if !ok {
		return false
	}
	for i, piece := range []*[]byte{&r.words, &r.shapes.ends, &r.strings.ends} {
		*piece = take(uint64(wordAt(header, i)) * wordBytes)
	}
	for _, t := range []*table{&r.shapes, &r.strings} {
		size := uint32(0)
		for i := range t.count() {
			end := wordAt(t.ends, i) >> 1
			ok, size = ok && end >= size, end
		}
		t.data = take(uint64(size))
	}
	return ok && len(tape) == 0
}

// value writes the value at a word, and returns the position after it.
func (r *reader) value(at, depth int) (next int, ok bool) {
	if at >= len(r.words)/wordBytes || depth > maxNesting {
		return at, false
	}
	word := wordAt(r.words, at)
	operand := word >> tagBits
	switch word & tagMask {
	case tagString:
		return at + 1, r.string(operand)
	case tagInteger:
		r.number(float64(int32(word) >> tagBits))
		return at + 1, true
	case tagRepeat:
		_, ok = r.value(int(operand), depth+1)
		return at + 1, ok
	case tagArray, tagLargeArray:
		return r.members("[]", int(operand), nil, at+1, depth)
	case tagObject, tagLargeObject:
		if int(operand) >= r.shapes.count() {
			return at, false
		}
		keys, _ := r.shapes.entry(operand)
		return r.members("{}", len(keys)/wordBytes, keys, at+1, depth)
	}
	if operand < constantDouble {
		r.write([...]string{constantNull: "null", constantFalse: "false", constantTrue: "true"}[operand])
		return at + 1, true
	}
	if operand != constantDouble || at+3 > len(r.words)/wordBytes {
		return at, false
	}
	r.number(math.Float64frombits(binary.LittleEndian.Uint64(r.words[(at+1)*wordBytes:])))
	return at + 3, true
}

func (r *reader) members(brackets string, count int, keys []byte, at, depth int) (next int, ok bool) {
	r.write(brackets[:1])
	for i := range count {
		if i > 0 {
			r.write(",")
		}
		if keys != nil {
			if !r.string(wordAt(keys, i)) {
				return at, false
			}
			r.write(":")
		}
		at, ok = r.value(at, depth+1)
		if !ok {
			return at, false
		}
	}
	r.write(brackets[1:])
	return at, true
}

func (r *reader) write(text string) { _, _ = r.out.WriteString(text) }

func (r *reader) number(value float64) {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		r.write("null")
		return
	}
	format := byte('f')
	if size := math.Abs(value); size != 0 && (size < 1e-6 || size >= 1e21) {
		format = 'e'
	}
	_, _ = r.out.Write(strconv.AppendFloat(r.out.AvailableBuffer(), value, format, -1, 64))
}

// string is not left to encoding/json, which cannot write a lone surrogate.
func (r *reader) string(index uint32) bool {
	if int(index) >= r.strings.count() {
		return false
	}
	text, flag := r.strings.entry(index)
	if flag == wide && len(text)%2 != 0 {
		return false
	}
	quoted := append(r.out.AvailableBuffer(), '"')
	for len(text) > 0 {
		char, size := rune(text[0]), 1
		if flag == wide {
			char, size = decodeUTF16(text)
		}
		quoted, text = appendEscaped(quoted, char), text[size:]
	}
	_, _ = r.out.Write(append(quoted, '"'))
	return true
}

func decodeUTF16(units []byte) (char rune, size int) {
	char = rune(binary.LittleEndian.Uint16(units))
	if len(units) >= 4 {
		if pair := utf16.DecodeRune(char, rune(binary.LittleEndian.Uint16(units[2:]))); pair != utf8.RuneError {
			return pair, 4
		}
	}
	return char, 2
}

func appendEscaped(dst []byte, char rune) []byte {
	switch {
	case char == '"' || char == '\\':
		return append(dst, '\\', byte(char))
	case char == '\n':
		return append(dst, `\n`...)
	case char == '\r':
		return append(dst, `\r`...)
	case char == '\t':
		return append(dst, `\t`...)
	case char < ' ' || utf16.IsSurrogate(char):
		return fmt.Appendf(dst, `\u%04x`, char)
	}
	return utf8.AppendRune(dst, char)
}
