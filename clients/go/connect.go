package outrigger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"outrigger/protocol"
)

const (
	// answerTimeout is how long a sidecar may take over a hello or a ping before it counts as hung.
	answerTimeout = 3 * time.Second
	firstBackoff  = 20 * time.Millisecond
	lastBackoff   = time.Second
)

// stayConnected connects, serves the connection, and connects again for as long as calls wait.
func (c *Client) stayConnected() {
	for backoff := firstBackoff; ; backoff = min(2*backoff, lastBackoff) {
		link, fault := c.connect()
		if fault == nil {
			began := time.Now()
			fault = c.serve(link)
			if time.Since(began) > lastBackoff {
				backoff = firstBackoff
			}
		}
		if !c.recover(link, fault) {
			return
		}
		select {
		case <-time.After(backoff/2 + rand.N(backoff/2)):
		case <-c.life.Done():
		}
		c.mu.Lock()
		c.outOfReach = false
		c.mu.Unlock()
	}
}

// connect dials and exchanges hellos.
func (c *Client) connect() (*link, *Error) {
	conn, err := (&net.Dialer{Timeout: answerTimeout}).DialContext(c.life, "unix", c.options.Socket)
	if err != nil {
		return nil, c.unreachable(err)
	}
	defer context.AfterFunc(c.life, func() { conn.Close() })()
	link := newLink(conn)
	_ = conn.SetDeadline(time.Now().Add(answerTimeout))
	hello, _ := protocol.AppendHeader(nil, &protocol.Header{Type: protocol.TypeHello, Hello: &protocol.Hello{Version: protocol.Version}}, 0)
	// A sidecar that refuses the connection may have closed it already; its reason is still there to read.
	_, _ = conn.Write(hello)
	reply, err := link.reader.Next()
	var fault *Error
	switch {
	case err != nil:
		fault = c.unreachable(err)
	case reply.Type == protocol.TypeError:
		fault = c.turnedAway(reply.Error)
	case reply.Hello == nil || reply.Hello.Version < 1 || reply.Hello.Version > protocol.Version:
		fault = c.unreachable(fmt.Errorf("it does not speak protocol version %d", protocol.Version))
	default:
		_ = conn.SetDeadline(time.Time{})
		link.hello = *reply.Hello
		return link, nil
	}
	conn.Close()
	return nil, fault
}

func (c *Client) unreachable(err error) *Error {
	cause := err
	if op, ok := errors.AsType[*net.OpError](err); ok {
		cause = op.Err
	}
	message := fmt.Sprintf("cannot reach the sidecar at %s: %v", c.options.Socket, cause)
	if errors.Is(err, fs.ErrPermission) {
		message += "; this user needs write permission on the socket, usually through its group"
	}
	return &Error{Code: Unavailable, Message: message, cause: err}
}

// turnedAway reads an error that ends the connection. A sidecar that is busy is still in reach.
func (c *Client) turnedAway(reply *protocol.Error) *Error {
	err := fromSidecar(reply)
	if err.Code == Busy {
		return err
	}
	return c.unreachable(errors.New("it ended the connection: " + err.Message))
}

// recover decides the fate of each call after a connection ended, or could not be made (lost is
// nil). It reports whether any call still waits for another.
func (c *Client) recover(lost *link, fault *Error) bool {
	c.mu.Lock()
	news := c.fault == nil
	c.link = nil
	c.fault = fault
	// A sidecar may close a connection that has nothing in flight.
	failed := lost != nil && len(lost.inFlight) > 0
	absent := lost == nil && fault.Code == Unavailable

	// The order of their making keeps the pieces of a key in ascending order.
	calls := slices.SortedFunc(maps.Values(c.calls), func(a, b *call) int { return cmp.Compare(a.sequence, b.sequence) })
	c.queue = nil
	for _, call := range calls {
		call.takenEarlier = call.mayBeTaken()
		call.delivered = false
		call.unsent = nil
		switch {
		case call.abandoned != nil:
			c.giveUp(call, call.abandoned)
		case absent && c.mayDivert(call):
			failed = true
			c.divert(call, fault)
		case lost == nil && call.pending == nil, call.mayHaveActed():
			c.giveUp(call, fault)
		default:
			c.queue = append(c.queue, call)
		}
	}
	opened := failed && c.breaker.fail(time.Now())
	again := len(c.queue) > 0
	c.dialing = again
	c.outOfReach = again && absent
	c.mu.Unlock()

	if news {
		c.announce(Disconnected, fault)
	}
	if opened {
		c.announce(BreakerOpen, fault)
	}
	return again
}

func (c *Client) announce(state State, cause error) {
	if c.options.OnState != nil && c.life.Err() == nil {
		c.options.OnState(state, cause)
	}
}
