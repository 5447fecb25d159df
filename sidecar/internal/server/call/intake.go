package call

import (
	"slices"
	"time"

	"github.com/pierrec/lz4/v4"

	"outrigger/protocol"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/write/ledger"
	diskqueue "outrigger/sidecar/internal/write/queue"
)

// This file takes a host's call with ack: "queued" up to its answer. From there it is its line's.

const (
	// spillAfter is how long such a call waits for its table, so that its rows are made only once. Then
	// it is taken without, and waits on the disk.
	spillAfter = 500 * time.Millisecond
	// leastPackedBytes is the shortest body that is worth compressing for that wait.
	leastPackedBytes = 1 << 10
)

// An intake is what is known of a call between its check and its answer.
type intake struct {
	// holdsKey means that it is the one call that is bringing its key to the queue.
	holdsKey bool
	// isRepeat means that its key is in the queue already.
	isRepeat bool
	receipt  protocol.Receipt
	segments []rows.Segment
	// stored is the body as it goes to the disk.
	stored []byte
	packed bool
}

// isIntake reports whether the call is a host's, and is to be answered when it is in the queue.
func (c *call) isIntake() bool {
	return c.request.header.Ack == protocol.Queued && c.insert.entry == nil
}

// spilled reports whether it has been taken without regard to its table.
func (c *call) spilled() bool { return c.ticket.Queue == c.queue.intake }

func (c *call) onTableTooSlow() {
	c.ticket.Transfer(c.queue.intake)
	c.awaitAdmission()
}

// lookInQueue says what the queue means for a host's call. It returns ledger.ErrPending if the call must
// wait for another: a stored one waits for the queued rows, and any waits for an intake.
func (c *call) lookInQueue() error {
	d, key := c.session.dispatcher, c.request.key
	digest, receivedAt, waiting := d.options.Queue.Waiting(key)
	switch {
	case waiting && digest != c.insert.digest:
		return ledger.ErrKeyReused
	case waiting && c.isIntake():
		c.insert.intake.isRepeat = true
		c.insert.intake.receipt.Duplicate = ledger.CameEarlier(receivedAt, c.request.firstSent)
		return nil
	case waiting || d.intakes[key]:
		d.addWaiter(key, c)
		return ledger.ErrPending
	}
	return nil
}

// addWaiter has a call woken when the key is no longer in the queue, or on its way there.
func (d *Dispatcher) addWaiter(key ledger.Key, c *call) {
	stillParked := slices.DeleteFunc(d.keyWaiters[key], func(other *call) bool { return other.state != parked })
	d.keyWaiters[key] = append(stillParked, c)
}

func (d *Dispatcher) wakeWaiters(key ledger.Key) {
	for _, c := range d.keyWaiters[key] {
		c.keyFreed()
	}
	delete(d.keyWaiters, key)
}

// beginIntake checks the key against the ledger, and reports whether its rows are stored already. It
// claims nothing: if a stored call has the key now, this one finds its rows written when its turn comes.
func (c *call) beginIntake() (complete bool, err error) {
	d := c.session.dispatcher
	c.insert.rows = c.newRows(ledger.Claim{})
	if c.insert.intake.isRepeat {
		return false, nil
	}
	status := c.keyStatus()
	if status.Known && status.Digest != c.insert.digest {
		c.rebindKey()
		status = c.keyStatus()
	}
	if status.Known && status.Digest != c.insert.digest {
		return false, ledger.ErrKeyReused
	}
	c.insert.writtenBefore = status.Written
	c.insert.intake.receipt.MaybeDuplicated = status.Doubt
	c.insert.intake.holdsKey = true
	d.intakes[c.request.key] = true
	return status.Complete, nil
}

// endIntake lets go of the key, and of all that refers to the call's memory.
func (c *call) endIntake() {
	if c.insert.intake == nil {
		return
	}
	if c.insert.intake.holdsKey {
		delete(c.session.dispatcher.intakes, c.request.key)
		c.session.dispatcher.wakeWaiters(c.request.key)
	}
	*c.insert.intake = intake{}
}

// prepareIntake follows the stages, on the worker.
func (c *call) prepareIntake(segments []rows.Segment) {
	in, body := c.insert.intake, c.body.bytes
	in.segments = segments
	in.receipt.Queued = true
	for _, segment := range segments {
		in.receipt.Rows += segment.Rows()
	}
	in.receipt.Rows += c.insert.uncheckedItems
	c.describeRows(&in.receipt)

	in.stored = body
	if !c.spilled() || in.isRepeat || c.request.isCompressed() || len(body) < leastPackedBytes {
		return
	}
	// Without room for this, the body goes as it is.
	buffer, err := c.body.account.Alloc(lz4.CompressBlockBound(len(body)))
	if err != nil {
		return
	}
	if length, err := lz4.CompressBlock(body, buffer[:cap(buffer)], nil); err == nil && length > 0 {
		in.stored = buffer[:length]
		in.packed = true
	}
}

