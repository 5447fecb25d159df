package lines

import (
	"bytes"

	"outrigger/protocol"
	"outrigger/sidecar/internal/otlp/jsonscan"
)

// A Fault is why a row is refused. It quotes no value.
type Fault struct {
	Message string
	// UnknownKey means that the row has Key, which is no column. Malformed means that it would be wrong for any table.
	UnknownKey, Malformed bool
	Key                   string
}

// Input is what reading needs besides the body.
type Input struct {
	// Columns is nil if the rows are objects.
	Columns []string
	// MaxOutputBytes bounds the columns that are made, with all that the rows leave out.
	MaxRows, MaxOutputBytes, MaxPartitions int
	// Reject hears of each bad row, counted from 0. That row is left out, unless its error ends the reading.
	Reject func(row int, fault Fault) error
}

// Count checks only the form of the rows, for a table whose schema is not known, and counts the good ones.
func Count(body []byte, in Input) (good int, err error) {
	r := &reader{}
	err = eachRow(body, in.MaxRows, func(number int, row []byte) error {
		if r.begin(row, in.Columns != nil) && r.skip(0) && r.end() {
			good++
			return nil
		}
		return in.Reject(number, r.fault)
	})
	return good, err
}

// eachRow visits the lines that are not blank.
func eachRow(body []byte, maxRows int, visit func(number int, row []byte) error) error {
	if jsonscan.IsUTF16(body) {
		return protocol.Errorf(protocol.BadPayload, "the rows are UTF-16; JSON lines must be UTF-8")
	}
	number := 0
	for line := range bytes.Lines(body) {
		// Files that were joined end to end have a byte order mark on any line.
		row := trim(bytes.TrimPrefix(line, []byte(jsonscan.ByteOrderMark)))
		if len(row) == 0 {
			continue
		}
		if number == maxRows {
			return protocol.Errorf(protocol.TooLarge, "the call has more than %d rows (--max-rows)", maxRows)
		}
		if err := visit(number, row); err != nil {
			return err
		}
		number++
	}
	return nil
}

// trim also drops a comma after the row, as ClickHouse itself allows one.
func trim(text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || text[0] == '\t') {
		text = text[1:]
	}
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

// begin starts on a row, and checks its first byte.
func (r *reader) begin(row []byte, isArray bool) bool {
	r.scanner = jsonscan.Scanner{Data: row, Lenient: true}
	switch {
	case isArray && row[0] != '[':
		return r.malformed("the line is not a JSON array, which each row must be when columns are given")
	case !isArray && row[0] != '{':
		return r.malformed("the line is not a JSON object; rows are one object a line, or one array a line with columns")
	}
	return true
}

func (r *reader) end() bool {
	return r.scanner.AtEnd() || r.malformed("the line goes on after the end of its row; rows are one a line")
}
