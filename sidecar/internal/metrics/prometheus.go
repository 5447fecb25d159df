package metrics

import (
	"io"
	"net/http"
	"net/http/pprof"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const (
	prefix = "outrigger_"
	// maxScrapes bounds the memory that scrapers can make the sidecar hold.
	maxScrapes = 4
)

// Handler serves /metrics, /healthz and /readyz, and /debug/pprof/ if profiling is set. The two
// probes answer whenever it is served: a ClickHouse outage must not take the host's pod down.
func (r *Recorder) Handler(profiling bool) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		newCollector(r), r.queueWait, r.batchBytes, r.batchRows, r.batchFill, r.flushDuration,
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewGoCollector(),
	)
	mux := http.NewServeMux()
	// A gzip writer would cost more memory than the whole reply.
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: maxScrapes}))
	healthy := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }
	mux.HandleFunc("GET /healthz", healthy)
	mux.HandleFunc("GET /readyz", healthy)
	if profiling {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return mux
}

// A collector shows the Recorder's own counts to Prometheus, so that each event is counted once.
type collector struct {
	recorder *Recorder
	families map[string]family
}

type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func newCollector(recorder *Recorder) *collector {
	c := &collector{recorder, map[string]family{}}
	define := func(kind prometheus.ValueType) func(name, help string, labels ...string) {
		return func(name, help string, labels ...string) {
			c.families[name] = family{prometheus.NewDesc(prefix+name, help, labels, nil), kind}
		}
	}
	counter, gauge := define(prometheus.CounterValue), define(prometheus.GaugeValue)
	counter("calls_total", "Finished calls.", "call")
	counter("call_bytes_total", "Bytes in the bodies of finished calls.", "call")
	counter("call_errors_total", "Calls that failed.", "call", "code")
	counter("duplicates_total", "Calls whose key had already stored their rows.")
	counter("skipped_items_total", "Items that became no row.", "reason")
	counter("rows_total", "Rows that ClickHouse holds.", "tenant", "table")
	counter("inserted_bytes_total", "Bytes in written batches.", "tenant", "table")
	counter("batches_total", "Written batches, by what made them leave.", "tenant", "table", "trigger")
	counter("parts_total", "Parts that ClickHouse reported writing, which it does over TCP only.", "tenant", "table", "type")
	counter("retries_total", "Further attempts at a batch.", "tenant", "table")
	counter("batch_errors_total", "Batches that were given up.", "tenant", "table", "code")
	counter("maybe_duplicated_batches_total", "Batches that ClickHouse may hold twice.", "tenant", "table")
	counter("queue_refusals_total", "Times that a queued call was refused for good.")
	counter("queue_maybe_duplicated_calls_total", "Queued calls that ClickHouse may hold twice.")
	gauge("last_batch_fill_ratio", "The last batch's size as a share of the table's Compact limit.", "tenant", "table")
	gauge("memory_bytes", "Bytes held against the memory budget.")
	gauge("memory_budget_bytes", "The memory budget.")
	gauge("spool_bytes", "Bytes of unfinished batches in the state directory.")
	gauge("queue_calls", "Queued calls that wait to be stored.")
	gauge("queue_oldest_seconds", "How long the oldest queued call has waited.")
	gauge("queue_bytes", "Bytes of queued and refused calls in the state directory.")
	gauge("queue_limit_bytes", "The most bytes that the queue may take.")
	gauge("queue_refused_calls", "Queued calls that are kept because they cannot be stored.")
	gauge("key_window_seconds", "How long keys are really remembered.")
	gauge("key_window_wanted_seconds", "The setting key-window.")
	gauge("config_fault", "1 while the config file or a URL is not usable.")
	gauge("connections", "Open connections to the socket.")
	gauge("threads", "Threads that the sidecar works on; 0 when it is switched off.")
	gauge("build_info", "Always 1.", "release")
	return c
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, family := range c.families {
		out <- family.desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	emitFloat := func(name string, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(c.families[name].desc, c.families[name].kind, value, labels...)
	}
	emit := func(name string, value int64, labels ...string) { emitFloat(name, float64(value), labels...) }

	r := c.recorder
	gauges := r.gauges()
	emit("memory_bytes", int64(gauges.MemoryBytes))
	emit("memory_budget_bytes", int64(gauges.MemoryBudgetBytes))
	emit("spool_bytes", int64(gauges.SpoolBytes))
	emit("connections", int64(gauges.Connections))
	emit("threads", int64(gauges.Threads))
	emit("build_info", 1, label(r.release))
	emit("duplicates_total", r.duplicates.Load())
	emitFloat("key_window_seconds", gauges.KeyWindow.Seconds())
	emitFloat("key_window_wanted_seconds", gauges.WantedKeyWindow.Seconds())
	emit("config_fault", oneIf(r.configFault.Load()))

	queue := gauges.Queue
	emit("queue_calls", queue.Calls)
	emitFloat("queue_oldest_seconds", float64(queue.OldestMs)/1000)
	emit("queue_bytes", queue.Bytes)
	emit("queue_limit_bytes", queue.MaxBytes)
	emit("queue_refused_calls", queue.Refused)
	emit("queue_refusals_total", queue.RefusedTotal)
	emit("queue_maybe_duplicated_calls_total", queue.MaybeDuplicatedTotal)

	for i, call := range callTypes {
		counts := &r.calls[i]
		emit("calls_total", counts.calls.Load(), string(call))
		emit("call_bytes_total", counts.bytes.Load(), string(call))
		for j, code := range codes {
			// The calls with a body start at 0, or increase() would miss their first error.
			if failed := counts.errors[j].Load(); failed > 0 || i < callsWithBody && code != other {
				emit("call_errors_total", failed, string(call), string(code))
			}
		}
	}

	skipped, tables := r.snapshot()
	for reason, items := range skipped {
		emit("skipped_items_total", items, reason)
	}
	for _, t := range tables {
		emit("rows_total", t.Rows, t.Tenant, t.Table)
		emit("inserted_bytes_total", t.Bytes, t.Tenant, t.Table)
		emit("parts_total", t.CompactParts, t.Tenant, t.Table, "compact")
		emit("parts_total", t.WideParts, t.Tenant, t.Table, "wide")
		emit("retries_total", t.Retries, t.Tenant, t.Table)
		emit("maybe_duplicated_batches_total", t.maybeDuplicated, t.Tenant, t.Table)
		emitFloat("last_batch_fill_ratio", t.Fill, t.Tenant, t.Table)
		for trigger, batches := range t.byTrigger {
			emit("batches_total", batches, t.Tenant, t.Table, trigger)
		}
		for code, batches := range t.byCode {
			emit("batch_errors_total", batches, t.Tenant, t.Table, code)
		}
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
