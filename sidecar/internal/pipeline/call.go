package pipeline

import (
	"container/list"
	"context"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/batch"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/route"
	"outrigger/sidecar/internal/write/ledger"
)

// A stage is where a call is. Each but the first and last holds something, which leaving gives back.
type stage int

const (
	between   stage = iota
	queued          // in its lane's queue
	receiving       // admitted, while its body arrives
	working         // with the workers
	parked          // until an earlier call with its key has ended
	batched         // with the batcher
	replying        // while its reply is sent
	ended
)

// A call is one decode, rows, insert or insertRows.
type call struct {
	protocol.Header
	session      *Session
	lane         *lane
	key          ledger.Key
	labelledJSON bool
	number       uint64
	// firstSent is zero unless the client is repeating the call by itself.
	arrived, deadline, firstSent time.Time

	stage       stage
	place       *list.Element
	timer       *time.Timer
	stopWaiting context.CancelFunc
	answered    bool
	remapped    bool
	withdrawn   bool
	// stuck means that its body has stopped coming, and credited that it holds working credit.
	stuck, credited bool

	// overhead is the memory of this struct, need is what it reserves, and held what it keeps once
	// its work is done.
	overhead, need, held int
	account              *memory.Account
	body                 []byte
	// early holds body when that came with the call.
	early *memory.Account

	route   *route.Route
	handoff *batch.Handoff
	// writtenBefore counts the rows that its key had when the call took it.
	writtenBefore int
}

// waits reports whether the call can be ended without harm.
func (c *call) waits() bool { return c.stage == queued || c.stage == receiving || c.stage == parked }

// enqueue puts the call in its lane's queue: at the front, if it has had its turn before.
func (c *call) enqueue(again bool) {
	l := c.lane
	if c.session.closed || c.withdrawn {
		c.fail(errWithdrawn)
		return
	}
	c.leaveStage()
	if c.stage = queued; again {
		c.place = l.queue.PushFront(c)
	} else {
		c.place = l.queue.PushBack(c)
	}
	l.queuedBytes += c.overhead
	l.waitingBytes += c.overhead
	if l.batcher != nil {
		l.batcher.Expect()
	}
	if l.advance(); c.stage == queued {
		c.failAt(c.lastMoment(), l.obstacle)
	}
}

// lastMoment is when a refusal must leave to reach the caller before its own timeout.
func (c *call) lastMoment() time.Time {
	return c.deadline.Add(-min(c.deadline.Sub(c.arrived)/10, 250*time.Millisecond))
}

func (c *call) failAt(when time.Time, cause func() *protocol.Error) {
	c.after(time.Until(when), func() { c.fail(cause()) })
}

// after sets the call's one timer, which any change of stage stops.
func (c *call) after(wait time.Duration, act func()) {
	c.stopTimer()
	var timer *time.Timer
	timer = time.AfterFunc(wait, func() {
		c.session.mu.Lock()
		defer c.session.mu.Unlock()
		if c.timer == timer {
			act()
			c.lane.advance()
		}
	})
	c.timer = timer
}

func (c *call) stopTimer() {
	if c.timer != nil {
		c.timer.Stop()
		c.timer = nil
	}
}

func (c *call) dequeue() {
	c.stopTimer()
	c.lane.queue.Remove(c.place)
	c.lane.queuedBytes -= c.overhead
	c.lane.waitingBytes -= c.overhead
}

// admit starts a queued call with the memory that was reserved for it.
func (c *call) admit(account *memory.Account) {
	l := c.lane
	c.dequeue()
	c.stage, c.account, c.route = receiving, account, l.route
	c.credited = true
	l.working++
	l.workingBytes += c.need
	l.Metrics.QueueWait(time.Since(c.arrived))
	err := account.Charge(c.overhead)
	if err == nil && c.early == nil && c.Size > 0 {
		if c.body, err = account.Alloc(c.Size); err == nil {
			c.session.out.Send(&protocol.Header{Type: protocol.TypeReady, ID: c.ID})
		}
	}
	if err != nil {
		c.fail(l.beyondBudget())
		return
	}
	c.awaitBody()
}