func (c *call) onChecked() {
	if failure := c.mustNotWrite(); failure != nil {
		c.fail(failure)
		return
	}
	in := c.insert.intake
	if in.isRepeat || in.receipt.Rows == 0 {
		in.receipt.Queued = in.isRepeat
		c.answerIntake(false)
		c.enter(ended)
		return
	}
	c.enter(queuing)
	l := c.session.dispatcher.lineAt(diskqueue.AddressOf(&c.request.header))
	l.toAppend = append(l.toAppend, c)
	if !l.appending {
		l.appending = true
		l.dispatcher.spawn(l.appendAll)
	}
}

// appendAll serves the state queuing. One goroutine does, so that calls go on in the order of the disk.
func (l *line) appendAll() {
	d := l.dispatcher
	d.lock()
	defer d.unlock()
	for len(l.toAppend) > 0 {
		c := l.toAppend[0]
		l.toAppend[0] = nil
		l.toAppend = l.toAppend[1:]
		d.unlock()
		entry, err := d.options.Queue.Append(c.queuedCall(), c.insert.intake.stored, c.queue.tenant.settings.MemoryShare)
		d.lock()
		if err != nil {
			c.fail(protocol.AsError(err, protocol.Unavailable))
		} else {
			c.onQueued(l, entry)
		}
	}
	l.appending = false
	l.review()
}

func (c *call) queuedCall() diskqueue.Call {
	in := c.insert.intake
	header := c.request.header
	header.ID = 0
	header.TimeoutMs = 0
	header.ResentAfterMs = 0
	return diskqueue.Call{
		Header: header, Key: c.request.key, Digest: c.insert.digest, ReceivedAt: c.request.arrived.UnixNano(),
		Rows: in.receipt.Rows, Last: c.request.isLast(),
		Rejected: len(in.receipt.Rejected) + in.receipt.Unlisted, Packed: in.packed,
	}
}

// onQueued answers the host. The call's rows go on to their batch if it is their turn.
func (c *call) onQueued(l *line, entry *diskqueue.Entry) {
	c.answerIntake(true)
	if c.spilled() || l.draining || !l.dispatcher.options.Queue.Take(entry) {
		c.enter(ended)
		l.startDraining()
		return
	}
	segments, outcome := c.insert.intake.segments, c.insert.rows.Outcome()
	c.endIntake()
	c.interruption = nil
	// The receipt has told of any doubt about a resend.
	c.request.firstSent = time.Time{}
	l.begin(c, entry)
	if !c.onDigested() {
		// The next call may be a piece that must not pass this one.
		if c.state == parked || c.insert.beingKept {
			l.holdBehind(c)
		}
		return
	}
	for _, rejection := range outcome.Rejected {
		_ = c.insert.rows.Reject(rejection.Index, rejection.Message) // it has taken as many before
	}
	c.body.account.Keep(nil)
	c.body.account.Free(c.body.bytes)
	c.ticket.Held = c.body.account.Trim()
	c.onRowsMade(c.insert.rows.Missing(segments, c.insert.leftOut(), c.ticket.Held))
}

func (c *call) answerIntake(isNew bool) {
	id, receipt := c.request.header.ID, c.insert.intake.receipt
	if isNew {
		c.session.out.Send(&protocol.Header{Type: protocol.TypeAccepted, ID: id})
	}
	c.session.answer(c, &protocol.Header{Type: protocol.TypeResult, ID: id, Receipt: &receipt})
	c.session.longRows.leave(c)
}

// readQueuedBody reads the body of a line's call from the disk.
func (c *call) readQueuedBody() ([]byte, error) {
	entry, account := c.insert.entry, c.body.account
	stored, err := account.Alloc(int(entry.Call.BodyBytes))
	if err != nil {
		return nil, err
	}
	stored = stored[:entry.Call.BodyBytes]
	if err := entry.ReadBody(stored); err != nil || !entry.Call.Packed {
		return stored, err
	}
	defer account.Free(stored)
	body, err := account.Alloc(c.request.header.Size)
	if err != nil {
		return nil, err
	}
	body = body[:c.request.header.Size]
	if length, err := lz4.UncompressBlock(stored, body); err != nil || length != len(body) {
		return nil, diskqueue.ErrDamaged
	}
	return body, nil
}
