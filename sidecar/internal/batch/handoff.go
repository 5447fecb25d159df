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
	// The rejections of one handoff must fit the header of its receipt.
	maxRejections       = 4000
	maxRejectionMessage = 220
)

// A Caller hears what becomes of a handoff. Its methods are called without any lock of this package.
type Caller interface {
	// Overdue says that the handoff's verdict will come too late, and why.
	Overdue(cause *protocol.Error)
	// Settled is called once, when no batch holds the handoff any longer.
	Settled()
}

// A Handoff is one call's rows, from when they are batched until each has a verdict.
type Handoff struct {
	Caller      Caller
	Claim       ledger.Claim
	Deadline    time.Time
	DedupToken  string
	SkipBadRows bool

	// The verdict, to be read once it is settled.
	Err      *protocol.Error
	Rejected []protocol.Rejection
	// Stale means that Err may come from a schema that has changed since the rows were mapped.
	Stale bool
	// Duplicate means that ClickHouse knew DedupToken.
	Duplicate bool

	arrived time.Time
	// total counts all of its rows, and rowBytes is the memory held for each.
	total, rowBytes int

	mu      sync.Mutex
	pending int
	overdue bool
}

// Reject leaves one row out, or returns the error that refuses the whole handoff.
func (h *Handoff) Reject(row int, cause string) *protocol.Error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.SkipBadRows {
		return &protocol.Error{Code: protocol.Rejected, Message: cause, Row: row + 1}
	}
	if len(h.Rejected) == maxRejections {
		refusal := protocol.Errorf(protocol.Rejected, "skipBadRows skips at most %d rows of a handoff; the next is bad too: %s", maxRejections, cause)
		refusal.Row = row + 1
		return refusal
	}
	at, _ := slices.BinarySearchFunc(h.Rejected, row, func(r protocol.Rejection, row int) int { return r.Index - row })
	h.Rejected = slices.Insert(h.Rejected, at, protocol.Rejection{Index: row, Message: cause[:min(len(cause), maxRejectionMessage)]})
	return nil
}

// settle gives some rows their verdict.
func (h *Handoff) settle(rows int, err *protocol.Error, stale bool) {
	h.mu.Lock()
	// A final refusal tells the caller more than an invitation to retry.
	if err != nil && (h.Err == nil || (h.Err.Code.Retryable() && !err.Code.Retryable())) {
		h.Err, h.Stale = err, stale
	}
	h.pending -= rows
	last := h.pending == 0
	h.mu.Unlock()
	if last {
		h.Caller.Settled()
	}
}

func (h *Handoff) reportOverdue(cause *protocol.Error) {
	h.mu.Lock()
	told := h.overdue
	h.overdue = true
	h.mu.Unlock()
	if !told {
		h.Caller.Overdue(cause)
	}
}

// Begin readies the handoff for its segments, which hold heldBytes of memory, and returns the rows
// that are neither written under its key nor rejected already.
func (h *Handoff) Begin(segments []rows.Segment, heldBytes int) []rows.Range {
	for _, s := range segments {
		h.total += s.Rows()
	}
	h.arrived, h.rowBytes = time.Now(), heldBytes/max(h.total, 1)+1
	written := h.Claim.Expect(h.total)
	missing := make([]rows.Range, 0, len(segments))
	for _, s := range segments {
		var skip ledger.RowSet
		if written != nil {
			skip = written[s.Layout().Target().Table]
		}
		for _, rejection := range h.Rejected {
			skip.Add(rejection.Index)
		}
		from := 0
		for row := 0; skip != nil && row < s.Rows(); row++ {
			if skip.Has(s.Item(row)) {
				missing, from = appendRun(missing, s, from, row), row+1
			}
		}
		missing = appendRun(missing, s, from, s.Rows())
	}
	for _, slice := range missing {
		h.pending += slice.To - slice.From
	}
	return missing
}

func appendRun(runs []rows.Range, s rows.Segment, from, to int) []rows.Range {
	if from == to {
		return runs
	}
	return append(runs, rows.Range{Segment: s, From: from, To: to})
}
