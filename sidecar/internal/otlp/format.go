package otlp

import (
	"bytes"
	"strings"

	"outrigger/protocol"
	"outrigger/sidecar/internal/otlp/jsonscan"
)

// IsJSON reports whether a Content-Type header means OTLP/JSON rather than protobuf, which is the
// default. The answer is a Payload's LabelledJSON.
func IsJSON(contentType string) (bool, error) {
	mediaType := contentType
	// A comma is where a proxy has joined two headers.
	if end := strings.IndexAny(mediaType, ";,"); end >= 0 {
		mediaType = mediaType[:end]
	}
	mediaType = strings.ToLower(strings.TrimSpace(mediaType))
	// The last word tells them apart: application/json, application/x-ndjson, application/vnd.google.protobuf.
	switch mediaType[strings.LastIndexAny(mediaType, "/+.-")+1:] {
	case "json", "ndjson", "jsonl":
		return true, nil
	case "protobuf", "proto":
		return false, nil
	}
	switch mediaType {
	case "", "application/octet-stream", "text/plain", "application/x-www-form-urlencoded":
		// HTTP clients send these when they are told nothing.
		return false, nil
	}
	return false, protocol.Errorf(protocol.BadPayload,
		"the content type %.60q is not supported; use application/x-protobuf or application/json", contentType)
}

// bodyIsJSON corrects the answer of IsJSON where the body's first bytes show it to be wrong.
func bodyIsJSON(body []byte, labelledJSON bool) bool {
	if jsonscan.IsUTF16(body) || bytes.HasPrefix(body, []byte(jsonscan.ByteOrderMark)) {
		return true
	}
	s := jsonscan.Scanner{Data: body}
	first := s.Peek()
	opens := first == '{' || first == '['
	if len(body) == 0 || body[0] != '\n' {
		return opens || labelledJSON
	}
	// A line feed is also the tag of a protobuf request's first resource, and a bracket or a space
	// can be its length. JSON goes on with the key of the resources, or is empty.
	if opens {
		rest := bytes.TrimLeft(body[s.Pos:], "{[ \t\r\n")
		if len(rest) >= 4 && bytes.EqualFold(rest[:4], []byte(`"res`)) {
			return true
		}
		return labelledJSON && !bytes.ContainsAny(body[:min(len(body), sniffBytes)], "\x12\x1A")
	}
	return labelledJSON && s.AtEnd()
}

// sniffBytes covers a first resource whose length is a bracket, and so the tags within it.
const sniffBytes = 128
