package call

import (
	"cmp"
	"errors"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/server/admit"
	"outrigger/sidecar/internal/write/batch"
	"outrigger/sidecar/internal/write/ledger"
)

// Each method here is something that happens to a call, and is called under the dispatcher's lock.

const (
	// A body that makes no progress lets other hosts' calls pass after bodyPause, and fails after bodyPatience.
	bodyPause    = 250 * time.Millisecond
	bodyPatience = 10 * time.Second
	// smallBytes is the largest body that the workers for small payloads take.
	smallBytes = 16 << 10
)

var errWithdrawn = protocol.Errorf(protocol.Closed, "the call was withdrawn")

// wait puts the call in its queue, to start or to start over.
func (c *call) wait() {
	if c.interruption != nil {
		c.fail(c.interruption)
		return
	}
	c.enter(waiting)
	c.awaitAdmission()
}

func (c *call) awaitAdmission() {
	// Most calls are admitted at once, and need no timer.
	c.session.dispatcher.admit()
	left := time.Until(c.request.lastMoment)
	switch {
	case c.state != waiting:
	case c.isIntake() && !c.spilled():
		c.after(min(spillAfter, left/2), c.onTableTooSlow)
	default:
		c.after(left, c.onWaitedTooLong)
	}
}

// Obstacle implements admit.Call.
func (c *call) Obstacle() admit.Reason {
	switch {
	case c.session.silentCalls > 0 && !c.hasWholeBody():
		return admit.SilentHost
	case c.insert.pieces != nil && c.insert.pieces.holdsBack(c):
		return admit.EarlierPiece
	}
	return admit.None
}

func (c *call) onWaitedTooLong() {
	c.fail(c.queue.refusal(cmp.Or(c.Obstacle(), c.ticket.Queue.Reason())))
}

func (c *call) onAdmitted(account *memory.Account) {
	if c.insert.line == nil {
		c.session.dispatcher.options.Metrics.QueueWait(time.Since(c.request.arrived))
	}
	c.body.account = account
	c.tables = c.queue.tables
	if c.spilled() {
		c.tables = c.queue.target.LastTables()
	}
	if c.hasWholeBody() {
		c.startWork()
		return
	}
	c.enter(filling)
	// Making a large buffer can force a collection.
	go c.makeBuffer()
}

func (c *call) onBufferMade(err error) {
	if err != nil {
		c.onWorkFailed(err)
		return
	}
	if c.interruption == nil && !c.hasWholeBody() {
		c.session.out.Send(&protocol.Header{Type: protocol.TypeReady, ID: c.request.header.ID})
	}
	c.onChunkRead()
}

func (c *call) onChunkBegun() { c.enter(filling) }

func (c *call) onChunkRead() {
	switch {
	case c.interruption != nil:
		c.fail(c.interruption)
	case c.hasWholeBody():
		c.startWork()
	default:
		c.enter(receiving)
		c.after(bodyPause, c.onBodyPaused)
	}
}

func (c *call) onBodyPaused() {
	c.enter(silent)
	c.after(min(bodyPatience, time.Until(c.request.lastMoment)), func() {
		c.fail(protocol.Errorf(protocol.Timeout, "only %d of the body's %d bytes came in time", len(c.body.bytes), c.request.header.Size))
	})
}

func (c *call) startWork() {
	c.enter(working)
	if d := c.session.dispatcher; c.request.header.Size <= smallBytes {
		d.smallWork.add(c)
	} else {
		d.largeWork.add(c)
	}
}

func (c *call) onWorkFailed(err error) {
	switch {
	case errors.Is(err, memory.ErrNoRoom):
		c.onOutOfMemory()
	case errors.Is(err, errOldSchema):
		c.wait()
	default:
		c.fail(protocol.AsError(err, protocol.BadPayload))
	}
}

// onOutOfMemory starts the call over with a larger reservation, as it must not wait while holding some.
func (c *call) onOutOfMemory() {
	d := c.session.dispatcher
	capacity, wanted := d.budget.Capacity(), c.body.account.Wanted()
	if c.ticket.Need >= capacity || wanted > capacity {
		// The payload is within its limits, so the fault is ours, and its sender should keep it.
		c.unreadable = true
		c.fail(protocol.Errorf(protocol.Unavailable,
			"the payload needs more memory than the sidecar's budget of %d bytes has; raise --memory", d.options.Sizing.MemoryBytes))
		return
	}
	c.ticket.Need = min(max(2*c.ticket.Need, wanted+wanted/2), capacity)
	c.wait()
}

