package outrigger

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"outrigger/protocol"
)

// These tests play the sidecar's side of a real socket, frame by frame, to reach moments that a
// real sidecar passes too quickly. The command's tests run the client against the real one.

const patience = 10 * time.Second

type stage struct {
	t         *testing.T
	client    *Client
	socket    string
	listener  *net.UnixListener
	fallbacks atomic.Int32
	states    chan State
}

// newStage returns a client with a fallback for Insert alone, and a socket that does not exist yet.
func newStage(t *testing.T, options Options) *stage {
	dir, err := os.MkdirTemp("", "outrigger") // t.TempDir can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	s := &stage{t: t, socket: filepath.Join(dir, "s"), states: make(chan State, 100)}
	options.Socket = s.socket
	options.OnState = func(state State, _ error) { s.states <- state }
	options.Fallback.Insert = func(context.Context, Payload, InsertOptions) (Receipt, error) {
		s.fallbacks.Add(1)
		return Receipt{Rows: -1}, nil
	}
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

type sidecar struct {
	t *testing.T
	net.Conn
	reader *protocol.Reader
}

func (s *stage) acceptWith(greeting protocol.Header) *sidecar {
	s.t.Helper()
	conn, err := s.listener.Accept()
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	peer := &sidecar{s.t, conn, protocol.NewReader(conn, 4096)}
	peer.expect(protocol.TypeHello)
	peer.send(greeting)
	return peer
}

func (s *stage) accept(changes ...func(*protocol.Hello)) *sidecar {
	s.t.Helper()
	hello := &protocol.Hello{Version: 1, Features: []string{"insert", "insertRows"}, MaxCalls: 100, MaxPayloadBytes: 2 << 20}
	for _, change := range changes {
		change(hello)
	}
	return s.acceptWith(protocol.Header{Type: protocol.TypeHello, Hello: hello})
}

type frame struct {
	protocol.Header
	body []byte
}

func (p *sidecar) expect(want protocol.Type) frame {
	p.t.Helper()
	next, err := p.reader.Next()
	body := make([]byte, next.BodyBytes)
	if err = errors.Join(err, next.Unknown); err == nil {
		err = p.reader.Body(body)
	}
	if err == nil && next.Type == protocol.TypePing && want != protocol.TypePing {
		p.tell(frame{Header: next.Header}, protocol.TypeResult)
		return p.expect(want)
	}
	if err != nil || next.Type != want {
		p.t.Fatalf("got %q and %v, want %s", next.Type, err, want)
	}
	return frame{next.Header, body}
}

func (p *sidecar) send(header protocol.Header) {
	p.t.Helper()
	encoded, err := protocol.AppendHeader(nil, &header, 0)
	if err == nil {
		_, err = p.Write(encoded)
	}
	if err != nil {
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
		if pending, r.err = call(); r.err == nil {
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
	r.wantRows(t, -1)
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
