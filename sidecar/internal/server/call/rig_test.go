package call

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/config/limits"
	"outrigger/sidecar/internal/metrics"
	"outrigger/sidecar/internal/testkit/fakeserver"
	"outrigger/sidecar/internal/write"
	"outrigger/sidecar/internal/write/ledger"
	diskqueue "outrigger/sidecar/internal/write/queue"
)

// A rig is a dispatcher with all that is behind it, but for ClickHouse, on a virtual clock.
type rig struct {
	*Dispatcher
	t        *testing.T
	settings config.Config
	dir      string
	server   *fakeserver.Server
	log      *syncBuffer
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(text []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(text)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// withRig checks, after the test, that every call has ended and that all memory is free.
func withRig(t *testing.T, test func(*rig), changes ...func(*config.Config)) {
	t.Helper()
	settings := config.Default()
	settings.MemoryBytes = 64 << 20
	tenant := settings.Tenants[""]
	tenant.ClickHouse.URL = "clickhouse://fake:9000"
	settings.Tenants[""] = tenant
	for _, change := range changes {
		change(&settings)
	}
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, settings: settings, dir: t.TempDir(), server: &fakeserver.Server{}, log: &syncBuffer{}}
		r.start()
		defer func() {
			if left := r.stop(time.Hour); left != 0 || r.MemoryBytes() != 0 || r.options.Ledger.SpoolBytes() != 0 {
				t.Errorf("%d calls, %d bytes of memory and %d on disk are left", left, r.MemoryBytes(), r.options.Ledger.SpoolBytes())
			}
			if leaked := len(r.lines) + len(r.intakes) + len(r.keyWaiters); leaked != 0 {
				t.Errorf("%d lines and keys are left", leaked)
			}
		}()
		test(r)
	})
}

func (r *rig) start() {
	settings, log := r.settings, slog.New(slog.NewTextHandler(r.log, nil))
	keyBytes, queuedCalls := KeyLimits(settings.MemoryBytes)
	queued, err := diskqueue.Open(diskqueue.Options{Dir: r.dir, MaxBytes: int64(settings.MaxSpoolBytes) / 4 * 3, MaxCalls: queuedCalls, Log: log})
	if err != nil {
		r.t.Fatal(err)
	}
	state, recovered, err := ledger.Open(ledger.Options{
		Dir: r.dir, KeyWindow: time.Hour, MaxKeys: settings.MaxKeys, MaxMemoryBytes: keyBytes, MaxSpoolBytes: settings.MaxSpoolBytes, Queue: queued, Log: log,
	})
	if err != nil {
		r.t.Fatal(err)
	}
	recorder := metrics.New(func() metrics.Gauges { return metrics.Gauges{} }, "test")
	writer := write.New(write.Options{
		Connect:  func(clickhouse.Options) (write.Server, error) { return r.server, nil },
		RetryFor: settings.RetryFor, Ledger: state, Metrics: recorder, Log: log,
	})
	r.Dispatcher = NewDispatcher(Options{
		Config: settings, Sizing: limits.Sizing{Threads: 2, MemoryBytes: settings.MemoryBytes},
		Writer: writer, Ledger: state, Queue: queued, Metrics: recorder, Log: log,
	}, recovered)
}

func (r *rig) stop(grace time.Duration) (left int) {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	left = r.Close(ctx)
	if err := errors.Join(r.options.Queue.Close(), r.options.Ledger.Close()); err != nil {
		r.t.Error(err)
	}
	return left
}

// A host is one connection. It answers each ready frame, as a client does.
type host struct {
	*Session
	t *testing.T
	// reading stands for the one goroutine that reads the socket.
	reading sync.Mutex

	mu    sync.Mutex
	calls map[uint32]*hostCall
	// silent hosts send no body when they are asked for one.
	silent bool
}

type hostCall struct {
	t    *testing.T
	id   uint32
	body []byte
	// frames are the types of those before the answer.
	frames []protocol.Type
	answer *protocol.Header
	done   chan struct{}
	took   time.Duration
	began  time.Time
}

func (r *rig) connect() *host {
	h := &host{t: r.t, calls: map[uint32]*hostCall{}}
	h.Session = r.Open(h)
	return h
}

func (h *host) Send(header *protocol.Header) {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := h.calls[header.ID]
	switch {
	case c.answer != nil:
		h.t.Errorf("call %d got %s after its answer", c.id, header.Type)
	case header.Type == protocol.TypeResult || header.Type == protocol.TypeError:
		c.answer, c.took = header, time.Since(c.began)
		close(c.done)
	default:
		c.frames = append(c.frames, header.Type)
	}
	if header.Type == protocol.TypeReady && !h.silent {
		go h.sendChunks(c)
	}
}

