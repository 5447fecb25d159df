package pipeline

import (
	"fmt"
	"slices"

	"outrigger/protocol"
)

// A Sender queues frames for a host. Its methods do not block.
type Sender interface {
	Send(header *protocol.Header)
	// SendBody calls sent, from another goroutine, when it no longer needs the body.
	SendBody(header *protocol.Header, body [][]byte, sent func())
}

// A Session is the calls of one connection. One goroutine calls its methods.
type Session struct {
	*Pipeline
	out        Sender
	decodeLane *lane

	calls map[uint32]*call
	// Inserts are numbered, so that a flush knows which came before it.
	inserts, flushedInserts uint64
	// unanswered counts the inserts by lane.
	unanswered map[*lane]int
	flushes    []*flush
	// stuck counts the bodies that have stopped coming. The host is asked for no more meanwhile.
	stuck  int
	closed bool
}

type flush struct {
	id        uint32
	through   uint64
	remaining int
}

// Open starts the session of a new connection.
func (p *Pipeline) Open(out Sender) *Session {
	return &Session{Pipeline: p, out: out, decodeLane: &lane{Pipeline: p}, calls: map[uint32]*call{}, unanswered: map[*lane]int{}}
}

// Handle takes one frame, whose body it may read. After an error the connection cannot go on.
func (s *Session) Handle(frame *protocol.Frame, readBody func([]byte) error) error {
	if frame.ID == 0 {
		return fmt.Errorf("%w: a %q frame without an id", protocol.ErrBadFrame, frame.Type)
	}
	result := protocol.Header{Type: protocol.TypeResult, ID: frame.ID}
	switch {
	case frame.Type == protocol.TypeChunk:
		return s.chunk(frame, readBody)
	case frame.Type == protocol.TypeCancel:
		s.cancel(frame.ID)
	case frame.Type == protocol.TypePing && frame.Unknown == nil:
		s.out.Send(&result)
	case frame.Type == protocol.TypeStats && frame.Unknown == nil:
		result.Stats = s.Metrics.Stats()
		s.out.Send(&result)
	case frame.Type == protocol.TypeFlush && frame.Unknown == nil:
		s.flush(frame.ID)
	default:
		return s.begin(frame, readBody)
	}
	return nil
}

func (s *Session) begin(frame *protocol.Frame, readBody func([]byte) error) error {
	if frame.Size < 0 || (frame.BodyBytes != 0 && frame.BodyBytes != frame.Size) {
		return fmt.Errorf("%w: a call of size %d with a body of %d bytes", protocol.ErrBadFrame, frame.Size, frame.BodyBytes)
	}
	c := newCall(s, frame)
	refusal := c.check(frame.Unknown)
	if refusal == nil && frame.BodyBytes > 0 {
		if err := c.readEarlyBody(readBody); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls[c.ID] != nil {
		c.dropEarlyBody()
		return fmt.Errorf("%w: the id %d is in use", protocol.ErrBadFrame, c.ID)
	}
	if refusal == nil {
		refusal = s.enter(c)
	}
	if refusal != nil {
		c.dropEarlyBody()
		c.reply(c.errorHeader(protocol.AsError(refusal, protocol.BadPayload)))
		return nil
	}
	c.enqueue(false)
	return nil
}

// enter gives a call its lane, or says why it is not taken.
func (s *Session) enter(c *call) (err error) {
	switch {
	case s.drained != nil:
		return errClosing
	case len(s.calls) >= maxCallsPerSession:
		return errTooManyCalls
	case s.Sizing.Threads == 0 && (!c.inserts() || !s.Ledger.Status(c.key, c.firstSent).Taken):
		return protocol.Errorf(protocol.Disabled, "the sidecar is switched off (OUTRIGGER_THREADS=0)")
	}
	if c.lane, err = s.laneFor(c); err != nil {
		return err
	}
	if !s.hasRoomToWait(c.lane, c.overhead) {
		return protocol.Errorf(protocol.Busy, "more calls are waiting than the memory budget allows (--memory): %s", c.lane.obstacle())
	}
	s.calls[c.ID] = c
	s.unfinished++
	c.lane.calls++
	if c.inserts() {
		s.inserts++
		c.number = s.inserts
		s.unanswered[c.lane]++
	}
	return nil
}

var errTooManyCalls = protocol.Errorf(protocol.Busy, "the connection has %d calls in flight, which is the limit", maxCallsPerSession)

// leave notes that a call has been answered.
func (s *Session) leave(c *call) {
	delete(s.calls, c.ID)
	if !c.inserts() {
		return
	}
	if s.unanswered[c.lane]--; s.unanswered[c.lane] == 0 {
		delete(s.unanswered, c.lane)
	}
	for _, f := range s.flushes {
		if c.number <= f.through {
			f.remaining--
		}
	}
	s.answerFlushes()
}

func (s *Session) flush(id uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.flushes) >= maxCallsPerSession {
		s.out.Send(&protocol.Header{Type: protocol.TypeError, ID: id, Error: errTooManyCalls})
		return
	}
	s.flushes = append(s.flushes, &flush{id: id, through: s.inserts, remaining: s.hurry()})
	s.answerFlushes()
}

// hurry sends the batches that hold the session's inserts, and counts those inserts.
func (s *Session) hurry() (inserts int) {
	s.flushedInserts = s.inserts
	for l, count := range s.unanswered {
		l.flush()
		inserts += count
	}
	return inserts
}

func (s *Session) answerFlushes() {
	s.flushes = slices.DeleteFunc(s.flushes, func(f *flush) bool {
		if f.remaining == 0 {
			s.Metrics.Call(protocol.TypeFlush, 0, "")
			s.out.Send(&protocol.Header{Type: protocol.TypeResult, ID: f.id})
		}
		return f.remaining == 0
	})
}

var errWithdrawn = protocol.Errorf(protocol.Closed, "the call was withdrawn")

func (s *Session) cancel(id uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.calls[id]; c != nil && c.waits() {
		c.fail(errWithdrawn)
		c.lane.advance()
	} else if c != nil {
		c.withdrawn = true
	}
}

// Close ends the calls that still wait. Handoffs that are batched are written all the same.
func (s *Session) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.hurry()
	lanes := map[*lane]struct{}{}
	for _, c := range s.calls {
		if c.waits() {
			lanes[c.lane] = struct{}{}
			c.fail(errWithdrawn)
		}
	}
	for l := range lanes {
		l.advance()
	}
	s.eachLane(func(l *lane) {
		if l.key.session == s && l.calls == 0 {
			l.close()
		}
	})
}
