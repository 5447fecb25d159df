package outrigger

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"outrigger/protocol"
)

const (
	readBufferBytes = 32 << 10
	// mergedBytes is how much the writer gathers for one system call.
	mergedBytes = 128 << 10
	watchEvery  = time.Second
)

// A link is one connection. Client.mu guards the fields below wake.
type link struct {
	conn   net.Conn
	reader *protocol.Reader
	hello  protocol.Hello
	wake   chan struct{}

	// inFlight holds the ids that the sidecar has yet to answer, whether or not anybody still waits.
	inFlight map[uint32]bool
	// notices are encoded frames that pass every queued call.
	notices []byte
	// uploads are the calls with chunks to send, which take turns.
	uploads []*call
	// heard means that a frame has come since watch last ran, and suspected that its ping is out.
	watched, heard, suspected bool
}

func newLink(conn net.Conn) *link {
	return &link{conn: conn, reader: protocol.NewReader(conn, readBufferBytes), wake: make(chan struct{}, 1), inFlight: map[uint32]bool{}}
}

func (l *link) wakeWriter() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *link) notify(what protocol.Type, id uint32) {
	l.notices, _ = protocol.AppendHeader(l.notices, &protocol.Header{Type: what, ID: id}, 0) // too short to fail
	l.wakeWriter()
}

// watch tells a hung sidecar from a slow ClickHouse. It runs every watchEvery while calls are in
// flight, and after a silence sends a ping: the connection then ends unless a frame comes soon.
func (c *Client) watch(l *link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l.watched = c.link == l && len(l.inFlight) > 0; !l.watched {
		return
	}
	if !l.heard && !l.suspected {
		l.suspected = true
		_ = l.conn.SetReadDeadline(time.Now().Add(answerTimeout))
		l.notify(protocol.TypePing, c.nextID())
	}
	l.heard = false
	time.AfterFunc(watchEvery, func() { c.watch(l) })
}

// serve reads replies until the connection ends, and returns why it did.
func (c *Client) serve(l *link) *Error {
	c.mu.Lock()
	c.link, c.fault = l, nil
	c.mu.Unlock()

	alive, hangUp := context.WithCancel(c.life)
	var writer sync.WaitGroup
	defer writer.Wait()
	defer hangUp()
	context.AfterFunc(alive, func() { l.conn.Close() })
	writer.Go(func() { c.write(alive, l) })

	if l.hello.Disabled {
		c.announce(SwitchedOff, nil)
	} else {
		c.announce(Connected, nil)
	}
	for {
		frame, err := l.reader.Next()
		if err != nil {
			return c.unreachable(err)
		}
		if frame.Type == protocol.TypeError && frame.ID == 0 {
			return &Error{Code: Unavailable, Message: "the sidecar closed the connection: " + fromSidecar(frame.Error).Message}
		}
		if healed := c.receive(l, &frame.Header); healed {
			c.announce(BreakerClosed, nil)
		}
	}
}

// receive acts on one frame, and reports whether it closed the breaker.
func (c *Client) receive(l *link, reply *protocol.Header) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l.heard = true; l.suspected {
		l.suspected = false
		_ = l.conn.SetReadDeadline(time.Time{})
	}
	if reply.Type == protocol.TypeResult || reply.Type == protocol.TypeError {
		delete(l.inFlight, reply.ID)
		if len(c.queue) > 0 {
			l.wakeWriter()
		}
	}
	call := c.calls[reply.ID]
	if call == nil {
		return false
	}
	switch reply.Type {
	case protocol.TypeReady:
		if len(call.unsent) == 0 {
			l.uploads = append(l.uploads, call)
		}
		call.unsent = call.body
		l.wakeWriter()
	case protocol.TypeAccepted:
		call.accept()
	case protocol.TypeResult:
		call.receipt, call.stats = reply.Receipt, reply.Stats
		if call.pending != nil && !call.pending.ownKey {
			c.taken.add(call.pending.name) // a redelivery during an outage must not write the rows again
		}
		c.settle(call, nil)
	case protocol.TypeError:
		c.refuse(call, fromSidecar(reply.Error))
	}
	return call.isProbe && c.breaker.heal()
}

