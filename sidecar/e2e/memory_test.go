package e2e

import (
	"bytes"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/protocol"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

// containerBudget is the default budget in a container of 256 MiB.
const containerBudget = 192 * mebibyte

// serveWithinBudget starts a sidecar whose peak resident memory is checked when the test ends.
func serveWithinBudget(t *testing.T, url string) *sidecar {
	t.Helper()
	s := newSidecar(t, "--clickhouse", url)
	s.run(confine(t, s.command()))
	if budget := s.stats().MemoryBudgetBytes; budget != containerBudget {
		t.Fatalf("the budget is %d", budget)
	}
	t.Cleanup(func() { s.wantPeakWithin(containerBudget) })
	return s
}

func (s *sidecar) wantPeakWithin(budget int) {
	s.t.Helper()
	peak := peakResident(s.t, s.process)
	s.t.Logf("peak resident memory: %d MiB of %d", peak/mebibyte, budget/mebibyte)
	if peak > budget && !raceDetector {
		s.t.Error("past the budget")
	}
}

// largest repeats a payload's resources up to the limit of 64 MiB.
func largest(signal string) (payload outrigger.Payload, items int) {
	payload = realistic(signal, 1000, 1)
	copies := 64 * mebibyte / len(payload.Body)
	payload.Body = bytes.Repeat(payload.Body, copies)
	return payload, 1000 * copies
}

func TestTheLargestPayloadsCompleteTogether(t *testing.T) {
	db := chtest.Shared(t)
	s := serveWithinBudget(t, db.TCPURL())
	patient := outrigger.InsertOptions{Timeout: 5 * time.Minute}
	var results []func()
	for i, signal := range []string{"traces", "logs", "metrics"} {
		payload, items := largest(signal)
		if i == 0 {
			// Two members, so that the trailer does not tell the size.
			payload.Body, payload.ContentEncoding = append(otlpgen.Gzip(payload.Body[:len(payload.Body)-9]), otlpgen.Gzip(payload.Body[len(payload.Body)-9:])...), "gzip"
		}
		result := later(func() verdict { return s.otlp(payload, patient) })
		results = append(results, func() { result().want(t, items) })
	}
	s.otlp(numberedLogs(0, 10, 1), patient).want(t, 10)
	for _, check := range results {
		check()
	}
}

func TestTheLargestPayloadsAreDecodedAndTakenAsJSON(t *testing.T) {
	db := chtest.Shared(t)
	s := serveWithinBudget(t, db.TCPURL())
	// rows holds both the columns and their tape, for which it needs the budget of a larger container.
	sidecars := map[protocol.Type]*sidecar{protocol.TypeDecode: s, protocol.TypeRows: serve(t, "", "--memory", "256MiB")}
	for _, signal := range otlpgen.Signals[:3] {
		payload, _ := largest(signal)
		body := otlpgen.Gzip(payload.Body)
		for call, server := range sidecars {
			conn, _ := server.dial()
			conn.wantResult(t, protocol.Header{Type: call, ID: 1, Signal: payload.Signal, ContentEncoding: "gzip", TimeoutMs: 300_000}, body)
			_ = conn.Close()
		}
	}
	if peak := peakResident(t, sidecars[protocol.TypeRows].process); peak > 256*mebibyte && !raceDetector {
		t.Errorf("rows took %d MiB", peak/mebibyte)
	}
	request := append(otlpgen.JSON(otlpgen.Realistic("traces", 1000, otlpgen.Typical, 1)), '\n')
	copies := 64 * mebibyte / len(request)
	text := outrigger.Payload{Signal: outrigger.Traces, Body: bytes.Repeat(request, copies), ContentType: "json"}
	s.otlp(text, outrigger.InsertOptions{Timeout: 5 * time.Minute}).want(t, 1000*copies)
}

func TestAPayloadThatTheBudgetCannotHoldMayBeSentAgain(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec(numbersTable)
	s := serve(t, db.TCPURL(), "--memory", "64MiB")
	// Each is 60 MiB, and so within max-payload-bytes.
	record := protobufItems(outrigger.Logs, nest(5, nest(1, strings.Repeat("x", mebibyte-100)))).Body
	logs := bytes.Repeat(record, 60)
	zipped := bytes.Repeat(otlpgen.Gzip(record), 60)
	lines := bytes.Repeat([]byte(`{"n":1}`+strings.Repeat(" ", 1016)+"\n"), 60<<10)
	for name, call := range map[string]struct {
		header protocol.Header
		body   []byte
	}{
		"decode":            {protocol.Header{Type: protocol.TypeDecode, Signal: protocol.Logs}, logs},
		"decode, inflating": {protocol.Header{Type: protocol.TypeDecode, Signal: protocol.Logs}, zipped},
		"rows, inflating":   {protocol.Header{Type: protocol.TypeRows, Signal: protocol.Logs}, zipped},
		"insert":            {protocol.Header{Type: protocol.TypeInsert, Signal: protocol.Logs, Key: "plain"}, logs},
		"insert, inflating": {protocol.Header{Type: protocol.TypeInsert, Signal: protocol.Logs, Key: "zipped"}, zipped},
		"insertRows":        {protocol.Header{Type: protocol.TypeInsertRows, Table: "numbers", Key: "k", DedupToken: "whole"}, lines},
	} {
		t.Run(name, func(t *testing.T) {
			conn, _ := s.dial()
			call.header.ID = 1
			fault := conn.call(t, call.header, call.body).Error
			if fault == nil {
				t.Fatal("it fitted")
			}
			if fault.Code != protocol.Unavailable || !fault.Retryable || !strings.Contains(fault.Message, "--memory") {
				t.Errorf("got %+v, want unavailable, retryable, and the setting's name", *fault)
			}
		})
	}
	s.otlp(numberedLogs(0, 10, 1), plainOTLP).want(t, 10)
	wantOnce(t, db, "otel_logs", "Body", 10)
	wantOnce(t, db, "numbers", "n", 0)
}

func TestAHundredBombsAreRefused(t *testing.T) {
	bomb := otlpgen.Gzip(make([]byte, 256*mebibyte)) // 255 KiB
	// Behind a further member, the trailer's size gives no warning.
	hidden := append(bytes.Clone(bomb), otlpgen.Gzip([]byte("x"))...)
	payload := func(i int) outrigger.Payload {
		return outrigger.Payload{Signal: outrigger.Logs, Body: [][]byte{bomb, hidden}[i%2], ContentEncoding: "gzip"}
	}
	db := chtest.Shared(t)
	t.Run("at once", func(t *testing.T) {
		s := serveWithinBudget(t, db.TCPURL())
		for _, v := range s.together(100, func(i int) (*outrigger.Pending, error) { return s.Insert(t.Context(), payload(i), plainOTLP) }) {
			v.wantError(t, outrigger.TooLarge, "max-payload-bytes")
		}
		s.otlp(numberedLogs(0, 10, 1), plainOTLP).want(t, 10)
	})
	// Bombs are slow to refuse if each takes the limit's worth of memory first. Here none can.
	t.Run("without the memory to inflate one", func(t *testing.T) {
		s := serve(t, db.TCPURL(), "--memory", "64MiB")
		for i := range 2 {
			s.otlp(payload(i), plainOTLP).wantError(t, outrigger.TooLarge, "max-payload-bytes")
		}
	})
}

func TestAStalledClickHouseIsRiddenOut(t *testing.T) {
	server := chtest.Start(t, chtest.Options{})
	server.Exec(numbersTable + deduplicated)
	s := serveWithinBudget(t, server.TCPURL())
	payloads := []outrigger.Payload{realistic("traces", 2000, 1), realistic("logs", 2000, 1), realistic("metrics", 2000, 1)}
	for _, payload := range payloads {
		s.otlp(payload, plainOTLP).want(t, 2000)
	}
	// In a round, each sender waits out its timeout about once.
	const senderCount = 400
	rounds := int64(2)
	if soak {
		rounds = 30
	}
	server.Stop()
	var busy, calls atomic.Int64
	var senders sync.WaitGroup
	for sender := range senderCount {
		senders.Go(func() {
			for calls.Load() < rounds*senderCount {
				_, err := s.Insert(t.Context(), payloads[sender%3], outrigger.InsertOptions{Timeout: 2 * time.Second})
				calls.Add(1)
				if outrigger.CodeOf(err) == outrigger.Busy {
					busy.Add(1)
				} else if err != nil && !outrigger.CodeOf(err).Retryable() {
					t.Errorf("not retryable: %v", err)
				}
			}
		})
	}
	senders.Wait()
	server.Continue()
	if t.Logf("%d calls, %d busy", calls.Load(), busy.Load()); busy.Load() == 0 {
		t.Error("no call was told that the sidecar is busy")
	}
	for _, payload := range payloads {
		s.otlp(payload, plainOTLP).want(t, 2000)
	}
	eventually(t, "all memory to be free", func() bool { return s.stats().MemoryBytes == 0 })
}

func TestStuckHostsHoldMemoryOnlyForAWhile(t *testing.T) {
	t.Parallel()
	s := serveWithinBudget(t, "")
	body := otlpgen.Gzip(realistic("traces", 2000, 1).Body)
	decode := protocol.Header{Type: protocol.TypeDecode, ID: 1, Signal: protocol.Traces, ContentEncoding: "gzip", Size: len(body), TimeoutMs: 120_000}

	halfFrame, _ := s.dial()
	_, _ = halfFrame.Write(append(must(protocol.AppendHeader(nil, &decode, len(body))), body[:100]...))
	halfBody, _ := s.dial()
	halfBody.send(decode, nil)
	deaf, _ := s.dial()
	for id := range uint32(500) {
		decode.ID = 1 + id
		deaf.send(decode, body)
	}

	healthy, _ := s.dial()
	healthy.send(protocol.Header{Type: protocol.TypeDecode, ID: 1, Signal: protocol.Logs}, nil)
	if frame := healthy.next(); frame.Type != protocol.TypeResult {
		t.Fatalf("%+v", frame)
	}
	if ready, end := halfBody.next(), halfBody.next(); ready.Type != protocol.TypeReady || end.Error.Code != protocol.Timeout {
		t.Fatalf("%+v, then %+v", ready, end)
	}
	if frame := halfFrame.next(); frame.Type != protocol.TypeError || frame.ID != 0 {
		t.Fatalf("%+v", frame)
	}
	if held := s.stats().MemoryBytes; held > 40*mebibyte {
		t.Fatalf("a host that does not read holds %d bytes", held)
	}
	eventually(t, "the deaf host to be cut off", func() bool { return s.stats().MemoryBytes == 0 })
}

func TestAnIdleSidecarIsSmall(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	s := serve(t, db.TCPURL())
	fresh := s.stats().ResidentBytes
	s.otlp(realistic("traces", 20_000, 1), plainOTLP).want(t, 20_000)
	var rested int64
	defer func() {
		t.Logf("resident: %.1f MiB at the start, %.1f MiB after work", float64(fresh)/mebibyte, float64(rested)/mebibyte)
	}()
	eventually(t, "memory to fall under 25 MiB", func() bool {
		rested = s.stats().ResidentBytes
		return max(fresh, rested) < 25*mebibyte || raceDetector
	})
}
