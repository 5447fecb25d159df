package pipeline

import (
	"fmt"
	"time"

	"outrigger/protocol"
)

const (
	// A body that makes no progress lets other hosts' calls pass after bodyPause, and fails after bodyPatience.
	bodyPause    = 250 * time.Millisecond
	bodyPatience = 10 * time.Second
	// smallBytes is the largest body that the workers for small payloads take.
	smallBytes = 16 << 10
)

// readEarlyBody keeps a body that came with its call, if the waiting room has space for it.
func (c *call) readEarlyBody(read func([]byte) error) (err error) {
	c.early = c.session.waitingRoom.Open()
	body, noRoom := c.early.Alloc(c.Size)
	if noRoom == nil {
		c.body = body[:c.Size]
		err = read(c.body)
	}
	if noRoom != nil || err != nil {
		c.dropEarlyBody()
	}
	return err
}

func (c *call) dropEarlyBody() {
	if c.early != nil {
		c.early.Close()
		c.early, c.body = nil, nil
	}
}

// awaitBody hands the call to the workers once its body is whole.
func (c *call) awaitBody() {
	switch {
	case len(c.body) < c.Size:
		c.after(bodyPause, func() {
			c.returnCredit()
			c.setStuck(true)
			c.failAt(time.Now().Add(min(bodyPatience, time.Until(c.deadline))), func() *protocol.Error {
				return protocol.Errorf(protocol.Timeout, "only %d of the body's %d bytes came in time", len(c.body), c.Size)
			})
		})
	case c.Size <= smallBytes:
		c.stage = working
		c.lane.smallWork.add(c)
	default:
		c.stage = working
		c.lane.largeWork.add(c)
	}
}

func (c *call) setStuck(stuck bool) {
	s := c.session
	if stuck == c.stuck {
		return
	}
	if c.stuck = stuck; stuck {
		s.stuck++
	} else if s.stuck--; s.stuck == 0 && !s.closed {
		s.decodeLane.advance()
		s.eachLane((*lane).advance)
	}
}

func (s *Session) chunk(frame *protocol.Frame, readBody func([]byte) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.calls[frame.ID]
	if c == nil || c.stage != receiving {
		// The call has ended while this chunk was on its way.
		return nil
	}
	have := len(c.body)
	if have+frame.BodyBytes > c.Size {
		return fmt.Errorf("%w: chunks of more than the %d bytes that the call announced", protocol.ErrBadFrame, c.Size)
	}
	// Without its timer, only this goroutine can end the call, and so free the buffer.
	c.stopTimer()
	c.setStuck(false)
	c.body = c.body[:have+frame.BodyBytes]
	s.mu.Unlock()
	err := readBody(c.body[have:])
	s.mu.Lock()
	if err == nil {
		c.awaitBody()
	}
	return err
}