// refuse acts on the sidecar's error for a call.
func (c *Client) refuse(call *call, err *Error) {
	if call.pending == nil {
		c.settle(call, err)
		return
	}
	if err.Code == Closed && call.interruption == nil {
		// The sidecar is about to exit. The handoff waits for that, and then fares like any other.
		if call.unsent = nil; !call.resent && !isClosed(call.accepted) {
			call.firstSent = time.Time{}
		}
		return
	}
	if err.Code == Closed {
		err = call.interruption
	}
	// A sidecar that is switched off does not know this piece. That says nothing of further
	// pieces, which an earlier call may have stored.
	switch isWhole := call.header.Piece == 0 && call.isLast; {
	case err.Code == Disabled && (isWhole || !call.pending.knownKey):
		call.pending.knownKey = false
		c.divert(call, err)
	case call.resent:
		c.settle(call, err.inDoubt("an earlier connection may have delivered the rows"))
	default:
		c.settle(call, err)
	}
}

// write sends whatever is queued, many frames to a system call.
func (c *Client) write(alive context.Context, l *link) {
	var out []byte
	for {
		if out = c.gather(l, out[:0]); len(out) > 0 {
			if _, err := l.conn.Write(out); err != nil {
				return // the reader takes the replies that are left, and then meets the same fault
			}
			continue
		}
		select {
		case <-l.wake:
		case <-alive.Done():
			return
		}
	}
}

// gather appends the next frames to out. It copies bodies, so a write that is stuck on a hung
// sidecar never holds a buffer that has gone back to its caller.
func (c *Client) gather(l *link, out []byte) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	out, l.notices = append(out, l.notices...), l.notices[:0]

	now := time.Now()
	for len(c.queue) > 0 && len(out) < mergedBytes {
		call := c.queue[0]
		if !isClosed(call.done) {
			if l.hello.MaxCalls > 0 && len(l.inFlight) >= l.hello.MaxCalls {
				break
			}
			out = c.appendCall(out, l, call, now)
		}
		c.queue[0], c.queue = nil, c.queue[1:]
	}

	for len(l.uploads) > 0 {
		call := l.uploads[0]
		l.uploads[0], l.uploads = nil, l.uploads[1:]
		if chunk := call.unsent[:min(len(call.unsent), protocol.MaxChunkBytes)]; len(chunk) > 0 {
			out, _ = protocol.AppendHeader(out, &protocol.Header{Type: protocol.TypeChunk, ID: call.header.ID}, len(chunk))
			if call.unsent = call.unsent[len(chunk):]; len(call.unsent) > 0 {
				l.uploads = append(l.uploads, call)
			}
			return append(out, chunk...)
		}
	}
	return out
}

// appendCall appends a call's first frame, or ends a call that this sidecar cannot take.
func (c *Client) appendCall(out []byte, l *link, call *call, now time.Time) []byte {
	header := &call.header
	if call.pending != nil {
		switch {
		case !slices.Contains(l.hello.Features, string(header.Type)):
			c.giveUp(call, &Error{Code: Misconfigured, Message: fmt.Sprintf("sidecar %s has no %s call; upgrade it", l.hello.Release, header.Type)})
			return out
		case l.hello.Disabled && call.pending.ownKey && call.firstSent.IsZero():
			c.divert(call, &Error{Code: Disabled, Message: "the sidecar is switched off (OUTRIGGER_THREADS=0)"})
			return out
		}
		header.TimeoutMs = max(call.deadline.Sub(now).Milliseconds(), 1)
		if call.resent {
			header.ResentAfterMs = max(now.Sub(call.firstSent).Milliseconds(), 1)
		}
	}
	body := call.body
	if len(body) > protocol.MaxChunkBytes {
		body = nil
	}
	out, err := protocol.AppendHeader(out, header, len(body))
	if err != nil {
		c.settle(call, fromSidecar(protocol.AsError(err, BadPayload)))
		return out
	}
	if call.firstSent.IsZero() {
		call.firstSent = now
	}
	if call.mayFallBack && c.breaker.isOpen() {
		c.taken.add(call.pending.name) // a repeat would go straight to the fallback
	}
	l.inFlight[header.ID] = true
	if !l.watched {
		l.watched = true
		time.AfterFunc(watchEvery, func() { c.watch(l) })
	}
	return append(out, body...)
}
