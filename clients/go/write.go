package outrigger

import (
	"context"
	"fmt"
	"slices"
	"time"

	"outrigger/protocol"
)

// mergedBytes is how much the writer gathers for one system call.
const mergedBytes = 128 << 10

// write sends whatever is queued, many frames to a system call.
func (c *Client) write(alive context.Context, l *link) {
	var out []byte
	for {
		out = c.gather(l, out[:0])
		if len(out) > 0 {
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
	out = append(out, l.notices...)
	l.notices = l.notices[:0]

	now := time.Now()
	for len(c.queue) > 0 && len(out) < mergedBytes && !l.isFull() {
		call := shift(&c.queue)
		if !isClosed(call.done) {
			out = c.appendCall(out, l, call, now)
		}
	}
	// One flush serves all the calls that want one and can go now.
	moreWantFlush := len(c.queue) > 0 && c.queue[0].wantsFlush && !l.isFull()
	if l.flushDue && !moreWantFlush {
		l.flushDue = false
		out = appendShort(out, protocol.TypeFlush, c.nextID(), nil)
	}
	return l.appendChunk(out, now)
}

// appendCall appends a call's first frame, or ends a call that this sidecar cannot take.
func (c *Client) appendCall(out []byte, l *link, call *call, now time.Time) []byte {
	header := &call.header
	if call.pending != nil {
		if l.hello.Disabled && call.pending.ownKey && !call.mayBeTaken() {
			c.divert(call, &Error{Code: Disabled, Message: "the sidecar is switched off (OUTRIGGER_THREADS=0)"})
			return out
		}
		if lacked := l.lacks(header); lacked != "" {
			c.giveUp(call, &Error{Code: Misconfigured, Message: fmt.Sprintf("the sidecar, version %s, has no %s; upgrade it", l.hello.Release, lacked)})
			return out
		}
		header.MadeUpKey = call.pending.ownKey && l.knows(protocol.FeatureMadeUpKey)
		header.Last = call.isLast && header.Type == protocol.TypeInsertRows && l.knows(protocol.FeatureLast)
		header.TimeoutMs = max(call.deadline.Sub(now).Milliseconds(), 1)
		if call.takenEarlier {
			header.ResentAfterMs = max(now.Sub(call.firstDelivered).Milliseconds(), 1)
		}
	}
	whole := len(call.body) <= protocol.MaxChunkBytes
	var body []byte
	if whole {
		body = call.body
	}
	out, err := protocol.AppendHeader(out, header, len(body))
	if err != nil {
		c.settle(call, fromSidecar(protocol.AsError(err, BadPayload)))
		return out
	}
	if whole {
		call.markDelivered(now)
	}
	if call.wantsFlush {
		l.flushDue = true
	}
	l.inFlight[header.ID] = true
	if !l.watched {
		l.watched = true
		time.AfterFunc(watchEvery, func() { c.watch(l) })
	}
	return append(out, body...)
}

// appendChunk appends one chunk of the body whose turn it is.
func (l *link) appendChunk(out []byte, now time.Time) []byte {
	for len(l.uploads) > 0 {
		call := shift(&l.uploads)
		if len(call.unsent) == 0 {
			continue
		}
		chunk := call.unsent[:min(len(call.unsent), protocol.MaxChunkBytes)]
		call.unsent = call.unsent[len(chunk):]
		if len(call.unsent) > 0 {
			l.uploads = append(l.uploads, call)
		} else {
			call.markDelivered(now)
		}
		return appendShort(out, protocol.TypeChunk, call.header.ID, chunk)
	}
	return out
}

// appendShort appends a frame whose header is a type and an id, which is too short to fail.
func appendShort(out []byte, what protocol.Type, id uint32, body []byte) []byte {
	out, _ = protocol.AppendHeader(out, &protocol.Header{Type: what, ID: id}, len(body))
	return append(out, body...)
}

func (l *link) isFull() bool {
	return l.hello.MaxCalls > 0 && len(l.inFlight) >= l.hello.MaxCalls
}

func (l *link) knows(feature string) bool { return slices.Contains(l.hello.Features, feature) }

// lacks names what an insert needs and this sidecar does not have, if anything.
func (l *link) lacks(insert *protocol.Header) string {
	switch {
	case !l.knows(string(insert.Type)):
		return string(insert.Type) + " call"
	case insert.OnKeyReuse != "" && !l.knows(protocol.FeatureOnKeyReuse):
		return "onKeyReuse"
	case l.knows(protocol.FeatureAck):
		return ""
	case insert.Ack != "":
		return "queue"
	case insert.SkipBadRows && insert.Type == protocol.TypeInsert:
		return "skipBadRows for insert"
	}
	return ""
}

// shift takes the first call out of a queue.
func shift(queue *[]*call) *call {
	first := (*queue)[0]
	(*queue)[0] = nil
	*queue = (*queue)[1:]
	return first
}
