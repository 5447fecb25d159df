package batch

import "outrigger/protocol"

// A Sequence is rows that must be stored in their order: one call's, those of all the pieces of
// long rows, or those of a line of the queue. It serves one Batcher, whose lock guards it. Its zero value is ready.
//
// While some of its rows are in a sealed batch, the later ones wait here and not in an open batch.
// So sealed batches never depend on each other, and can be sent side by side and retried at will.
type Sequence struct {
	// sealed counts its ranges in batches that are sealed and not finished.
	sealed   int
	deferred Ranges
	// schema is that of its last rows in an open batch.
	schema any

	// failure ends the sequence from failedPiece on. Were later rows stored, a resend of the failed
	// ones would land behind them.
	failure     *protocol.Error
	failedPiece int
}

// errBehindFailure sends a queued call back to its line.
var errBehindFailure = protocol.Errorf(protocol.Unavailable, "an earlier call in the queue has failed")

// stop keeps the rows behind some that have failed from being sent.
func (c *Call) stop(failure *protocol.Error) {
	s := c.Sequence
	if c.Alone && !failure.Code.Retryable() {
		c.refusal = failure
	} else if s.failure == nil || c.Piece < s.failedPiece {
		s.failure = failure
		s.failedPiece = c.Piece
	}
}

// stopped reports whether the call's rows that are not yet sent must stay unwritten.
func (c *Call) stopped() bool {
	return c.refusal != nil || (c.Sequence.failure != nil && c.Piece >= c.Sequence.failedPiece)
}

// whyStopped is the error for those rows.
func (c *Call) whyStopped() *protocol.Error {
	switch {
	case c.refusal != nil:
		return c.refusal
	case c.Piece == c.Sequence.failedPiece:
		return c.Sequence.failure
	case c.Queued:
		return errBehindFailure
	}
	return AfterFailure(c.Sequence.failure)
}

// AfterFailure is the error of a piece that is left unwritten because an earlier one has failed.
func AfterFailure(earlier *protocol.Error) *protocol.Error {
	code := earlier.Code
	// The piece is neither in doubt nor withdrawn itself.
	if code == protocol.UnknownOutcome || code == protocol.Closed {
		code = protocol.Unavailable
	}
	return protocol.Errorf(code, "an earlier piece of these rows failed: %s", earlier.Message)
}

// arrange puts ranges in their open batches, as far as their sequences allow.
func (b *Batcher) arrange(ranges Ranges) {
	for _, r := range ranges {
		sequence := r.Call.Sequence
		if sequence.sealed == 0 && sequence.schema != r.Call.Schema {
			b.changeSchema(sequence, r.Call.Schema)
		}
		for sequence.sealed == 0 && r.count() > 0 {
			r = b.place(r)
		}
		if r.count() > 0 {
			sequence.deferred = append(sequence.deferred, r)
			b.deferredBytes += Ranges{r}.heldBytes()
			b.deferring[sequence] = struct{}{}
		}
	}
}

// changeSchema seals a sequence's open batches. Rows of another schema would open batches beside them, and could pass them.
func (b *Batcher) changeSchema(sequence *Sequence, schema any) {
	isFirst := sequence.schema == nil
	sequence.schema = schema
	if isFirst {
		return
	}
	for key, open := range b.open {
		if open.ranges.Has(func(call *Call) bool { return call.Sequence == sequence }) {
			b.sealOpen(key, ByFlush)
		}
	}
}

// takeDeferred empties a sequence's deferred ranges.
func (b *Batcher) takeDeferred(sequence *Sequence) Ranges {
	deferred := sequence.deferred
	sequence.deferred = nil
	b.deferredBytes -= deferred.heldBytes()
	delete(b.deferring, sequence)
	return deferred
}

// unseal notes that the ranges have left their sealed batch, and lets the rows behind them go on.
func (b *Batcher) unseal(ranges Ranges) {
	for _, r := range ranges {
		sequence := r.Call.Sequence
		sequence.sealed--
		if sequence.sealed == 0 && len(sequence.deferred) > 0 {
			b.arrange(b.takeDeferred(sequence))
		}
	}
}
