package tape

import (
	"encoding/binary"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// A Text is a string in one Writer's table.
type Text uint32

// Intern puts UTF-8 text into the table. Invalid bytes become U+FFFD, as they do in Node.js.
func (w *Writer) Intern(text []byte) Text {
	hash := hashOf(text)
	if index, found := w.strings.find(text, 0, hash); found {
		return Text(index)
	}
	if isASCII(text) {
		return Text(w.add(&w.strings, text, 0, hash))
	}
	w.units = w.units[:0]
	if !w.reserve(&w.units, 2*len(text)) {
		return 0
	}
	return w.InternUTF16(AppendUTF16(w.units, text))
}

// InternUTF16 puts little-endian code units into the table. They may hold lone surrogates.
func (w *Writer) InternUTF16(units []byte) Text { return Text(w.intern(&w.strings, units, wide)) }

// Text writes a string from the table.
func (w *Writer) Text(text Text) { w.scalar(uint32(text)<<tagBits + tagString) }

// String writes UTF-8 text. Invalid bytes become U+FFFD.
func (w *Writer) String(text []byte) { w.Text(w.Intern(text)) }

// Uint64String writes a number as a decimal string.
func (w *Writer) Uint64String(number uint64) {
	// Timestamps and counts recur, and finding one here is cheaper than formatting it.
	recent := &w.decimals[number*0x9E3779B97F4A7C15>>(64-decimalBits)]
	if !recent.known || recent.number != number {
		*recent = decimal{number, w.Intern(strconv.AppendUint(w.digits[:0], number, 10)), true}
	}
	w.Text(recent.text)
}

// Int64String writes a number as a decimal string.
func (w *Writer) Int64String(number int64) {
	if number >= 0 {
		w.Uint64String(uint64(number))
		return
	}
	w.String(strconv.AppendInt(w.digits[:0], number, 10))
}

const decimalBits = 7

type decimal struct {
	number uint64
	text   Text
	known  bool
}

func isASCII(text []byte) bool {
	var all uint64
	for ; len(text) >= 8; text = text[8:] {
		all |= binary.LittleEndian.Uint64(text)
	}
	for _, c := range text {
		all |= uint64(c)
	}
	return all&0x8080808080808080 == 0
}

// AppendUTF16 appends UTF-8 text as little-endian code units, at most two bytes for each of its
// own. As in the WHATWG decoder, a character that is cut short becomes one U+FFFD, and so does
// every other invalid byte.
func AppendUTF16(dst, text []byte) []byte {
	for i := 0; i < len(text); {
		if c := text[i]; c < utf8.RuneSelf {
			dst = append(dst, c, 0)
			i++
			continue
		}
		char, size := utf8.DecodeRune(text[i:])
		if size == 1 {
			// FullRune is false exactly for the valid beginnings of a character.
			for i+size < len(text) && !utf8.FullRune(text[i:i+size+1]) {
				size++
			}
		}
		if char > 0xFFFF {
			var high rune
			high, char = utf16.EncodeRune(char)
			dst = binary.LittleEndian.AppendUint16(dst, uint16(high))
		}
		dst = binary.LittleEndian.AppendUint16(dst, uint16(char))
		i += size
	}
	return dst
}
