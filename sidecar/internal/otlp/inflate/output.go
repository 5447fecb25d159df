package inflate

import (
	"errors"
	"io"

	"outrigger/sidecar/internal/memory"
)

var (
	errTooLarge = errors.New("past the limit")
	// errUnknownSize ends a first pass whose guesses at the size have failed.
	errUnknownSize = errors.New("the size must be counted")
)

const (
	// usualRatio is the first guess at a size that the format does not state.
	usualRatio = 12
	// Guesses end at plausibleRatio times the body as it was sent, or at plausibleBytes if that is more.
	plausibleRatio = 2 * usualRatio
	plausibleBytes = 4 << 20
)

// An output is the inflated body so far.
type output struct {
	data     []byte
	account  *memory.Account
	maxBytes int
	// maxGuessBytes bounds the memory that is taken before the size is known.
	maxGuessBytes int
	// counted means that data has room for all that may come.
	counted bool
}

func newOutput(account *memory.Account, sentBytes, maxBytes int) output {
	maxGuessBytes := min(max(plausibleRatio*sentBytes, plausibleBytes), maxBytes)
	return output{account: account, maxBytes: maxBytes, maxGuessBytes: maxGuessBytes}
}

// inflate undoes one layer. An ordinary body takes one pass. Any other is counted first, without
// keeping its output, so that one past the limit is refused without the memory for it, and a large
// one asks the account once, for its exact size.
func (o *output) inflate(format encoding, body []byte) error {
	err := o.decode(format, body)
	if !errors.Is(err, errUnknownSize) {
		return err
	}
	o.discard()
	size, err := o.count(format, body)
	if err != nil {
		return err
	}
	if err := o.reserve(size); err != nil {
		return err
	}
	o.counted = true
	return o.decode(format, body)
}

func (o *output) decode(format encoding, body []byte) error {
	switch format {
	case encodingGzip:
		return o.gunzip(body)
	case encodingDeflate:
		return o.undeflate(body)
	case encodingZstd:
		return o.unzstd(body)
	default:
		return o.unsnappy(body)
	}
}

// count returns the room that a body needs. Snappy states its size, and so is never counted.
func (o *output) count(format encoding, body []byte) (int, error) {
	c := &counter{maxBytes: o.maxBytes}
	var err error
	switch format {
	case encodingGzip:
		err = eachGzipMember(body, c.readAll)
	case encodingDeflate:
		err = c.undeflate(body)
	default:
		err = c.unzstd(body, o.account)
	}
	return c.bytes, err
}

func (o *output) discard() {
	o.account.Free(o.data)
	o.data = nil
}

// reserve makes room for n more bytes, which the format states or a count has found.
func (o *output) reserve(n int) (err error) {
	if n > o.maxBytes-len(o.data) {
		return errTooLarge
	}
	o.data, err = o.account.GrowWithin(o.data, n, o.maxBytes)
	return err
}

// guess makes room for about n more bytes, and at least one.
func (o *output) guess(n int) (err error) {
	switch {
	case len(o.data) >= o.maxBytes:
		return errTooLarge
	case len(o.data) >= o.maxGuessBytes:
		return errUnknownSize
	}
	o.data, err = o.account.GrowWithin(o.data, min(n, o.maxGuessBytes-len(o.data)), o.maxGuessBytes)
	if errors.Is(err, memory.ErrNoRoom) {
		return errUnknownSize
	}
	return err
}

// window returns the data with a capacity that ends at the limit.
func (o *output) window() []byte { return o.data[:len(o.data):min(cap(o.data), o.maxBytes)] }

// readAll appends a stream.
func (o *output) readAll(stream io.Reader) (err error) {
	for err == nil {
		if window := o.window(); len(window) < cap(window) {
			var n int
			n, err = stream.Read(window[len(window):cap(window)])
			o.data = o.data[:len(o.data)+n]
		} else {
			err = o.readByte(stream)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// readByte grows a full output only for a byte that exists, as the output may be complete.
func (o *output) readByte(stream io.Reader) error {
	var next [1]byte
	if _, err := io.ReadFull(stream, next[:]); err != nil {
		return err
	}
	if err := o.guess(1); err != nil {
		return err
	}
	o.data = append(o.data, next[0])
	return nil
}
