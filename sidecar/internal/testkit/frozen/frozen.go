// Package frozen makes frozen batches for tests. Each has a token of its own.
package frozen

import (
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/rows"
)

// NumbersTable creates the table for Numbers.
const NumbersTable = `CREATE TABLE numbers (n UInt64, s String) ENGINE MergeTree ORDER BY n
	SETTINGS non_replicated_deduplication_window = 100`

var tokens atomic.Int64

func newBatch(target rows.Target, count int, write func(*rows.Writer)) *rows.Frozen {
	body, _ := rows.EncodeInMemory(func(w *rows.Writer) error { write(w); return nil })
	return &rows.Frozen{Target: target, Token: fmt.Sprint("it's \\ token&", tokens.Add(1)), Rows: count, Body: body}
}

// JSON returns a batch of JSONEachRow.
func JSON(table string, lines ...string) *rows.Frozen {
	return newBatch(rows.Target{Table: table, Format: rows.JSONEachRow}, len(lines), func(w *rows.Writer) {
		w.Append([]byte(strings.Join(lines, "\n") + "\n"))
	})
}

// Compact returns a batch of JSONCompactEachRow.
func Compact(table string, columns []string, lines ...string) *rows.Frozen {
	batch := JSON(table, lines...)
	batch.Target.Format, batch.Target.Columns = rows.JSONCompactEachRow, columns
	return batch
}

// Native returns a batch of one Native block.
func Native(table string, columns ...proto.InputColumn) *rows.Frozen {
	target := rows.Target{Table: table, Format: rows.Native}
	for _, column := range columns {
		target.Columns = append(target.Columns, column.Name)
	}
	count := columns[0].Data.Rows()
	return newBatch(target, count, func(w *rows.Writer) {
		var b proto.Buffer
		proto.Block{Columns: len(columns), Rows: count}.EncodeAware(&b, 0)
		for _, column := range columns {
			column.EncodeStart(&b, 0)
			w.Append(b.Buf)
			w.Mark()
			b.Reset()
			column.Data.EncodeColumn(&b)
		}
		w.Append(b.Buf)
	})
}

// Lines makes count lines.
func Lines(count int, line func(i int) string) []string {
	result := make([]string, count)
	for i := range result {
		result[i] = line(i)
	}
	return result
}

// Numbers returns the same rows for NumbersTable in each format.
func Numbers(count int) []*rows.Frozen {
	var n proto.ColUInt64
	var s proto.ColStr
	for i := range count {
		n.Append(uint64(i))
		s.Append(fmt.Sprint("s", i))
	}
	return []*rows.Frozen{
		Native("numbers", proto.InputColumn{Name: "n", Data: n}, proto.InputColumn{Name: "s", Data: &s}),
		JSON("numbers", Lines(count, func(i int) string { return fmt.Sprintf(`{"n":%d,"s":"s%[1]d"}`, i) })...),
		Compact("numbers", []string{"s", "n"}, Lines(count, func(i int) string { return fmt.Sprintf(`["s%d",%[1]d]`, i) })...),
	}
}
