package batch

import (
	"slices"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/delivery"
)

// singly is how many bad rows of a batch are taken out one by one, which makes no further parts.
// Past that the batch is halved, so that the work does not grow with the square of their number.
const singly = 4

// divide finds what ClickHouse refused in a batch, and lands the rest.
func (s *shipment) divide(c *cut, fault *clickhouse.Error, depth int) {
	var before, after pieces // the refused row is the first of after
	if fault.Class == clickhouse.BadRow && fault.Row >= 1 && fault.Row <= c.rows {
		before, after = c.pieces.cut(fault.Row - 1)
	} else if c.rows == 1 {
		after = c.pieces
	}
	h := c.pieces[0].handoff
	if slices.ContainsFunc(c.pieces, func(p piece) bool { return p.handoff != h }) {
		if after != nil && depth < singly {
			// The suspect goes alone, so that it is never blamed for a neighbour's row.
			suspect, others := c.pieces.sift(func(h *Handoff) bool { return h == after[0].handoff })
			s.sendAll(c.table, depth+1, others)
			s.sendAll(c.table, 0, suspect)
		} else {
			first, second := c.pieces.halves()
			s.sendAll(c.table, depth+1, first, second)
		}
		return
	}

	refusal := delivery.Explain(fault, false)
	if after != nil && fault.Class == clickhouse.BadRow {
		bad, rest := after.cut(1)
		if whole := h.Reject(bad[0].Item(bad[0].From), refusal.Message); whole != nil {
			refusal.Message, refusal.Row = whole.Message, whole.Row
			s.fail(c.pieces, refusal, false)
			return
		}
		if depth < singly || h.DedupToken != "" {
			s.sendAll(c.table, depth+1, slices.Concat(before, rest))
		} else {
			first, second := rest.cut(rest.rows() / 2)
			s.sendAll(c.table, depth+1, slices.Concat(before, first), second)
		}
		bad.settle(nil, false)
		return
	}
	if c.rows == 1 || h.DedupToken != "" || (refusal.Code == protocol.Rejected && !h.SkipBadRows) {
		s.fail(c.pieces, refusal, false)
		return
	}
	first, second := c.pieces.cut(c.rows / 2)
	s.sendAll(c.table, depth+1, first, second)
}

// halves parts the pieces of several handoffs between two of them.
func (ps pieces) halves() (first, second pieces) {
	place := map[*Handoff]int{}
	for _, p := range ps {
		if _, seen := place[p.handoff]; !seen {
			place[p.handoff] = len(place)
		}
	}
	return ps.sift(func(h *Handoff) bool { return place[h] < len(place)/2 })
}
