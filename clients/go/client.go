// Package outrigger hands OTLP payloads and JSON rows to the Outrigger sidecar, which batches them
// into ClickHouse. An insert call returns once the sidecar has room for it; its receipt comes
// later, when ClickHouse holds the rows or, if the call asks for that, when they are queued on disk.
package outrigger

import (
	"cmp"
	"context"
	"os"
	"strings"
	"sync"
	"time"

	"outrigger/protocol"
)

// Options configure a Client. The zero value works.
type Options struct {
	// Socket defaults to $OUTRIGGER_SOCKET, and then to /run/outrigger/outrigger.sock.
	Socket string
	// Timeout bounds each call, or each piece of long rows, from its start to its receipt. It defaults to 30 s.
	Timeout  time.Duration
	Fallback Fallback
	Breaker  Breaker
	// OnState hears of each change of state, with the cause if it is a fault. No reply is read while
	// it runs, so it must not wait for a call.
	OnState func(state State, cause error)
}

// Fallback holds the host's own inserts. One runs, in the caller's goroutine, when the sidecar is
// off or out of reach and surely has not taken the call. It never runs because the sidecar is
// busy or ClickHouse is down.
type Fallback struct {
	Insert     func(ctx context.Context, payload Payload, options InsertOptions) (Receipt, error)
	InsertRows func(ctx context.Context, table string, rows Rows, options RowsOptions) (Receipt, error)
}

// A State is something that the client has learnt about the sidecar.
type State string

// The states.
const (
	// Connected means that the sidecar takes work.
	Connected State = "connected"
	// SwitchedOff means that the sidecar answers, but takes no new work.
	SwitchedOff State = "disabled"
	// Disconnected means that a connection was lost or could not be made.
	Disconnected State = "disconnected"
	// BreakerOpen means that calls go straight to their fallback for a while.
	BreakerOpen State = "breaker_open"
	// BreakerClosed means that the sidecar has answered the breaker's probe.
	BreakerClosed State = "breaker_closed"
)

// Stats is the sidecar's state. Its counters run from its start.
type Stats = protocol.Stats

// A Client is one connection to the sidecar, made on first use and made again when it is lost.
// It is safe for concurrent use.
type Client struct {
	options  Options
	disabled killSwitch
	// life ends when Close has settled every call.
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	mu    sync.Mutex
	calls map[uint32]*call // every call that has not ended
	queue []*call          // those not yet sent on the current connection, oldest first
	count uint64           // of calls ever made
	link  *link            // nil while there is no connection
	// dialing is true while a goroutine runs stayConnected.
	dialing bool
	// fault is why the last connection ended or failed. It is nil while there is one.
	fault *Error
	// outOfReach is true between a failed attempt to connect and the next one.
	outOfReach bool
	breaker    breaker
	keys       keyMemory
	closing    bool
}

// New returns a Client. It reads OUTRIGGER_DISABLED now, and connects at the first call.
func New(options Options) *Client {
	options.Socket = cmp.Or(options.Socket, strings.TrimSpace(os.Getenv("OUTRIGGER_SOCKET")), protocol.DefaultSocket)
	options.Timeout = cmp.Or(options.Timeout, 30*time.Second)
	c := &Client{
		options:  options,
		disabled: parseKillSwitch(os.Getenv("OUTRIGGER_DISABLED")),
		calls:    map[uint32]*call{},
		breaker:  newBreaker(options.Breaker),
		keys:     keyMemory{open: map[keyName][]*Pending{}},
	}
	c.life, c.end = context.WithCancel(context.Background())
	return c
}

// Ping returns nil if the sidecar answers. It fails at once if the sidecar is out of reach.
func (c *Client) Ping(ctx context.Context) error {
	_, err := c.ask(ctx, protocol.Header{Type: protocol.TypePing})
	return err
}

// Stats returns the sidecar's counters. It fails at once if the sidecar is out of reach.
func (c *Client) Stats(ctx context.Context) (*Stats, error) {
	call, err := c.ask(ctx, protocol.Header{Type: protocol.TypeStats})
	if err != nil {
		return nil, err
	}
	return cmp.Or(call.stats, &Stats{}), nil
}

func (c *Client) ask(ctx context.Context, question protocol.Header) (*call, error) {
	if c.disabled.covers(question.Type) {
		return nil, errKillSwitch()
	}
	call := newCall(question, nil)
	c.mu.Lock()
	c.submit(call, 0)
	c.mu.Unlock()
	select {
	case <-call.done:
	case <-ctx.Done():
		c.mu.Lock()
		c.giveUp(call, interrupted(ctx))
		c.mu.Unlock()
	}
	if call.err != nil {
		return nil, call.err
	}
	return call, nil
}

// Flush makes the sidecar write this client's rows now, and waits until every insert accepted so far
// has ended. Their failures go to their own Wait; Flush fails only if ctx ends first. A queued call
// has ended with its receipt, so Flush does not wait for the sidecar's queue to drain.
func (c *Client) Flush(ctx context.Context) error {
	return c.flush(ctx, func(*Pending) bool { return true })
}

// flush waits for some inserts alone.
func (c *Client) flush(ctx context.Context, waitsFor func(*Pending) bool) error {
	c.mu.Lock()
	var earlier []chan struct{}
	for _, call := range c.calls {
		if call.pending != nil && waitsFor(call.pending) {
			call.wantsFlush = true
			earlier = append(earlier, call.done)
		}
	}
	if len(earlier) > 0 && c.link != nil {
		c.link.flushDue = true
		c.link.wakeWriter()
	}
	c.mu.Unlock()

	for _, done := range earlier {
		select {
		case <-done:
		case <-ctx.Done():
			return &Error{Code: UnknownOutcome, Message: "some inserts have no verdict yet: " + context.Cause(ctx).Error(), cause: ctx.Err()}
		}
	}
	return nil
}

// Close refuses new calls, flushes, and disconnects. If ctx ends first, the calls that are left
// fail, with UnknownOutcome if the sidecar may have taken them.
func (c *Client) Close(ctx context.Context) error {
	c.mu.Lock()
	c.closing = true
	c.mu.Unlock()
	err := c.Flush(ctx)

	c.mu.Lock()
	for _, call := range c.calls {
		c.giveUp(call, errClosed())
	}
	c.end()
	c.mu.Unlock()
	c.workers.Wait()
	return err
}
