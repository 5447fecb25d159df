package inflate

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"outrigger/sidecar/internal/memory"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
)

// GzipMagic starts a gzip member.
var GzipMagic = []byte{0x1F, 0x8B}

// maxDeflateRatio is what matches of 258 bytes, at 2 bits each, come to.
const maxDeflateRatio = 1032

const zlibHeaderBytes = 2

// An inflater keeps the library's readers, whose windows and tables are costly to make.
type inflater struct {
	source bytes.Reader
	gzip   gzip.Reader
	zlib   io.Reader
	raw    io.Reader
}

var inflaters = sync.Pool{New: func() any { return new(inflater) }}

func newInflater(body []byte) *inflater {
	in := inflaters.Get().(*inflater)
	in.source.Reset(body)
	return in
}

func (in *inflater) release() {
	in.source.Reset(nil)
	inflaters.Put(in)
}

// checkRest allows zero bytes, as padding. Any others may be data, which must not be dropped in silence.
func checkRest(rest []byte) error {
	if len(bytes.TrimLeft(rest, "\x00")) > 0 {
		return fmt.Errorf("%d stray bytes follow its end", len(rest))
	}
	return nil
}

func (o *output) gunzip(body []byte) error {
	if !o.counted {
		if err := o.expectGzip(body); err != nil {
			return err
		}
	}
	return eachGzipMember(body, o.readAll)
}

// expectGzip makes room by the trailer. That has the size, unless the body is cut short, is padded
// or has several members, so it is no ground for a refusal.
func (o *output) expectGzip(body []byte) error {
	const sizeBytes = 4
	if len(body) < sizeBytes {
		return io.ErrUnexpectedEOF
	}
	stated := int(binary.LittleEndian.Uint32(body[len(body)-sizeBytes:]))
	if stated > min(o.maxBytes, maxDeflateRatio*len(body)) {
		return errUnknownSize
	}
	err := o.reserve(stated)
	if errors.Is(err, memory.ErrNoRoom) && stated > o.maxGuessBytes {
		return errUnknownSize // too much to wait for on the trailer's word
	}
	return err
}

func eachGzipMember(body []byte, read func(member io.Reader) error) error {
	in := newInflater(body)
	defer in.release()
	for {
		if err := in.gzip.Reset(&in.source); err != nil {
			return err
		}
		in.gzip.Multistream(false)
		if err := read(&in.gzip); err != nil {
			return err
		}
		if rest := body[len(body)-in.source.Len():]; !bytes.HasPrefix(rest, GzipMagic) {
			return checkRest(rest)
		}
	}
}

func isZlib(body []byte) bool {
	const deflateMethod, methodAndLargeWindow = 0x08, 0x8F
	return len(body) >= zlibHeaderBytes && body[0]&methodAndLargeWindow == deflateMethod && binary.BigEndian.Uint16(body)%31 == 0
}

// undeflate takes zlib, which HTTP means by deflate, and the raw stream that some senders mean.
func (o *output) undeflate(body []byte) error {
	in := newInflater(body)
	defer in.release()
	stream, err := in.deflateReader(isZlib(body))
	if err != nil {
		return err
	}
	if !o.counted {
		if err := o.guess(usualRatio * len(body)); err != nil {
			return err
		}
	}
	if err := o.readAll(stream); err != nil {
		return err
	}
	return checkRest(body[len(body)-in.source.Len():])
}

// undeflate leaves zlib's checksum, which takes longer than the count, to the pass that keeps the output.
func (c *counter) undeflate(body []byte) error {
	if isZlib(body) {
		body = body[zlibHeaderBytes:]
	}
	in := newInflater(body)
	defer in.release()
	stream, err := in.deflateReader(false)
	if err != nil {
		return err
	}
	return c.readAll(stream)
}

func (in *inflater) deflateReader(wrapped bool) (stream io.Reader, err error) {
	switch {
	case wrapped && in.zlib == nil:
		in.zlib, err = zlib.NewReader(&in.source)
		return in.zlib, err
	case wrapped:
		return in.zlib, in.zlib.(zlib.Resetter).Reset(&in.source, nil)
	case in.raw == nil:
		in.raw = flate.NewReader(&in.source)
		return in.raw, nil
	default:
		return in.raw, in.raw.(flate.Resetter).Reset(&in.source, nil)
	}
}
