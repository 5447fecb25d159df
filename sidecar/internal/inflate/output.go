package inflate

import "outrigger/sidecar/internal/memory"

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
	o.data, err = o.account.Grow(o.data, n)
	return err
}

// expect makes room for a guess of n more bytes, as far as the limit allows.
func (o *output) expect(n int) error { return o.reserve(min(n, o.maxBytes-len(o.data))) }

// window returns the data with a capacity that ends at the limit.
func (o *output) window() []byte { return o.data[:len(o.data):min(cap(o.data), o.maxBytes)] }
