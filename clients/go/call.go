package outrigger

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"outrigger/protocol"
)

// A call is one request on the wire: a question, an insert, or one piece of long rows. Its fields
// belong to Client.mu until done is closed. The methods in this file need that lock.
type call struct {
	header protocol.Header
	body   []byte
	// pending is the insert that the call belongs to. A question has none.
	pending *Pending
	// firstRow counts the rows of earlier pieces.
	firstRow    int
	isLast      bool
	mayFallBack bool
	isProbe     bool
	// wantsFlush has a flush follow the call, whenever it is sent.
	wantsFlush bool

	sequence uint64
	deadline time.Time
	timer    *time.Timer
	// unsent is what is left of the body since the last ready.
	unsent []byte
	// delivered means that the whole body went out on this connection, and firstDelivered when it first did on any.
	delivered      bool
	firstDelivered time.Time
	// takenEarlier means that an earlier connection delivered the call, and ended without a verdict on it.
	takenEarlier bool
	accepted     bool
	withdrawn    bool
	// abandoned is set when the caller's context has ended or an earlier piece has failed. The call
	// is then never sent again, and ends with this error if it gets no verdict.
	abandoned *Error

	// answered is closed on acceptance, or else with done.
	answered chan struct{}
	done     chan struct{}
	receipt  *protocol.Receipt
	// whole means that the receipt is that of an earlier call with other bytes, and stands for every piece.
	whole   bool
	stats   *Stats
	refused []protocol.RefusedCall
	err     *Error
	// diverted means that the call failed in a way that lets the fallback run.
	diverted bool
}

func newCall(header protocol.Header, body []byte) *call {
	header.Size = len(body)
	return &call{header: header, body: body, answered: make(chan struct{}), done: make(chan struct{})}
}

func isClosed(signal chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// mayBeTaken reports whether a sidecar may hold the call's rows.
func (call *call) mayBeTaken() bool {
	return call.pending != nil && (call.delivered || call.takenEarlier)
}

func (call *call) markDelivered(now time.Time) {
	call.delivered = true
	if call.firstDelivered.IsZero() {
		call.firstDelivered = now
	}
}

func (call *call) markAnswered() {
	if !isClosed(call.answered) {
		close(call.answered)
	}
}

// submit queues a call, or ends it at once. A timeout of 0 is the client's.
func (c *Client) submit(call *call, timeout time.Duration) {
	if c.closing {
		c.settle(call, errClosed())
		return
	}
	now := time.Now()
	if c.mayDivert(call) {
		admitted, isProbe := c.breaker.admit(now)
		if !admitted || c.outOfReach {
			c.divert(call, &Error{Code: Unavailable, Message: "the sidecar is out of reach"})
			return
		}
		call.isProbe = isProbe
	}
	timeout = cmp.Or(timeout, c.options.Timeout)
	call.header.ID = c.nextID()
	call.sequence = c.count
	call.deadline = now.Add(timeout)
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
	return call.mayFallBack && !call.mayBeTaken() && !c.keys.mayBeKnown(call.pending)
}

// divert ends a call that no sidecar holds. An accepted one has gone back to its caller, so it is
// too late for the fallback.
func (c *Client) divert(call *call, why *Error) {
	call.diverted = call.mayFallBack && !call.accepted
	c.settle(call, why)
}

// expire ends a call whose time is up. It takes the lock itself.
func (c *Client) expire(call *call, timeout time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if isClosed(call.done) {
		return
	}
	why := c.fault
	if why == nil {
		why = &Error{Code: Timeout, Message: fmt.Sprintf("no answer from the sidecar at %s within %s", c.options.Socket, timeout)}
	}
	if c.link == nil && why.Code != Busy && c.mayDivert(call) {
		c.divert(call, why)
		return
	}
	c.giveUp(call, why)
}

// giveUp ends a call that has no verdict from the sidecar.
func (c *Client) giveUp(call *call, why *Error) {
	if isClosed(call.done) {
		return
	}
	if call.mayBeTaken() {
		why = why.inDoubt("the sidecar may still write the rows")
	}
	if call.mayHaveActed() {
		why = &Error{Code: UnknownOutcome, Message: why.Message + "; the sidecar may have acted, so list the refused calls again", cause: why.cause}
	}
	c.withdraw(call)
	c.settle(call, why)
}

// abandon sends a call no more. One that is with the sidecar may still get its verdict, on this connection.
func (c *Client) abandon(call *call, why *Error) {
	call.abandoned = cmp.Or(call.abandoned, why)
	if !c.isInFlight(call) {
		c.giveUp(call, why)
	}
}

func (c *Client) isInFlight(call *call) bool {
	return c.link != nil && c.link.inFlight[call.header.ID]
}

// withdraw asks the sidecar, once, to drop an insert that it has not accepted.
func (c *Client) withdraw(call *call) {
	if call.pending != nil && c.isInFlight(call) && !call.accepted && !call.withdrawn {
		call.withdrawn = true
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
	call.err = err
	call.body = nil
	call.unsent = nil
	if call.pending != nil {
		call.pending.collect(call)
	}
	close(call.done)
	call.markAnswered()
}
