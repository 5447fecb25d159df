// Package tape writes and reads the form in which a tree of JSON values returns to a host: one
// table of distinct strings, one of object shapes, and a flat run of 32-bit words. docs/tape.md
// describes the layout.
package tape

// Expansion is how many times larger than max-payload-bytes a tape may be.
const Expansion = 4

// A word has its tag in the low bits and the tag's operand above them.
const (
	tagString      = iota // an index into the strings
	tagObject             // an index into the shapes; one value per key follows
	tagArray              // a count; that many values follow
	tagInteger            // the number itself, signed
	tagConstant           // one of the constants below
	tagRepeat             // the position of an earlier value, to be built again
	tagLargeObject        // like tagObject, but too much to build in one go
	tagLargeArray         // likewise

	tagBits    = 3
	tagMask    = 1<<tagBits - 1
	maxOperand = 1<<(32-tagBits) - 1
)

const (
	constantNull = iota
	constantFalse
	constantTrue
	constantDouble // two words follow
)

const (
	wordBytes   = 4
	headerWords = 3
	// largeWords is the most that a container holds, with repeats expanded, before it is tagged large.
	largeWords = 2048
	// wide marks a string of UTF-16 code units, in the low bit of its entry in the table.
	wide = 1
)

// An Allocator supplies the buffers of a Writer.
type Allocator interface {
	// Grow returns buffer, which is nil or from this allocator, with room for more further bytes.
	Grow(buffer []byte, more int) ([]byte, error)
	// Free gives back a buffer from Grow.
	Free(buffer []byte)
}
