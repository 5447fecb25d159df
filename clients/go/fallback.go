package outrigger

import (
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"outrigger/protocol"
)

// fallbackWindow is the sidecar's default too. A key that comes again after this long is a new call.
const fallbackWindow = time.Hour

var digestSeed = maphash.MakeSeed()

// A fallbackRun is what the fallback has made of a caller's key. The sidecar knows nothing of it,
// and would store the rows again.
type fallbackRun struct {
	began time.Time
	// The rest is set before done is closed.
	done   chan struct{}
	stored bool
	rows   int
	// doubt means that this run or an earlier one failed, and may have stored rows.
	doubt bool
	// digest is 0 if the call's bytes are not known.
	digest uint64
}

// lastFallback returns the run that last had an insert's key, or nil. It needs Client.mu.
func (c *Client) lastFallback(p *Pending) *fallbackRun {
	if p.ownKey {
		return nil
	}
	run := c.keys.fallbacks.get(p.name)
	if run == nil || time.Since(run.began) > fallbackWindow {
		return nil
	}
	return run
}

// hasFailed reports whether the key is free for another try.
func (run *fallbackRun) hasFailed() bool { return isClosed(run.done) && !run.stored }

// fallBack gives an insert to the host's fallback, unless that has had its key.
func (c *Client) fallBack(ctx context.Context, insert insertCall, p *Pending) (*Pending, error) {
	c.mu.Lock()
	earlier := c.lastFallback(p)
	if earlier != nil && !earlier.hasFailed() {
		c.mu.Unlock()
		return p.repeat(ctx, insert, earlier)
	}
	run := &fallbackRun{began: time.Now(), done: make(chan struct{}), doubt: earlier != nil && earlier.doubt}
	defer close(run.done)
	if !p.ownKey {
		c.keys.fallbacks.set(p.name, run)
		insert.pieces.digest = newDigest(&insert.header)
	}
	c.mu.Unlock()

	receipt, err := insert.fallback()
	if err != nil {
		failure, known := errors.AsType[*Error](err)
		run.doubt = run.doubt || known && (failure.Code == UnknownOutcome || failure.Written > 0)
		return nil, err
	}
	receipt.MaybeDuplicated = receipt.MaybeDuplicated || run.doubt
	run.stored = true
	run.rows = receipt.Rows
	run.doubt = receipt.MaybeDuplicated
	// The fallback may have read a stream past us, and then what is left of it stands for nothing.
	if !p.ownKey && (insert.pieces.ended || !insert.pieces.isStream) {
		run.digest = insert.pieces.finishDigest()
	}
	return p.endInHost(receipt), nil
}

// repeat settles an insert by what the fallback has done with its key.
func (p *Pending) repeat(ctx context.Context, insert insertCall, earlier *fallbackRun) (*Pending, error) {
	select {
	case <-earlier.done:
	case <-ctx.Done():
	}
	if !isClosed(earlier.done) || !earlier.stored {
		return nil, &Error{Code: UnknownOutcome, Key: p.Key(), Message: "an earlier call with this key is with the fallback, or has just failed there"}
	}
	if insert.header.OnKeyReuse != ReuseIsDuplicate && earlier.digest != 0 {
		insert.pieces.digest = newDigest(&insert.header)
		if insert.pieces.finishDigest() != earlier.digest {
			return nil, &Error{Code: KeyReused, Key: p.Key(), EarlierStored: true, Message: "this key was already used for other bytes, and that " +
				"call is stored; give each call its own key or, if this is the same job again, set OnKeyReuse to ReuseIsDuplicate"}
		}
	}
	return p.endInHost(Receipt{Rows: earlier.rows, Duplicate: true, MaybeDuplicated: earlier.doubt}), nil
}

func (p *Pending) endInHost(receipt Receipt) *Pending {
	p.receipt = receipt
	p.failure = nil
	close(p.done)
	return p
}

// newDigest begins with what makes two calls under one key the same, beside their bytes.
func newDigest(header *protocol.Header) *maphash.Hash {
	digest := &maphash.Hash{}
	digest.SetSeed(digestSeed)
	for _, column := range header.Columns {
		maphash.WriteComparable(digest, column)
	}
	for _, name := range slices.Sorted(maps.Keys(header.Constants)) {
		maphash.WriteComparable(digest, [2]string{name, header.Constants[name]})
	}
	return digest
}

// finishDigest reads the rest of the input, and returns the digest of it all, or 0 if it cannot be read.
func (c *cutter) finishDigest() uint64 {
	c.whole = false
	c.limit = nil
	for !c.ended {
		_, _, failure := c.next()
		if failure != nil {
			return 0
		}
	}
	return c.digest.Sum64()
}
