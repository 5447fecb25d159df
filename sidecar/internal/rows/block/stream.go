package block

import (
	"encoding/binary"

	"outrigger/sidecar/internal/memory/scratch"
)

// A Stream is the values of one node, in its Form. Its methods fail by scratch.Abort.
type Stream struct {
	data  []byte
	words []uint32
	meter *scratch.Meter
}

// room returns the n bytes after the data.
func (s *Stream) room(n int) []byte {
	if cap(s.data)-len(s.data) < n {
		s.growData(n)
	}
	return s.data[len(s.data):][:n]
}

// Growth is kept out of line, so that the callers are small enough to be inlined.

//go:noinline
func (s *Stream) growData(n int) { s.data = scratch.Grow(s.meter, s.data, n) }

//go:noinline
func (s *Stream) growWords() { s.words = scratch.Grow(s.meter, s.words, 1) }

func (s *Stream) putWord(word uint32) {
	if len(s.words) == cap(s.words) {
		s.growWords()
	}
	s.words = append(s.words, word)
}

// PutID adds an id from the dictionary to LowCardinality.
func (s *Stream) PutID(id uint32) { s.putWord(id) }

func (s *Stream) putWords(words []uint32) {
	s.words = append(scratch.Reserve(s.meter, s.words, len(words)), words...)
}

// PutIDs adds ids from the dictionary to LowCardinality.
func (s *Stream) PutIDs(ids []uint32) { s.putWords(ids) }

// PutCount adds an array of n elements to Offsets.
func (s *Stream) PutCount(n int) { s.putWord(s.words[len(s.words)-1] + uint32(n)) }

// PutNumber adds the low bytes of a word, up to 8, to Fixed.
func (s *Stream) PutNumber(word uint64, width int) {
	binary.LittleEndian.PutUint64(s.room(8), word)
	s.extend(width)
}

// PutBytes adds values to Fixed.
func (s *Stream) PutBytes(values []byte) {
	s.extend(copy(s.room(len(values)), values))
}

// PutString adds a value to Strings.
func (s *Stream) PutString(text []byte) {
	room := s.room(binary.MaxVarintLen32 + len(text))
	n := binary.PutUvarint(room, uint64(len(text)))
	s.putWord(s.extend(n + copy(room[n:], text)))
}

// extend takes bytes of the room into the data, and returns its new end.
func (s *Stream) extend(size int) uint32 {
	s.data = s.data[:len(s.data)+size]
	return uint32(len(s.data))
}

const chunkBytes = 32

// highBits[chunkBytes-n:] selects the high bit of the first n bytes of a chunk.
var highBits = [2 * chunkBytes]byte([]byte("" +
	"\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80" +
	"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"))

// PutASCII is PutString for short ASCII, and does nothing but return false for other text. It
// checks while it copies, in whole chunks, for which it reads on into the text's capacity.
func (s *Stream) PutASCII(text []byte) bool {
	size := len(text)
	if size >= 0x80 || cap(text) < size+chunkBytes {
		return false
	}
	room, le := s.room(1+size+chunkBytes), binary.LittleEndian
	room[0] = byte(size)
	for done := 0; done < size; done += chunkBytes {
		from, to := (*[chunkBytes]byte)(text[done:done+chunkBytes]), (*[chunkBytes]byte)(room[1+done:])
		mask := (*[chunkBytes]byte)(highBits[chunkBytes-min(size-done, chunkBytes):])
		a := le.Uint64(from[:])
		b := le.Uint64(from[8:])
		c := le.Uint64(from[16:])
		d := le.Uint64(from[24:])
		if a&le.Uint64(mask[:])|b&le.Uint64(mask[8:])|c&le.Uint64(mask[16:])|d&le.Uint64(mask[24:]) != 0 {
			return false
		}
		le.PutUint64(to[:], a)
		le.PutUint64(to[8:], b)
		le.PutUint64(to[16:], c)
		le.PutUint64(to[24:], d)
	}
	s.putWord(s.extend(1 + size))
	return true
}

// PutHex adds the hex digits of an id of 0, 8 or 16 bytes to Strings, eight at a time.
func (s *Stream) PutHex(id []byte) {
	room := s.room(1 + 2*len(id))
	room[0] = byte(2 * len(id))
	for i := 0; i+4 <= len(id); i += 4 {
		x := uint64(binary.LittleEndian.Uint32(id[i:]))
		x = (x | x<<16) & 0x0000ffff0000ffff
		x = (x | x<<8) & 0x00ff00ff00ff00ff
		x = (x>>4 | x<<8) & 0x0f0f0f0f0f0f0f0f
		letters := (x + 0x0606060606060606) >> 4 & 0x0101010101010101
		binary.LittleEndian.PutUint64(room[1+2*i:], x+0x3030303030303030+letters*('a'-'0'-10))
	}
	s.putWord(s.extend(len(room)))
}
