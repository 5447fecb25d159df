package batch

import (
	"math"
	"sync"
	"sync/atomic"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/rows"
)

const (
	// usualWideBytes is ClickHouse's default. It sizes the batches of a table without a limit of its own.
	usualWideBytes = 10 << 20
	// The shares of the limit that batches are cut to. A sample's margin is wider than a sum's.
	exactFill   = 0.98
	sampledFill = 0.92
	highestFill = 0.96
)

// A Table is the size model of one table: its limits, and what the server's figures have taught.
type Table struct {
	Batching config.Batching
	// MaxBytes is the largest batch that memory allows.
	MaxBytes int
	// Recheck asks for the schema to be read again before the next handoff.
	Recheck func()

	schema atomic.Pointer[schema.Schema]

	mu sync.Mutex
	// scale is ClickHouse's bytes for one byte of a Sizer's, and 0 until it is known.
	scale float64
	// bias is the reported size for one byte that a sample predicted, and 0 until it is known.
	bias float64
	// rowBytes is the size of a row in the last sample.
	rowBytes int
}

// Schema is the table as it was last read.
func (t *Table) Schema() *schema.Schema { return t.schema.Load() }

// SetSchema follows a change of the table, and forgets what was learned of the old one.
func (t *Table) SetSchema(schema *schema.Schema) {
	t.schema.Store(schema)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.scale, t.bias, t.rowBytes = 0, 0, 0
}

// bounds say how large a batch may be, in ClickHouse's bytes. A part is Compact below either of the
// table's limits, so a batch may take fewBytes while it has at most fewRows, and bytes in any case.
type bounds struct{ bytes, fewRows, fewBytes int }

func (t *Table) bounds() bounds {
	schema := t.Schema()
	ceiling := t.MaxBytes
	if t.Batching.TargetBytes > 0 {
		ceiling = min(ceiling, t.Batching.TargetBytes)
	}
	b := bounds{bytes: min(schema.WideBytes, ceiling), fewBytes: min(max(schema.WideBytes, usualWideBytes), ceiling)}
	switch {
	case schema.WideRows > 1:
		b.fewRows = schema.WideRows - 1
	case schema.WideBytes == 0:
		b.bytes = b.fewBytes
	default:
		b.fewBytes = b.bytes
	}
	return b
}

// limit is the bound in bytes on a batch of so many rows.
func (b bounds) limit(rows int) int {
	if rows <= b.fewRows {
		return b.fewBytes
	}
	return max(b.bytes, 1)
}

// currentScale returns the scale, and whether it comes from the server.
func (t *Table) currentScale(layout rows.Layout) (float64, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.scale == 0 {
		return 1, layout.Exact()
	}
	return t.scale, true
}

// surelySmall reports whether the last sample puts c far below the limit, both by its bytes and by
// its rows. Either alone misleads when the rows change in length.
func (t *Table) surelySmall(c *cut) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.rowBytes > 0 && max(c.bytes(), c.rows*t.rowBytes) < t.bounds().limit(c.rows)/8
}

// learnSample takes what the server measured for a sample, and returns the new scale.
func (t *Table) learnSample(sample *cut, measured int) float64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.scale, t.rowBytes = float64(measured)/float64(max(sample.sized, 1)), measured/sample.rows+1
	if t.bias != 0 {
		t.scale *= t.bias
	}
	return t.scale
}

// learnReport takes the server's account of a batch.
func (t *Table) learnReport(c *cut, report clickhouse.Report) {
	if report.WideParts > 0 && t.Schema().WideBytes > c.bytes() {
		t.Recheck()
	}
	// The counters include views and leave out other shards, and a small batch is mostly overhead.
	if !report.Known || report.Rows != c.rows || t.Schema().Cluster != "" || c.fill() < 0.5 {
		return
	}
	miss := float64(report.Bytes) / float64(c.bytes())
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case c.layout.Exact():
		t.scale = max(1, c.scale*miss)
	case !c.measured:
		t.scale = c.scale * miss
	default:
		if t.bias == 0 {
			t.bias = 1
		}
		// One sample's luck should not be taken for a rule, least of all towards larger batches.
		t.bias = min(max(t.bias*math.Pow(miss, 0.3), 0.7), 4)
	}
}
