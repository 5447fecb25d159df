package inflate

import (
	"bytes"
	"encoding/binary"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
)

var gzipMagic = []byte{0x1F, 0x8B}

func isZlib(body []byte) bool {
	return len(body) >= 2 && body[0]&0x8F == 8 && binary.BigEndian.Uint16(body)%31 == 0
}

func (o *output) gunzip(body []byte) error {
	reader, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return err
	}
	return o.readAll(reader, min(1032*len(body), int(binary.LittleEndian.Uint32(body[len(body)-4:]))))
}

func (o *output) undeflate(body []byte) error {
	if !isZlib(body) {
		return o.readAll(flate.NewReader(bytes.NewReader(body)), usualRatio*len(body))
	}
	reader, err := zlib.NewReader(bytes.NewReader(body))
	if err != nil {
		return err
	}
	return o.readAll(reader, usualRatio*len(body))
}
