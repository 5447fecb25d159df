// Command compress writes each given file again in the encodings that Node.js cannot make, for the
// client's tests: as FILE.zstd, FILE.zstd-stream, FILE.snappy and FILE.snappy-framed.
package main

import (
	"bytes"
	"errors"
	"io"
	"log"
	"os"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
)

func main() {
	encoder, err := zstd.NewWriter(nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, path := range os.Args[1:] {
		if err := compress(path, encoder); err != nil {
			log.Fatal(err)
		}
	}
}

func compress(path string, encoder *zstd.Encoder) error {
	plain, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var stream, framed bytes.Buffer
	encoder.Reset(&stream)
	for _, w := range []io.WriteCloser{encoder, snappy.NewBufferedWriter(&framed)} {
		_, writeErr := w.Write(plain)
		err = errors.Join(err, writeErr, w.Close())
	}
	for suffix, body := range map[string][]byte{
		".zstd": encoder.EncodeAll(plain, nil), ".zstd-stream": stream.Bytes(),
		".snappy": snappy.Encode(nil, plain), ".snappy-framed": framed.Bytes(),
	} {
		err = errors.Join(err, os.WriteFile(path+suffix, body, 0o600))
	}
	return err
}
