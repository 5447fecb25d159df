package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"outrigger/protocol"
)

func statsAt(seconds int64) *protocol.Stats {
	return &protocol.Stats{
		Release: "1.2.3", PID: 7, UptimeMs: 1000 * seconds, Threads: 2, Connections: 1, CPUMicros: 250_000 * seconds,
		MemoryBytes: 20 << 20, MemoryBudgetBytes: 256 << 20, ResidentBytes: 48 << 20,
		Calls: map[string]int64{"insert": 120 * seconds, "stats": seconds}, Errors: map[string]int64{"busy": 3},
		Queue: protocol.QueueStats{Calls: 1204, OldestMs: 724_300, Bytes: 310 << 20, MaxBytes: 768 << 20, Refused: 2},
		Tables: []protocol.TableStats{
			{Tenant: "eu", Table: "a_table_with_a_very_long\x1b[2J_name", Rows: seconds / 2, Batches: 2, Fill: 0.004, Retries: 4, Errors: 1},
			{Tenant: "default", Table: "otel_traces", Rows: 61_000 * seconds, Batches: 999_999, Fill: 0.94, CompactParts: 1200},
		},
	}
}

func TestViewAt80Columns(t *testing.T) {
	var past history
	past.add(statsAt(50))
	const want = `outrigger 1.2.3   up 1m0s   2 threads   1 connection
CPU      25%
Memory   20 MiB held of a budget of 256 MiB; 48 MiB resident
Queue    1,204 calls, the oldest 12m4s old; 310 MiB of 768 MiB on disk
Refused  2 queued calls; see 'outrigger queue'
Calls/s  insert 120
Errors   busy 3
Skipped  none

TABLE                          ROWS/S ROWS INSERTS FILL COMPACT WIDE RETRY FAILS
otel_traces                       61k 3.7M      1M  94%    1.2k    0     0     0
eu/a_table_wit…y_long [2J_name    0.5   30       2   0%       -    -     4     1`
	if got := strings.Join(past.add(statsAt(60)).lines(80, 24), "\n"); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestViewFitsTheScreen(t *testing.T) {
	stats := statsAt(1)
	for i := range 100 {
		stats.Tables = append(stats.Tables, protocol.TableStats{Tenant: "t", Table: fmt.Sprint(i), Rows: 1 << 50})
	}
	for _, code := range protocol.Codes {
		stats.Errors[string(code)] = 123_456
	}
	lines := new(history).add(stats).lines(80, 24)
	if len(lines) != 23 || !strings.HasPrefix(lines[22], "and 9") {
		t.Errorf("got\n%s", strings.Join(lines, "\n"))
	}
	for _, line := range lines {
		if utf8.RuneCountInString(line) > 80 {
			t.Errorf("too wide: %s", line)
		}
	}
}

func TestRatesLookBackTenSecondsAndNotPastARestart(t *testing.T) {
	var past history
	var last view
	for second := range int64(30) {
		last = past.add(statsAt(second))
	}
	if last.before.UptimeMs != 19_000 {
		t.Errorf("the view at 29 s begins at %d ms", last.before.UptimeMs)
	}
	if restarted := past.add(statsAt(2)); restarted.before.UptimeMs != 0 {
		t.Errorf("the view after a restart begins at %d ms", restarted.before.UptimeMs)
	}
}

func TestProgressLine(t *testing.T) {
	p := &progress{total: 4 << 20}
	p.read.Store(1 << 20)
	p.rows.Store(1234)
	if got := p.line(60, 2*time.Second); got != "█████░░░░░░░░░░░░░░░  25%  1.0 MiB  512 KiB/s  1,234 rows" {
		t.Errorf("got %s", got)
	}
	if got := p.line(10, time.Second); utf8.RuneCountInString(got) != 10 {
		t.Errorf("in 10 columns: %s", got)
	}
}
