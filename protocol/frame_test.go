package protocol

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"os"
	"reflect"
	"testing"
	"testing/iotest"

	"github.com/vmihailenco/msgpack/v5"
)

var update = flag.Bool("update", false, "rewrite the golden frames; review the change as one of the protocol")

const goldenPath = "testdata/frames.json"

var examples = []struct {
	name   string
	header Header
	body   string
}{
	{"host hello", Header{Type: TypeHello, Hello: &Hello{Version: 1}}, ""},
	{"sidecar hello", Header{Type: TypeHello, Hello: &Hello{
		Version: 1, Release: "0.1.0", Features: []string{"decode", "insert"}, DecodeInline: true, MaxPayloadBytes: 64 << 20, MaxCalls: 32768,
	}}, ""},
	{"sidecar hello, with the feature last", Header{Type: TypeHello, Hello: &Hello{Version: 1, Features: []string{"insertRows", FeatureLast}}}, ""},
	{"decode", Header{Type: TypeDecode, ID: 1, Size: 2, TimeoutMs: 30000, Signal: Logs, ContentType: "application/json"}, "{}"},
	{"insert, announced", Header{
		Type: TypeInsert, ID: 70000, Size: 1 << 20, TimeoutMs: 500, Signal: Traces, ContentEncoding: "gzip", Tenant: "acme", Key: "job-7:é",
		ResentAfterMs: 12, Constants: map[string]string{"project": "p1"},
	}, ""},
	{"insertRows", Header{
		Type: TypeInsertRows, ID: 1<<32 - 1, Size: 8, Key: "k", Piece: 3, Table: "events", Columns: []string{"id", "name"},
		Settings: map[string]string{"insert_quorum": "2"}, DedupToken: "t", SkipBadRows: true,
	}, "[1,\"a\"]\n"},
	{"insertRows, the last piece", Header{Type: TypeInsertRows, ID: 6, Size: 3, Key: "k", Piece: 4, Last: true, Table: "events"}, "{}\n"},
	{"ready", Header{Type: TypeReady, ID: 70000}, ""},
	{"chunk", Header{Type: TypeChunk, ID: 70000}, "\x00\xff"},
	{"accepted", Header{Type: TypeAccepted, ID: 70000}, ""},
	{"receipt", Header{Type: TypeResult, ID: 2, Receipt: &Receipt{
		Rows: 499, Rejected: []Rejection{{Index: 0, Message: "bad"}}, Duplicate: true, MaybeDuplicated: true,
	}}, ""},
	{"empty receipt", Header{Type: TypeResult, ID: 3, Receipt: &Receipt{}}, ""},
	{"error", Header{Type: TypeError, ID: 4, Error: &Error{Code: Rejected, Message: "bad", Written: 10, Row: 11, ClickHouseCode: 27}}, ""},
	{"retryable error", Header{Type: TypeError, ID: 6, Error: &Error{Code: Unavailable, Message: "away", Retryable: true}}, ""},
	{"insert, queued", Header{Type: TypeInsert, ID: 7, Size: 2, Signal: Logs, Key: "k", MadeUpKey: true, Ack: Queued, SkipBadRows: true}, "{}"},
	{"queued receipt", Header{Type: TypeResult, ID: 7, Receipt: &Receipt{
		Rows: 9, Rejected: []Rejection{{Index: 7, Message: "bad", Path: "resourceLogs[0].scopeLogs[1].logRecords[7]"}}, Unlisted: 2, Expired: 1, Queued: true,
	}}, ""},
	{"refused", Header{Type: TypeRefused, ID: 8, Action: Resend, IDs: []string{"17"}}, ""},
	{"refused calls", Header{Type: TypeResult, ID: 8, Refused: []RefusedCall{{
		ID: "17", Tenant: "acme", Table: "events", Key: "k", Piece: 1, Bytes: 300, ReceivedAt: 1800000000000, Error: Error{Code: Rejected, Message: "bad"},
	}}}, ""},
	{"cancel", Header{Type: TypeCancel, ID: 4}, ""},
	{"flush", Header{Type: TypeFlush, ID: 5}, ""},
}

type golden struct {
	Name   string         `json:"name"`
	Header map[string]any `json:"header"`
	Body   string         `json:"body"`
	Frame  string         `json:"frame"`
}

func encode(t testing.TB, header Header, body string) []byte {
	t.Helper()
	frame, err := AppendHeader(nil, &header, len(body))
	if err != nil {
		t.Fatal(err)
	}
	return append(frame, body...)
}