func (p *Pipeline) beyondBudget() *protocol.Error {
	return protocol.Errorf(protocol.TooLarge, "the payload needs more memory than the budget of %d bytes has (--memory)", p.Sizing.MemoryBytes)
}

// retryWithMore starts a call again that ran out of memory, with a larger reservation.
func (c *call) retryWithMore() {
	capacity, wanted := c.lane.budget.Capacity(), c.account.Wanted()
	if c.need == capacity || wanted > capacity {
		c.fail(c.lane.beyondBudget())
		return
	}
	c.leaveStage()
	c.need = min(max(2*c.need, wanted+wanted/2), capacity)
	c.enqueue(true)
}

// stopWorking gives back the lane's credit, but not the memory.
func (c *call) stopWorking() {
	c.stopTimer()
	c.dropEarlyBody()
	c.returnCredit()
	c.setStuck(false)
}

func (c *call) returnCredit() {
	if c.credited {
		c.credited = false
		c.lane.working--
		c.lane.workingBytes -= c.need
	}
}

// leaveStage gives back all that the call holds in its stage. The caller lets the lane advance.
func (c *call) leaveStage() {
	l, stage := c.lane, c.stage
	c.stage = between
	if c.account != nil {
		c.account.Close()
		c.account, c.body = nil, nil
	}
	if c.handoff != nil {
		c.handoff.Claim.Release()
		c.handoff = nil
	}
	switch stage {
	case queued:
		if c.dequeue(); c.stopWaiting != nil {
			c.stopWaiting()
		}
	case receiving, working:
		c.stopWorking()
	case parked:
		c.stopTimer()
		l.waitingBytes -= c.overhead
	case batched:
		l.held -= c.held
		l.tenant.release(c.held)
	case replying:
		l.held -= c.held
	case between, ended:
	}
	if l.batcher != nil && stage >= queued && stage <= working {
		l.batcher.Forget()
	}
}

func (c *call) fail(err *protocol.Error) {
	// Other bytes in the place of a failed piece would overlap with the pieces that have landed.
	if c.handoff != nil && (c.isOfLongRows() || c.mayHaveNextPiece()) {
		c.handoff.Claim.Bind()
	}
	c.leaveStage()
	c.end(c.errorHeader(err))
}

// end answers the call, unless that is done, and forgets it.
func (c *call) end(header *protocol.Header) {
	c.leaveStage()
	c.dropEarlyBody()
	c.answer(header)
	c.stage = ended
	c.lane.calls--
	c.lane.finishOne()
	c.lane.lastUsed = c.lane.lastActive
}

func (c *call) answer(header *protocol.Header) {
	if !c.answered {
		c.reply(header)
		c.session.leave(c)
	}
}

func (c *call) reply(header *protocol.Header) {
	var code protocol.Code
	if header.Error != nil {
		code = header.Error.Code
	}
	c.answered = true
	c.session.Metrics.Call(c.Type, c.Size, code)
	c.session.out.Send(header)
}

// errorHeader makes an error true to what the ledger knows of the call's key.
func (c *call) errorHeader(cause *protocol.Error) *protocol.Header {
	err := *cause
	if c.inserts() && err.Code != protocol.KeyReused {
		status := c.session.Ledger.Status(c.key, c.firstSent)
		if err.Written = status.Written; status.Taken && err.Code.NotTaken() {
			err.Code = protocol.UnknownOutcome
			err.Message += "; some rows of this key are or may be written, so ask again with the same key"
		} else if status.Doubt && !err.Code.Retryable() {
			err.Message += "; an attempt that ClickHouse left open may have written more of its rows"
		}
	}
	err.Retryable = err.Code.Retryable()
	return &protocol.Header{Type: protocol.TypeError, ID: c.ID, Error: &err}
}
