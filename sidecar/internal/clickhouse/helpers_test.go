package clickhouse

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/testkit/chtest"
)

const numbersTable = `CREATE TABLE numbers (n UInt64, s String) ENGINE MergeTree ORDER BY n
	SETTINGS non_replicated_deduplication_window = 100`

var writer = chtest.User{Name: "writer", Password: "p@ss:w/rd?#%", Grants: []string{"GRANT INSERT ON otel.*"}}

// A way is a protocol to a database.
type way struct {
	*chtest.DB
	url, address string
	native       bool
}

func ways(db *chtest.DB) map[string]way {
	return map[string]way{"tcp": {db, db.TCPURL(), db.TCPAddr(), true}, "http": {db, db.HTTPURL(), db.HTTPAddr(), false}}
}

// eachProtocol runs a test over both protocols, each with a database of its own.
func eachProtocol(t *testing.T, test func(*testing.T, way)) {
	for _, name := range []string{"tcp", "http"} {
		t.Run(name, func(t *testing.T) { test(t, ways(chtest.Shared(t))[name]) })
	}
}

func open(t *testing.T, url string) *Client {
	t.Helper()
	return openWith(t, config.ClickHouse{URL: url, StreamedInserts: true})
}

func openWith(t *testing.T, cfg config.ClickHouse) *Client {
	t.Helper()
	client, err := New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

var tokens atomic.Int64

func newBatch(target rows.Target, count int, write func(*rows.Writer)) *rows.Frozen {
	body, _ := rows.EncodeInMemory(func(w *rows.Writer) error { write(w); return nil })
	return &rows.Frozen{Target: target, Token: fmt.Sprint("it's \\ token&", tokens.Add(1)), Rows: count, Body: body}
}

func jsonBatch(table string, lines ...string) *rows.Frozen {
	return newBatch(rows.Target{Table: table, Format: rows.JSONEachRow}, len(lines), func(w *rows.Writer) {
		w.Append([]byte(strings.Join(lines, "\n") + "\n"))
	})
}

func compactBatch(table string, columns []string, lines ...string) *rows.Frozen {
	batch := jsonBatch(table, lines...)
	batch.Target.Format, batch.Target.Columns = rows.JSONCompactEachRow, columns
	return batch
}

func nativeBatch(table string, columns ...proto.InputColumn) *rows.Frozen {
	target := rows.Target{Table: table, Format: rows.Native, Columns: mapped(columns, func(c proto.InputColumn) string { return c.Name })}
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

func lines(count int, line func(i int) string) []string {
	result := make([]string, count)
	for i := range result {
		result[i] = line(i)
	}
	return result
}

// numberBatches returns the same rows for numbersTable in each format.
func numberBatches(count int) []*rows.Frozen {
	var n proto.ColUInt64
	var s proto.ColStr
	for i := range count {
		n.Append(uint64(i))
		s.Append(fmt.Sprint("s", i))
	}
	return []*rows.Frozen{
		nativeBatch("numbers", proto.InputColumn{Name: "n", Data: n}, proto.InputColumn{Name: "s", Data: &s}),
		jsonBatch("numbers", lines(count, func(i int) string { return fmt.Sprintf(`{"n":%d,"s":"s%[1]d"}`, i) })...),
		compactBatch("numbers", []string{"s", "n"}, lines(count, func(i int) string { return fmt.Sprintf(`["s%d",%[1]d]`, i) })...),
	}
}

func insert(t *testing.T, client *Client, batch *rows.Frozen) (Report, error) {
	return client.Insert(t.Context(), client.Addresses()[0], batch)
}

func mustInsert(t *testing.T, client *Client, batch *rows.Frozen) Report {
	t.Helper()
	report, err := insert(t, client, batch)
	if err != nil {
		t.Fatalf("%s: %v", batch.Target.Format, err)
	}
	return report
}

// wantError checks every field of an Error. Its message need only contain want's.
func wantError(t *testing.T, err error, want Error) {
	t.Helper()
	got, ok := errors.AsType[*Error](err)
	if !ok {
		t.Errorf("got %v, want an Error with %q", err, want.Message)
		return
	}
	if want.Class != ViewFailed {
		want.Cause = want.Class
	}
	same := *got
	same.Message, same.cause, same.whileWriting, same.function = want.Message, nil, false, ""
	if same != want || !strings.Contains(got.Message, want.Message) || strings.Contains(got.Message, "secret") {
		t.Errorf("got  %+v\nwant %+v", *got, want)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}
