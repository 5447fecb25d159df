// Package partsize decides how many rows make one Compact part. A layout only counts its bytes; the
// table's limits, the margins, and what the server's samples and reports have taught are all here.
package partsize

import (
	"math"
	"sync"
	"sync/atomic"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/rows"
)

// A Model predicts the size of one table's parts. It is safe for concurrent use.
type Model struct {
	maxBytes int
	schema   atomic.Pointer[schema.Schema]
	stale    atomic.Bool

	mu sync.Mutex
	// scale is ClickHouse's bytes for one byte that a layout counts, and 0 until it is known.
	scale float64
	// bias is the reported size for one byte that a sample predicted, and 0 until it is known.
	bias float64
	// rowBytes is the size of a row in the last sample.
	rowBytes int
}

// NewModel returns a model whose batches stay within maxBytes, whatever the table allows.
func NewModel(table *schema.Schema, maxBytes int) *Model {
	m := &Model{maxBytes: maxBytes}
	m.schema.Store(table)
	return m
}

// Schema is the table as it was last read.
func (m *Model) Schema() *schema.Schema { return m.schema.Load() }

// SetSchema follows a change of the table, and forgets what was learned of the old one.
func (m *Model) SetSchema(table *schema.Schema) {
	m.schema.Store(table)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.scale = 0
	m.bias = 0
	m.rowBytes = 0
}

// Stale reports whether an insert has shown that the table is no longer as Schema says.
func (m *Model) Stale() bool { return m.stale.Load() }

// SetStale raises or clears that suspicion.
func (m *Model) SetStale(stale bool) { m.stale.Store(stale) }

// bounds say how large a batch may be, in ClickHouse's bytes. A part is Compact below either of the
// table's limits, so a batch may take fewBytes while it has at most fewRows, and bytes in any case.
type bounds struct{ bytes, fewRows, fewBytes int }

func (m *Model) bounds() bounds {
	table := m.Schema()
	b := bounds{
		bytes:    min(table.WideBytes, m.maxBytes),
		fewBytes: min(largestBatch(table), m.maxBytes),
	}
	switch {
	case table.WideRows > 1:
		b.fewRows = table.WideRows - 1
	case table.WideBytes == 0:
		b.bytes = b.fewBytes
	}
	return b
}

// largestBatch is the most bytes that a table's limits allow. ClickHouse's default stands in where they set no such bound.
func largestBatch(table *schema.Schema) int {
	if table.WideRows > 1 || table.WideBytes == 0 {
		return max(table.WideBytes, schema.UsualWideBytes)
	}
	return table.WideBytes
}

// isExact reports whether a layout's sum needs no sample. No layout knows what views make of its rows.
func (m *Model) isExact(layout rows.Layout) bool {
	return layout.Exact() && len(m.Schema().ViewTargets) == 0
}

// limit is the bound in bytes on a batch of so many rows.
func (b bounds) limit(rowCount int) int {
	if rowCount <= b.fewRows {
		return b.fewBytes
	}
	return max(b.bytes, 1)
}

// FullBytes is the size of the largest batch.
func (m *Model) FullBytes() int { return m.bounds().fewBytes }

// Fill is a size as a share of the table's limit.
func (m *Model) Fill(size Size) float64 {
	return float64(size.Bytes()) / float64(m.bounds().limit(size.Rows))
}

// currentScale returns the scale, and whether it is more than a guess.
func (m *Model) currentScale(layout rows.Layout) (scale float64, known bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.scale == 0 {
		return 1, m.isExact(layout)
	}
	return m.scale, true
}

// Learn takes the server's account of a batch that it has stored, after WithPartTypes.
func (m *Model) Learn(size Size, report clickhouse.Report) {
	if report.WideParts > 0 && m.Schema().WideBytes > size.Bytes() {
		m.SetStale(true)
	}
	// The counters include views and leave out other shards, and a small batch is mostly overhead.
	if !report.Known || report.Rows != size.Rows || m.Schema().Cluster != "" || m.Fill(size) < 0.5 {
		return
	}
	miss := float64(report.Bytes) / float64(size.Bytes())
	if len(m.Schema().ViewTargets) > 0 {
		// A size may stand for a target's share of a lower limit, which the server's bytes do not show.
		miss = max(miss, 1)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.isExact(size.layout):
		m.scale = max(1, size.scale*miss)
	case !size.measured:
		m.scale = size.scale * miss
	default:
		if m.bias == 0 {
			m.bias = 1
		}
		// One sample's luck should not be taken for a rule, least of all towards larger batches.
		m.bias = min(max(m.bias*math.Pow(miss, 0.3), 0.7), 4)
	}
}
