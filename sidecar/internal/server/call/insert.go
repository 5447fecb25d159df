package call

import (
	"errors"
	"time"

	"github.com/cespare/xxhash/v2"

	"outrigger/protocol"
	"outrigger/sidecar/internal/write/batch"
	"outrigger/sidecar/internal/write/ledger"
)

// An insertion is what the two calls that write have beyond the others.
type insertion struct {
	// number is its place among its session's inserts.
	number uint64
	// pieces is nil unless the call may be one piece of long rows.
	pieces *pieces
	digest uint64
	// rows is set while the call holds its key.
	rows *batch.Call
	// writtenBefore counts the rows that the key had when the call took it.
	writtenBefore int
	remapped      bool
}

func (i *insertion) releaseKey() {
	if i.rows != nil {
		i.rows.Claim.Release()
		i.rows = nil
	}
}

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
	if c.interruption == nil && c.insert.pieces != nil {
		return c.insert.pieces.failureBefore(c)
	}
	return c.interruption
}

// claimKey takes the call's key, and reports whether all of its rows are written already.
func (c *call) claimKey() (complete bool, err error) {
	d, r := c.session.dispatcher, &c.request
	keys := d.options.Ledger
	claim, err := keys.Claim(r.key, c.insert.digest, r.firstSent, c.keyFreed)
	// A first piece that failed is tied to its bytes only for the sake of the pieces after it.
	if errors.Is(err, ledger.ErrKeyReused) && r.header.Piece == 0 && !keys.Status(r.keyOf(1), time.Time{}).Known {
		keys.Rebind(r.key, c.insert.digest)
		claim, err = keys.Claim(r.key, c.insert.digest, r.firstSent, c.keyFreed)
	}
	if err != nil {
		return false, err
	}
	c.insert.rows = &batch.Call{
		Caller: c, Claim: claim, Deadline: r.lastMoment, Piece: r.header.Piece,
		DedupToken: r.header.DedupToken, SkipBadRows: r.header.SkipBadRows,
	}
	status := claim.Status()
	c.insert.writtenBefore = status.Written
	return status.Complete, nil
}

// mustBindKey reports whether a failure has to be remembered under the key. Other bytes in the place
// of a failed piece could overlap with pieces that have landed.
func (c *call) mustBindKey() bool { return c.insert.rows != nil && c.insert.pieces != nil }

func (c *call) keyStatus() ledger.Status {
	return c.session.dispatcher.options.Ledger.Status(c.request.key, c.request.firstSent)
}

func (c *call) addToBatch(missing batch.Ranges) *protocol.Error {
	if c.insert.pieces != nil {
		c.insert.rows.Sequence = c.insert.pieces.sequenceFor(c)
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
	if c.insert.rows != nil {
		outcome := c.insert.rows.Outcome()
		receipt.Rejected = outcome.Rejected
		receipt.Duplicate = receipt.Duplicate || outcome.Duplicate
	}
	return &protocol.Header{Type: protocol.TypeResult, ID: c.request.header.ID, Receipt: receipt}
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
