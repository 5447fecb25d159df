package outrigger

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"outrigger/protocol"
)

// pieceBytes is the most that travels in one handoff, unless a single row is longer.
const pieceBytes = protocol.MaxChunkBytes

// Rows is the input of InsertRows. Make it with Lines, Reader, Values or Seq.
type Rows struct {
	source any
	start  func() *cutter
}

// Lines returns rows that are JSON lines already. The bytes must stay untouched until the call has
// failed or its Pending is done.
func Lines(lines []byte) Rows {
	return Rows{lines, func() *cutter { return &cutter{buffered: lines} }}
}

// Reader returns the JSON lines of a stream, which is read as fast as the sidecar takes them.
func Reader(lines io.Reader) Rows {
	return Rows{lines, func() *cutter {
		room := 512
		return &cutter{more: func(dst []byte) ([]byte, error) {
			if len(dst) == cap(dst) {
				room = min(4*room, 2*pieceBytes)
				dst = slices.Grow(dst, room)
			}
			n, err := lines.Read(dst[len(dst):cap(dst)])
			return dst[:len(dst)+n], err
		}}
	}}
}

// Values returns one row for each value, as encoding/json writes it: structs or maps, or slices
// with RowsOptions.Columns.
func Values[T any](values []T) Rows {
	return Rows{values, func() *cutter {
		rest := values
		return encoding(func() (value any, ok bool) {
			if ok = len(rest) > 0; ok {
				value, rest = &rest[0], rest[1:]
			}
			return value, ok
		})
	}}
}

// Seq is like Values, for rows that are made as fast as the sidecar takes them.
func Seq[T any](values iter.Seq[T]) Rows {
	return Rows{values, func() *cutter {
		next, stop := iter.Pull(values)
		pieces := encoding(func() (any, bool) {
			value, ok := next()
			return &value, ok
		})
		pieces.stop = stop
		return pieces
	}}
}

// Source returns what the rows were made from. A fallback may use the slice of Values or Lines; a
// Reader or Seq may be partly consumed by then, so it needs WriteTo.
func (r Rows) Source() any { return r.source }

// WriteTo writes the rows as JSON lines, for a fallback.
func (r Rows) WriteTo(w io.Writer) (written int64, err error) {
	pieces := r.open()
	defer pieces.close()
	pieces.whole, pieces.limit = false, nil
	for {
		piece, last, failure := pieces.next()
		if failure != nil {
			return written, failure
		}
		n, err := w.Write(piece)
		if written += int64(n); last || err != nil {
			return written, err
		}
	}
}

func (r Rows) open() *cutter {
	if r.start == nil {
		return &cutter{}
	}
	return r.start()
}

type appender struct{ bytes []byte }

func (a *appender) Write(p []byte) (int, error) {
	if len(a.bytes) > pieceBytes/16 && len(a.bytes)+len(p) > cap(a.bytes) {
		a.bytes = slices.Grow(a.bytes, pieceBytes) // rather than many small steps
	}
	a.bytes = append(a.bytes, p...)
	return len(p), nil
}

func encoding(next func() (any, bool)) *cutter {
	var out appender
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	row := 0
	return &cutter{more: func(dst []byte) ([]byte, error) {
		value, ok := next()
		if !ok {
			return dst, io.EOF
		}
		row++
		out.bytes = dst
		if err := encoder.Encode(value); err != nil {
			return dst, fmt.Errorf("row %d: %w", row, err)
		}
		return out.bytes, nil
	}}
}

// A cutter cuts JSON lines into pieces. The cuts depend on the bytes alone, never on how they were
// read, because the sidecar recognises a repeated call piece by piece.
type cutter struct {
	buffered []byte
	// more appends further input, or returns io.EOF. It is nil when there is none.
	more func(dst []byte) ([]byte, error)
	stop func()
	// whole makes all the input one piece.
	whole bool
	// limit, if set, returns the longest piece that the sidecar takes. It is asked only for long ones.
	limit func() int
}

func (c *cutter) next() (piece []byte, last bool, failure *Error) {
	searched, limit := 0, 0
	for {
		if !c.whole && len(c.buffered) > pieceBytes {
			if end := c.lineEnd(searched); end > 0 && end < len(c.buffered) {
				piece, c.buffered = c.buffered[:end:end], c.buffered[end:]
				return piece, false, nil
			}
			searched = len(c.buffered) - 1
		}
		if c.more == nil {
			piece, c.buffered = c.buffered, nil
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
		var err error
		if c.buffered, err = c.more(c.buffered); errors.Is(err, io.EOF) {
			c.more = nil
		} else if err != nil {
			return nil, true, &Error{Code: BadPayload, Message: "cannot read the rows: " + err.Error(), cause: err}
		}
	}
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
