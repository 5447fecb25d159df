package e2e

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/protocol"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
)

// serveWithStalledTenant has a healthy default tenant, and one called slow whose server hangs.
func serveWithStalledTenant(t *testing.T, args ...string) (*sidecar, *chtest.DB) {
	t.Helper()
	own, stalled := chtest.Shared(t), chtest.Shared(t)
	own.Exec(numbersTable)
	stalled.Exec(numbersTable)
	proxy := faultproxy.Start(t, stalled.TCPAddr())
	s := newSidecar(t, append(args, "--clickhouse", own.TCPURL())...)
	s.start("--config", s.writeConfig("tenants:\n  slow:\n    clickhouse: "+proxy.URL(stalled.TCPURL())))
	s.rows("numbers", numbers(0, 1), outrigger.RowsOptions{Tenant: "slow"}).want(t, 1)
	s.otlp(numberedLogs(0, 1, 1), outrigger.InsertOptions{Tenant: "slow"}).want(t, 1)
	proxy.Stall()
	return s, own
}

// flood sends one-row calls, each an insert of its own, to the slow tenant until one is refused.
func (s *sidecar) flood(calls int) {
	conn, _ := s.dial()
	go func() {
		for i := range calls {
			row, key := numbers(i, 1), fmt.Sprint(i)
			conn.send(protocol.Header{Type: protocol.TypeInsertRows, ID: uint32(1 + i), Tenant: "slow", Table: "numbers", Key: key, DedupToken: key, Size: len(row)}, row)
		}
	}()
	for conn.next().Error == nil {
		continue
	}
	go func() { _, _ = io.Copy(io.Discard, conn) }()
}

func TestAStalledTenantsFloodLeavesRoomForOthers(t *testing.T) {
	t.Parallel()
	s, _ := serveWithStalledTenant(t)
	s.flood(30_000)
	must(s.Insert(t.Context(), numberedLogs(0, 1000, 1000), outrigger.InsertOptions{Tenant: "slow", Timeout: time.Minute}))
	if goroutines := s.stats().Goroutines; goroutines > 100 {
		t.Errorf("thousands of stalled batches take %d goroutines", goroutines)
	}
	var results []func() verdict
	for i := range 200 {
		results = append(results, later(func() verdict { return s.rows("numbers", numbers(i, 1), plainRows) }))
	}
	for _, result := range results {
		result().want(t, 1)
	}
}

func TestACallThatWaitsForStalledMemoryBreaksUpNoOtherBatch(t *testing.T) {
	t.Parallel()
	s, own := serveWithStalledTenant(t, "--memory", "64MiB")
	must(s.InsertRows(t.Context(), "numbers", outrigger.Lines(numbers(1, 450_000)), outrigger.RowsOptions{Tenant: "slow", Timeout: time.Minute}))
	conn, _ := s.dial()
	conn.send(protocol.Header{Type: protocol.TypeInsertRows, ID: 1, Tenant: "slow", Table: "numbers", Key: "big", Size: 18 * mebibyte}, nil)
	for i := range 60 {
		must(s.InsertRows(t.Context(), "numbers", outrigger.Lines(numbers(i, 1)), plainRows))
		time.Sleep(50 * time.Millisecond)
	}
	if parts := len(own.Parts("numbers")); parts > 5 {
		t.Fatalf("%d parts", parts)
	}
}

func TestASilentHostBlocksNoOther(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec(numbersTable)
	s := serve(t, db.TCPURL())
	silent, _ := s.dial()
	for i := range uint32(100) {
		silent.send(protocol.Header{Type: protocol.TypeInsertRows, ID: 1 + i, Table: "numbers", Key: fmt.Sprint(i), Size: mebibyte, TimeoutMs: 600_000}, nil)
	}
	silent.next()
	s.rows("numbers", numbers(0, 1), plainRows).want(t, 1)
}

func TestAPayloadOverTooManyPartitionsIsRefused(t *testing.T) {
	t.Parallel()
	for _, days := range []int{1001, 10_000} {
		t.Run(fmt.Sprint(days, " days"), func(t *testing.T) {
			db := chtest.Shared(t)
			s := serve(t, db.TCPURL())
			s.otlp(numberedLogs(0, days, days), plainOTLP).wantError(t, outrigger.TooLarge, "partitions", "otel_logs")
			s.otlp(numberedLogs(0, 10, 1), plainOTLP).want(t, 10)
			wantOnce(t, db, "otel_logs", "Body", 10)
		})
	}
}

