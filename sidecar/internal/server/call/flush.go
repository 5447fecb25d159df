package call

import (
	"slices"

	"outrigger/protocol"
)

// A flush is answered when the remaining inserts, numbered up to through, have been.
type flush struct {
	id        uint32
	through   uint64
	remaining int
}

// Flush sends the batches that hold the session's inserts, and answers when those calls have ended.
func (s *Session) Flush(id uint32) {
	s.dispatcher.lock()
	defer s.dispatcher.unlock()
	if len(s.flushes) >= MaxPerSession {
		s.out.Send(errTooManyCalls.Header(id))
		return
	}
	s.flushQueues()
	f := &flush{id: id, through: s.inserts}
	for _, count := range s.unanswered {
		f.remaining += count
	}
	s.flushes = append(s.flushes, f)
	s.answerFlushes()
}

func (s *Session) flushQueues() {
	s.flushedInserts = s.inserts
	for q := range s.unanswered {
		q.flush()
	}
}

func (s *Session) countAnsweredInsert(c *call) {
	s.unanswered[c.queue]--
	if s.unanswered[c.queue] == 0 {
		delete(s.unanswered, c.queue)
	}
	for _, f := range s.flushes {
		if c.insert.number <= f.through {
			f.remaining--
		}
	}
	s.answerFlushes()
}

func (s *Session) answerFlushes() {
	for _, f := range s.flushes {
		if f.remaining == 0 {
			s.dispatcher.options.Metrics.Call(protocol.TypeFlush, 0, "")
			s.out.Send(&protocol.Header{Type: protocol.TypeResult, ID: f.id})
		}
	}
	s.flushes = slices.DeleteFunc(s.flushes, func(f *flush) bool { return f.remaining == 0 })
}
