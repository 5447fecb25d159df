package tape

import (
	"encoding/binary"
	"math"
	"sync"

	"outrigger/protocol"
)

// A Writer writes one value as a tape. After a failure it writes nothing more, and Err and Finish
// report the cause. It is not safe for concurrent use.
type Writer struct {
	allocator Allocator
	maxBytes  int
	err       error

	words    []byte
	strings  table
	shapes   table // of the keys' indexes in strings
	repeated int   // the words that repeats stand for, beyond their own

	count int // of values in the innermost open container
	open  []container
	last  Value

	keys     []byte // of the open objects
	units    []byte // scratch for UTF-16
	digits   [20]byte
	decimals [1 << decimalBits]decimal
}

type container struct {
	head       uint32 // its first word, or the tag alone where End supplies the operand
	at         int    // the offset of that word
	keysAt     int    // the offset of its keys, or fixedKeys
	repeated   int    // of the Writer when it began
	outerCount int
}

const fixedKeys = -1

// A Shape is a list of keys in one Writer's table.
type Shape uint32

// A Value is something that one Writer has written, for Repeat.
type Value struct {
	word  uint32
	extra int // the words that it stands for, beyond the one
}

var writers = sync.Pool{New: func() any { return new(Writer) }}

// NewWriter returns a Writer that fails with too_large when the tape, with its repeats expanded,
// passes maxBytes.
func NewWriter(allocator Allocator, maxBytes int) *Writer {
	w := writers.Get().(*Writer)
	w.allocator, w.maxBytes = allocator, min(maxBytes, maxOperand)
	return w
}

// Err returns the first failure so far.
func (w *Writer) Err() error { return w.err }

// Expect makes room for about this many values, which spares the copies of growing.
func (w *Writer) Expect(values int) { w.reserve(&w.words, values*wordBytes) }

// Null writes null.
func (w *Writer) Null() { w.scalar(constantNull<<tagBits | tagConstant) }

// Bool writes true or false.
func (w *Writer) Bool(value bool) {
	if value {
		w.scalar(constantTrue<<tagBits | tagConstant)
	} else {
		w.scalar(constantFalse<<tagBits | tagConstant)
	}
}

// Number writes a number.
func (w *Writer) Number(value float64) {
	bits := math.Float64bits(value)
	if word := int32(value) << tagBits; math.Float64bits(float64(word>>tagBits)) == bits {
		w.scalar(uint32(word) | tagInteger)
		return
	}
	w.last = Value{repeatOf(len(w.words)), 2}
	w.count++
	w.word(constantDouble<<tagBits | tagConstant)
	w.word(uint32(bits))
	w.word(uint32(bits >> 32))
}

// BeginArray starts an array, whose values follow until End.
func (w *Writer) BeginArray() { w.begin(tagArray, fixedKeys) }

// Shape puts a list of keys into the table.
func (w *Writer) Shape(keys ...string) Shape {
	keysAt := len(w.keys)
	for _, key := range keys {
		w.Key([]byte(key))
	}
	return w.takeShape(keysAt)
}

// BeginShape starts an object with known keys. One value for each must follow, and then End.
func (w *Writer) BeginShape(shape Shape) { w.begin(uint32(shape)<<tagBits|tagObject, fixedKeys) }

// BeginObject starts an object whose keys and values follow by turns until End. Of two equal keys
// a host keeps the first one's place and the last one's value.
func (w *Writer) BeginObject() { w.begin(tagObject, len(w.keys)) }

// Key names the next value of an object from BeginObject.
func (w *Writer) Key(key []byte) { w.KeyText(w.Intern(key)) }

// KeyText is Key for a string from the table.
func (w *Writer) KeyText(key Text) {
	if w.reserve(&w.keys, wordBytes) {
		w.keys = binary.LittleEndian.AppendUint32(w.keys, uint32(key))
	}
}