func TestCallsOverManyPartitionsLetOtherSendersPass(t *testing.T) {
	t.Parallel()
	const days = 990
	for name, wideCalls := range map[string]int{"one": 1, "several": 3} {
		t.Run(name, func(t *testing.T) {
			s := openStore(t, "max-wait: 50ms\nmappings: [{table: logs, signal: logs, columns: {at: log.time, body: log.body}}]",
				"CREATE TABLE logs (at DateTime, body String) ENGINE = MergeTree PARTITION BY toDate(at) ORDER BY at"+deduplicated)
			var wide []*outrigger.Pending
			for i := range wideCalls {
				wide = append(wide, must(s.Insert(t.Context(), numberedLogs(days*i, days, days), outrigger.InsertOptions{Timeout: 10 * time.Minute})))
			}
			eventually(t, "the first of their rows", func() bool { return s.db.Count("logs") > 0 })

			const otherCalls = 3
			other := s.newClient()
			for i := range otherCalls {
				await(other.Insert(t.Context(), numberedLogs(days*wideCalls+i, 1, 1), plainOTLP)).want(t, 1)
			}
			if hasEnded(wide[wideCalls-1]) {
				t.Error("the other sender had to wait until the calls over many partitions were written")
			}
			for _, pending := range wide {
				await(pending, nil).want(t, days)
			}
			wantOnce(t, s.db, "logs", "body", days*wideCalls+otherCalls)
		})
	}
}

// overload sends calls without end to each table, and returns once none of them takes a further one.
func (s *sidecar) overload(tables []string) {
	host := s.newClient()
	lines := slices.Repeat([]byte(`{"n":1}`+strings.Repeat(" ", 192)+"\n"), 100_000)
	for _, table := range tables {
		go func() {
			for s.t.Context().Err() == nil {
				_, _ = host.InsertRows(s.t.Context(), table, outrigger.Lines(lines), outrigger.RowsOptions{Timeout: 10 * time.Minute})
			}
		}()
	}
	eventually(s.t, "every table to be full", func() bool {
		var taken atomic.Bool
		var probes sync.WaitGroup
		for _, table := range tables {
			probes.Go(func() {
				_, err := host.InsertRows(s.t.Context(), table, outrigger.Lines(numbers(0, 1)), outrigger.RowsOptions{Timeout: 2 * time.Second})
				if err == nil {
					taken.Store(true)
				}
			})
		}
		probes.Wait()
		return !taken.Load()
	})
}

func TestStalledTablesLeaveRoomForDecodeAndForHealthyTenants(t *testing.T) {
	const timeout = 10 * time.Second
	const spans = 2000 // over 1 MB
	payload := realistic("traces", spans, 1)
	// A tenant that is the only one has a share of 1 by default.
	for name, share := range map[string]string{"at the default share": "", "with a share of 1": "memory-share: 1\n"} {
		t.Run(name, func(t *testing.T) {
			healthy, stalled := chtest.Shared(t), chtest.Shared(t)
			tables := createNumbers(stalled, "numbers_", 8)
			proxy := faultproxy.Start(t, stalled.TCPAddr())
			s := newSidecar(t, "--clickhouse", proxy.URL(stalled.TCPURL()), "--memory", fmt.Sprint(containerBudget), "--max-wait", "1s")
			s.start("--config", s.writeConfig(share+"tenants:\n  healthy:\n    clickhouse: "+healthy.TCPURL()))
			s.otlp(payload, outrigger.InsertOptions{Tenant: "healthy"}).want(t, spans)
			s.meet(tables...)
			proxy.Stall()
			s.overload(tables)

			t.Run("decode", func(t *testing.T) {
				conn, _ := s.dial()
				conn.wantResult(t, protocol.Header{Type: protocol.TypeDecode, ID: 1, Signal: payload.Signal, TimeoutMs: timeout.Milliseconds()}, payload.Body)
				_ = conn.Close()
			})
			t.Run("a healthy tenant", func(t *testing.T) {
				s.otlp(payload, outrigger.InsertOptions{Tenant: "healthy", Timeout: timeout}).want(t, spans)
			})
		})
	}
}
