// Package protocol is the wire contract between a host and the sidecar: frames, messages and
// error codes. docs/protocol.md describes it for authors of other clients.
package protocol

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

const (
	// Version is the newest protocol version that this code speaks.
	Version = 1
	// DefaultSocket is where the sidecar listens unless it is told otherwise.
	DefaultSocket = "/run/outrigger/outrigger.sock"
	// MaxHeaderBytes bounds the header of one frame.
	MaxHeaderBytes = 1 << 20
	// MaxChunkBytes bounds the body of one frame. Longer bodies travel as several chunks, so
	// that a small call can pass a large one.
	MaxChunkBytes = 256 << 10

	maxHeaderValues = 1 << 16
	prefixBytes     = 8
)

// ErrBadFrame means that the stream holds no valid frame here. The connection cannot go on.
var ErrBadFrame = errors.New("bad frame")

// AppendHeader appends the start of a frame to dst. The caller sends bodyBytes bytes after it.
func AppendHeader(dst []byte, header *Header, bodyBytes int) ([]byte, error) {
	start := len(dst)
	out := bytes.NewBuffer(append(dst, make([]byte, prefixBytes)...))
	encoder := msgpack.GetEncoder()
	defer msgpack.PutEncoder(encoder)
	encoder.Reset(out)
	encoder.UseCompactInts(true)
	encoder.SetSortMapKeys(true)
	if err := encoder.Encode(header); err != nil {
		return dst, fmt.Errorf("encode %s header: %w", header.Type, err)
	}
	if values := len(header.Columns) + 2*len(header.Settings) + 2*len(header.Constants); values > maxHeaderValues-64 {
		return dst, Errorf(TooLarge, "the call has %d column names, settings and constants, and the limit is %d", values, maxHeaderValues-64)
	}
	frame := out.Bytes()
	headerBytes := len(frame) - start - prefixBytes
	if headerBytes > MaxHeaderBytes {
		return dst, Errorf(TooLarge, "the call's options take %d bytes, and the limit is %d", headerBytes, MaxHeaderBytes)
	}
	binary.LittleEndian.PutUint32(frame[start:], uint32(headerBytes))
	binary.LittleEndian.PutUint32(frame[start+4:], uint32(bodyBytes))
	return frame, nil
}

// A Reader reads frames from a stream.
type Reader struct {
	stream  *bufio.Reader
	source  bytes.Reader
	decoder *msgpack.Decoder
	unread  int // of the current frame's body
}

// NewReader returns a Reader that holds bufferBytes while it is idle.
func NewReader(stream io.Reader, bufferBytes int) *Reader {
	return &Reader{stream: bufio.NewReaderSize(stream, bufferBytes), decoder: msgpack.NewDecoder(nil)}
}

// A Frame is a header and the length of the body that follows it.
type Frame struct {
	Header
	BodyBytes int
	// HeaderBytes is the header's length on the wire.
	HeaderBytes int
	// Unknown is set when the header has a key that this version lacks.
	Unknown error
}

// SkipBody passes over the current frame's body, unless that has been read.
func (r *Reader) SkipBody() error {
	_, err := r.stream.Discard(r.unread)
	r.unread = 0
	return midFrame(err)
}

// Wait blocks until the next frame has begun to arrive.
func (r *Reader) Wait() error {
	if err := r.SkipBody(); err != nil {
		return err
	}
	_, err := r.stream.Peek(1)
	return err
}

// Next reads the next frame's header. A body that the caller did not read is skipped.
func (r *Reader) Next() (Frame, error) {
	if err := r.Wait(); err != nil {
		return Frame{}, err
	}
	prefix, err := r.take(prefixBytes)
	if err != nil {
		return Frame{}, err
	}
	headerBytes, bodyBytes := binary.LittleEndian.Uint32(prefix), binary.LittleEndian.Uint32(prefix[4:])
	if headerBytes > MaxHeaderBytes || bodyBytes > MaxChunkBytes {
		return Frame{}, fmt.Errorf("%w: a header of %d bytes and a body of %d; the limits are %d and %d",
			ErrBadFrame, headerBytes, bodyBytes, MaxHeaderBytes, MaxChunkBytes)
	}
	encoded, err := r.take(int(headerBytes))
	if err != nil {
		return Frame{}, err
	}
	if err := r.countValues(encoded); err != nil {
		return Frame{}, fmt.Errorf("%w: %w", ErrBadFrame, err)
	}
	frame := Frame{BodyBytes: int(bodyBytes), HeaderBytes: int(headerBytes)}
	frame.Unknown = r.decode(encoded, &frame.Header, true)
	if frame.Unknown != nil {
		frame.Header = Header{}
		if err := r.decode(encoded, &frame.Header, false); err != nil {
			return Frame{}, fmt.Errorf("%w: %w", ErrBadFrame, err)
		}
	}
	r.unread = frame.BodyBytes
	return frame, nil
}

// Body reads the current frame's body into dst, which must be BodyBytes long.
func (r *Reader) Body(dst []byte) error {
	r.unread = 0
	_, err := io.ReadFull(r.stream, dst)
	return midFrame(err)
}

// take returns the next n bytes, which are valid until the next read.
func (r *Reader) take(n int) ([]byte, error) {
	if n > r.stream.Size() {
		long := make([]byte, n)
		return long, r.Body(long)
	}
	short, err := r.stream.Peek(n)
	if err != nil {
		return nil, midFrame(err)
	}
	_, err = r.stream.Discard(n)
	return short, err
}

// countValues bounds what decoding will allocate, as the decoder trusts the lengths that lists claim.
func (r *Reader) countValues(encoded []byte) error {
	r.source.Reset(encoded)
	r.decoder.Reset(&r.source)
	for seen, claimed := 0, 1; seen < claimed; seen++ {
		code, err := r.decoder.PeekCode()
		length := 0
		switch {
		case err != nil:
		case msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32:
			length, err = r.decoder.DecodeMapLen()
			length *= 2
		case msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32:
			length, err = r.decoder.DecodeArrayLen()
		default:
			err = r.decoder.Skip()
		}
		if err != nil {
			return midFrame(err)
		}
		claimed += length
		if claimed > maxHeaderValues {
			return fmt.Errorf("the header has more than %d keys and values", maxHeaderValues)
		}
	}
	return nil
}

func (r *Reader) decode(encoded []byte, header *Header, strict bool) error {
	r.source.Reset(encoded)
	r.decoder.Reset(&r.source)
	r.decoder.DisallowUnknownFields(strict)
	return r.decoder.Decode(header)
}

func midFrame(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
