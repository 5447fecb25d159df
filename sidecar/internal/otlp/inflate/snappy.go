package inflate

import (
	"bytes"
	"encoding/binary"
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
		return o.unsnappyFramed(body)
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

func (o *output) unsnappyFramed(body []byte) error {
	size, err := framedSnappySize(body)
	if err != nil {
		return err
	}
	if err := o.reserve(size); err != nil {
		return err
	}
	stream := snappyReaders.Get().(*snappy.Reader)
	defer snappyReaders.Put(stream)
	defer stream.Reset(nil)
	stream.Reset(bytes.NewReader(body))
	return o.readAll(stream)
}

// framedSnappySize adds up the sizes that the chunks state, to which the stream then holds them.
func framedSnappySize(body []byte) (size int, err error) {
	const (
		headerBytes, checksumBytes = 4, 4
		compressed, stored         = 0, 1
		maxChunkBytes              = 64 << 10
	)
	for len(body) > 0 {
		if len(body) < headerBytes {
			return 0, io.ErrUnexpectedEOF
		}
		kind := body[0]
		end := headerBytes + int(binary.LittleEndian.Uint32(body)>>8)
		if end > len(body) {
			return 0, io.ErrUnexpectedEOF
		}
		content := body[min(headerBytes+checksumBytes, end):end]
		body = body[end:]
		switch kind {
		case stored:
			size += len(content)
		case compressed:
			n, err := snappy.DecodedLen(content)
			if err != nil || n > maxChunkBytes {
				return 0, snappy.ErrCorrupt
			}
			size += n
		}
	}
	return size, nil
}
