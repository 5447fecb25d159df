package inflate

import (
	"errors"
	"io"

	"outrigger/sidecar/internal/memory"
)

var errTooLarge = errors.New("past the limit")

// usualRatio is the first guess at a size that the format does not state.
const usualRatio = 12

// An output is the inflated body so far.
type output struct {
	data     []byte
	account  *memory.Account
	maxBytes int
}

// reserve makes room for n more bytes, which are certain to come.
func (o *output) reserve(n int) (err error) {
	if n > o.maxBytes-len(o.data) {
		return errTooLarge
	}
	o.data, err = o.account.GrowWithin(o.data, n, o.maxBytes)
	return err
}

// expect makes room for a guess of n more bytes, as far as the limit allows.
func (o *output) expect(n int) error { return o.reserve(min(n, o.maxBytes-len(o.data))) }

// window returns the data with a capacity that ends at the limit.
func (o *output) window() []byte { return o.data[:len(o.data):min(cap(o.data), o.maxBytes)] }

// readAll appends a stream of about guess bytes.
func (o *output) readAll(reader io.Reader, guess int) error {
	err := o.expect(guess)
	for err == nil {
		var n int
		if window := o.window(); len(window) < cap(window) {
			n, err = reader.Read(window[len(window):cap(window)])
			o.data = o.data[:len(o.data)+n]
			continue
		}
		// The output is full, and may be complete: grow it only for a byte that exists.
		var next [1]byte
		if _, err = io.ReadFull(reader, next[:]); err == nil {
			if err = o.reserve(1); err == nil {
				o.data = append(o.data, next[0])
			}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
