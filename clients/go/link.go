package outrigger

import (
	"context"
	"net"
	"sync"
	"time"

	"outrigger/protocol"
)

const (
	readBufferBytes = 32 << 10
	watchEvery      = time.Second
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
	// flushDue means that a flush is to follow the calls that are sent next.
	flushDue bool
	// watched means that watch is due to run.
	watched bool
	// heard means that a frame has come since watch last ran, and suspected that its ping is out.
	heard     bool
	suspected bool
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
	l.notices = appendShort(l.notices, what, id, nil)
	l.wakeWriter()
}

// watch tells a hung sidecar from a slow ClickHouse. It runs every watchEvery while calls are in
// flight, and after a silence sends a ping: the connection then ends unless a frame comes soon.
func (c *Client) watch(l *link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l.watched = c.link == l && len(l.inFlight) > 0
	if !l.watched {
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
	c.link = l
	c.fault = nil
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
			return c.turnedAway(frame.Error)
		}
		healed := c.receive(l, &frame.Header)
		if healed {
			c.announce(BreakerClosed, nil)
		}
	}
}

// receive acts on one frame, and reports whether it closed the breaker.
func (c *Client) receive(l *link, reply *protocol.Header) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	l.heard = true
	if l.suspected {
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
		// The sidecar does not hold the body, though it may hold rows of it if it has accepted the call.
		call.delivered = call.delivered && call.accepted
		l.wakeWriter()
	case protocol.TypeAccepted:
		call.accepted = true
		call.markAnswered()
	case protocol.TypeResult:
		call.receipt = reply.Receipt
		call.whole = reply.Whole
		call.stats = reply.Stats
		call.refused = reply.Refused
		c.settle(call, nil)
	case protocol.TypeError:
		c.refuse(call, fromSidecar(reply.Error))
	}
	if call.isProbe {
		return c.breaker.heal()
	}
	return false
}

// refuse acts on the sidecar's error for a call.
func (c *Client) refuse(call *call, err *Error) {
	if call.pending == nil {
		c.settle(call, err)
		return
	}
	call.delivered = false
	call.unsent = nil
	switch {
	case err.Code == Closed && call.abandoned == nil:
		// The sidecar is about to exit. The call waits for that, and then fares like any other.
		call.takenEarlier = call.takenEarlier || call.accepted
	case err.Code == Closed:
		c.giveUp(call, call.abandoned)
	case err.Code == Disabled:
		// A sidecar that is switched off still finishes the keys that it knows, so this one is new to it.
		call.takenEarlier = false
		call.pending.disabledPieces++
		if call.pending.isNewToSidecar() {
			c.divert(call, err)
		} else {
			c.settle(call, err)
		}
	case call.takenEarlier:
		c.settle(call, err.inDoubt("an earlier connection may have delivered the rows"))
	default:
		c.settle(call, err)
	}
}
