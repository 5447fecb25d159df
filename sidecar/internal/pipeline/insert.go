package pipeline

import (
	"errors"
	"time"

	"github.com/cespare/xxhash/v2"

	"outrigger/protocol"
	"outrigger/sidecar/internal/batch"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/rows/lines"
	"outrigger/sidecar/internal/write/ledger"
)

// insert serves the two calls that write: it claims the key, makes segments and batches those
// rows that are not written yet.
func (c *call) insert() error {
	layout, claimed, err := c.claim()
	if !claimed {
		return err
	}
	stages := c.toSegments
	if layout != nil {
		stages = func() ([]rows.Segment, error) { return c.toLines(layout) }
	}
	segments, err := guarded(c.lane.Pipeline, stages)
	if err != nil {
		return err
	}
	c.held = c.account.Trim()
	missing := c.handoff.Begin(segments, c.held)

	l := c.lane
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.withdrawn {
		return errWithdrawn
	}
	defer l.advance()
	if len(missing) == 0 {
		c.end(c.receipt())
		return nil
	}
	c.stopWorking()
	c.stage = batched
	l.held += c.held
	l.tenant.held += c.held
	c.session.out.Send(&protocol.Header{Type: protocol.TypeAccepted, ID: c.ID})
	l.batcher.Add(c.handoff, missing, c.route.Table, c.number <= c.session.flushedInserts || l.drained != nil)
	return nil
}

// claim takes the call's key. Otherwise the call has failed, is parked, or has had its receipt.
func (c *call) claim() (layout *lines.Layout, claimed bool, err error) {
	digest := xxhash.Sum64(c.body)
	for _, column := range c.Columns {
		digest = digest*31 + xxhash.Sum64String(column)
	}
	for name, value := range c.Constants {
		digest += xxhash.Sum64String(name + "=" + value)
	}
	l := c.lane
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.session.closed {
		// Its resend may already have been told that nothing is written.
		return nil, false, errWithdrawn
	}
	if status := l.Ledger.Status(c.key, time.Time{}); status.Known && !status.Taken && !c.isOfLongRows() {
		l.Ledger.Rebind(c.key, digest)
	}
	claim, err := l.Ledger.Claim(c.key, digest, c.firstSent, func() { go c.unpark(digest) })
	switch {
	case errors.Is(err, ledger.ErrPending):
		c.leaveStage()
		c.stage = parked
		l.waitingBytes += c.overhead
		c.failAt(c.lastMoment(), func() *protocol.Error { return protocol.AsError(ledger.ErrPending, protocol.UnknownOutcome) })
	case err != nil:
		return nil, false, err
	default:
		c.handoff = &batch.Handoff{Caller: c, Claim: claim, Deadline: c.deadline, DedupToken: c.DedupToken, SkipBadRows: c.SkipBadRows}
		status := claim.Status()
		if c.writtenBefore = status.Written; !status.Complete {
			if c.Type == protocol.TypeInsertRows {
				layout = l.layoutFor(c)
			}
			return layout, true, nil
		}
		c.end(c.receipt())
	}
	l.advance()
	return nil, false, nil
}

// unpark goes on with a call whose key has become free.
func (c *call) unpark(digest uint64) {
	c.lane.mu.Lock()
	defer c.lane.mu.Unlock()
	if c.stage != parked {
		return
	}
	if status := c.lane.Ledger.Status(c.key, c.firstSent); status.Complete && status.Digest == digest {
		c.writtenBefore = status.Written
		c.end(c.receipt())
	} else {
		c.enqueue(true)
	}
}

func (c *call) toLines(layout *lines.Layout) ([]rows.Segment, error) {
	body := c.body
	if c.early != nil {
		// The rows outlive their stay in the waiting room.
		own, err := c.account.Alloc(len(body))
		if err != nil {
			return nil, err
		}
		body = append(own, body...)
	}
	lines, err := lines.Split(layout, body, c.account, c.lane.Config.MaxRows, func(row int, cause string) error {
		if refusal := c.handoff.Reject(row, cause); refusal != nil {
			return refusal
		}
		return nil
	})
	return []rows.Segment{lines}, err
}

// receipt reports the key's rows. A client's own resend is no duplicate to its caller.
func (c *call) receipt() *protocol.Header {
	status := c.lane.Ledger.Status(c.key, c.firstSent)
	receipt := &protocol.Receipt{Rows: status.Written}
	if status.Written > 0 {
		receipt.Duplicate, receipt.MaybeDuplicated = status.Earlier && status.Written == c.writtenBefore, status.Doubt
	}
	if c.handoff != nil {
		receipt.Rejected, receipt.Duplicate = c.handoff.Rejected, receipt.Duplicate || c.handoff.Duplicate
	}
	if receipt.Duplicate {
		c.lane.Metrics.Duplicate()
	}
	return &protocol.Header{Type: protocol.TypeResult, ID: c.ID, Receipt: receipt}
}

// Overdue implements batch.Caller.
func (c *call) Overdue(cause *protocol.Error) {
	c.lane.mu.Lock()
	defer c.lane.mu.Unlock()
	c.answer(c.errorHeader(cause))
}

// Settled implements batch.Caller.
func (c *call) Settled() {
	c.lane.mu.Lock()
	defer c.lane.mu.Unlock()
	switch h := c.handoff; {
	case h.Err == nil:
		c.end(c.receipt())
	case h.Stale && c.Type == protocol.TypeInsert && !c.remapped && !c.answered:
		// The table was altered or dropped under these rows, so they are mapped again to what it is now.
		c.remapped = true
		c.enqueue(true)
	default:
		c.fail(h.Err)
	}
}
