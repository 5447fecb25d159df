package metrics

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"outrigger/protocol"
)

var queue = protocol.QueueStats{Calls: 11, OldestMs: 1500, Bytes: 12, MaxBytes: 13, Refused: 14, RefusedTotal: 15, MaybeDuplicatedTotal: 16}

func newRecorder() *Recorder {
	return New(func() Gauges {
		return Gauges{
			MemoryBytes: 10, MemoryBudgetBytes: 100, SpoolBytes: 7, Connections: 3, Threads: 2,
			Queue: queue, KeyWindow: 5 * time.Minute, WantedKeyWindow: time.Hour,
		}
	}, "1.2.3")
}

func get(handler http.Handler, path string) (status int, body string) {
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
	return response.Code, response.Body.String()
}

func scrape(t *testing.T, r *Recorder) string {
	t.Helper()
	status, body := get(r.Handler(false), "/metrics")
	if status != http.StatusOK {
		t.Fatalf("status %d: %s", status, body)
	}
	return body
}

func recordEverything() *Recorder {
	r := newRecorder()
	r.Call(protocol.TypeInsert, 100, "")
	r.Call(protocol.TypeInsert, 20, protocol.Busy)
	r.Call(protocol.TypeDecode, 5, protocol.Busy)
	r.Call(protocol.TypeRefused, 0, "")
	r.SetConfigFault(true)
	r.QueueWait(2 * time.Second)
	r.Skipped("empty_metric", 4)
	r.Duplicate()
	r.Batch(Batch{Table: "spans", Trigger: "size", Rows: 9, Bytes: 900, Fill: 0.9, Duration: time.Second, CompactParts: 1})
	r.Batch(Batch{Table: "spans", Trigger: "wait", Rows: 1, Bytes: 100, Fill: 0.1, WideParts: 2, MaybeDuplicated: true})
	r.Retry("eu", "logs")
	r.BatchFailed("eu", "logs", protocol.Rejected)
	return r
}

func TestMetricsAndStatsAgree(t *testing.T) {
	r := recordEverything()
	lines := strings.Split(scrape(t, r), "\n")
	for want := range strings.Lines(`calls_total{call="insert"} 2
call_bytes_total{call="insert"} 120
call_errors_total{call="insert",code="busy"} 1
call_errors_total{call="insertRows",code="rejected"} 0
queue_wait_seconds_sum 2
skipped_items_total{reason="empty_metric"} 4
duplicates_total 1
rows_total{table="spans",tenant="default"} 10
inserted_bytes_total{table="spans",tenant="default"} 1000
batches_total{table="spans",tenant="default",trigger="size"} 1
parts_total{table="spans",tenant="default",type="wide"} 2
maybe_duplicated_batches_total{table="spans",tenant="default"} 1
last_batch_fill_ratio{table="spans",tenant="default"} 0.1
retries_total{table="logs",tenant="eu"} 1
batch_errors_total{code="rejected",table="logs",tenant="eu"} 1
batch_fill_ratio_bucket{le="0.85"} 1
batch_rows_sum 10
batch_bytes_sum 1000
flush_duration_seconds_sum 1
memory_bytes 10
memory_budget_bytes 100
spool_bytes 7
calls_total{call="refused"} 1
queue_calls 11
queue_oldest_seconds 1.5
queue_bytes 12
queue_limit_bytes 13
queue_refused_calls 14
queue_refusals_total 15
queue_maybe_duplicated_calls_total 16
key_window_seconds 300
key_window_wanted_seconds 3600
config_fault 1
connections 3
threads 2
build_info{release="1.2.3"} 1`) {
		if !slices.Contains(lines, prefix+strings.TrimSpace(want)) {
			t.Errorf("missing: %s", want)
		}
	}

	got := r.Stats()
	want := &protocol.Stats{
		Release: "1.2.3", PID: os.Getpid(), Threads: 2, Connections: 3, MemoryBytes: 10, MemoryBudgetBytes: 100, Queue: queue,
		UptimeMs: got.UptimeMs, Goroutines: got.Goroutines, CPUMicros: got.CPUMicros, ResidentBytes: got.ResidentBytes,
		Calls: map[string]int64{"insert": 2, "decode": 1, "refused": 1}, Errors: map[string]int64{"busy": 2}, Skipped: map[string]int64{"empty_metric": 4},
		Tables: []protocol.TableStats{
			{Tenant: "default", Table: "spans", Rows: 10, Bytes: 1000, Batches: 2, Fill: 0.1, CompactParts: 1, WideParts: 2},
			{Tenant: "eu", Table: "logs", Retries: 1, Errors: 1},
		},
	}
	if !reflect.DeepEqual(got, want) || got.CPUMicros <= 0 || got.ResidentBytes < 1<<20 {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestAMendedConfigClearsTheFault(t *testing.T) {
	r := recordEverything()
	r.SetConfigFault(false)
	if !strings.Contains(scrape(t, r), "\noutrigger_config_fault 0\n") {
		t.Error("the fault is still shown")
	}
}

func TestCallersCannotGrowOrBreakTheLabels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRecorder()
		long := strings.Repeat("é", 1000)
		for _, table := range []string{"a\"b\\c\nd", "\xff", "\xfe", "", "x" + long, "x" + long + "y"} {
			r.Batch(Batch{Table: table, Rows: 1})
		}
		for i := range 10_000 {
			name := fmt.Sprint("name", i)
			r.Call(protocol.Type(name), 0, protocol.Code(name))
			r.Skipped(name, 1)
			r.Batch(Batch{Tenant: name, Table: name, Trigger: name, Rows: 1})
		}
		if series := strings.Count(scrape(t, r), "\n"+prefix); series > 10*maxTables {
			t.Errorf("%d series", series)
		}
		stats, rows := r.Stats(), int64(0)
		for _, table := range stats.Tables {
			rows += table.Rows
		}
		if rows != 10_006 || len(stats.Tables) != maxTables+1 || len(stats.Skipped) != maxSkipReasons+1 || stats.Calls[other] != 10_000 {
			t.Errorf("%d rows, %d tables, %d reasons, calls %v", rows, len(stats.Tables), len(stats.Skipped), stats.Calls)
		}

		time.Sleep(forgetAfter + time.Second)
		r.Retry("", "new")
		if tables := r.Stats().Tables; len(tables) != 1 || tables[0].Table != "new" {
			t.Errorf("quiet tables kept their places: %d are left", len(tables))
		}
	})
}

func TestProfilingIsOffUnlessAskedFor(t *testing.T) {
	for path, want := range map[string][2]int{"/healthz": {200, 200}, "/readyz": {200, 200}, "/debug/pprof/heap": {404, 200}} {
		for i, profiling := range []bool{false, true} {
			if status, _ := get(newRecorder().Handler(profiling), path); status != want[i] {
				t.Errorf("%s with profiling %v: status %d", path, profiling, status)
			}
		}
	}
}

func TestCountingACallDoesNotAllocate(t *testing.T) {
	r := newRecorder()
	if n := testing.AllocsPerRun(100, func() { r.Call(protocol.TypeInsert, 1, protocol.Busy); r.QueueWait(1) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestManualListsEveryMetric(t *testing.T) {
	page, err := os.ReadFile("../../../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	names := func(pattern, text string) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found = append(found, match[1])
		}
		return slices.Sorted(slices.Values(found))
	}
	documented, served := names("(?m)^\\| `(outrigger_\\w+)`", string(page)), names(`# TYPE (outrigger_\w+)`, scrape(t, recordEverything()))
	if !slices.Equal(documented, served) {
		t.Errorf("documented: %v\nserved:     %v", documented, served)
	}
}
