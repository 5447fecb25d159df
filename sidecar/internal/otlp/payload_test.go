package otlp

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/proto"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

func TestEachStageFreesItsInput(t *testing.T) {
	const limit = 1 << 20
	want := otlpgen.Realistic("logs", 20, otlpgen.Typical, 1)
	for name, body := range map[string][]byte{
		"protobuf":         otlpgen.Protobuf(want),
		"JSON":             otlpgen.JSON(want),
		"gzipped protobuf": otlpgen.Gzip(otlpgen.Protobuf(want)),
		"gzipped JSON":     otlpgen.Gzip(otlpgen.JSON(want)),
	} {
		received := func(t *testing.T) (Payload, *memory.Account) {
			account := memory.Unlimited()
			t.Cleanup(account.Close)
			buffer, err := account.Alloc(len(body))
			if err != nil {
				t.Fatal(err)
			}
			return Payload{Signal: protocol.Logs, Body: append(buffer, body...)}, account
		}
		t.Run(name+" to wire", func(t *testing.T) {
			payload, account := received(t)
			wire, err := payload.Wire(account, limit)
			got := otlpgen.New("logs")
			if err != nil || proto.Unmarshal(wire, got) != nil || !proto.Equal(got, want) {
				t.Fatalf("got another request, and %v", err)
			}
			if held := account.Trim(); held != cap(wire) {
				t.Errorf("the account holds %d bytes, and the result %d", held, cap(wire))
			}
		})
		t.Run(name+" to a tree", func(t *testing.T) {
			payload, account := received(t)
			chunks, err := payload.Tree(account, limit, limit)
			if err != nil || !bytes.Contains(bytes.Join(chunks, nil), []byte("resourceLogs")) {
				t.Fatalf("got no tree of logs, and %v", err)
			}
			for _, chunk := range chunks {
				account.Free(chunk)
			}
			if held := account.Trim(); held >= len(body) {
				t.Errorf("the account holds %d bytes besides the tape", held)
			}
		})
	}
}
