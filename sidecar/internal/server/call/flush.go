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

// Flush sends the batches that hold the session's stored inserts, and answers when all its inserts
// have their answers. It does not wait for the queue to drain.
func (s *Session) Flush(id uint32) {
	s.dispatcher.lock()
	defer s.dispatcher.unlock()
	if len(s.flushes) >= MaxPerSession {
		s.out.Send(errTooManyCalls.Header(id))
		return
	}
	s.flushQueues()
	s.flushes = append(s.flushes, &flush{id: id, through: s.inserts, remaining: s.unansweredInserts})
	s.answerFlushes()
}

func (s *Session) flushQueues() {
	s.flushedInserts = s.inserts
	for q := range s.awaited {
		q.flush()
	}
}

func (s *Session) countAnsweredInsert(c *call) {
	s.unansweredInserts--
	if !c.isIntake() {
		s.awaited[c.queue]--
		if s.awaited[c.queue] == 0 {
			delete(s.awaited, c.queue)
		}
		c.watch((*watcher).onAnswered)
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
