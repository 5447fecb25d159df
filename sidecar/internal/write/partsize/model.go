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

// usualWideBytes is ClickHouse's default. It sizes the batches of a table without a limit of its own.
const usualWideBytes = 10 << 20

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
		fewBytes: min(max(table.WideBytes, usualWideBytes), m.maxBytes),
	}
	switch {
	case table.WideRows > 1:
		b.fewRows = table.WideRows - 1
	case table.WideBytes == 0:
		b.bytes = b.fewBytes
	default:
		b.fewBytes = b.bytes
	}
	return b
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
		return 1, layout.Exact()
	}
	return m.scale, true
}

// Learn takes the server's account of a batch that it has stored.
func (m *Model) Learn(size Size, report clickhouse.Report) {
	if report.WideParts > 0 && m.Schema().WideBytes > size.Bytes() {
		m.SetStale(true)
	}
	// The counters include views and leave out other shards, and a small batch is mostly overhead.
	if !report.Known || report.Rows != size.Rows || m.Schema().Cluster != "" || m.Fill(size) < 0.5 {
		return
	}
	miss := float64(report.Bytes) / float64(size.Bytes())
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case size.layout.Exact():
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
