package cli

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
)

// The Go client cannot import the sidecar's test kit, so its tests against the real sidecar are here.

func TestGoExampleAcknowledgesEachMessageAndStoresItOnce(t *testing.T) {
	db, s := chtest.Shared(t), newShell(t)
	db.Exec("CREATE TABLE orders (id UInt64, item String, at DateTime64(3)) ENGINE = MergeTree ORDER BY id")
	s.serve("--clickhouse", db.TCPURL())
	for range 2 {
		example := exec.Command("go", "run", "outrigger/clients/go/example")
		example.Env = append(os.Environ(), "OUTRIGGER_SOCKET="+s.socket())
		if output, err := example.CombinedOutput(); err != nil || strings.Count(string(output), "ack order-") != 100 {
			t.Fatal(err, string(output))
		}
	}
	if got := db.Query("SELECT count(), toString(min(at), 'UTC') FROM orders"); got != "100\t2026-03-01 09:00:01.000" {
		t.Errorf("the table has %s", got)
	}
}

func TestTenThousandGoCallsInFlightOutliveAKilledSidecar(t *testing.T) {
	db, s := chtest.Shared(t), newShell(t)
	db.Exec("CREATE TABLE t (id UInt64, at DateTime64(9)) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 100")
	args := []string{"--clickhouse", db.TCPURL()}
	sidecar := s.serve(args...)
	client := outrigger.New(outrigger.Options{Socket: s.socket()})

	const calls = 10_000
	at := time.Unix(1_700_000_000, 123_456_789).In(time.FixedZone("", -5*3600))
	var accepted, stored sync.WaitGroup
	accepted.Add(calls)
	for i := range uint64(calls) {
		stored.Go(func() {
			pending, err := client.InsertRows(t.Context(), "t", outrigger.Values([][]any{{1<<63 + i, at}}), outrigger.RowsOptions{Columns: []string{"id", "at"}})
			accepted.Done()
			if err == nil {
				_, err = pending.Wait(t.Context())
			}
			if err != nil && i%1000 == 0 {
				t.Error(err)
			}
		})
	}
	accepted.Wait()
	sidecar.Kill()
	s.serve(args...)
	if err := client.Close(t.Context()); err != nil {
		t.Error(err)
	}
	stored.Wait()
	if got := db.Query("SELECT count(), uniqExact(id), toUnixTimestamp64Nano(max(at)) FROM t"); got != "10000\t10000\t1700000000123456789" {
		t.Errorf("the table has %s", got)
	}
}
