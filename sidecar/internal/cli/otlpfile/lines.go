package otlpfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
)

// AsLines returns a file of JSON objects as one object a line. A file that begins like that passes
// untouched, so that one bad line spoils no other. The other layouts are an array of objects,
// pretty-printed objects, and lines that end in a carriage return alone.
func AsLines(objects io.Reader) io.Reader {
	stream := bufio.NewReaderSize(objects, sniffBytes)
	start, _ := stream.Peek(sniffBytes) // a failed read fails again below
	switch {
	case regexp.MustCompile(`^\s*\[\s*[{\]]`).Match(start):
		r := &reflow{decoder: json.NewDecoder(stream), inArray: true}
		_, _ = r.decoder.Token() // the bracket that was just seen
		return r
	case regexp.MustCompile(`^\s*\{(\s*[\r\n]|[^\n]*\}\r\{)`).Match(start):
		return &reflow{decoder: json.NewDecoder(stream)}
	}
	return stream
}

type reflow struct {
	decoder *json.Decoder
	inArray bool
	object  json.RawMessage
	line    bytes.Buffer
}

func (r *reflow) Read(p []byte) (int, error) {
	if r.line.Len() == 0 {
		if err := r.nextLine(); err != nil {
			return 0, err
		}
	}
	return r.line.Read(p)
}

func (r *reflow) nextLine() error {
	if r.inArray && !r.decoder.More() {
		if _, err := r.decoder.Token(); err != nil {
			return errors.New("the JSON array has no end; the file may have been cut off")
		}
		if _, err := r.decoder.Token(); !errors.Is(err, io.EOF) {
			return errors.New("the file goes on after its JSON array")
		}
		return io.EOF
	}
	if err := r.decoder.Decode(&r.object); err != nil {
		if r.inArray && errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		}
		return err
	}
	if err := json.Compact(&r.line, r.object); err != nil {
		return err
	}
	return r.line.WriteByte('\n')
}