func (h *host) SendBody(header *protocol.Header, _ [][]byte, sent func()) {
	h.Send(header)
	go sent()
}

func (h *host) sendChunks(c *hostCall) {
	for chunk := range slices.Chunk(c.body, protocol.MaxChunkBytes) {
		h.frame(h.Chunk, protocol.Header{Type: protocol.TypeChunk, ID: c.id}, chunk)
	}
}

func (h *host) frame(take func(*protocol.Frame, func([]byte) error) error, header protocol.Header, body []byte) {
	h.reading.Lock()
	defer h.reading.Unlock()
	err := take(&protocol.Frame{Header: header, BodyBytes: len(body)}, func(into []byte) error {
		copy(into, body)
		return nil
	})
	if err != nil {
		h.t.Error(err)
	}
}

func (h *host) newCall(body []byte) *hostCall {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := &hostCall{t: h.t, id: uint32(len(h.calls) + 1), body: body, done: make(chan struct{}), began: time.Now()}
	h.calls[c.id] = c
	return c
}

// begin sends a call, with its body if that fits the frame.
func (h *host) begin(header protocol.Header, body []byte) *hostCall {
	c := h.newCall(body)
	header.ID, header.Size = c.id, len(body)
	if len(body) > protocol.MaxChunkBytes {
		body = nil
	}
	h.frame(h.Begin, header, body)
	return c
}

// rows sends lines to the table t, as a call of one piece unless an option says otherwise.
func (h *host) rows(key string, lines []string, options ...func(*protocol.Header)) *hostCall {
	header := protocol.Header{Type: protocol.TypeInsertRows, Table: "t", Key: key, Last: true}
	for _, option := range options {
		option(&header)
	}
	return h.begin(header, []byte(strings.Join(lines, "\n")))
}

func piece(number int) func(*protocol.Header) {
	return func(h *protocol.Header) { h.Piece, h.Last = number, false }
}

func timeout(d time.Duration) func(*protocol.Header) {
	return func(h *protocol.Header) { h.TimeoutMs = d.Milliseconds() }
}

func table(name string) func(*protocol.Header) { return func(h *protocol.Header) { h.Table = name } }

func skipBadRows(h *protocol.Header) { h.SkipBadRows = true }

// numbers returns rows that count from first. About a thousand fill a batch.
func numbers(first, count int) (lines []string) {
	for n := first; n < first+count; n++ {
		lines = append(lines, fmt.Sprintf(`{"n":%d}`, n))
	}
	return lines
}

func (c *hostCall) wantRows(count int) *protocol.Receipt {
	c.t.Helper()
	<-c.done
	if c.answer.Receipt == nil || c.answer.Receipt.Rows != count || c.answer.Receipt.MaybeDuplicated {
		c.t.Fatalf("call %d got %+v and %+v, want a receipt for %d rows", c.id, c.answer.Receipt, c.answer.Error, count)
	}
	return c.answer.Receipt
}

func (c *hostCall) wantError(code protocol.Code, words string) protocol.Error {
	c.t.Helper()
	<-c.done
	err := c.answer.Error
	if err == nil || err.Code != code || !strings.Contains(err.Message, words) || err.Retryable != code.Retryable() {
		c.t.Fatalf("call %d got %+v and %#v, want %s with %q", c.id, c.answer.Receipt, err, code, words)
	}
	return *err
}

func (c *hostCall) wantFrames(want ...protocol.Type) {
	c.t.Helper()
	<-c.done
	if !slices.Equal(c.frames, want) {
		c.t.Fatalf("call %d got %v before its answer, want %v", c.id, c.frames, want)
	}
}

func (r *rig) wantStored(want []string) {
	r.t.Helper()
	if got := r.server.Lines("t"); !slices.Equal(got, want) {
		r.t.Fatalf("%d rows, want %d in their order; they begin %.200s", len(got), len(want), fmt.Sprint(got))
	}
}

// downFor has the server refuse connections for so long.
func (r *rig) downFor(outage time.Duration) {
	up := time.Now().Add(outage)
	r.server.OnInsert = func(_ context.Context, insert fakeserver.Insert) error {
		if time.Now().Before(up) {
			return fakeserver.ErrDown
		}
		insert.Commit()
		return nil
	}
}

const badRow = `{"bad":1}`

// refuseBadRows has the server refuse badRow, and say which row that was or not.
func refuseBadRows(sayWhich bool) func(context.Context, fakeserver.Insert) error {
	return func(_ context.Context, insert fakeserver.Insert) error {
		row := slices.Index(insert.Lines, badRow) + 1
		switch {
		case row == 0:
			insert.Commit()
			return nil
		case sayWhich:
			return fakeserver.BadRow(row)
		}
		return fakeserver.BadRow(0)
	}
}
