package e2e

import (
	"fmt"
	"io"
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
