package call

import (
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/write/ledger"
)

// This file has what becomes of a call whose key an earlier call has used for other bytes.

// An earlierCall is what is known of all the pieces under a key.
type earlierCall struct {
	// whole means that every piece, up to one that was marked as the last, is stored or in the queue.
	whole bool
	rows  int
	doubt bool
	// queued is a piece that is in the queue, and atWork any other that has no verdict yet. Each may be nil.
	queued, atWork *ledger.Key
}

func (c *call) findEarlierCall() earlierCall {
	d := c.session.dispatcher
	var earlier earlierCall
	hasGap, hasEnd := false, false
	for piece := 0; ; piece++ {
		key := c.request.keyOf(piece)
		status := d.options.Ledger.Status(key, time.Time{})
		queuedRows, queuedLast, isQueued := d.options.Queue.Extent(key)
		earlier.doubt = earlier.doubt || status.Doubt
		switch {
		case status.Complete, status.Skipped && !d.options.Queue.IsRefused(key):
			earlier.rows += status.Written
			hasEnd = status.Last
		case isQueued:
			earlier.rows += queuedRows
			earlier.queued = &key
			hasEnd = queuedLast
		case status.Owned || d.intakes[key]:
			earlier.atWork = &key
			hasGap = true
		case hasEnd && !status.Taken, !status.Known:
			earlier.whole = hasEnd && !hasGap
			return earlier
		default:
			hasGap = true
		}
	}
}

func (c *call) onKeyReused() {
	d, earlier := c.session.dispatcher, c.findEarlierCall()
	if c.insert.pieces != nil {
		c.insert.pieces.noteReuse(c)
	}
	switch {
	case c.request.header.OnKeyReuse != protocol.ReuseIsDuplicate || c.insert.line != nil:
		c.fail(earlier.refusal())
	case earlier.whole && (earlier.queued == nil || c.isIntake()):
		receipt := &protocol.Receipt{Rows: earlier.rows, Duplicate: true, MaybeDuplicated: earlier.doubt, Queued: earlier.queued != nil}
		c.enter(ended)
		c.session.answer(c, &protocol.Header{Type: protocol.TypeResult, ID: c.request.header.ID, Receipt: receipt, Whole: true})
	case earlier.atWork != nil && d.intakes[*earlier.atWork]:
		d.addWaiter(*earlier.atWork, c)
		c.standAside()
	case earlier.atWork != nil:
		d.options.Ledger.WhenFree(*earlier.atWork, c.keyFreed)
		c.standAside()
	case earlier.queued != nil:
		d.addWaiter(*earlier.queued, c)
		c.standAside()
	default:
		c.fail(earlier.refusal())
	}
}

func (c *call) standAside() {
	c.insert.standsAside = true
	c.park()
	if c.insert.pieces != nil {
		c.insert.pieces.wake()
	}
}

func (e earlierCall) refusal() *protocol.Error {
	err := protocol.Errorf(protocol.KeyReused, "this key was already used for other bytes, and ")
	err.EarlierStored = e.whole && e.queued == nil
	switch {
	case err.EarlierStored:
		err.Message += `that call is stored; give each call its own key or, if this is the same job again, set onKeyReuse to "duplicate"`
	case e.queued != nil || e.atWork != nil:
		err.Message += `that call is not stored yet; give each call its own key or, if this is the same job again, set onKeyReuse to "duplicate"`
	default:
		err.Message += "that call is not known to be stored whole; only its own bytes can complete it, and a new key may store some rows twice"
	}
	return err
}

// rebindKey frees a piece that failed. It is tied to its bytes only for the sake of the other pieces.
func (c *call) rebindKey() {
	r, keys := &c.request, c.session.dispatcher.options.Ledger
	// A job that builds its rows anew cannot send the same bytes again, so it may replace any that wrote nothing.
	buildsAnew := r.header.OnKeyReuse == protocol.ReuseIsDuplicate
	if r.header.Piece > 0 && !buildsAnew {
		return
	}
	for piece := r.header.Piece + 1; ; piece++ {
		later := keys.Status(r.keyOf(piece), time.Time{})
		if !later.Known {
			break
		}
		if later.Taken || !buildsAnew {
			return
		}
	}
	rebound := keys.Rebind(r.key, c.insert.digest)
	if rebound && c.insert.pieces != nil {
		c.insert.pieces.failLater(c)
	}
}