func TestFramesMatchTheGoldenFile(t *testing.T) {
	var frames []golden
	for _, example := range examples {
		frame := encode(t, example.header, example.body)
		g := golden{Name: example.name, Body: hex.EncodeToString([]byte(example.body)), Frame: hex.EncodeToString(frame)}
		if err := msgpack.Unmarshal(frame[prefixBytes:], &g.Header); err != nil {
			t.Fatal(err)
		}
		frames = append(frames, g)
	}
	got, err := json.MarshalIndent(frames, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	if *update {
		if err := os.WriteFile(goldenPath, append(got, '\n'), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	file, err := os.ReadFile(goldenPath)
	if err != nil {
		t.Fatal(err)
	}
	var want, have any
	if err := errors.Join(json.Unmarshal(file, &want), json.Unmarshal(got, &have)); err != nil || !reflect.DeepEqual(want, have) {
		t.Fatalf("the frames differ from %s (%v):\n%s", goldenPath, err, got)
	}
}

func TestFramesAreReadByteByByte(t *testing.T) {
	var stream []byte
	for _, example := range examples {
		stream = append(stream, encode(t, example.header, example.body)...)
	}
	reader := NewReader(iotest.OneByteReader(bytes.NewReader(stream)), 64)
	for i, example := range examples {
		frame, err := reader.Next()
		if err != nil || frame.Unknown != nil || !reflect.DeepEqual(frame.Header, example.header) {
			t.Fatalf("%s: got %+v, %v", example.name, frame, err)
		}
		if i%4 == 2 { // the other bodies are skipped
			body := make([]byte, frame.BodyBytes)
			if err := reader.Body(body); err != nil || string(body) != example.body {
				t.Fatalf("%s: body %q, %v", example.name, body, err)
			}
		}
	}
	if _, err := reader.Next(); !errors.Is(err, io.EOF) {
		t.Fatalf("after the last frame: %v", err)
	}
}

func TestACutFrameIsAnError(t *testing.T) {
	for _, example := range examples {
		whole := encode(t, example.header, example.body)
		for length := 1; length < len(whole); length++ {
			reader := NewReader(bytes.NewReader(whole[:length]), 4096)
			frame, err := reader.Next()
			if err == nil {
				err = reader.Body(make([]byte, frame.BodyBytes))
			}
			if !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Fatalf("%s cut at %d: %v", example.name, length, err)
			}
		}
	}
}

func rawFrame(header []byte) []byte {
	return append([]byte{byte(len(header)), 0, 0, 0, 0, 0, 0, 0}, header...)
}

func TestAnUnknownKeyIsReportedWithTheCallsID(t *testing.T) {
	header, _ := msgpack.Marshal(map[string]any{"type": "insert", "priority": 1, "id": 9})
	frame, err := NewReader(bytes.NewReader(rawFrame(header)), 64).Next()
	if err != nil || frame.ID != 9 || frame.Unknown == nil {
		t.Fatalf("got %+v, %v", frame, err)
	}
}

func TestOtherProtocolsAreRefusedAtOnce(t *testing.T) {
	if _, err := NewReader(bytes.NewReader([]byte("GET / HTTP/1.1\r\n")), 64).Next(); !errors.Is(err, ErrBadFrame) {
		t.Fatal(err)
	}
}

func FuzzFrames(f *testing.F) {
	for _, example := range examples {
		f.Add(encode(f, example.header, example.body))
	}
	// Lists and maps that claim four billion entries.
	f.Add(rawFrame([]byte("\x81\xa7columns\xdd\xff\xff\xff\xff")))
	f.Add(rawFrame([]byte("\x81\xa7receipt\x81\xa8rejected\xdd\xff\xff\xff\xff")))
	f.Add(rawFrame([]byte("\x81\xa5stats\x81\xa5calls\xdf\xff\xff\xff\xff")))
	f.Fuzz(func(t *testing.T, stream []byte) {
		reader := NewReader(bytes.NewReader(stream), 64)
		for {
			frame, err := reader.Next()
			if err != nil {
				return
			}
			again, err := NewReader(bytes.NewReader(encode(t, frame.Header, "")), 64).Next()
			if err != nil || again.Type != frame.Type || again.ID != frame.ID || again.Key != frame.Key || frame.BodyBytes > MaxChunkBytes {
				t.Fatalf("%+v came back as %+v, %v", frame, again, err)
			}
		}
	})
}
