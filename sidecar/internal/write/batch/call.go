package batch

import (
	"slices"
	"sync"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/write/ledger"
)

const (
	// The rejections of one call must fit the header of its receipt.
	maxRejections       = 4000
	maxRejectionMessage = 220
)

// A Caller hears what becomes of a call's rows. No lock of this package is held meanwhile.
type Caller interface {
	// Overdue says that the outcome will come too late, and why.
	Overdue(cause *protocol.Error)
	// Settled is called once, when no batch holds any of the rows.
	Settled()
}

// An Outcome is what became of a call's rows.
type Outcome struct {
	Err      *protocol.Error
	Rejected []protocol.Rejection
	// Stale means that Err may come from a schema that has changed since the rows were mapped.
	Stale bool
	// Duplicate means that ClickHouse knew the call's DedupToken.
	Duplicate bool
}

// A Call is the rows of one insert call, or of one piece of long rows, until each is settled.
type Call struct {
	Caller Caller
	Claim  ledger.Claim
	// Deadline is the last moment at which an answer is of use.
	Deadline    time.Time
	DedupToken  string
	SkipBadRows bool
	// Settings are its own for ClickHouse. All calls in a batch have the same.
	Settings map[string]string
	// Sequence is shared by the pieces of long rows, which are added in the order of Piece. For any
	// other call it may be nil.
	Sequence *Sequence
	Piece    int
	// Schema stands for the schemas by which its rows were made.
	Schema any
	// Host stands for the connection that waits for the call. It is nil for a queued call.
	Host any
	// Urgent means that its sender may be falling behind while it waits.
	Urgent bool
	// Queued means that it is in the queue, with whose other calls it shares its Sequence. If it is
	// also Alone, no later one is a piece of the same rows, and they go on after its final refusal.
	Queued, Alone bool

	// total counts all of its rows, and rowBytes is the memory held for each.
	total, rowBytes int

	// The batcher's lock guards these.
	ownSequence Sequence
	// settingsKey is Settings in a form that can be compared.
	settingsKey string
	arrived     time.Time
	// flushes is the batcher's count of them when the call came.
	flushes int
	// pending counts the rows that are not settled, and taken those that a sender has or had.
	pending, taken int
	// refusal is a final one that stops this call alone.
	refusal *protocol.Error

	mu      sync.Mutex
	outcome Outcome
}

// Outcome is final once the call is settled.
func (c *Call) Outcome() Outcome {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.outcome
}

// Reject leaves one row out, or returns the error that refuses the whole call.
func (c *Call) Reject(row int, cause string) *protocol.Error {
	if !c.SkipBadRows {
		return &protocol.Error{Code: protocol.Rejected, Message: cause, Row: row + 1}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	rejected := c.outcome.Rejected
	if len(rejected) == maxRejections {
		refusal := protocol.Errorf(protocol.Rejected, "skipBadRows skips at most %d rows of a piece; the next is bad too: %s", maxRejections, cause)
		refusal.Row = row + 1
		return refusal
	}
	at, _ := slices.BinarySearchFunc(rejected, row, func(r protocol.Rejection, row int) int { return r.Index - row })
	rejection := protocol.Rejection{Index: row, Message: cause[:min(len(cause), maxRejectionMessage)]}
	c.outcome.Rejected = slices.Insert(rejected, at, rejection)
	return nil
}

// note adds the outcome of some rows to the call's.
func (c *Call) note(some Outcome) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outcome.Duplicate = c.outcome.Duplicate || some.Duplicate
	if some.Err == nil {
		return
	}
	// A final refusal tells the caller more than an invitation to retry.
	if c.outcome.Err == nil || (c.outcome.Err.Code.Retryable() && !some.Err.Code.Retryable()) {
		c.outcome.Err = some.Err
		c.outcome.Stale = some.Stale
	}
}

// Missing returns the rows of the call's segments that are neither written under its key nor
// rejected already. The segments lack skippedItems bad items, and hold heldBytes of memory.
func (c *Call) Missing(segments []rows.Segment, skippedItems, heldBytes int) Ranges {
	// The key is not complete without the skipped items, so a resend can still store them.
	c.total = skippedItems
	for _, segment := range segments {
		c.total += segment.Rows()
	}
	c.rowBytes = heldBytes/max(c.total, 1) + 1
	written := c.Claim.Expect(c.total)
	rejected := c.Outcome().Rejected

	missing := make(Ranges, 0, len(segments))
	for _, segment := range segments {
		var skip ledger.RowSet
		if written != nil {
			skip = written[segment.Layout().Table()]
		}
		for _, rejection := range rejected {
			skip.Add(rejection.Index)
		}
		from := 0
		for row := 0; skip != nil && row < segment.Rows(); row++ {
			if skip.Has(segment.Item(row)) {
				missing = c.appendRange(missing, segment, from, row)
				from = row + 1
			}
		}
		missing = c.appendRange(missing, segment, from, segment.Rows())
	}
	return missing
}

func (c *Call) appendRange(ranges Ranges, segment rows.Segment, from, to int) Ranges {
	if from == to {
		return ranges
	}
	return append(ranges, Range{Call: c, Rows: rows.Range{Segment: segment, From: from, To: to}})
}
