package otlpfile

import (
	"io"
	"strings"
	"testing"
)

func TestAsLines(t *testing.T) {
	const two = "{\"id\":9007199254740993}\n{\"a\":[\"< b\"]}\n"
	for text, want := range map[string]string{
		two: two, "{ \"a\": 1 }\r\nbad\n": "{ \"a\": 1 }\r\nbad\n", "": "", " [ ] ": "",
		`[{"id":9007199254740993}, {"a":["< b"]}]` + "\n":                  two,
		"{\r\n  \"id\": 9007199254740993\r\n}\r\n{\r\n\"a\": [ \"< b\" ]}": two,
		strings.ReplaceAll(two, "\n", "\r"):                                two,
	} {
		if got, err := io.ReadAll(AsLines(strings.NewReader(text))); err != nil || string(got) != want {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
	for _, broken := range []string{`[{"a":1}`, `[{"a":1},`, `[{"a":1},{"a"`, `[{"a":1}][{"a":2}]`, `[{"a":1}}`, "{\n\"a\":"} {
		if _, err := io.ReadAll(AsLines(strings.NewReader(broken))); err == nil {
			t.Errorf("%q was read without an error", broken)
		}
	}
}
