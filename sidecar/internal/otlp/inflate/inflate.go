// Package inflate undoes a payload's Content-Encoding, within the payload's limit and memory account.
package inflate

import (
	"bytes"
	"errors"
	"strings"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory"
)

// maxLayers bounds how many times a body may have been compressed.
const maxLayers = 3

// An encoding is named as in a Content-Encoding header.
type encoding string

const (
	plain           encoding = "none"
	encodingGzip    encoding = "gzip"
	encodingDeflate encoding = "deflate"
	encodingZstd    encoding = "zstd"
	encodingSnappy  encoding = "snappy"
)

// Body returns the body without its compression: the body itself, or a buffer from the account.
// Senders mislabel bodies, so a format's magic number counts for more than contentEncoding.
func Body(body []byte, contentEncoding string, account *memory.Account, maxBytes int) ([]byte, error) {
	labels, err := parseLabels(make([]encoding, 0, maxLayers), contentEncoding)
	if err != nil {
		return nil, err
	}
	if len(body) > maxBytes {
		return nil, tooLarge(maxBytes)
	}
	sentBytes := len(body)
	for layers := 0; ; {
		label := plain
		if last := len(labels) - 1; last >= 0 {
			label, labels = labels[last], labels[:last]
		}
		format := detect(body, label)
		if format == plain {
			if label == plain {
				return body, nil
			}
			continue
		}
		if layers == maxLayers {
			return nil, tooManyLayers()
		}
		out := newOutput(account, sentBytes, maxBytes)
		err := out.inflate(format, body)
		switch {
		case err == nil:
			if layers > 0 {
				account.Free(body)
			}
			body = out.data
			layers++
		case errors.Is(err, errTooLarge):
			return nil, tooLarge(maxBytes)
		case errors.Is(err, memory.ErrNoRoom):
			return nil, err
		case looksPlain(body):
			// Raw deflate and snappy blocks have no magic number, so only trying them shows this.
			out.discard()
		default:
			return nil, protocol.Errorf(protocol.BadPayload, "the body is not valid %s: %v", format, err)
		}
	}
}

func parseLabels(labels []encoding, contentEncoding string) ([]encoding, error) {
	for name := range strings.SplitSeq(contentEncoding, ",") {
		name = strings.TrimSpace(name)
		switch strings.ToLower(name) {
		case "", "none", "identity", "utf-8":
		case "gzip", "x-gzip":
			labels = append(labels, encodingGzip)
		case "deflate", "zlib":
			labels = append(labels, encodingDeflate)
		case "zstd":
			labels = append(labels, encodingZstd)
		case "snappy", "x-snappy-framed":
			labels = append(labels, encodingSnappy)
		default:
			return nil, protocol.Errorf(protocol.BadPayload,
				"the content encoding %.40q is not supported; use gzip, deflate, zstd, snappy or none", name)
		}
		if len(labels) > maxLayers {
			return nil, tooManyLayers()
		}
	}
	return labels, nil
}

// detect relies on no OTLP request starting with one of these magic numbers.
func detect(body []byte, label encoding) encoding {
	switch {
	case len(body) == 0:
		return plain
	case bytes.HasPrefix(body, GzipMagic):
		return encodingGzip
	case bytes.HasPrefix(body, ZstdMagic):
		return encodingZstd
	case bytes.HasPrefix(body, SnappyMagic):
		return encodingSnappy
	case label != encodingSnappy && body[0] == 'x' && isZlib(body): // 'x' is also the length of a snappy block
		return encodingDeflate
	}
	return label
}

// looksPlain reports whether the body starts as a request does, in protobuf or in JSON.
func looksPlain(body []byte) bool {
	for _, start := range [...]string{"\n", "\x12", "{", " ", "\t", "\r", "\xEF\xBB\xBF"} {
		if bytes.HasPrefix(body, []byte(start)) {
			return true
		}
	}
	return false
}

func tooLarge(maxBytes int) error {
	return protocol.Errorf(protocol.TooLarge,
		"the body is, or inflates to, more than the limit of %d bytes; send fewer items at a time or raise max-payload-bytes", maxBytes)
}

func tooManyLayers() error {
	return protocol.Errorf(protocol.BadPayload, "the body is compressed more than %d times over", maxLayers)
}
