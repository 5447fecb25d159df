package clickhouse

import (
	"bytes"

	outrigger "outrigger/clients/go"
)

// batchBytes ends an insert. The cuts depend on the bytes alone, so a repeated call makes the same ones.
const batchBytes = 16 << 20

// A batch is the JSON lines of one insert, and the index of each in the call's input.
type batch struct {
	lines   []byte
	indexes []int
}

// A batcher sends batches that have exactly one row on each line, so that the count of lines is true.
type batcher struct {
	options outrigger.RowsOptions
	send    func(*batch) error
	open    batch
	index   int
	receipt outrigger.Receipt
}

// Write takes whole lines, as Rows.WriteTo gives them.
func (b *batcher) Write(lines []byte) (int, error) {
	for line := range bytes.Lines(lines) {
		row := bytes.Trim(bytes.TrimPrefix(line, []byte("\ufeff")), " \t\r\n,")
		if len(row) == 0 {
			continue
		}
		if err := b.add(row); err != nil {
			return 0, err
		}
		b.index++
	}
	return len(lines), nil
}

func (b *batcher) add(row []byte) error {
	fault := shapeFault(row, len(b.options.Columns) > 0)
	if fault != "" && !b.options.SkipBadRows {
		return &outrigger.Error{Code: outrigger.Rejected, Message: fault, Row: b.index + 1}
	}
	if fault != "" {
		b.receipt.Rejected = append(b.receipt.Rejected, outrigger.Rejection{Index: b.index, Message: fault})
		return nil
	}
	b.open.lines = append(append(b.open.lines, row...), '\n')
	b.open.indexes = append(b.open.indexes, b.index)
	if len(b.open.lines) < batchBytes || b.options.DedupToken != "" {
		return nil
	}
	return b.flush()
}

func (b *batcher) flush() error {
	if len(b.open.indexes) == 0 {
		return nil
	}
	if err := b.send(&b.open); err != nil {
		return err
	}
	b.receipt.Rows += len(b.open.indexes)
	b.open = batch{lines: b.open.lines[:0]}
	return nil
}

// shapeFault says why a line is not one row, or returns "".
func shapeFault(line []byte, hasColumns bool) string {
	opener := byte('{')
	if hasColumns {
		opener = '['
	}
	if line[0] != opener {
		return "a row is a JSON object or, with columns, a JSON array"
	}
	depth, inString := 1, false
	at := 1
	for ; at < len(line) && depth > 0; at++ {
		switch char := line[at]; {
		case char == '"':
			inString = !inString
		case inString && char == '\\':
			at++
		case !inString && (char == '{' || char == '['):
			depth++
		case !inString && (char == '}' || char == ']'):
			depth--
		}
	}
	if depth > 0 || at < len(line) {
		return "the line is not one whole row; rows are one a line"
	}
	return ""
}
