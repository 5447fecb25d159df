package outrigger

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"outrigger/protocol"
)

// These tests play the sidecar's side of a real socket, frame by frame, to reach moments that a
// real sidecar passes too quickly. The command's tests run the client against the real one.

const patience = 10 * time.Second

type stage struct {
	t        *testing.T
	client   *Client
	socket   string
	listener *net.UnixListener
	states   chan State
	// ignoresFlush hides the client's flushes from expect.
	ignoresFlush bool
}

// fellBack is the receipt of the tests' fallbacks.
var fellBack = Receipt{Rows: -1}

func insertFallback(context.Context, Payload, InsertOptions) (Receipt, error) { return fellBack, nil }

// newStage returns a client, and a socket that does not exist yet.
func newStage(t *testing.T, options Options) *stage {
	dir, err := os.MkdirTemp("", "outrigger") // t.TempDir can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	s := &stage{t: t, socket: filepath.Join(dir, "s"), states: make(chan State, 100)}
	options.Socket = s.socket
	options.OnState = func(state State, _ error) { s.states <- state }
	s.client = New(options)
	t.Cleanup(func() {
		_ = s.client.Close(t.Context()) // that context has ended, so nothing is waited for
		_ = os.RemoveAll(dir)
	})
	return s
}

func (s *stage) listen() *stage {
	var err error
	if s.listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: s.socket}); err != nil {
		s.t.Fatal(err)
	}
	listener := s.listener
	s.t.Cleanup(func() { listener.Close() })
	_ = listener.SetDeadline(time.Now().Add(patience))
	return s
}

func (s *stage) awaitState(want State) {
	s.t.Helper()
	for {
		if await(s.t, s.states) == want {
			return
		}
	}
}

// A sidecar is the far end of one connection. It answers pings by itself, unless it is muted.
type sidecar struct {
	t       *testing.T
	conn    net.Conn
	frames  chan frame
	muted   atomic.Bool
	greeted time.Time
}

type frame struct {
	protocol.Header
	body    []byte
	unknown error
}

func (s *stage) acceptWith(greeting map[string]any) *sidecar {
	s.t.Helper()
	conn, err := s.listener.Accept()
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { conn.Close() })
	peer := &sidecar{t: s.t, conn: conn, frames: make(chan frame, 100)}
	go peer.read(s.ignoresFlush)
	if hello := peer.expect(protocol.TypeHello).Hello; hello == nil || hello.Version != 1 {
		s.t.Fatalf("the client's hello is %+v", hello)
	}
	peer.greeted = time.Now()
	peer.send(greeting)
	return peer
}

func (s *stage) accept(changes map[string]any) *sidecar {
	s.t.Helper()
	hello := map[string]any{"version": 1, "features": []string{"insert", "insertRows", "last"}, "maxCalls": 100, "maxPayloadBytes": 64 << 20}
	maps.Copy(hello, changes)
	return s.acceptWith(map[string]any{"type": "hello", "hello": hello})
}

func (p *sidecar) read(ignoresFlush bool) {
	reader := protocol.NewReader(p.conn, 4096)
	for {
		next, err := reader.Next()
		body := make([]byte, next.BodyBytes)
		if err != nil || reader.Body(body) != nil {
			return
		}
		switch {
		case next.Type == protocol.TypePing && !p.muted.Load():
			_ = p.write(protocol.Header{Type: protocol.TypeResult, ID: next.ID}) // the test may have hung up
		case next.Type == protocol.TypePing:
		case next.Type == protocol.TypeFlush && ignoresFlush:
		default:
			p.frames <- frame{Header: next.Header, body: body, unknown: next.Unknown}
		}
	}
}

func (p *sidecar) expect(want protocol.Type) frame {
	p.t.Helper()
	next := await(p.t, p.frames)
	if next.unknown != nil || next.Type != want {
		p.t.Fatalf("got %+v and %v, want %s", next.Header, next.unknown, want)
	}
	return next
}

// write sends a frame whose header is a protocol.Header or any map.
func (p *sidecar) write(header any) error {
	encoded, err := msgpack.Marshal(header)
	if err != nil {
		return err
	}
	prefix := binary.LittleEndian.AppendUint64(nil, uint64(len(encoded)))
	_, err = p.conn.Write(append(prefix, encoded...))
	return err
}

func (p *sidecar) send(header any) {
	p.t.Helper()
	if err := p.write(header); err != nil {
		p.t.Fatal(err)
	}
}

func (p *sidecar) tell(call frame, what protocol.Type) {
	p.send(protocol.Header{Type: what, ID: call.ID})
}

func (p *sidecar) store(call frame, receipt Receipt) {
	p.send(protocol.Header{Type: protocol.TypeResult, ID: call.ID, Receipt: &receipt})
}

func (p *sidecar) refuse(call frame, err protocol.Error) {
	p.send(protocol.Header{Type: protocol.TypeError, ID: call.ID, Error: &err})
}

// A running call reports its acceptance and its end.
type running struct {
	accepted chan *Pending
	ended    chan struct{}
	receipt  Receipt
	err      error
}

func start(call func() (*Pending, error)) *running {
	r := &running{accepted: make(chan *Pending, 1), ended: make(chan struct{})}
	go func() {
		defer close(r.ended)
		var pending *Pending
		pending, r.err = call()
		if pending != nil {
			r.accepted <- pending
			r.receipt, r.err = pending.Wait(context.Background())
		}
	}()
	return r
}

func (s *stage) insert(options InsertOptions) *running {
	return start(func() (*Pending, error) {
		return s.client.Insert(context.Background(), Payload{Signal: Logs, Body: []byte("body")}, options)
	})
}

func (s *stage) insertRows(ctx context.Context, rows Rows, options RowsOptions) *running {
	return start(func() (*Pending, error) { return s.client.InsertRows(ctx, "events", rows, options) })
}

func (r *running) wantRows(t *testing.T, rows int) {
	t.Helper()
	if await(t, r.ended); r.err != nil || r.receipt.Rows != rows {
		t.Fatalf("got %+v and %v, want %d rows", r.receipt, r.err, rows)
	}
}

func (r *running) wantFallback(t *testing.T) {
	t.Helper()
	r.wantRows(t, fellBack.Rows)
}

func (r *running) wantCode(t *testing.T, code Code) Error {
	t.Helper()
	await(t, r.ended)
	failure, ok := errors.AsType[*Error](r.err)
	if !ok || failure.Code != code {
		t.Fatalf("got %+v and %v, want %s", r.receipt, r.err, code)
	}
	return *failure
}

func await[T any](t *testing.T, events chan T) T {
	t.Helper()
	select {
	case event := <-events:
		return event
	case <-time.After(patience):
		t.Fatal("nothing happened")
		panic("unreachable")
	}
}
