package outrigger

import (
	"encoding/json"
	"io"
	"iter"
	"slices"
)

// Rows is the input of InsertRows. Make it with Lines, Reader, Values or Seq.
type Rows struct {
	source any
	start  func() *cutter
}

// Lines returns rows that are JSON lines already. The bytes must stay untouched until the call has
// failed or its Pending is done.
func Lines(lines []byte) Rows {
	return Rows{source: lines, start: func() *cutter { return &cutter{buffered: lines} }}
}

// Reader returns the JSON lines of a stream, which is read as fast as the sidecar takes them.
func Reader(lines io.Reader) Rows {
	return Rows{source: lines, start: func() *cutter {
		room := 512
		return &cutter{isStream: true, more: func(dst []byte) ([]byte, error) {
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
	return Rows{source: values, start: func() *cutter {
		rest := values
		return encoding(func() (any, bool) {
			if len(rest) == 0 {
				return nil, false
			}
			value := &rest[0]
			rest = rest[1:]
			return value, true
		})
	}}
}

// Seq is like Values, for rows that are made as fast as the sidecar takes them.
func Seq[T any](values iter.Seq[T]) Rows {
	return Rows{source: values, start: func() *cutter {
		next, stop := iter.Pull(values)
		pieces := encoding(func() (any, bool) {
			value, ok := next()
			return &value, ok
		})
		pieces.stop = stop
		pieces.isStream = true
		return pieces
	}}
}

// Source returns what the rows were made from. A fallback may use the slice of Values or Lines; a
// Reader or Seq may be partly consumed by then, so it needs WriteTo.
func (r Rows) Source() any { return r.source }

// WriteTo writes the rows as JSON lines, for a fallback. Each write has whole lines.
func (r Rows) WriteTo(w io.Writer) (written int64, err error) { return r.write(w, false) }

// WriteWithNullsTo is WriteTo for a fallback that skips bad rows. A value that has no JSON form is the line null.
func (r Rows) WriteWithNullsTo(w io.Writer) (written int64, err error) { return r.write(w, true) }

func (r Rows) write(w io.Writer, skipsBadRows bool) (written int64, err error) {
	pieces := r.open()
	defer pieces.close()
	pieces.whole = false
	pieces.skipsBadRows = skipsBadRows
	pieces.limit = nil
	if len(pieces.skipped) > 0 && !skipsBadRows {
		return 0, unencodable(pieces.skipped[0], nil)
	}
	for {
		piece, last, failure := pieces.next()
		if failure != nil {
			return written, failure
		}
		n, err := w.Write(piece)
		written += int64(n)
		if last || err != nil {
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
