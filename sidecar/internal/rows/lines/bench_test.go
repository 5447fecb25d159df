package lines

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/rows"
)

func BenchmarkReadAndEncode(b *testing.B) {
	table := tableOf("id UInt64", "at DateTime64(3)", "project UUID", "level LowCardinality(String)", "message String", "took Float64",
		"ok Bool", "tags Array(String)", "labels Map(LowCardinality(String), String)")
	table.PartitionKey = "toDate(at)"
	layout := must(NewLayout(table, nil))
	const count = 800
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, `{"id":%d,"at":"2026-03-01T09:%02d:00.%03dZ","project":%q,"level":"info","message":"GET /api/products/%d answered in time",`+
			`"took":%d.25,"ok":true,"tags":["web","eu"],"labels":{"host":"node-%d","route":"/api/products"}}`+"\n", 1_000_000_000_000+i, i%60, i, someUUID, i*7919, i, i%9)
	}
	body, budget := []byte(text.String()), memory.NewBudget(64<<20)
	b.SetBytes(int64(len(body)))
	b.ReportAllocs()
	for b.Loop() {
		account := budget.Open()
		segment := must(layout.Read(body, account, inputFor(nil, nil)))[0]
		must(rows.Encode(io.Discard, func(w *rows.Writer) error { return layout.Encode(w, []rows.Range{{Segment: segment, To: count}}) }))
		account.Close()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*count), "ns/row")
}
