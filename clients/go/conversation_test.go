package outrigger

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"outrigger/protocol"
)

// A conversation is one entry of the file that every client must pass. The file explains its fields.
type conversation struct {
	Name       string
	Fallback   bool
	Absent     bool
	KillSwitch string `yaml:"killSwitch"`
	Warns      bool
	MayFlush   bool `yaml:"mayFlush"`
	Steps      []map[string]any
}

// A step is read as JSON, which matches keys to fields whatever their case.
type step struct {
	Insert, InsertRows, Flush, Close, Cancel, Accepted, Outcome, Waiting string
	Expect, ExpectChunks, ExpectCancel, To, Sidecar, Client              string
	ExpectFlush                                                          bool
	Hello, TurnAway, Send                                                map[string]any `json:"-"`

	Bytes, Times, TimeoutMs, Piece  int
	Lines                           []any
	Options                         protocol.Header
	KeyOf                           string
	Values, Last, Resent, Announced bool
	MadeUpKey                       bool
	Size                            *int

	Receipt  Receipt
	Error    *protocol.Error
	Fallback bool
}

func readStep(t *testing.T, fields map[string]any) (s step) {
	t.Helper()
	// What the sidecar sends goes out as it is, unknown keys and all.
	for key, raw := range map[string]*map[string]any{"hello": &s.Hello, "turnAway": &s.TurnAway, "send": &s.Send} {
		*raw, _ = fields[key].(map[string]any)
		delete(fields, key)
	}
	text, _ := json.Marshal(fields)
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&s); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestConversations(t *testing.T) {
	file, err := os.Open("../../protocol/testdata/conversations.yaml")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var conversations []conversation
	decoder := yaml.NewDecoder(file)
	decoder.KnownFields(true)
	if err := decoder.Decode(&conversations); err != nil || len(conversations) == 0 {
		t.Fatal("no conversations:", err)
	}
	for _, conversation := range conversations {
		t.Run(conversation.Name, func(t *testing.T) {
			if conversation.KillSwitch == "" {
				t.Parallel()
			}
			p := newPlayer(t, conversation)
			at := "the start"
			defer func() {
				if t.Failed() {
					t.Log("stopped at", at)
				}
			}()
			for i, fields := range conversation.Steps {
				at = fmt.Sprintf("step %d, %v", i+1, fields)
				p.play(readStep(t, fields))
			}
			at = "the end"
			if p.peer != nil {
				p.wantQuiet()
			}
		})
	}
}

type player struct {
	t     *testing.T
	stage *stage
	peer  *sidecar
	calls map[string]*scriptedCall
}

type scriptedCall struct {
	running *running
	cancel  context.CancelFunc
	started time.Time
	// header is what each of the call's frames has. Its key is filled in once it is known.
	header  protocol.Header
	timeout time.Duration
	body    []byte
	pieces  map[int]sentPiece
}

type sentPiece struct {
	id         uint32
	start, end int
	firstSeen  time.Time
}

func newPlayer(t *testing.T, c conversation) *player {
	var options Options
	if c.Fallback {
		options.Fallback.Insert = insertFallback
		options.Fallback.InsertRows = func(context.Context, string, Rows, RowsOptions) (Receipt, error) { return fellBack, nil }
	}
	var logged bytes.Buffer
	if c.KillSwitch != "" {
		t.Setenv("OUTRIGGER_DISABLED", c.KillSwitch)
		defer log.SetOutput(log.Writer())
		log.SetOutput(&logged)
	}
	s := newStage(t, options)
	if strings.Contains(logged.String(), "WARN") != c.Warns {
		t.Errorf("the client logged %q", &logged)
	}
	s.ignoresFlush = c.MayFlush
	if !c.Absent {
		s.listen()
	}
	return &player{t: t, stage: s, calls: map[string]*scriptedCall{}}
}