// End ends the innermost open array or object.
func (w *Writer) End() {
	c := &w.open[len(w.open)-1]
	w.open = w.open[:len(w.open)-1]
	head := c.head
	if head == tagArray {
		head |= uint32(w.count) << tagBits
	} else if c.keysAt != fixedKeys {
		head |= uint32(w.takeShape(c.keysAt)) << tagBits
	}
	w.count = c.outerCount + 1
	if w.err != nil {
		return
	}
	size := (len(w.words)-c.at)/wordBytes + w.repeated - c.repeated
	if size > largeWords {
		head += tagLargeObject - tagObject
	}
	binary.LittleEndian.PutUint32(w.words[c.at:], head)
	w.last = Value{repeatOf(c.at), size - 1}
}

// Last returns the value that was written or ended last.
func (w *Writer) Last() Value { return w.last }

// Repeat writes an earlier value again, in one word. A host builds objects of its own for it.
func (w *Writer) Repeat(value Value) {
	w.word(value.word)
	w.count++
	w.last = value
	w.repeated += value.extra
	if w.repeated*wordBytes > w.maxBytes {
		w.fits()
	}
}

// Finish returns the tape in pieces that belong to the allocator. The Writer must not be used again.
func (w *Writer) Finish() ([][]byte, error) {
	var header []byte
	if w.fits() && w.reserve(&header, headerWords*wordBytes) {
		for _, count := range [headerWords]int{len(w.words) / wordBytes, w.shapes.count(), w.strings.count()} {
			header = binary.LittleEndian.AppendUint32(header, uint32(count))
		}
	}
	for _, scratch := range [...][]byte{w.keys, w.units, w.strings.slots, w.shapes.slots} {
		w.free(scratch)
	}
	pieces, err := [][]byte{header, w.words, w.shapes.ends, w.strings.ends, w.shapes.data, w.strings.data}, w.err
	*w = Writer{open: w.open[:0]}
	writers.Put(w)
	if err != nil {
		return nil, err
	}
	return pieces, nil
}

func repeatOf(offset int) uint32 { return uint32(offset/wordBytes)<<tagBits | tagRepeat }

func (w *Writer) begin(head uint32, keysAt int) {
	w.open = append(w.open, container{head, len(w.words), keysAt, w.repeated, w.count})
	w.count = 0
	w.word(head)
}

func (w *Writer) takeShape(keysAt int) Shape {
	shape := w.intern(&w.shapes, w.keys[keysAt:], 0)
	w.keys = w.keys[:keysAt]
	return Shape(shape)
}

func (w *Writer) scalar(word uint32) {
	w.word(word)
	w.count++
	w.last = Value{word: word}
}

func (w *Writer) word(word uint32) {
	if w.reserve(&w.words, wordBytes) {
		w.words = binary.LittleEndian.AppendUint32(w.words, word)
	}
}

// reserve reports whether the buffer has, or was given, room for more bytes.
func (w *Writer) reserve(buffer *[]byte, more int) bool {
	return cap(*buffer)-len(*buffer) >= more || w.grow(buffer, more)
}

func (w *Writer) grow(buffer *[]byte, more int) bool {
	const leastBytes = 1024
	if w.fits() {
		*buffer, w.err = w.allocator.Grow(*buffer, max(more, leastBytes))
	}
	return w.err == nil
}

func (w *Writer) fits() bool {
	size := len(w.words) + w.repeated*wordBytes +
		len(w.shapes.ends) + len(w.shapes.data) + len(w.strings.ends) + len(w.strings.data)
	if size > w.maxBytes && w.err == nil {
		w.err = protocol.Errorf(protocol.TooLarge,
			"the result takes more than the limit of %d bytes; send fewer items at a time or raise max-payload-bytes", w.maxBytes)
	}
	return w.err == nil
}

func (w *Writer) free(buffer []byte) {
	if buffer != nil {
		w.allocator.Free(buffer)
	}
}
