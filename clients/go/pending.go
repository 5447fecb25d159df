package outrigger

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"outrigger/protocol"
)

// A Receipt says that ClickHouse holds a call's rows.
type Receipt = protocol.Receipt

// A Rejection is a row that SkipBadRows left out, counted from 0 within the call.
type Rejection = protocol.Rejection

// A Pending is an accepted insert whose receipt is yet to come.
type Pending struct {
	client *Client
	name   keyName
	// ownKey means that the client made the key up, so no sidecar knows it yet.
	ownKey bool
	done   chan struct{}

	// Client.mu guards these until done is closed.
	open    int // pieces without a verdict, plus one while more may come
	receipt Receipt
	// knownKey means that a sidecar may have rows of an earlier call with this key.
	knownKey bool
	// fresh means that some piece was not a duplicate.
	fresh       bool
	failure     *Error
	failedPiece int
}

// Key returns the call's key, also when the client made it up.
func (p *Pending) Key() string { return p.name.key }

// Done is closed when Wait would not block. That happens within the call's timeout.
func (p *Pending) Done() <-chan struct{} { return p.done }

// Wait returns the receipt once ClickHouse holds the rows. If ctx ends first it returns
// UnknownOutcome; the insert goes on, and Wait may be called again.
func (p *Pending) Wait(ctx context.Context) (Receipt, error) {
	select {
	case <-p.done:
	case <-ctx.Done():
	}
	if !isClosed(p.done) {
		p.client.mu.Lock()
		defer p.client.mu.Unlock()
		p.client.taken.add(p.name)
		err := interrupted(ctx).inDoubt("the sidecar may still write the rows")
		err.Key, err.Written = p.Key(), p.receipt.Rows
		return Receipt{}, err
	}
	if p.failure != nil {
		return Receipt{}, p.failure
	}
	return p.receipt, nil
}

func (p *Pending) fallBack(fallback func() (Receipt, error)) (*Pending, error) {
	receipt, err := fallback()
	if err != nil {
		return nil, err
	}
	p.receipt, p.failure = receipt, nil
	close(p.done)
	return p, nil
}

// collect adds a piece's verdict to the call's.
func (p *Pending) collect(piece *call) {
	defer p.release()
	if piece.err == nil {
		receipt := cmp.Or(piece.receipt, &Receipt{})
		p.receipt.Rows += receipt.Rows
		p.receipt.MaybeDuplicated = p.receipt.MaybeDuplicated || receipt.MaybeDuplicated
		p.fresh = p.fresh || !receipt.Duplicate
		for _, rejection := range receipt.Rejected {
			rejection.Index += piece.firstRow
			p.receipt.Rejected = append(p.receipt.Rejected, rejection)
		}
		return
	}
	p.receipt.Rows += piece.err.Written
	if isClosed(piece.accepted) && !piece.err.Code.NotTaken() {
		p.client.taken.add(p.name) // its batch may be in the table all the same, as after a failed view
	}
	if p.failure != nil && !p.yieldsTo(piece) {
		return
	}
	failure := *piece.err
	// Only a piece that was submitted has a row that the sidecar counted from the piece's start.
	if failure.Row > 0 && piece.firstRow > 0 && piece.timer != nil {
		failure.Row += piece.firstRow
		failure.Message = strings.Replace(failure.Message, fmt.Sprint("row ", piece.err.Row), fmt.Sprint("row ", failure.Row), 1)
	}
	p.failure, p.failedPiece = &failure, piece.header.Piece
}

// yieldsTo reports whether a piece's failure replaces the call's. Doubt outranks a refusal, whose
// Written would claim to be exact. Otherwise the earliest piece speaks.
func (p *Pending) yieldsTo(piece *call) bool {
	if isDoubt := piece.err.Code == UnknownOutcome; isDoubt != (p.failure.Code == UnknownOutcome) {
		return isDoubt
	}
	return piece.header.Piece < p.failedPiece
}

// release ends the call when its last piece has ended.
func (p *Pending) release() {
	if p.open--; p.open > 0 {
		return
	}
	p.receipt.Duplicate = !p.fresh
	// Of two reasons for one row, the client's own comes first and stays.
	slices.SortStableFunc(p.receipt.Rejected, func(a, b Rejection) int { return a.Index - b.Index })
	p.receipt.Rejected = slices.CompactFunc(p.receipt.Rejected, func(a, b Rejection) bool { return a.Index == b.Index })
	if p.failure != nil {
		if p.receipt.Rows > 0 || p.knownKey || p.failure.Code == UnknownOutcome {
			p.failure = p.failure.inDoubt("other rows under its key were handed over")
			p.client.taken.add(p.name)
		}
		p.failure.Key, p.failure.Written = p.Key(), p.receipt.Rows
	}
	close(p.done)
}
