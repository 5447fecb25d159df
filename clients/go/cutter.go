package outrigger

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"slices"

	"outrigger/protocol"
)

// pieceBytes is the most that travels in one piece, unless a single row is longer.
const pieceBytes = protocol.MaxChunkBytes

// A cutter cuts JSON lines into pieces. The cuts depend on the bytes alone, never on how they were
// read, because the sidecar recognises a repeated call piece by piece.
type cutter struct {
	buffered []byte
	// more appends further input, or returns io.EOF. It is nil when there is none.
	more func(dst []byte) ([]byte, error)
	stop func()
	// whole makes all the input one piece.
	whole bool
	// skipsBadRows lists in skipped the values that have no JSON form, which otherwise end the input.
	skipsBadRows bool
	skipped      []Rejection
	// limit, if set, returns the longest piece that the sidecar takes. It is asked only for long ones.
	limit func() int
	// isStream means that the input can be read only once, and ended that its last piece has been given out.
	isStream, ended bool
	// digest, if set, takes each piece.
	digest *maphash.Hash
}

func (c *cutter) next() (piece []byte, last bool, failure *Error) {
	piece, last, failure = c.cut()
	c.ended = last && failure == nil
	if c.digest != nil {
		_, _ = c.digest.Write(piece) // it never fails
	}
	return piece, last, failure
}

func (c *cutter) cut() (piece []byte, last bool, failure *Error) {
	searched, limit := 0, 0
	for {
		if !c.whole && len(c.buffered) > pieceBytes {
			if end := c.lineEnd(searched); end > 0 && end < len(c.buffered) {
				piece = c.buffered[:end:end]
				c.buffered = c.buffered[end:]
				return piece, false, nil
			}
			searched = len(c.buffered) - 1
		}
		if c.more == nil {
			piece = c.buffered
			c.buffered = nil
			return piece, true, nil
		}
		if len(c.buffered) > 4*pieceBytes && c.limit != nil {
			if limit == 0 {
				limit = c.limit()
			}
			if len(c.buffered) > limit {
				return nil, true, &Error{Code: TooLarge, Message: fmt.Sprintf(
					"one line, or all the rows under a dedup token, take more than %d bytes, which is the sidecar's --max-payload-bytes", limit)}
			}
		}
		if failure := c.fill(); failure != nil {
			return nil, true, failure
		}
	}
}

// fill adds further input to the buffer, or notes that there is none.
func (c *cutter) fill() *Error {
	var err error
	c.buffered, err = c.more(c.buffered)
	//nolint:errorlint // An error that wraps io.EOF, as that of a cut connection does, is not the end of the rows.
	if err == io.EOF {
		c.more = nil
		return nil
	}
	if own, ok := errors.AsType[rowError](err); ok {
		return own.failure
	}
	if err != nil {
		return &Error{Code: BadPayload, Message: "cannot read the rows: " + err.Error(), cause: err}
	}
	return nil
}

// lineEnd returns the last line end within pieceBytes, else the first after it, else 0. There is
// none before searched.
func (c *cutter) lineEnd(searched int) int {
	if searched == 0 {
		if at := bytes.LastIndexByte(c.buffered[:pieceBytes], '\n'); at >= 0 {
			return at + 1
		}
	}
	if at := bytes.IndexByte(c.buffered[searched:], '\n'); at >= 0 {
		return searched + at + 1
	}
	return 0
}

// unread puts the last piece back.
func (c *cutter) unread(piece []byte) {
	c.ended = false
	if cap(c.buffered) == 0 {
		c.buffered = piece
	} else {
		c.buffered = slices.Concat(piece, c.buffered)
	}
}

func (c *cutter) close() {
	if c.stop != nil {
		c.stop()
	}
}

// countRows counts as the sidecar does: a line with nothing but space, commas or a byte order mark is no row.
func countRows(lines []byte) (rows int) {
	for line := range bytes.Lines(lines) {
		if len(bytes.TrimLeft(bytes.TrimPrefix(line, []byte("\ufeff")), " \t\r\n,")) > 0 {
			rows++
		}
	}
	return rows
}
