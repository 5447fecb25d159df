package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"testing"
	"time"

	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/proc"
)

// runStockSDKs sends spans through a handler of testdata/otlp-host.mjs from a loud SDK and ten quiet ones, and wants each stored once.
func runStockSDKs(t *testing.T, handler string, loudPerSecond int) *chtest.DB {
	// An SDK drops spans once 2,048 are waiting. The short form makes fewer, so that no machine is too slow for it.
	duration := time.Second * 2000 / time.Duration(loudPerSecond)
	if soak {
		duration = time.Minute
	}
	db := chtest.Shared(t)
	s := serve(t, db.TCPURL())
	port := fmt.Sprint(chtest.FreePort(t))
	host := must(proc.Start(exec.Command("node", "testdata/otlp-host.mjs", s.socket(), port, handler)))
	t.Cleanup(host.Kill)
	must(0, host.WaitForOutput("listening"))

	args := []string{"testdata/stock-sdks.mjs", "http://127.0.0.1:" + port + "/v1/traces", fmt.Sprint(duration.Milliseconds())}
	spans := 0
	for _, perSecond := range append(slices.Repeat([]int{5}, 10), loudPerSecond) {
		args = append(args, fmt.Sprint(perSecond))
		spans += perSecond * int(duration.Milliseconds()) / 1000
	}
	sdks := must(proc.Start(exec.Command("node", args...)))
	t.Cleanup(sdks.Kill)
	if err := sdks.Wait(); err != nil {
		t.Fatalf("%v: %s\nthe host: %s", err, sdks.Output(), host.Output())
	}
	s.awaitDrain()
	wantOnce(t, db, "otel_traces", "TraceId, SpanId", spans)
	return db
}

// Only its own cases run beside each other, as an SDK that is starved of CPU drops spans by itself.
func TestStockSDKsLoseNothing(t *testing.T) {
	t.Run("through otlpEndpoint", func(t *testing.T) {
		t.Parallel()
		most := 4
		if soak {
			most = 15
		}
		// An insert is one part, or two at midnight.
		inserts := map[string]bool{}
		for _, part := range runStockSDKs(t, "otlpEndpoint", 2500).Parts("otel_traces") {
			inserts[part.QueryID] = true
		}
		t.Logf("%d inserts", len(inserts))
		if len(inserts) > most {
			t.Errorf("want at most %d", most)
		}
	})
	t.Run("through an endpoint that awaits insert", func(t *testing.T) {
		t.Parallel()
		runStockSDKs(t, "awaitInsert", 1000)
	})
}