func (c *call) onTapeMade(tape [][]byte) {
	header := &protocol.Header{Type: protocol.TypeResult, ID: c.request.header.ID}
	for _, chunk := range tape {
		header.Size += len(chunk)
	}
	c.enter(replying)
	c.session.noteAnswer(c, "")
	c.session.out.SendBody(header, tape, func() {
		c.session.dispatcher.lock()
		defer c.session.dispatcher.unlock()
		c.enter(ended)
	})
}

// onDigested takes the call's key, and reports whether its rows are still to be made.
func (c *call) onDigested() (proceed bool) {
	if failure := c.mustNotWrite(); failure != nil {
		c.fail(failure)
		return false
	}
	complete, err := c.takeKey()
	switch {
	case errors.Is(err, ledger.ErrPending):
		c.park()
	case errors.Is(err, ledger.ErrKeyReused):
		c.onKeyReused()
	case complete:
		c.succeed()
	}
	return err == nil && !complete
}

func (c *call) park() {
	c.enter(parked)
	c.after(time.Until(c.request.lastMoment), func() { c.fail(protocol.AsError(ledger.ErrPending, protocol.UnknownOutcome)) })
}

func (c *call) onKeyFreed() {
	if c.state != parked {
		return
	}
	status := c.keyStatus()
	if status.Complete && status.Digest == c.insert.digest {
		c.insert.writtenBefore = status.Written
		c.succeed()
	} else {
		c.wait()
	}
}

func (c *call) onRowsMade(missing batch.Ranges) {
	failure := c.mustNotWrite()
	if failure == nil && len(missing) > 0 {
		failure = c.addToBatch(missing)
	}
	switch {
	case failure != nil:
		c.fail(failure)
	case len(missing) == 0:
		c.succeed()
	case c.insert.line != nil:
		c.enter(batched)
		c.insert.line.onBatched(c)
	default:
		c.session.out.Send(&protocol.Header{Type: protocol.TypeAccepted, ID: c.request.header.ID})
		c.enter(batched)
	}
}

func (c *call) onSettled(outcome batch.Outcome) {
	// A piece that starts over would fall behind the later ones.
	mayRemap := c.insert.pieces == nil && !c.insert.remapped && c.session.awaits(c)
	switch {
	case outcome.Err == nil:
		c.succeed()
	case outcome.Stale && mayRemap:
		// The table was altered or dropped under these rows, so they are mapped again to what it is now.
		c.insert.remapped = true
		c.wait()
	default:
		c.fail(outcome.Err)
	}
}

// onOverdue answers a call whose rows stay with their sender, because they may be written.
func (c *call) onOverdue(cause *protocol.Error) {
	if c.session.awaits(c) {
		c.insert.rows.Claim.Keep()
		c.session.answer(c, c.errorHeader(cause))
	}
}

// onWithdrawn follows a cancel frame or the end of the connection. Batched rows are written all the same.
func (c *call) onWithdrawn() {
	c.interruption = errWithdrawn
	if states[c.state].interruptible {
		c.fail(errWithdrawn)
	}
}

func (c *call) succeed() {
	if c.insert.pieces != nil {
		c.insert.pieces.noteSuccess(c)
	}
	if c.insert.holdsClaim() {
		c.insert.rows.Claim.Succeeded()
	}
	receipt := c.receiptHeader()
	c.enter(ended)
	if c.insert.line != nil {
		c.insert.line.onStored(c, receipt.Receipt)
		return
	}
	c.session.answer(c, receipt)
}

func (c *call) fail(err *protocol.Error) {
	if c.insert.pieces != nil {
		c.insert.pieces.noteFailure(c, err)
	}
	if !c.mustBindKey() {
		c.endWith(err)
		return
	}
	claim := c.insert.rows.Claim
	c.enter(binding)
	go func() {
		claim.Bind()
		c.session.dispatcher.lock()
		defer c.session.dispatcher.unlock()
		c.endWith(err)
	}()
}

// endWith words the error once the key is given up, so that it can say that nothing is written.
func (c *call) endWith(err *protocol.Error) {
	c.enter(ended)
	if c.insert.line != nil {
		c.insert.line.onFailed(c, err)
		return
	}
	c.session.answer(c, c.errorHeader(err))
}
