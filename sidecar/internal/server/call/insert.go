package call

import (
	"errors"
	"slices"

	"github.com/cespare/xxhash/v2"

	"outrigger/protocol"
	"outrigger/sidecar/internal/write/batch"
	"outrigger/sidecar/internal/write/ledger"
	diskqueue "outrigger/sidecar/internal/write/queue"
)

// An insertion is what the two calls that write have beyond the others.
type insertion struct {
	// number is its place among its session's inserts.
	number uint64
	// pieces is nil unless the call may be one piece of long rows.
	pieces *pieces
	digest uint64
	// standsAside means that it waits for other bytes under its key, whose pieces it must neither hold up nor stop.
	standsAside bool
	// rows is set while the call holds its key.
	rows *batch.Call
	// writtenBefore counts the rows that the key had when the call took it.
	writtenBefore int
	remapped      bool
	mapped        mapped
	// uncheckedItems counts the items that made no row only because their tables are not known.
	uncheckedItems int
	// unreadRows counts the JSON rows that were skipped as they were read.
	unreadRows int
	// watchers are set while a host waits for its rows to be stored.
	watchers [2]*watcher

	// intake is set for a host's queued call. line and entry are set once the call is a line's.
	intake *intake
	line   *line
	entry  *diskqueue.Entry
	// beingKept means that the line is moving it among the refused calls.
	beingKept bool
}

// mapped is what the mapping of a payload has to tell its receipt.
type mapped struct {
	Rejected               []protocol.Rejection
	RejectedItems, Expired int
}

// urgentItems is the size of an SDK's full batch. An exporter that sends those has more waiting.
const urgentItems = 512

func (c *call) releaseKey() {
	c.endIntake()
	if c.insert.holdsClaim() {
		c.insert.rows.Claim.Release()
	}
	c.insert.rows = nil
}

// leftOut counts the call's rows that are in no segment.
func (i *insertion) leftOut() int { return i.mapped.RejectedItems + i.unreadRows }

func (i *insertion) holdsClaim() bool { return i.rows != nil && i.rows.Claim != (ledger.Claim{}) }

// digestOf stands for all that makes two calls under one key the same. The state directory has it.
func digestOf(header *protocol.Header, body []byte) uint64 {
	digest := xxhash.Sum64(body)
	for _, column := range header.Columns {
		digest = digest*31 + xxhash.Sum64String(column)
	}
	for name, value := range header.Constants {
		digest += xxhash.Sum64String(name + "=" + value)
	}
	return digest
}

// mustNotWrite returns why the call's rows must stay unwritten, if they must. A withdrawn call's resend
// may already have been told that nothing is written.
func (c *call) mustNotWrite() *protocol.Error {
	r := &c.request
	switch {
	case c.interruption != nil:
		return c.interruption
	case c.insert.pieces != nil:
		return c.insert.pieces.failureBefore(c)
	case c.insert.line != nil && r.header.Piece > 0 && c.session.dispatcher.options.Queue.IsRefused(r.keyOf(r.header.Piece-1)):
		return errAfterRefusal
	}
	return nil
}

// takeKey makes the call the one that acts on its key, and reports whether all of its rows are written already.
func (c *call) takeKey() (complete bool, err error) {
	c.insert.standsAside = false
	if c.insert.line != nil {
		return c.claimKey()
	}
	if err := c.lookInQueue(); err != nil {
		return false, err
	}
	if c.isIntake() {
		return c.beginIntake()
	}
	return c.claimKey()
}

func (c *call) claimKey() (complete bool, err error) {
	r := &c.request
	keys := c.session.dispatcher.options.Ledger
	claim, err := keys.Claim(r.key, c.insert.digest, r.firstSent, c.keyFreed)
	if errors.Is(err, ledger.ErrKeyReused) {
		c.rebindKey()
		claim, err = keys.Claim(r.key, c.insert.digest, r.firstSent, c.keyFreed)
	}
	if err != nil {
		return false, err
	}
	// A later piece can fail long after, and its caller is then told to repeat them all.
	if r.header.MadeUpKey && !r.mayHaveOtherPieces() {
		claim.MadeUp()
	}
	claim.SetLast(r.isLast())
	c.insert.rows = c.newRows(claim)
	status := claim.Status()
	c.insert.writtenBefore = status.Written
	return status.Complete, nil
}

