package inflate

import (
	"bytes"
	"errors"
	"math"
	"sync"

	"outrigger/sidecar/internal/memory"

	"github.com/klauspost/compress/zstd"
)

// ZstdMagic starts a zstd frame.
var ZstdMagic = []byte{0x28, 0xB5, 0x2F, 0xFD}

// zstdScratchBytes is about what a decoder holds for one block's literals and sequences.
const zstdScratchBytes = 512 << 10

// zstdCountingWindowBytes is the largest window that RFC 9659 allows in HTTP.
const zstdCountingWindowBytes = 8 << 20

var zstdDecoders sync.Pool

// unzstd decodes into the output alone, which then serves as the window. So the window size that
// a frame declares costs nothing.
func (o *output) unzstd(body []byte) error {
	var header zstd.Header
	if err := header.Decode(body); err != nil {
		return err
	}
	if header.DictionaryID != 0 {
		return errors.New("it needs a dictionary")
	}
	if header.HasFCS && header.FrameContentSize > uint64(o.maxBytes) {
		return errTooLarge
	}
	if err := o.account.Charge(zstdScratchBytes); err != nil {
		return err
	}
	defer func() { _ = o.account.Charge(-zstdScratchBytes) }() // a refund cannot fail

	decoder, ok := zstdDecoders.Get().(*zstd.Decoder)
	if !ok {
		var err error
		decoder, err = zstd.NewReader(nil,
			zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxWindow(math.MaxUint32))
		if err != nil {
			return err
		}
	}
	defer zstdDecoders.Put(decoder)
	room := min(usualRatio*len(body), o.maxGuessBytes)
	switch {
	case o.counted:
		room = 0
	case header.HasFCS:
		room = int(header.FrameContentSize) // of the first frame
	}
	for {
		if err := o.reserve(room); err != nil {
			return err
		}
		data, err := decoder.DecodeAll(body, o.window())
		if err == nil {
			o.data = append(o.data, data...) // in place, unless the decoder moved it
			return nil
		}
		if !errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			return err
		}
		if cap(o.data) >= o.maxBytes {
			return errTooLarge
		}
		room = 4 * max(cap(o.data), len(body))
		if room > o.maxGuessBytes {
			return errUnknownSize
		}
		o.discard()
	}
}

// unzstd needs memory for the frames' window, as it has no output to look back into. Where that
// could take as much as the output, the limit stands in for the count.
func (c *counter) unzstd(body []byte, account *memory.Account) error {
	const decoderBytes = zstdCountingWindowBytes + 2*zstdScratchBytes
	if c.maxBytes <= decoderBytes {
		c.bytes = c.maxBytes
		return nil
	}
	if err := account.Charge(decoderBytes); err != nil {
		return err
	}
	defer func() { _ = account.Charge(-decoderBytes) }() // a refund cannot fail

	decoder, err := zstd.NewReader(bytes.NewReader(body),
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdCountingWindowBytes), zstd.IgnoreChecksum(true))
	if err != nil {
		return err
	}
	defer decoder.Close()
	err = c.readAll(decoder)
	// The library has two errors for a window that is too large.
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		c.bytes = c.maxBytes
		return nil
	}
	return err
}
