package e2e

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
)

// latestTable has no version column, so of the rows with one id it keeps the one that came last.
const latestTable = "CREATE TABLE latest (id UInt64, n UInt64, filler String, CONSTRAINT small CHECK n < 1000000000)" +
	" ENGINE = ReplacingMergeTree PARTITION BY id % 3 ORDER BY id" + deduplicated

// idOf gives row i of a call one of three ids, in turn, and takes three new ones every 24 rows. So
// nearly any cut through a call has rows of one id on both sides. An id is the number of its first row.
func idOf(i int) int { return i - i%24 + i%3 }

// overwrites returns JSON lines for latestTable that count from first.
func overwrites(first, count int) (lines []byte) {
	for i := range count {
		lines = fmt.Appendf(lines, `{"id":%d,"n":%d}`+"\n", first+idOf(i), first+i)
	}
	return lines
}

// lastRows returns, for each id in overwrites, the row that must win.
func lastRows(first, count int, without ...int) map[int]int {
	last := map[int]int{}
	for i := range count {
		if !slices.Contains(without, i) {
			last[first+idOf(i)] = first + i
		}
	}
	return last
}

// winningRows returns, for each id, the row that has won.
func winningRows(db *chtest.DB) map[int]int {
	winners := map[int]int{}
	for _, row := range chtest.Select[struct{ ID, N int }](db, "SELECT id, n FROM latest FINAL") {
		winners[row.ID] = row.N
	}
	return winners
}

func wantWinners(t *testing.T, db *chtest.DB, want map[int]int) {
	t.Helper()
	got := winningRows(db)
	var wrong []string
	for id, n := range want {
		if got[id] != n {
			wrong = append(wrong, fmt.Sprintf("row %d in place of %d", got[id], n))
		}
	}
	if len(wrong) > 0 || len(got) != len(want) {
		t.Fatalf("%d ids are stored, and %d of %d have a stale row: %.200s", len(got), len(wrong), len(want), strings.Join(wrong, ", "))
	}
}

// padded makes each row about 1 KB long, so that 256 of them are a piece.
func padded(lines []byte) []byte {
	return bytes.ReplaceAll(lines, []byte("}\n"), []byte(`,"filler":"`+strings.Repeat("x", 1000)+"\"}\n"))
}

// spoilt replaces some rows with one that ClickHouse refuses.
func spoilt(lines []byte, badRow string, at ...int) []byte {
	rows := bytes.SplitAfter(lines, []byte("\n"))
	for _, i := range at {
		rows[i] = []byte(badRow + "\n")
	}
	return bytes.Join(rows, nil)
}

var badLatestRows = map[string]string{"a row that does not parse": `{"id":1,"n":"x"}`, "a row that breaks a constraint": `{"id":1,"n":1000000000}`}

func TestPiecesKeepTheirOrderWithinABatch(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		db.Exec(latestTable)
		s := serve(t, url, "--max-wait", "100ms")
		// The third piece is short, and so is ready before the second.
		const calls, rows = 20, 520
		want := map[int]int{}
		for id := range calls {
			lines := bytes.ReplaceAll(numbers(0, rows), []byte("{"), fmt.Appendf(nil, `{"id":%d,`, id))
			s.rows("latest", padded(lines), plainRows).want(t, rows)
			want[id] = rows - 1
		}
		wantWinners(t, db, want)
	})
}

// An orderedCall is a call of overwrites that makes a few batches, all of which the sidecar takes at once.
type orderedCall struct {
	*sidecar
	db    *chtest.DB
	proxy *faultproxy.Proxy
	send  func() *outrigger.Pending
}

const orderedRows = 5000

