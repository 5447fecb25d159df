package outrigger

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"outrigger/protocol"
)

const (
	// maxUnaccepted pieces of one call keep the socket busy without holding much.
	maxUnaccepted = 4
	// withdrawTimeout is how long a cancelled call waits to hear that nothing was taken.
	withdrawTimeout = 250 * time.Millisecond
)

// An insertCall is the arguments of Insert or InsertRows. An OTLP request is one piece.
type insertCall struct {
	header   protocol.Header
	pieces   *cutter
	timeout  time.Duration
	fallback func() (Receipt, error)
}

// insert returns when the sidecar has accepted every piece, the call has failed, or its fallback has run.
func (c *Client) insert(ctx context.Context, insert insertCall) (*Pending, error) {
	header := &insert.header
	p := &Pending{client: c, ownKey: header.Key == "", sending: true, done: make(chan struct{})}
	if p.ownKey {
		header.Key = rand.Text()
	}
	if header.Ack == Stored {
		header.Ack = "" // the default, which an older sidecar knows by no name
	}
	if header.OnKeyReuse == ReuseIsError || p.ownKey {
		header.OnKeyReuse = ""
	}
	p.name = keyName{tenant: header.Tenant, table: header.Table, key: header.Key, signal: header.Signal}
	if c.disabled.covers(header.Type) {
		if insert.fallback == nil {
			failure := errKillSwitch()
			failure.Key = p.Key()
			return nil, failure
		}
		return c.fallBack(ctx, insert, p)
	}

	c.mu.Lock()
	if run := c.lastFallback(p); run != nil && !run.hasFailed() {
		c.mu.Unlock()
		return p.repeat(ctx, insert, run)
	}
	c.keys.begin(p)
	c.mu.Unlock()
	diverted := c.sendPieces(ctx, insert, p)

	c.mu.Lock()
	if diverted {
		c.keys.end(p)
		c.mu.Unlock()
		return c.fallBack(ctx, insert, p)
	}
	p.receipt.Rejected = append(insert.pieces.skipped, p.receipt.Rejected...)
	p.sending = false
	p.finish()
	failed := p.failure != nil
	c.mu.Unlock()
	if failed {
		return nil, c.conclude(ctx, p)
	}
	return p, nil
}

// sendPieces returns when every piece is accepted, one has failed, or the first was diverted.
func (c *Client) sendPieces(ctx context.Context, insert insertCall, p *Pending) (diverted bool) {
	var unanswered []*call
	// A piece goes alone until the one before it was new to the sidecar. The first settles whether
	// the fallback gets the call, and a repeated call must stop where its bytes differ.
	alone := true
	firstRow := 0
	for number := 0; ; number++ {
		body, last, err := insert.pieces.next()
		if ctx.Err() != nil {
			err = interrupted(ctx)
		}
		piece := newCall(insert.header, body)
		piece.header.Piece = number
		piece.pending = p
		piece.isLast = last
		piece.mayFallBack = insert.fallback != nil && number == 0
		if err == nil { // the cutter's own errors count rows over the whole input already
			piece.firstRow = firstRow
		}
		started := c.startPiece(piece, insert.timeout, err)
		if !started {
			return false
		}

		unanswered = append(unanswered, piece)
		for len(unanswered) > 0 && (last || alone || len(unanswered) == maxUnaccepted) {
			accepted := c.awaitAcceptance(ctx, unanswered[0])
			alone = !accepted
			unanswered = unanswered[1:]
		}
		failed := isClosed(piece.done) && piece.err != nil
		if failed && piece.diverted {
			insert.pieces.unread(body)
			return true
		}
		if failed || last || isClosed(piece.done) && piece.whole {
			return false
		}
		firstRow += countRows(body)
	}
}

// startPiece submits a piece, or fails it with the error of its making. It does neither, and
// returns false, if an earlier piece has failed or has answered for all.
func (c *Client) startPiece(piece *call, timeout time.Duration, err *Error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if piece.pending.failure != nil || piece.pending.earlier != nil {
		return false
	}
	piece.pending.add(piece)
	if err != nil {
		c.settle(piece, err)
	} else {
		c.submit(piece, timeout)
	}
	return true
}

// awaitAcceptance reports whether the sidecar accepted a piece. Otherwise the piece has ended.
func (c *Client) awaitAcceptance(ctx context.Context, piece *call) bool {
	select {
	case <-piece.answered:
	case <-ctx.Done():
		c.interrupt(piece, interrupted(ctx))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return piece.accepted
}

// interrupt ends a piece, unless the sidecar accepts it before it hears of that.
func (c *Client) interrupt(piece *call, why *Error) {
	c.mu.Lock()
	if !isClosed(piece.answered) {
		c.withdraw(piece)
		c.abandon(piece, why)
	}
	c.mu.Unlock()
	select {
	case <-piece.answered:
	case <-time.After(withdrawTimeout):
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if !piece.accepted {
		c.giveUp(piece, why)
	} else if piece.abandoned == why {
		piece.abandoned = nil // an accepted piece goes on, whatever happens to the context
	}
}

// conclude waits for the other pieces of a failed call, so that the error says what landed.
func (c *Client) conclude(ctx context.Context, p *Pending) error {
	if err := c.flush(ctx, func(of *Pending) bool { return of == p }); err != nil {
		c.mu.Lock()
		for _, piece := range slices.Clone(p.open) {
			c.giveUp(piece, interrupted(ctx))
		}
		c.mu.Unlock()
	}
	return p.failure
}
