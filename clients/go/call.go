package outrigger

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"outrigger/protocol"
)

// A call is one request on the wire. Its fields belong to Client.mu until done is closed. The
// methods in this file need that lock.
type call struct {
	header protocol.Header
	body   []byte
	// pending is set for a handoff, which is one piece of an insert.
	pending *Pending
	// firstRow counts the rows of earlier pieces.
	firstRow    int
	isLast      bool
	mayFallBack bool
	isProbe     bool

	sequence uint64
	deadline time.Time
	timer    *time.Timer
	// firstSent is zero if no sidecar can have taken the call.
	firstSent time.Time
	// resent means that an earlier connection ended without a verdict on it.
	resent bool
	// interruption is set when the caller's context ended before acceptance.
	interruption *Error
	// unsent is what is left of the body since the last ready.
	unsent []byte

	// accepted is closed on acceptance, or else with done.
	accepted, done chan struct{}
	receipt        *protocol.Receipt
	stats          *Stats
	err            *Error
	// diverted means that the call failed in a way that lets the fallback run.
	diverted bool
}

func newCall(header protocol.Header, body []byte) *call {
	header.Size = len(body)
	return &call{header: header, body: body, accepted: make(chan struct{}), done: make(chan struct{})}
}

func isClosed(signal chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func (call *call) accept() {
	if !isClosed(call.accepted) {
		close(call.accepted)
	}
}

// submit queues a call, or ends it at once. A timeout of 0 is the client's.
func (c *Client) submit(call *call, timeout time.Duration) {
	if c.closing && (call.header.Type != protocol.TypeFlush || c.life.Err() != nil) {
		c.settle(call, errClosed())
		return
	}
	now := time.Now()
	if c.mayDivert(call) {
		var admitted bool
		if admitted, call.isProbe = c.breaker.admit(now); !admitted || c.outOfReach {
			c.divert(call, &Error{Code: Unavailable, Message: "the sidecar is out of reach"})
			return
		}
	}
	timeout = cmp.Or(timeout, c.options.Timeout)
	call.header.ID = c.nextID()
	call.sequence, call.deadline = c.count, now.Add(timeout)
	call.timer = time.AfterFunc(timeout, func() { c.expire(call, timeout) })
	c.calls[call.header.ID] = call
	c.queue = append(c.queue, call)
	if c.link != nil {
		c.link.wakeWriter()
	} else if !c.dialing {
		c.dialing = true
		c.workers.Go(c.stayConnected)
	}
}

func (c *Client) nextID() uint32 {
	c.count++
	return uint32((c.count-1)%math.MaxUint32) + 1
}

// mayDivert reports whether the call has a fallback and no sidecar can have taken its key.
func (c *Client) mayDivert(call *call) bool {
	return call.mayFallBack && call.firstSent.IsZero() && !c.taken.has(call.pending.name)
}

func (c *Client) divert(call *call, why *Error) {
	call.diverted = call.mayFallBack && !isClosed(call.accepted)
	c.settle(call, why)
}

// expire ends a call whose time is up. It takes the lock itself.
func (c *Client) expire(call *call, timeout time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if isClosed(call.done) {
		return
	}
	why := &Error{Code: Timeout, Message: fmt.Sprintf("no answer from the sidecar at %s within %s", c.options.Socket, timeout)}
	c.giveUp(call, cmp.Or(c.fault, why))
}

// giveUp ends a call that has no verdict from the sidecar.
func (c *Client) giveUp(call *call, why *Error) {
	if isClosed(call.done) {
		return
	}
	if call.pending != nil && !call.firstSent.IsZero() {
		why = why.inDoubt("the sidecar may still write the rows")
		c.withdraw(call)
	}
	c.settle(call, why)
}

// withdraw asks the sidecar to drop a call that it has not accepted.
func (c *Client) withdraw(call *call) {
	if c.link != nil && c.link.inFlight[call.header.ID] && !isClosed(call.accepted) {
		c.link.notify(protocol.TypeCancel, call.header.ID)
	}
}

// settle ends a call, unless it has ended. From then on its body is the caller's again.
func (c *Client) settle(call *call, err *Error) {
	if isClosed(call.done) {
		return
	}
	if call.timer != nil {
		call.timer.Stop()
		delete(c.calls, call.header.ID)
	}
	call.err, call.body, call.unsent = err, nil, nil
	if call.pending != nil {
		call.pending.collect(call)
	}
	close(call.done)
	call.accept()
}