// overBothCalls runs a test with each kind of insert call, and then checks the order.
func overBothCalls(t *testing.T, test func(t *testing.T, call orderedCall) *outrigger.Pending) {
	t.Parallel()
	for _, kind := range []string{"insert", "insertRows"} {
		t.Run(kind, func(t *testing.T) {
			overBoth(t, func(t *testing.T, db *chtest.DB, url, address string) {
				// One partition, so that the first insert is sure to have rows that later ones overwrite.
				db.Exec(strings.Replace(latestTable, "PARTITION BY id % 3", "", 1))
				proxy := faultproxy.Start(t, address)
				s := newSidecar(t, "--clickhouse", proxy.URL(url), "--max-wait", "100ms", "--batch-bytes", "64KiB")
				s.args = append(s.args, "--config", s.writeConfig("mappings: [{table: latest, signal: logs, columns: {id: log.attributes.id, n: log.attributes.n}}]"))
				s.start()
				lines := overwrites(0, orderedRows)
				send := func() *outrigger.Pending {
					if kind == "insert" {
						return must(s.Insert(t.Context(), logsWithAttributes(lines), outrigger.InsertOptions{Timeout: 2 * time.Minute}))
					}
					return must(s.InsertRows(t.Context(), "latest", outrigger.Lines(lines), outrigger.RowsOptions{Timeout: 2 * time.Minute}))
				}
				await(test(t, orderedCall{s, db, proxy, send}), nil).want(t, orderedRows)
				wantWinners(t, db, lastRows(0, orderedRows))
			})
		})
	}
}

// sendSlowly holds the call's first insert until a later one has overtaken it, or has had its chance.
func (c orderedCall) sendSlowly(t *testing.T) (*outrigger.Pending, *faultproxy.Hold) {
	hold := c.proxy.HoldNextInsert()
	pending := c.send()
	eventually(t, "a warning of the slow insert", func() bool { return c.hasWarnedOf("latest") || c.db.Count("latest") > 0 })
	return pending, hold
}

func TestBatchesKeepTheirOrderBehindASlowInsert(t *testing.T) {
	overBothCalls(t, func(t *testing.T, call orderedCall) *outrigger.Pending {
		pending, hold := call.sendSlowly(t)
		hold.Release()
		return pending
	})
}

func TestBatchesKeepTheirOrderThroughRetries(t *testing.T) {
	overBothCalls(t, func(_ *testing.T, call orderedCall) *outrigger.Pending {
		call.proxy.CutNextInsert(faultproxy.BeforeCommit)
		return call.send()
	})
}

func TestBatchesKeepTheirOrderThroughARestart(t *testing.T) {
	overBothCalls(t, func(t *testing.T, call orderedCall) *outrigger.Pending {
		pending, _ := call.sendSlowly(t)
		call.process.Kill()
		call.proxy.CutAll()
		call.start()
		return pending
	})
}

func TestRowsKeepTheirOrderAroundBadOnes(t *testing.T) {
	t.Parallel()
	const rows = 1200
	bad := []int{10, 300, 301, 700, 1190}
	for name, badRow := range badLatestRows {
		t.Run(name, func(t *testing.T) {
			overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
				db.Exec(latestTable)
				s := serve(t, url, "--max-wait", "100ms", "--batch-bytes", "400KiB")
				lines := padded(spoilt(overwrites(0, rows), badRow, bad...))
				s.rows("latest", lines, outrigger.RowsOptions{SkipBadRows: true}).wantSkipped(t, rows-len(bad), bad...)
				wantWinners(t, db, lastRows(0, rows, bad...))
			})
		})
	}
}

func TestNoRowIsWrittenAfterOneThatFailed(t *testing.T) {
	t.Parallel()
	const rows, bad = 1200, 300 // in the second of five pieces
	for name, badRow := range badLatestRows {
		for batches, batchBytes := range map[string]string{"in one batch": "8MiB", "over several batches": "128KiB"} {
			t.Run(name+", "+batches, func(t *testing.T) {
				t.Parallel()
				db := chtest.Shared(t)
				db.Exec(strings.Replace(latestTable, "PARTITION BY id % 3", "", 1))
				s := serve(t, db.TCPURL(), "--batch-bytes", batchBytes)
				lines := padded(spoilt(overwrites(0, rows), badRow, bad))
				keyed := outrigger.RowsOptions{Key: "k"}
				fault := s.rows("latest", lines, keyed).wantError(t, outrigger.Rejected)
				if fault.Written > bad {
					t.Fatalf("row %d failed, and %d were written", bad, fault.Written)
				}
				wantWinners(t, db, lastRows(0, fault.Written))

				keyed.SkipBadRows = true
				s.rows("latest", lines, keyed).wantSkipped(t, rows-1, bad)
				wantWinners(t, db, lastRows(0, rows, bad))
			})
		}
	}
}
