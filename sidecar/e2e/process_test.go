package e2e

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/protocol"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
)

func TestAStoppedSidecarServesItsHostToTheEnd(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec(numbersTable)
	s := serve(t, db.TCPURL())
	s.rows("numbers", numbers(0, 1), plainRows).want(t, 1)
	s.process.Signal(syscall.SIGTERM)
	must(0, s.process.WaitForOutput("stopping"))
	stoppedAt := s.stats().UptimeMs
	eventually(t, "it to answer for 3 s more", func() bool { return s.stats().UptimeMs > stoppedAt+3000 })
	last := must(s.InsertRows(t.Context(), "numbers", outrigger.Lines(numbers(1, 1)), plainRows))
	if err := s.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	await(last, nil).want(t, 1)
	if err := s.process.Wait(); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(s.socket()); err == nil {
		t.Fatal("the socket is still there")
	}
	wantOnce(t, db, "numbers", "n", 2)
}

func TestAHostThatStaysGetsItsRowsFlushed(t *testing.T) {
	for name, grace := range map[string]string{"at the end of the grace period": "6s", "at a second signal": "1h"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := chtest.Shared(t)
			db.Exec(numbersTable)
			s := serve(t, db.TCPURL(), "--grace", grace, "--max-wait", "1h")
			s.rows("numbers", numbers(0, 1), plainRows).want(t, 1)
			s.process.Signal(syscall.SIGTERM)
			_ = s.process.WaitForOutput("stopping")
			time.Sleep(300 * time.Millisecond) // so that the next call is no reaction to the reply
			last := must(s.InsertRows(t.Context(), "numbers", outrigger.Lines(numbers(1, 1)), outrigger.RowsOptions{Timeout: time.Hour}))
			if grace == "1h" {
				s.process.Signal(syscall.SIGTERM)
			}
			if err := s.process.Wait(); err != nil {
				t.Fatal(err)
			}
			await(last, nil).want(t, 1)
			wantOnce(t, db, "numbers", "n", 2)
		})
	}
}

func TestALiveSocketOrAFileIsLeftAlone(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	file := s.writeConfig("mine")
	for _, path := range []string{s.socket(), file} {
		if output, err := s.command("--socket", path, "--state-dir", t.TempDir()).CombinedOutput(); err == nil || !strings.Contains(string(output), path) {
			t.Errorf("%s: %v: %s", path, err, output)
		}
	}
	if err := s.Ping(t.Context()); err != nil || string(must(os.ReadFile(file))) != "mine" {
		t.Fatal(err)
	}
	if mode := must(os.Stat(s.socket())).Mode().Perm(); mode != 0o660 {
		t.Fatalf("the socket has mode %o", mode)
	}
}

func TestASwitchedOffSidecarTakesNoNewWork(t *testing.T) {
	t.Parallel()
	s := serve(t, "clickhouse://127.0.0.1:1/none", "--threads", "0")
	s.rows("numbers", numbers(0, 1), outrigger.RowsOptions{Key: "new"}).wantError(t, outrigger.Disabled, "OUTRIGGER_THREADS")
}

func TestTenantsAreApartAndReloaded(t *testing.T) {
	t.Parallel()
	own, stalled, moved := chtest.Shared(t), chtest.Shared(t), chtest.Shared(t)
	for _, db := range []*chtest.DB{own, stalled, moved} {
		db.Exec(numbersTable + deduplicated)
	}
	proxy := faultproxy.Start(t, stalled.TCPAddr())
	s := newSidecar(t, "--clickhouse", own.TCPURL(), "--max-wait", "50ms", "--memory", "64MiB")
	s.start("--config", s.writeConfig("tenants:\n  slow:\n    clickhouse: "+proxy.URL(stalled.TCPURL())))
	slow := outrigger.RowsOptions{Tenant: "slow", Key: "same", Timeout: 2 * time.Minute}
	s.rows("numbers", numbers(0, 1), slow).want(t, 1)
	s.rows("numbers", numbers(0, 1), outrigger.RowsOptions{Tenant: "other"}).wantError(t, outrigger.Misconfigured, `"other"`)

	proxy.Stall()
	slow.Key = ""
	flood := later(func() verdict { return s.rows("numbers", numbers(1, 2_000_000), slow) })
	eventually(t, "the stalled tenant to hold memory", func() bool { return s.stats().MemoryBytes > 4*mebibyte })
	s.rows("numbers", numbers(0, 300_000), outrigger.RowsOptions{Key: "same"}).want(t, 300_000)

	s.writeConfig("tenants:\n  slow:\n    clickhouse: " + proxy.URL(stalled.TCPURL()) + "\n  other:\n    clickhouse: " + moved.HTTPURL())
	_ = s.process.WaitForOutput("reloaded")
	s.rows("numbers", numbers(0, 5), outrigger.RowsOptions{Tenant: "other"}).want(t, 5)
	proxy.Resume()
	flood().want(t, 2_000_000)
	wantOnce(t, own, "numbers", "n", 300_000)
	wantOnce(t, stalled, "numbers", "n", 2_000_001)
	wantOnce(t, moved, "numbers", "n", 5)
}

