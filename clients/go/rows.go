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
	pieces.whole, pieces.skipsBadRows, pieces.limit = false, false, nil
	if len(pieces.skipped) > 0 {
		return 0, unencodable(pieces.skipped[0], nil)
	}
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
	index := -1
	pieces := &cutter{}
	pieces.more = func(dst []byte) ([]byte, error) {
		value, ok := next()
		if !ok {
			return dst, io.EOF
		}
		index++
		out.bytes = dst
		err := encoder.Encode(value)
		if err == nil {
			return out.bytes, nil
		}
		row := Rejection{Index: index, Message: err.Error()}
		if !pieces.skipsBadRows {
			return dst, rowError{unencodable(row, err)}
		}
		// The sidecar refuses this line in the row's place, so every later row keeps its index.
		pieces.skipped = append(pieces.skipped, row)
		return append(dst, "null\n"...), nil
	}
	return pieces
}

// A rowError is the client's own refusal of a row, as opposed to whatever a Reader returns.
type rowError struct{ failure *Error }

func (e rowError) Error() string { return e.failure.Error() }

func unencodable(row Rejection, cause error) *Error {
	return &Error{Code: BadPayload, Message: row.Message, Row: row.Index + 1, cause: cause}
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
	// skipsBadRows lists in skipped the values that have no JSON form, which otherwise end the input.
	skipsBadRows bool
	skipped      []Rejection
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
		//nolint:errorlint // An error that wraps io.EOF, as that of a cut connection does, is not the end of the rows.
		if c.buffered, err = c.more(c.buffered); err == io.EOF {
			c.more = nil
		} else if own, ok := errors.AsType[rowError](err); ok {
			return nil, true, own.failure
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
