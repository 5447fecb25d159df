package otlpfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"
)

// OnlyUTF8 returns a reader that fails at the first line that is not UTF-8.
func OnlyUTF8(text io.Reader) io.Reader {
	return &lineCounter{text: transform.NewReader(text, encoding.UTF8Validator), line: 1}
}

type lineCounter struct {
	text io.Reader
	line int
}

func (c *lineCounter) Read(into []byte) (int, error) {
	n, err := c.text.Read(into)
	c.line += bytes.Count(into[:n], []byte{'\n'})
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		err = fmt.Errorf("line %d is not UTF-8; convert the file, such as with iconv -f WINDOWS-1252 -t UTF-8", c.line)
	}
	return n, err
}
