package e2e

import (
	cryptorand "crypto/rand"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
)

// soak selects the long form of the tests that have one.
var soak = os.Getenv("SOAK") != ""

const mebibyte = 1 << 20

// wantCompact checks the parts of a sustained load that ended in a flush.
func wantCompact(t *testing.T, parts []chtest.Part, limit int) (medianFill float64) {
	t.Helper()
	var sizes []int
	for _, part := range parts {
		if sizes = append(sizes, part.BlockBytes); part.Type != "Compact" || part.BlockBytes >= limit {
			t.Errorf("a %s part of %d bytes under a limit of %d", part.Type, part.BlockBytes, limit)
		}
	}
	if len(sizes) < 3 {
		t.Fatalf("only %d parts", len(sizes))
	}
	slices.Sort(sizes)
	median := float64(sizes[len(sizes)/2]) / float64(limit)
	t.Logf("%d parts: median %.1f%% of the limit, largest %.1f%%", len(sizes), 100*median, 100*float64(sizes[len(sizes)-1])/float64(limit))
	if median < 0.85 {
		t.Errorf("the median part is too small: %v", sizes)
	}
	return median
}

func limitsToTry() []int {
	if soak {
		return []int{mebibyte, 10 * mebibyte, 64 * mebibyte}
	}
	return []int{mebibyte, 10 * mebibyte}
}

// sustain sends until the table has four full parts, and flushes.
func (s *sidecar) sustain(table string, limit int, send func(i int) (*outrigger.Pending, error)) {
	s.t.Helper()
	written := func() (bytes int64) {
		for _, t := range s.stats().Tables {
			if t.Table == table {
				bytes = t.Bytes
			}
		}
		return bytes
	}
	var pendings []*outrigger.Pending
	for goal := written() + 4*int64(limit); written() < goal; {
		pendings = append(pendings, must(send(len(pendings))))
	}
	_ = s.Flush(s.t.Context())
	for _, pending := range pendings {
		if v := await(pending, nil); v.err != nil {
			s.t.Fatal(v.err)
		}
	}
}

func TestOTLPPartsAreCompactAndFull(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		// A long wait keeps a slow machine from ending batches by the clock.
		s := serve(t, url, "--max-wait", "2m")
		// Without a key of its own, a large call is taken for an exporter's, and does not wait.
		patient := func() outrigger.InsertOptions {
			return outrigger.InsertOptions{Key: cryptorand.Text(), Timeout: 5 * time.Minute}
		}
		for signal, table := range map[string]string{"traces": "otel_traces", "logs": "otel_logs", "metrics": "otel_metrics_sum"} {
			payloads := []outrigger.Payload{realistic(signal, 1500, 1), realistic(signal, 300, 2), realistic(signal, 900, 3)}
			for _, limit := range slices.Concat([]int{10 * mebibyte}, slices.DeleteFunc(limitsToTry(), func(l int) bool { return l == 10*mebibyte })) {
				before := 0
				if limit != 10*mebibyte { // the default's first part is that of a new table
					before = len(db.Parts(table))
					db.Exec(fmt.Sprintf("ALTER TABLE %s MODIFY SETTING min_bytes_for_wide_part = %d", table, limit))
					s.restart()
				}
				s.sustain(table, limit, func(i int) (*outrigger.Pending, error) { return s.Insert(t.Context(), payloads[i%3], patient()) })
				t.Logf("%s, %d MiB", table, limit/mebibyte)
				wantCompact(t, db.Parts(table)[before:], limit)
			}
		}
	})
}

// eventRows returns rows of about 200 bytes for the 20 columns of eventColumns.
func eventRows(seed, count int) []byte {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	var lines []byte
	for range count {
		lines = fmt.Appendf(lines, `{"id":%d,"at":1768478400,"k":"kind-%d","s":"%s","m":{"x":"%d"},"l":[%d,2],"o":null`,
			random.Int64(), random.IntN(300), strings.Repeat("s", random.IntN(40)), random.IntN(1e6), random.IntN(99))
		for column := range 13 {
			lines = fmt.Appendf(lines, `,"%c":%d`, 'A'+column, random.IntN(100))
		}
		lines = append(lines, "}\n"...)
	}
	return lines
}

const eventColumns = `id UInt64, at DateTime, k LowCardinality(String), s String, m Map(String, String), l Array(UInt32), o Nullable(Float64),
	A UInt8, B UInt16, C UInt32, D UInt64, E Int8, F Int16, G Int32, H Int64, I Float32, J Float64, K Decimal(18, 2), L Int128, M UInt256`

