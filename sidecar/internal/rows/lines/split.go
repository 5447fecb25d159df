// Package lines turns the body of insertRows into a segment. ClickHouse parses the rows; here
// they are only told apart, so that one call's bytes can never run into the next one's.
package lines

import (
	"bytes"
	"encoding/binary"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/rows"
)

const spanBytes = 8

// Lines is a call's rows. Blank lines are not rows.
type Lines struct {
	layout *Layout
	body   []byte
	spans  []byte // the start and end of each row, as 32-bit numbers
}

// Split finds the rows of body, which must live as long as the result. It calls malformed for each
// row that is not one whole JSON object (or array, with columns), and stops at its error.
func Split(layout *Layout, body []byte, account *memory.Account, maxRows int, malformed func(row int, cause string) error) (*Lines, error) {
	segment := &Lines{layout: layout, body: body}
	if bytes.HasPrefix(body, []byte("\xff\xfe")) || bytes.HasPrefix(body, []byte("\xfe\xff")) {
		return nil, protocol.Errorf(protocol.BadPayload, "the rows are UTF-16; JSON lines must be UTF-8")
	}
	next := 0
	for line := range bytes.Lines(body) {
		start := next
		next += len(line)
		// Files that were joined end to end have a byte order mark on any line.
		row := trimLeft(bytes.TrimPrefix(line, []byte("\ufeff")))
		start += len(line) - len(row)
		row = trimRight(row)
		if len(row) == 0 {
			continue
		}
		if segment.Rows() == maxRows {
			return nil, protocol.Errorf(protocol.TooLarge, "the call has more than %d rows (--max-rows)", maxRows)
		}
		var err error
		if cause := check(row, layout.opener); cause != "" {
			err = malformed(segment.Rows(), cause)
		}
		if err == nil {
			segment.spans, err = account.Grow(segment.spans, spanBytes)
		}
		if err != nil {
			return nil, err
		}
		segment.spans = binary.LittleEndian.AppendUint64(segment.spans, uint64(start)|uint64(start+len(row))<<32)
	}
	return segment, nil
}

func trimLeft(text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || text[0] == '\t') {
		text = text[1:]
	}
	return text
}

// trimRight also drops a comma after the row, as ClickHouse itself allows one.
func trimRight(text []byte) []byte {
	for len(text) > 0 {
		switch text[len(text)-1] {
		case ' ', '\t', '\r', '\n', ',':
			text = text[:len(text)-1]
		default:
			return text
		}
	}
	return text
}

// check says why row is not one bracketed value that starts with opener, or returns "".
func check(row []byte, opener byte) string {
	if row[0] != opener {
		if opener == '[' {
			return "the line is not a JSON array, which each row must be when columns are given"
		}
		return "the line is not a JSON object; rows are one object a line, or one array a line with columns"
	}
	depth := 0
	for at := 0; at < len(row); at++ {
		switch row[at] {
		case '"':
			for at++; at < len(row) && row[at] != '"'; at++ {
				if row[at] == '\\' {
					at++
				}
			}
		case '{', '[':
			depth++
		case '}', ']':
			depth--
			if depth > 0 {
				continue
			}
			if at < len(row)-1 {
				return "the line goes on after the end of its row; rows are one a line"
			}
			return ""
		}
	}
	return "the line ends before its row does; rows are one a line"
}

// Layout implements rows.Segment.
func (l *Lines) Layout() rows.Layout { return l.layout }

// Partition implements rows.Segment. Only ClickHouse knows the partitions of these rows.
func (l *Lines) Partition() int64 { return 0 }

// Rows implements rows.Segment.
func (l *Lines) Rows() int { return len(l.spans) / spanBytes }

// Item implements rows.Segment.
func (l *Lines) Item(row int) int { return row }

func (l *Lines) row(row int) []byte {
	span := binary.LittleEndian.Uint64(l.spans[row*spanBytes:])
	return l.body[uint32(span) : span>>32]
}
