// Package otlpfile reads the files that the send and decode commands take, as streams, so that a
// file may be far larger than one payload.
package otlpfile

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/otlp"
	"outrigger/sidecar/internal/otlp/inflate"
)

// Options say what is known of a file.
type Options struct {
	Name string
	// Signal and Encoding are empty unless the user gave them.
	Signal   protocol.Signal
	Encoding string
	// MaxPayloadBytes bounds one request.
	MaxPayloadBytes int
}

type content struct {
	io.Reader
	io.Closer
}

// Open returns a file's content without its compression or byte order mark. Closing the result
// leaves file open.
func Open(file io.Reader, options Options) (io.ReadCloser, error) {
	plain, err := decompress(bufio.NewReader(file), options)
	if err != nil {
		return nil, err
	}
	return content{transform.NewReader(plain, unicode.BOMOverride(transform.Nop)), plain}, nil
}

func decompress(file *bufio.Reader, options Options) (io.ReadCloser, error) {
	magic, _ := file.Peek(len(inflate.SnappyMagic)) // a failed read fails again below
	switch {
	case bytes.HasPrefix(magic, inflate.GzipMagic):
		return gzip.NewReader(file)
	case bytes.HasPrefix(magic, inflate.ZstdMagic):
		decoder, err := zstd.NewReader(file, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	case bytes.Equal(magic, inflate.SnappyMagic):
		return io.NopCloser(snappy.NewReader(file)), nil
	}
	// The other encodings are those of one HTTP body.
	byExtension := map[string]string{".snappy": "snappy", ".deflate": "deflate", ".zz": "deflate", ".zlib": "deflate"}
	encoding := cmp.Or(options.Encoding, byExtension[strings.ToLower(filepath.Ext(options.Name))])
	if encoding == "" {
		return io.NopCloser(file), nil
	}
	body, err := readAll(file, options.MaxPayloadBytes)
	if err == nil {
		body, err = inflated(body, encoding, options.MaxPayloadBytes)
	}
	return io.NopCloser(bytes.NewReader(body)), err
}

func inflated(body []byte, encoding string, maxBytes int) ([]byte, error) {
	account := memory.Unlimited()
	defer account.Close()
	plain, err := otlp.Payload{Body: body, ContentEncoding: encoding}.Inflated(account, maxBytes)
	return bytes.Clone(plain), err
}

func readAll(file io.Reader, maxBytes int) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(file, int64(maxBytes)+1))
	if len(body) > maxBytes {
		return nil, tooLarge(maxBytes)
	}
	return body, err
}

func tooLarge(maxBytes int) error {
	return fmt.Errorf("the request is longer than %d bytes (--max-payload-bytes)", maxBytes)
}