func TestRowPartsAreCompactAndFull(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		s := serve(t, url, "--max-wait", "2m")
		pieces := [][]byte{eventRows(1, 1000), eventRows(2, 3000), eventRows(3, 50)}
		for name, more := range map[string]string{"plain": "", "computed": ", big String MATERIALIZED repeat(s, 60), INDEX i lower(s) TYPE bloom_filter"} {
			for _, limit := range limitsToTry() {
				table := fmt.Sprintf("%s_%d", name, limit/mebibyte)
				db.Exec(fmt.Sprintf("CREATE TABLE %s (%s%s) ENGINE = MergeTree ORDER BY (toStartOfHour(at), id) SETTINGS min_bytes_for_wide_part = %d",
					table, eventColumns, more, limit))
				s.sustain(table, limit, func(i int) (*outrigger.Pending, error) {
					return s.InsertRows(t.Context(), table, outrigger.Lines(pieces[i%3]), outrigger.RowsOptions{Timeout: 5 * time.Minute})
				})
				t.Log(table)
				if fill := wantCompact(t, db.Parts(table), limit); name == "plain" && fill < 0.95 {
					t.Error("rows whose size is known must fill their parts")
				}
			}
		}
	})
}

func TestShortRowsAfterLongOnesAreMeasuredAnew(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec("CREATE TABLE numbers (n UInt64, s String, filler String DEFAULT repeat('x', 600)) ENGINE = MergeTree ORDER BY n")
	s := serve(t, db.HTTPURL())
	s.rows("numbers", []byte(strings.Repeat(`{"s":"`+strings.Repeat("x", 2000)+"\"}\n", 100)), plainRows).want(t, 100)
	s.rows("numbers", numbers(0, 25_000), plainRows).want(t, 25_000)
	if parts := db.Parts("numbers"); slices.ContainsFunc(parts, func(p chtest.Part) bool { return p.Type != "Compact" }) {
		t.Fatalf("%+v", parts)
	}
}

func TestARowLimitKeepsPartsCompactToo(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec(numbersTable + " SETTINGS min_bytes_for_wide_part = 0, min_rows_for_wide_part = 5000")
	serve(t, db.TCPURL()).rows("numbers", numbers(0, 40_000), plainRows).want(t, 40_000)
	parts := db.Parts("numbers")
	if len(parts) > 10 || slices.ContainsFunc(parts, func(p chtest.Part) bool { return p.Type != "Compact" }) {
		t.Fatalf("%+v", parts)
	}
}

type endless struct {
	rows []byte
	at   int
	stop atomic.Bool
}

func (e *endless) Read(buffer []byte) (int, error) {
	if e.at == 0 && e.stop.Load() {
		return 0, io.EOF
	}
	time.Sleep(20 * time.Millisecond)
	n := copy(buffer, e.rows[e.at:])
	e.at = (e.at + n) % len(e.rows)
	return n, nil
}

func TestBatchesFollowAnAlteredLimit(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		db.Exec("CREATE TABLE events (" + eventColumns + ") ENGINE = MergeTree ORDER BY id SETTINGS min_bytes_for_wide_part = 2000000")
		s := serve(t, url)
		source := &endless{rows: eventRows(1, 500)}
		result := later(func() verdict { return await(s.InsertRows(t.Context(), "events", outrigger.Reader(source), plainRows)) })
		eventually(t, "a part", func() bool { return len(db.Parts("events")) > 0 })
		db.Exec("ALTER TABLE events MODIFY SETTING min_bytes_for_wide_part = 500000")
		var batches int64
		eventually(t, "smaller parts", func() bool {
			if s.stats().Tables[0].Batches == batches {
				return false
			}
			batches = s.stats().Tables[0].Batches
			parts := db.Parts("events")
			return len(parts) > 3 && !slices.ContainsFunc(parts[len(parts)-3:], func(p chtest.Part) bool { return p.Type != "Compact" || p.BlockBytes > 500000 })
		})
		source.stop.Store(true)
		v := result()
		v.want(t, db.Count("events"))
	})
}

// The long form runs for the whole minute that the bounds are stated for.
func TestSmallCallsMakeFewParts(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	s := serve(t, db.TCPURL())
	duration, most := 8*time.Second, 4
	if soak {
		duration, most = time.Minute, 15
	}
	var results []func() verdict
	for table, period := range map[string]time.Duration{"often": 50 * time.Millisecond, "seldom": 500 * time.Millisecond, "awaited": 0} {
		db.Exec(strings.Replace(numbersTable, "numbers", table, 1))
		results = append(results, later(func() verdict {
			var pending *outrigger.Pending
			start, sent := time.Now(), 0
			for ; time.Since(start) < duration; sent++ {
				pending = must(s.InsertRows(t.Context(), table, outrigger.Lines(numbers(sent, 1)), plainRows))
				if period == 0 {
					await(pending, nil)
					time.Sleep(10 * time.Millisecond) // its next job, which spares the other tests' server
				}
				time.Sleep(time.Until(start.Add(time.Duration(sent+1) * period)))
			}
			last := await(pending, nil)
			parts := len(db.Parts(table))
			t.Logf("%s: %d calls, %d parts in %s", table, sent, parts, duration)
			// A caller that awaits is not made to wait for more rows, so it gets past the others' bound.
			if (period > 0 && parts > most) || (period == 0 && parts <= most) || parts > sent || db.Count(table) != sent {
				t.Errorf("%s: %d parts", table, parts)
			}
			return last
		}))
	}
	for _, result := range results {
		result().want(t, 1)
	}
}
