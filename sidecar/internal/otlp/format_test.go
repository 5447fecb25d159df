package otlp

import (
	"strings"
	"testing"
)

func TestFormat(t *testing.T) {
	for contentType, want := range map[string]bool{
		"json": true, "application/json; charset=utf-8": true, "Application/JSON;v=1": true, "application/x-ndjson": true,
		"": false, "protobuf": false, "application/x-protobuf": false, "application/grpc+proto": false, "text/plain;charset=UTF-8": false,
	} {
		if got, err := IsJSON(contentType); got != want || err != nil {
			t.Errorf("%q: got %v and %v", contentType, got, err)
		}
	}
	if _, err := IsJSON("application/xml"); err == nil || !strings.Contains(err.Error(), `"application/xml"`) {
		t.Errorf("got %v", err)
	}
	bracketLong := "\n{\x1ay" + strings.Repeat("u", 121)
	for body, want := range map[string]bool{
		`{}`: true, "\uFEFF{}": true, "\n{\n \"resourceSpans\":[]}": true, "\r\n[]": true, "\n\x02\x12\x00": false, bracketLong: false,
	} {
		if bodyIsJSON([]byte(body), true) != want || bodyIsJSON([]byte(body), false) != want {
			t.Errorf("%q: want %v under either label", body, want)
		}
	}
}
