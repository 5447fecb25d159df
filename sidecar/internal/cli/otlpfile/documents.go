package otlpfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
)

// documents yields the JSON requests of a stream, however they are laid out in lines. It only
// matches brackets: whether a request is valid is for its reader to say.
func documents(stream io.Reader, maxBytes int) iter.Seq2[Request, error] {
	return func(yield func(Request, error) bool) {
		splitter := &splitter{line: 1}
		scanner := bufio.NewScanner(stream)
		scanner.Buffer(make([]byte, min(64<<10, maxBytes)), maxBytes)
		scanner.Split(splitter.split)
		place := func() string { return fmt.Sprint("request at line ", splitter.line) }
		for scanner.Scan() {
			if !yield(Request{Body: bytes.Clone(scanner.Bytes()), JSON: true, Place: place()}, nil) {
				return
			}
			splitter.line += bytes.Count(scanner.Bytes(), []byte{'\n'})
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(Request{Place: place()}, tooLarge(maxBytes))
		} else if err != nil {
			yield(Request{Place: place()}, err)
		}
	}
}

// A splitter keeps its place between reads, so that a long request is scanned once.
type splitter struct {
	line      int
	at, depth int
	inString  bool
}

func (s *splitter) split(data []byte, atEOF bool) (advance int, document []byte, err error) {
	if s.at == 0 {
		// Files that were joined end to end have a byte order mark between requests, and an array
		// of requests has its own punctuation.
		rest := bytes.TrimLeft(data, " \t\r\n\ufeff[,]")
		advance = len(data) - len(rest)
		s.line += bytes.Count(data[:advance], []byte{'\n'})
		data = rest
		if len(data) == 0 || len(data) < len("\ufeff") && !atEOF {
			return advance, nil, nil
		}
	}
	end := s.findEnd(data)
	if end == 0 && atEOF {
		end = len(data)
	}
	if end == 0 {
		return advance, nil, nil
	}
	*s = splitter{line: s.line}
	return advance + end, data[:end], nil
}

// findEnd returns the length of the document that data begins with, or 0 if it goes on.
func (s *splitter) findEnd(data []byte) int {
	for ; s.at < len(data); s.at++ {
		switch c := data[s.at]; {
		case c == '\n' && (s.inString || s.depth == 0):
			return s.at // a line that was cut off, or is no JSON, must not swallow the next one
		case s.inString && c == '\\':
			s.at++
		case c == '"':
			s.inString = !s.inString
		case s.inString:
		case c == '{' || c == '[':
			s.depth++
		case c == '}' || c == ']':
			s.depth--
			if s.depth <= 0 {
				return s.at + 1
			}
		}
	}
	return 0
}
