package server

import (
	"net"
	"sync"
	"time"

	"outrigger/protocol"
)

const (
	// readerPatience is how long a host may read nothing while replies wait.
	readerPatience = 30 * time.Second
	// farewell bounds the last writes of a connection.
	farewell = 250 * time.Millisecond
	// backlogBytes is how many bytes of headers may wait before no further call is read.
	backlogBytes = 64 << 10
)

// An outbox writes a connection's frames. Headers that come while it writes leave together, and
// long bodies take turns with them and with each other.
type outbox struct {
	socket net.Conn

	mu      sync.Mutex
	changed sync.Cond
	headers []byte
	bodies  []*body
	closed  bool
}

// A body is the unsent rest of a long reply.
type body struct {
	header protocol.Header
	parts  [][]byte
	sent   func()
}

func newOutbox(socket net.Conn) *outbox {
	o := &outbox{socket: socket}
	o.changed.L = &o.mu
	return o
}

// Send implements call.Outbox.
func (o *outbox) Send(header *protocol.Header) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return
	}
	var err error
	o.headers, err = protocol.AppendHeader(o.headers, header, 0)
	if err != nil {
		refusal := protocol.Errorf(protocol.UnknownOutcome, "the reply does not fit a frame")
		o.headers, _ = protocol.AppendHeader(o.headers, refusal.Header(header.ID), 0)
	}
	o.changed.Broadcast()
}

// SendBody implements call.Outbox.
func (o *outbox) SendBody(header *protocol.Header, parts [][]byte, sent func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		go sent()
		return
	}
	o.bodies = append(o.bodies, &body{*header, parts, sent})
	o.changed.Broadcast()
}

// waitForRoom keeps a host that does not read from piling up replies.
func (o *outbox) waitForRoom() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.headers) > backlogBytes && !o.closed {
		o.changed.Wait()
	}
}

// close takes no further frames, and has run close the socket soon.
func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.closed {
		o.closed = true
		_ = o.socket.SetWriteDeadline(time.Now().Add(farewell))
		o.changed.Broadcast()
	}
}

// run writes until the outbox is closed and empty, or a write fails. Then it closes the socket.
func (o *outbox) run() (err error) {
	var spare []byte
	var parts [][]byte
	for err == nil {
		headers, next := o.take(spare)
		if len(headers) == 0 && next == nil {
			break
		}
		parts = append(parts[:0], headers)
		if next != nil {
			parts = next.appendChunk(parts)
		}
		unwritten := net.Buffers(parts)
		_, err = unwritten.WriteTo(o.socket)
		spare = headers[:0]
		if cap(spare) > 2*backlogBytes {
			spare = nil
		}
		if next != nil {
			o.putBack(next)
		}
	}
	o.close()
	_ = o.socket.Close()
	for _, unsent := range o.bodies {
		unsent.sent()
	}
	return err
}

// take waits for something to write: all waiting headers, and the body whose turn it is.
func (o *outbox) take(spare []byte) (headers []byte, next *body) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.headers) == 0 && len(o.bodies) == 0 && !o.closed {
		o.changed.Wait()
	}
	headers = o.headers
	o.headers = spare
	if len(headers) > backlogBytes {
		o.changed.Broadcast()
	}
	if len(o.bodies) > 0 {
		next = o.bodies[0]
		o.bodies[0] = nil
		o.bodies = o.bodies[1:]
	}
	if !o.closed {
		_ = o.socket.SetWriteDeadline(time.Now().Add(readerPatience))
	}
	return headers, next
}

func (o *outbox) putBack(b *body) {
	if len(b.parts) == 0 {
		b.sent()
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.bodies = append(o.bodies, b)
}

// appendChunk adds the body's next frame. Its header joins the headers in out[0].
func (b *body) appendChunk(out [][]byte) [][]byte {
	bytes := 0
	for len(b.parts) > 0 && bytes < protocol.MaxChunkBytes {
		part := b.parts[0]
		length := min(len(part), protocol.MaxChunkBytes-bytes)
		out = append(out, part[:length])
		bytes += length
		b.parts[0] = part[length:]
		if length == len(part) {
			b.parts = b.parts[1:]
		}
	}
	// A type, an id and a size always fit.
	out[0], _ = protocol.AppendHeader(out[0], &b.header, bytes)
	b.header = protocol.Header{Type: protocol.TypeChunk, ID: b.header.ID}
	return out
}
