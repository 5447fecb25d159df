// Package metrics counts what the sidecar does, for Prometheus and for the stats call.
package metrics

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"outrigger/protocol"
)

const other = protocol.OtherLabel

const (
	maxSkipReasons = 32
	// callsWithBody is how many of callTypes, from the start, carry a payload.
	callsWithBody = 4
)

// callTypes and codes are the only values of their labels. The last one takes the rest.
var (
	callTypes = [...]protocol.Type{
		protocol.TypeInsert, protocol.TypeInsertRows, protocol.TypeDecode, protocol.TypeRows,
		protocol.TypeFlush, protocol.TypeStats, protocol.TypePing, protocol.TypeRefused, other,
	}
	codes = append(slices.Clone(protocol.Codes), other)
)

func indexOrLast[T comparable](values []T, value T) int {
	if i := slices.Index(values, value); i >= 0 {
		return i
	}
	return len(values) - 1
}

// Gauges are the figures that the sidecar holds elsewhere, read when somebody asks.
type Gauges struct {
	MemoryBytes       int
	MemoryBudgetBytes int
	SpoolBytes        int
	Connections       int
	Threads           int
	Queue             protocol.QueueStats
	// KeyWindow is how long keys are really remembered, and WantedKeyWindow is the setting.
	KeyWindow, WantedKeyWindow time.Duration
}

// A Recorder counts events. Its methods are safe for concurrent use.
type Recorder struct {
	gauges  func() Gauges
	release string
	started time.Time

	calls       [len(callTypes)]callCounts
	duplicates  atomic.Int64
	configFault atomic.Bool

	queueWait, batchBytes, batchRows, batchFill, flushDuration prometheus.Histogram

	mu      sync.Mutex
	skipped map[string]int64
	tables  map[tableID]*tableCounts
}

type callCounts struct {
	calls, bytes atomic.Int64
	errors       []atomic.Int64 // by index in codes
}

// New returns a Recorder that starts counting now.
func New(gauges func() Gauges, release string) *Recorder {
	histogram := func(name, help string, buckets []float64) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: buckets})
	}
	seconds := []float64{.001, .005, .025, .1, .25, .5, 1, 2.5, 5, 10, 30}
	r := &Recorder{
		gauges: gauges, release: release, started: time.Now(),
		skipped: map[string]int64{}, tables: map[tableID]*tableCounts{},

		queueWait:     histogram("queue_wait_seconds", "How long calls waited for room.", seconds),
		flushDuration: histogram("flush_duration_seconds", "How long batches took to reach ClickHouse.", seconds),
		batchBytes:    histogram("batch_bytes", "The size of written batches.", prometheus.ExponentialBuckets(1<<10, 4, 10)),
		batchRows:     histogram("batch_rows", "The rows in written batches.", prometheus.ExponentialBuckets(1, 4, 11)),
		batchFill: histogram("batch_fill_ratio", "The size of written batches as a share of the table's Compact limit.",
			[]float64{.01, .05, .1, .25, .5, .75, .85, .9, .95, 1}),
	}
	for i := range r.calls {
		r.calls[i].errors = make([]atomic.Int64, len(codes))
	}
	return r
}

// Call counts a finished call. An empty code is a success. It takes no lock and does not allocate.
func (r *Recorder) Call(call protocol.Type, bodyBytes int, code protocol.Code) {
	counts := &r.calls[indexOrLast(callTypes[:], call)]
	counts.calls.Add(1)
	counts.bytes.Add(int64(max(bodyBytes, 0)))
	if code != "" {
		counts.errors[indexOrLast(codes, code)].Add(1)
	}
}

// QueueWait records how long a call waited for room.
func (r *Recorder) QueueWait(wait time.Duration) { r.queueWait.Observe(wait.Seconds()) }

// Duplicate counts a call whose key had already stored its rows.
func (r *Recorder) Duplicate() { r.duplicates.Add(1) }

// SetConfigFault says whether the current config file or URL is unusable.
func (r *Recorder) SetConfigFault(faulty bool) { r.configFault.Store(faulty) }

// Skipped counts n items that became no row.
func (r *Recorder) Skipped(reason string, n int) {
	if n <= 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	addBounded(r.skipped, reason, int64(n), maxSkipReasons)
}

func addBounded(counts map[string]int64, name string, n int64, bound int) {
	name = label(name)
	if _, known := counts[name]; !known && len(counts) >= bound {
		name = other
	}
	counts[name] += n
}