func (p *player) play(s step) {
	client := p.stage.client
	switch {
	case s.Insert != "":
		p.insert(s)
	case s.InsertRows != "":
		p.insertRows(s)
	case s.Flush != "":
		p.start(s.Flush, &scriptedCall{}, func(ctx context.Context) (*Pending, error) { return nil, client.Flush(ctx) })
	case s.Close != "":
		p.start(s.Close, &scriptedCall{}, func(ctx context.Context) (*Pending, error) { return nil, client.Close(ctx) })
	case s.Cancel != "":
		p.calls[s.Cancel].cancel()
	case s.Accepted != "":
		await(p.t, p.calls[s.Accepted].running.accepted)
	case s.Waiting != "":
		if isClosed(p.calls[s.Waiting].running.ended) {
			p.t.Fatal("the call has ended")
		}
	case s.Outcome != "":
		p.wantOutcome(p.calls[s.Outcome], s)
	case s.Hello != nil:
		p.peer = p.stage.accept(s.Hello)
		if s.Hello["version"] != nil {
			p.hangUp()
		}
	case s.TurnAway != nil:
		p.stage.acceptWith(map[string]any{"type": "error", "error": s.TurnAway}).conn.Close()
	case s.Expect != "":
		p.wantCall(p.calls[s.Expect], s)
	case s.ExpectChunks != "":
		p.wantChunks(p.calls[s.ExpectChunks], s.Piece)
	case s.ExpectCancel != "":
		p.wantEqual(p.peer.expect(protocol.TypeCancel).ID, p.calls[s.ExpectCancel].pieces[s.Piece].id)
	case s.ExpectFlush:
		p.peer.expect(protocol.TypeFlush)
	case s.To != "":
		header := map[string]any{"type": "result", "id": p.calls[s.To].pieces[s.Piece].id}
		if s.Send["error"] != nil {
			header["type"] = "error"
		}
		maps.Copy(header, s.Send)
		p.peer.send(header)
	case s.Sidecar == "listen":
		p.stage.listen()
	case s.Sidecar == "mute":
		p.peer.muted.Store(true)
	case s.Sidecar == "exit":
		p.stage.listener.Close()
		p.hangUp()
	case s.Sidecar == "hangUp":
		p.hangUp()
	case s.Client == "disconnected":
		p.stage.awaitState(Disconnected)
	case s.Client == "quiet":
		p.wantQuiet()
	default:
		p.t.Fatal("no such step")
	}
}

func (p *player) hangUp() {
	p.peer.conn.Close()
	p.peer = nil
}

func (p *player) newCall(s step, body []byte) *scriptedCall {
	call := &scriptedCall{header: s.Options, timeout: time.Duration(s.TimeoutMs) * time.Millisecond, body: body, pieces: map[int]sentPiece{}}
	if s.KeyOf != "" {
		call.header.Key = p.calls[s.KeyOf].header.Key
	}
	return call
}

func (p *player) insert(s step) {
	size := cmp.Or(s.Bytes, 4)
	call := p.newCall(s, bytes.Repeat([]byte("0123456"), size/7+1)[:size])
	call.header.Type = protocol.TypeInsert
	call.header.Signal = Logs
	options := InsertOptions{
		Key: call.header.Key, Tenant: s.Options.Tenant, Constants: s.Options.Constants,
		SkipBadRows: s.Options.SkipBadRows, Ack: s.Options.Ack, Timeout: call.timeout, OnKeyReuse: s.Options.OnKeyReuse,
	}
	p.start(s.Insert, call, func(ctx context.Context) (*Pending, error) {
		return p.stage.client.Insert(ctx, Payload{Signal: Logs, Body: call.body}, options)
	})
}

func (p *player) insertRows(s step) {
	if s.Lines == nil {
		s.Lines = []any{"{}"}
	}
	var body []byte
	var values []json.RawMessage
	for _, line := range slices.Repeat(s.Lines, cmp.Or(s.Times, 1)) {
		if size, ok := line.(float64); ok {
			line = `{"a":"` + strings.Repeat("x", int(size)-9) + `"}`
		}
		body = fmt.Appendln(body, line)
		values = append(values, fmt.Append(nil, line))
	}
	rows := Lines(body)
	if s.Values {
		rows = Values(values)
	}
	call := p.newCall(s, body)
	call.header.Type = protocol.TypeInsertRows
	call.header.Table = "t"
	options := RowsOptions{
		Key: call.header.Key, Tenant: s.Options.Tenant, Columns: s.Options.Columns, Settings: s.Options.Settings,
		DedupToken: s.Options.DedupToken, SkipBadRows: s.Options.SkipBadRows, Ack: s.Options.Ack, Timeout: call.timeout, OnKeyReuse: s.Options.OnKeyReuse,
	}
	p.start(s.InsertRows, call, func(ctx context.Context) (*Pending, error) { return p.stage.client.InsertRows(ctx, "t", rows, options) })
}