func (c *call) newRows(claim ledger.Claim) *batch.Call {
	r := &c.request
	return &batch.Call{
		Caller: c, Schema: c.tables, Claim: claim, Deadline: r.lastMoment, Piece: r.header.Piece,
		DedupToken: r.header.DedupToken, SkipBadRows: r.header.SkipBadRows, Settings: r.header.Settings,
	}
}

// mustBindKey reports whether a failure has to be remembered under the key. Other bytes in the place
// of a failed piece could overlap with pieces that have landed.
func (c *call) mustBindKey() bool { return c.insert.holdsClaim() && c.insert.pieces != nil }

// keyStatus is the ledger's, and counts a key that is in the queue, or on its way there, as taken.
func (c *call) keyStatus() ledger.Status {
	d, key := c.session.dispatcher, c.request.key
	status := d.options.Ledger.Status(key, c.request.firstSent)
	if !status.Taken {
		_, _, waiting := d.options.Queue.Waiting(key)
		status.Taken = waiting || d.intakes[key]
	}
	return status
}

func (c *call) addToBatch(missing batch.Ranges) *protocol.Error {
	if c.insert.line != nil {
		return c.insert.line.add(c, missing)
	}
	rows, header := c.insert.rows, &c.request.header
	rows.Host = c.session
	rows.Urgent = header.Type == protocol.TypeInsert && header.MadeUpKey && missing.Count() >= urgentItems
	if c.insert.pieces != nil {
		rows.Sequence = c.insert.pieces.sequenceFor(c)
	}
	flush := c.insert.number <= c.session.flushedInserts || c.session.dispatcher.closing()
	return c.queue.target.Batcher.Add(missing, c.tables.ByName, flush)
}

// keyFreed may be called under the lock, by the key's last owner.
func (c *call) keyFreed() {
	go func() {
		c.session.dispatcher.lock()
		defer c.session.dispatcher.unlock()
		c.onKeyFreed()
	}()
}

// Overdue implements batch.Caller.
func (c *call) Overdue(cause *protocol.Error) {
	c.session.dispatcher.lock()
	defer c.session.dispatcher.unlock()
	c.onOverdue(cause)
}

// Settled implements batch.Caller.
func (c *call) Settled() {
	c.session.dispatcher.lock()
	defer c.session.dispatcher.unlock()
	c.onSettled(c.insert.rows.Outcome())
}

// receiptHeader reports the key's rows. A client's own resend is no duplicate to its caller.
func (c *call) receiptHeader() *protocol.Header {
	status := c.keyStatus()
	receipt := &protocol.Receipt{Rows: status.Written}
	if status.Written > 0 {
		receipt.Duplicate = status.Earlier && status.Written == c.insert.writtenBefore
		receipt.MaybeDuplicated = status.Doubt
	}
	c.describeRows(receipt)
	return &protocol.Header{Type: protocol.TypeResult, ID: c.request.header.ID, Receipt: receipt}
}

// describeRows adds what the stages and ClickHouse have said of single rows.
func (c *call) describeRows(receipt *protocol.Receipt) {
	if c.insert.rows == nil {
		return
	}
	outcome, mapped := c.insert.rows.Outcome(), &c.insert.mapped
	receipt.Duplicate = receipt.Duplicate || outcome.Duplicate
	receipt.Expired = mapped.Expired
	receipt.Rejected = outcome.Rejected
	if mapped.RejectedItems > 0 {
		// Together they must still fit a header.
		listed := outcome.Rejected[:min(len(outcome.Rejected), len(mapped.Rejected))]
		receipt.Rejected = slices.Concat(mapped.Rejected, listed)
		receipt.Unlisted = mapped.RejectedItems + len(outcome.Rejected) - len(receipt.Rejected)
	}
}

// errorHeader makes an error true to what the ledger knows of the call's key.
func (c *call) errorHeader(cause *protocol.Error) *protocol.Header {
	err := *cause
	if c.request.inserts() && err.Code != protocol.KeyReused {
		status := c.keyStatus()
		err.Written = status.Written
		if status.Taken && err.Code.NotTaken() {
			err.Code = protocol.UnknownOutcome
			err.Message += "; some rows of this key are or may be written, so ask again with the same key"
		} else if status.Doubt && !err.Code.Retryable() {
			err.Message += "; an attempt that ClickHouse left open may have written more of its rows"
		}
	}
	return err.Header(c.request.header.ID)
}
