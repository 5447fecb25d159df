package inflate

import (
	"errors"
	"math"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// ZstdMagic starts a zstd frame.
var ZstdMagic = []byte{0x28, 0xB5, 0x2F, 0xFD}

// zstdScratchBytes is about what a decoder holds for one block's literals and sequences.
const zstdScratchBytes = 512 << 10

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
	room := usualRatio * len(body)
	if header.HasFCS {
		if header.FrameContentSize > uint64(o.maxBytes) {
			return errTooLarge
		}
		room = int(header.FrameContentSize)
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
	for {
		if err := o.expect(room); err != nil {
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
		o.account.Free(o.data)
		o.data = nil
	}
}