func TestTenThousandTableNamesLeaveNothingBehind(t *testing.T) {
	db := chtest.Shared(t)
	db.Exec(numbersTable)
	proxy := faultproxy.Start(t, db.HTTPAddr())
	s := serve(t, proxy.URL(db.HTTPURL()), "--idle-after", "1s")
	goroutines := s.stats().Goroutines
	names := 1500
	if soak {
		names = 10_000
	}
	settled := func() *protocol.Stats {
		eventually(t, "goroutines and connections to end", func() bool { return s.stats().Goroutines <= goroutines && proxy.Connections() == 0 })
		return s.stats()
	}
	s.rows("numbers", numbers(0, 1), plainRows).want(t, 1)
	before := settled()
	var workers sync.WaitGroup
	for worker := range 8 {
		workers.Go(func() {
			for i := worker; i < names; i += 8 {
				if v := s.rows(fmt.Sprint("table_", i), numbers(0, 1), plainRows); outrigger.CodeOf(v.err) != outrigger.Misconfigured {
					t.Errorf("table %d: %v", i, v.err)
					return
				}
			}
		})
	}
	workers.Wait()
	after := settled()
	eventually(t, "memory to return", func() bool {
		after = s.stats()
		return after.MemoryBytes == 0 && (raceDetector || after.ResidentBytes < before.ResidentBytes+3*mebibyte)
	})
	t.Logf("%d names: goroutines %d then %d, resident bytes %d then %d", names, before.Goroutines, after.Goroutines, before.ResidentBytes, after.ResidentBytes)
}

func TestLimitsNameTheirSettings(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec(numbersTable, "CREATE TABLE more AS numbers")
	proxy := faultproxy.Start(t, db.HTTPAddr())
	s := serve(t, proxy.URL(db.HTTPURL()), "--max-connections", "2", "--max-tables", "1", "--max-rows", "1000", "--max-output-bytes", "1MiB")
	s.rows("numbers", numbers(0, 1001), plainRows).wantError(t, outrigger.TooLarge, "max-rows")
	s.otlp(numberedLogs(0, 1001, 1), plainOTLP).wantError(t, outrigger.TooLarge, "max-rows")
	repeated := numberedLogs(0, 1000, 1)
	repeated.Body = []byte(strings.Replace(string(repeated.Body), `"scopeLogs"`,
		`"resource":{"attributes":[{"key":"k","value":{"stringValue":"`+strings.Repeat("v", 5000)+`"}}]},"scopeLogs"`, 1))
	s.otlp(repeated, plainOTLP).wantError(t, outrigger.TooLarge, "max-output-bytes")

	s.rows("numbers", numbers(0, 1), plainRows).want(t, 1)
	proxy.Stall()
	pending := must(s.InsertRows(t.Context(), "numbers", outrigger.Lines(numbers(1, 1)), plainRows))
	s.rows("more", numbers(0, 1), plainRows).wantError(t, outrigger.Busy, "max-tables")
	proxy.Resume()
	await(pending, nil).want(t, 1)

	s.dial()
	if _, third := s.dial(); third.Error == nil || third.Error.Code != protocol.Busy || !strings.Contains(third.Error.Message, "max-connections") {
		t.Fatalf("%+v", third)
	}
}

func TestASmallCallPassesALargeOneAndAnUnknownOneIsRefused(t *testing.T) {
	t.Parallel()
	conn, _ := serve(t, "").dial()
	large := realistic("traces", 1000, 1).Body
	conn.send(protocol.Header{Type: protocol.TypeDecode, ID: 1, Signal: protocol.Traces, Size: len(large)}, nil)
	if frame := conn.next(); frame.Type != protocol.TypeReady {
		t.Fatalf("%+v", frame)
	}
	conn.send(protocol.Header{Type: protocol.TypeChunk, ID: 1}, large[:1000])
	conn.send(protocol.Header{Type: protocol.TypeRows, ID: 2, Signal: protocol.Traces}, nil)
	if frame := conn.next(); frame.Type != protocol.TypeResult || frame.ID != 2 {
		t.Fatalf("%+v", frame)
	}
	conn.send(protocol.Header{Type: "compress", ID: 3, Size: 1}, []byte("x"))
	conn.send(protocol.Header{Type: protocol.TypeCancel, ID: 1}, nil)
	for _, code := range []protocol.Code{protocol.Misconfigured, protocol.Closed} {
		if frame := conn.next(); frame.Error == nil || frame.Error.Code != code {
			t.Fatalf("%+v, want %s", frame, code)
		}
	}
}
