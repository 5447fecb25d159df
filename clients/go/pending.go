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
	key    string
	// ownKey means that the client made the key up, so no sidecar knows it yet.
	ownKey bool
	done   chan struct{}

	// Client.mu guards these until done is closed.
	open    int // pieces without a verdict, plus one while more may come
	receipt Receipt
	// fresh means that some piece was not a duplicate, and undecided that some piece has no verdict.
	fresh, undecided bool
	failure          *Error
	failedPiece      int
}

// Key returns the call's key, also when the client made it up.
func (p *Pending) Key() string { return p.key }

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
		p.client.taken.add(p.key)
		err := interrupted(ctx).inDoubt("the sidecar may still write the rows")
		err.Key, err.Written = p.key, p.receipt.Rows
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
	p.undecided = p.undecided || piece.err.Code == UnknownOutcome
	if p.failure != nil && p.failedPiece < piece.header.Piece {
		return
	}
	failure := *piece.err
	if failure.Row > 0 && piece.firstRow > 0 {
		failure.Row += piece.firstRow
		failure.Message = strings.Replace(failure.Message, fmt.Sprint("row ", piece.err.Row), fmt.Sprint("row ", failure.Row), 1)
	}
	p.failure, p.failedPiece = &failure, piece.header.Piece
}

// release ends the call when its last piece has ended.
func (p *Pending) release() {
	if p.open--; p.open > 0 {
		return
	}
	p.receipt.Duplicate = !p.fresh
	slices.SortFunc(p.receipt.Rejected, func(a, b Rejection) int { return a.Index - b.Index })
	if p.failure != nil {
		if p.receipt.Rows > 0 || p.undecided {
			p.failure = p.failure.inDoubt("other rows of the call were handed over")
			p.client.taken.add(p.key)
		}
		p.failure.Key, p.failure.Written = p.key, p.receipt.Rows
	}
	close(p.done)
}
