package outrigger

import (
	"cmp"
	"context"
	"slices"

	"outrigger/protocol"
)

// A Receipt says that ClickHouse holds a call's rows or, with Queued, that the sidecar's queue does.
type Receipt = protocol.Receipt

// A Rejection is a row or an OTLP item that SkipBadRows left out, counted from 0 within the call.
type Rejection = protocol.Rejection

// A Pending is an accepted insert whose receipt is yet to come.
type Pending struct {
	client *Client
	name   keyName
	// ownKey means that the client made the key up, so no sidecar knows it yet.
	ownKey bool
	done   chan struct{}

	// Client.mu guards these until done is closed.
	open []*call // the pieces without a verdict
	// sending is true while more pieces may come.
	sending bool
	// pieces counts those made so far, and disabledPieces those that a switched-off sidecar turned down.
	pieces         int
	disabledPieces int
	hasLastPiece   bool
	// taken means that a sidecar has accepted or answered an ended piece, or was lost while it held one.
	taken   bool
	receipt Receipt
	// earlier is the receipt of an earlier call with other bytes, which stands for all of this one.
	earlier *Receipt
	// fresh means that some piece was not a duplicate.
	fresh       bool
	failure     *Error
	failedPiece int
}

// Key returns the call's key, also when the client made it up.
func (p *Pending) Key() string { return p.name.key }

// Done is closed when Wait would not block. That happens within the call's timeout.
func (p *Pending) Done() <-chan struct{} { return p.done }

// Wait returns the receipt once the rows are stored or queued, as the call asked. If ctx ends first
// it returns UnknownOutcome; the insert goes on, and Wait may be called again.
func (p *Pending) Wait(ctx context.Context) (Receipt, error) {
	select {
	case <-p.done:
	case <-ctx.Done():
	}
	if !isClosed(p.done) {
		p.client.mu.Lock()
		defer p.client.mu.Unlock()
		p.client.keys.taken.set(p.name, true)
		err := interrupted(ctx).inDoubt("the sidecar may still write the rows")
		err.Key = p.Key()
		err.Written = p.receipt.Rows
		return Receipt{}, err
	}
	if p.failure != nil {
		return Receipt{}, p.failure
	}
	return p.receipt, nil
}

// The methods below need Client.mu.

// add notes a new piece.
func (p *Pending) add(piece *call) {
	p.open = append(p.open, piece)
	p.pieces++
	p.hasLastPiece = piece.isLast
}

// mayBeTaken reports whether a sidecar may hold any of the insert's rows.
func (p *Pending) mayBeTaken() bool {
	return p.taken || slices.ContainsFunc(p.open, (*call).mayBeTaken)
}

// isNewToSidecar reports whether a switched-off sidecar, which still finishes the keys that it knows,
// has shown that it holds none of the rows. It says nothing of pieces that it was not sent, which an
// earlier call may have stored.
func (p *Pending) isNewToSidecar() bool {
	return p.disabledPieces == p.pieces && (p.hasLastPiece || !p.client.keys.mayBeKnown(p))
}

// collect adds a piece's verdict to the call's.
func (p *Pending) collect(piece *call) {
	p.taken = p.taken || piece.err == nil || piece.accepted || piece.takenEarlier
	switch {
	case piece.err != nil:
		p.collectFailure(piece)
	case piece.whole:
		p.earlier = cmp.Or(piece.receipt, &Receipt{})
	default:
		p.collectReceipt(piece)
	}
	p.open = slices.DeleteFunc(p.open, func(other *call) bool { return other == piece })
	p.finish()
}

func (p *Pending) collectReceipt(piece *call) {
	receipt := cmp.Or(piece.receipt, &Receipt{})
	p.receipt.Rows += receipt.Rows
	p.receipt.Expired += receipt.Expired
	p.receipt.Unlisted += receipt.Unlisted
	p.receipt.Queued = p.receipt.Queued || receipt.Queued
	p.receipt.MaybeDuplicated = p.receipt.MaybeDuplicated || receipt.MaybeDuplicated
	p.fresh = p.fresh || !receipt.Duplicate
	for _, rejection := range receipt.Rejected {
		rejection.Index += piece.firstRow
		p.receipt.Rejected = append(p.receipt.Rejected, rejection)
	}
}

func (p *Pending) collectFailure(piece *call) {
	p.receipt.Rows += piece.err.Written
	if p.failure == nil || p.yieldsTo(piece) {
		p.failure = piece.err.afterRows(piece.firstRow)
		p.failedPiece = piece.header.Piece
	}
	// A sidecar that never saw the failed piece would store the later ones ahead of it.
	why := &Error{Code: Unavailable, Message: "an earlier piece failed: " + piece.err.Message, cause: piece.err.cause}
	for _, later := range slices.Clone(p.open) {
		if later.header.Piece > piece.header.Piece && later.abandoned == nil {
			p.client.abandon(later, why)
		}
	}
}

// yieldsTo reports whether a piece's failure replaces the call's. Doubt outranks a refusal, whose
// Written would claim to be exact. Otherwise the earliest piece speaks.
func (p *Pending) yieldsTo(piece *call) bool {
	isDoubt := piece.err.Code == UnknownOutcome
	wasDoubt := p.failure.Code == UnknownOutcome
	if isDoubt != wasDoubt {
		return isDoubt
	}
	return piece.header.Piece < p.failedPiece
}

// finish ends the call, if its last piece has ended.
func (p *Pending) finish() {
	if p.sending || len(p.open) > 0 {
		return
	}
	if p.earlier != nil && p.failure == nil {
		p.adoptEarlier()
	}
	p.receipt.Duplicate = !p.fresh
	if run := p.client.lastFallback(p); run != nil && run.hasFailed() && run.doubt {
		p.receipt.MaybeDuplicated = true
	}
	// Of two reasons for one row, the client's own comes first and stays.
	slices.SortStableFunc(p.receipt.Rejected, func(a, b Rejection) int { return a.Index - b.Index })
	p.receipt.Rejected = slices.CompactFunc(p.receipt.Rejected, func(a, b Rejection) bool { return a.Index == b.Index && a.Path == b.Path })

	keys := &p.client.keys
	if p.failure != nil {
		if p.receipt.Rows > 0 || keys.mayBeKnown(p) && !p.isNewToSidecar() {
			p.failure = p.failure.inDoubt("other rows under its key were handed over")
		}
		p.failure.Key = p.Key()
		p.failure.Written = p.receipt.Rows
	}
	if p.mustRememberKey() {
		keys.taken.set(p.name, true)
	}
	keys.end(p)
	close(p.done)
}

// adoptEarlier takes the earlier call's receipt for this one's, unless this one has stored rows of its own.
func (p *Pending) adoptEarlier() {
	if p.fresh {
		p.failure = &Error{Code: KeyReused, Message: "this key was already used for other bytes, and this call's first rows were stored beside that call's"}
	} else {
		p.receipt = *p.earlier
	}
}

// mustRememberKey reports whether the ended call may come again, and may have rows in the table.
func (p *Pending) mustRememberKey() bool {
	if p.failure == nil {
		return !p.ownKey
	}
	// A batch that has failed may be in the table all the same, as after a failed view.
	return p.failure.Code == UnknownOutcome || p.receipt.Rows > 0 || p.taken && !p.failure.Code.NotTaken()
}