func (p *player) start(name string, call *scriptedCall, run func(context.Context) (*Pending, error)) {
	ctx, cancel := context.WithCancel(p.t.Context())
	call.cancel = cancel
	call.started = time.Now()
	call.running = start(func() (*Pending, error) { return run(ctx) })
	p.calls[name] = call
}

func (p *player) wantOutcome(call *scriptedCall, s step) {
	if s.Error == nil {
		await(p.t, call.running.ended)
		p.wantEqual(call.running.err, nil)
		if s.Fallback {
			s.Receipt = fellBack
		}
		p.wantEqual(call.running.receipt, s.Receipt)
		return
	}
	got := call.running.wantCode(p.t, s.Error.Code)
	if got.Key == "" || got.Key != cmp.Or(call.header.Key, got.Key) || !strings.Contains(got.Error(), s.Error.Message) {
		p.t.Fatalf("got %#v", got)
	}
	p.wantEqual(&protocol.Error{
		Code: got.Code, Message: s.Error.Message, Retryable: got.Retryable(), Written: got.Written, Row: got.Row, ClickHouseCode: got.ClickHouseCode,
		EarlierStored: got.EarlierStored,
	}, s.Error)
}

func (p *player) wantCall(call *scriptedCall, s step) {
	got := p.peer.expect(call.header.Type)
	call.header.Key = cmp.Or(call.header.Key, got.Key)
	if got.Key == "" || (got.ResentAfterMs > 0) != s.Resent {
		p.t.Fatalf("got %+v", got.Header)
	}
	want := call.header
	want.ID = got.ID
	want.TimeoutMs = got.TimeoutMs
	want.ResentAfterMs = got.ResentAfterMs
	want.Size = *cmp.Or(s.Size, &got.Size)
	want.Piece = s.Piece
	want.Last = s.Last
	want.MadeUpKey = s.MadeUpKey
	if want.Ack == Stored {
		want.Ack = ""
	}
	p.wantEqual(got.Header, want)

	start := call.pieces[s.Piece-1].end
	piece := sentPiece{id: got.ID, start: start, end: start + got.Size, firstSeen: cmp.Or(call.pieces[s.Piece].firstSeen, time.Now())}
	call.pieces[s.Piece] = piece

	age := time.Since(call.started)
	timeout := cmp.Or(call.timeout, 30*time.Second)
	p.wantWithin("timeoutMs", got.TimeoutMs, timeout-age, timeout)
	if s.Resent {
		p.wantWithin("resentAfterMs", got.ResentAfterMs, p.peer.greeted.Sub(piece.firstSeen), age)
	}
	if s.Last || got.Type == protocol.TypeInsert {
		p.wantEqual(piece.end, len(call.body))
	}
	body := call.body[piece.start:piece.end]
	if s.Announced {
		body = nil
	}
	if !bytes.Equal(got.body, body) {
		p.t.Fatal("another body")
	}
}

func (p *player) wantChunks(call *scriptedCall, number int) {
	piece := call.pieces[number]
	var got []byte
	for len(got) < piece.end-piece.start {
		chunk := p.peer.expect(protocol.TypeChunk)
		p.wantEqual(chunk.ID, piece.id)
		got = append(got, chunk.body...)
	}
	if !bytes.Equal(got, call.body[piece.start:piece.end]) {
		p.t.Fatal("another body")
	}
}

func (p *player) wantQuiet() {
	// Each round trip gives a frame that is on its way the time to come.
	for range 5 {
		_ = p.stage.client.Ping(p.t.Context()) // a closed client makes none
	}
	if len(p.peer.frames) > 0 {
		p.t.Fatalf("the client sent %+v", (<-p.peer.frames).Header)
	}
}

// wantWithin checks that a time of the client's fits between moments seen here, give or take its rounding.
func (p *player) wantWithin(name string, ms int64, least, most time.Duration) {
	if ms < least.Milliseconds()-1 || ms > most.Milliseconds()+1 {
		p.t.Fatalf("%s is %d, and not from %s to %s", name, ms, least, most)
	}
}

func (p *player) wantEqual(got, want any) {
	p.t.Helper()
	if !reflect.DeepEqual(got, want) {
		p.t.Fatalf("got %#v, want %#v", got, want)
	}
}
