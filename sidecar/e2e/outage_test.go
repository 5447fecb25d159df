package e2e

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/klauspost/compress/zstd"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

// numberedSpans returns a maker of payloads that have no span in common. They differ only in how
// their trace ids begin, which is far quicker than generating each.
func numberedSpans(count int) func(number int) outrigger.Payload {
	mark := []byte("(number)")
	request := otlpgen.Realistic(otlpgen.Traces, count, otlpgen.Typical, 1)
	otlpgen.Walk(request, func(message proto.Message) {
		if span, ok := message.(*tracepb.Span); ok {
			copy(span.TraceId, mark)
		}
	})
	template := otlpgen.Protobuf(request)
	encoder := must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest)))
	return func(number int) outrigger.Payload {
		body := bytes.ReplaceAll(template, mark, binary.BigEndian.AppendUint64(nil, uint64(number)))
		return outrigger.Payload{Signal: outrigger.Traces, Body: encoder.EncodeAll(body, nil), ContentEncoding: "zstd"}
	}
}

func TestAnOutageIsRiddenOutOnDisk(t *testing.T) {
	const budget, spansEach = 128 * mebibyte, 500
	calls := 120
	if soak {
		calls = 5_000_000 / spansEach
	}
	server := chtest.Start(t, chtest.Options{})
	server.Kill()
	s := serve(t, server.TCPURL(), "--memory", fmt.Sprint(budget))
	payload := numberedSpans(spansEach)

	host := s.newClient()
	for number := range calls {
		await(host.Insert(t.Context(), payload(number), outrigger.InsertOptions{Ack: outrigger.Queued})).wantQueued(t)
	}
	must(0, host.Close(t.Context()))
	s.wantPeakWithin(budget)
	s.restart()
	s.wantQueue(calls)
	t.Logf("%d spans take %d MiB of disk", calls*spansEach, s.stats().Queue.Bytes/mebibyte)

	server.Restart()
	eventually(t, "the drain to begin", func() bool { return s.stats().Queue.Calls < int64(calls) })
	s.otlp(payload(calls), plainOTLP).want(t, spansEach)
	// The short form's queue may well be gone by now.
	if soak && s.stats().Queue.Calls == 0 {
		t.Error("a stored call had to wait for the whole queue")
	}
	s.awaitDrain()
	s.wantPeakWithin(budget)
	wantOnce(t, server.DB, "otel_traces", "TraceId, SpanId", (calls+1)*spansEach)
	wantCompact(t, server.Parts("otel_traces"), 10*mebibyte)
}
