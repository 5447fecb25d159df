package inflate

import (
	"bytes"
	"io"
	"sync"

	"github.com/klauspost/compress/snappy"
)

// SnappyMagic starts framed snappy.
var SnappyMagic = []byte("\xff\x06\x00\x00sNaPpY")

// maxSnappyRatio is what copies of 64 bytes, at 3 bytes each, come to.
const maxSnappyRatio = 22

var snappyReaders = sync.Pool{New: func() any { return snappy.NewReader(nil) }}

func (o *output) unsnappy(body []byte) error {
	if bytes.HasPrefix(body, SnappyMagic) {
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
		return io.ErrUnexpectedEOF
	}
	if err := o.reserve(size); err != nil {
		return err
	}
	o.data = o.data[:size]
	_, err = snappy.Decode(o.data, body)
	return err
}
