package inflate

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/snappy"
)

var snappyMagic = []byte("\xff\x06\x00\x00sNaPpY")

// maxSnappyRatio is what copies of 64 bytes, at 3 bytes each, come to.
const maxSnappyRatio = 22

var snappyReaders = sync.Pool{New: func() any { return snappy.NewReader(nil) }}

func (o *output) unsnappy(body []byte) error {
	if bytes.HasPrefix(body, snappyMagic) {
		reader := snappyReaders.Get().(*snappy.Reader)
		defer snappyReaders.Put(reader)
		defer reader.Reset(nil)
		reader.Reset(bytes.NewReader(body))
		return o.readAll(reader, usualRatio/2*len(body))
	}
	size, err := snappy.DecodedLen(body)
	if err != nil {
		return err
	}
	if size > maxSnappyRatio*len(body) {
		return errCutShort
	}
	if err := o.reserve(size); err != nil {
		return err
	}
	o.data = o.data[:size]
	_, err = snappy.Decode(o.data, body)
	return err
}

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
