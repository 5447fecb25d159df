package batch

import (
	"outrigger/protocol"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/write/ledger"
)

// A piece is some rows of a handoff.
type piece struct {
	rows.Range
	handoff *Handoff
}

func (p piece) rows() int { return p.To - p.From }

// cut parts a piece after its first rows.
func (p piece) cut(rows int) (head, tail piece) {
	head, tail = p, p
	head.To, tail.From = p.From+rows, p.From+rows
	return head, tail
}

// pieces are the rows of one batch, in order.
type pieces []piece

func (ps pieces) rows() (rows int) {
	for _, p := range ps {
		rows += p.rows()
	}
	return rows
}

func (ps pieces) slices() []rows.Range {
	slices := make([]rows.Range, len(ps))
	for i, p := range ps {
		slices[i] = p.Range
	}
	return slices
}

func (ps pieces) heldBytes() (bytes int) {
	for _, p := range ps {
		bytes += p.rows() * p.handoff.rowBytes
	}
	return bytes
}

// cut parts the pieces after their first rows.
func (ps pieces) cut(rows int) (head, tail pieces) {
	for i, p := range ps {
		if rows == 0 {
			return ps[:i:i], ps[i:]
		}
		if rows < p.rows() {
			first, rest := p.cut(rows)
			return append(ps[:i:i], first), append(pieces{rest}, ps[i+1:]...)
		}
		rows -= p.rows()
	}
	return ps, nil
}

// sift parts the pieces by their handoff.
func (ps pieces) sift(chosen func(*Handoff) bool) (taken, left pieces) {
	for _, p := range ps {
		if chosen(p.handoff) {
			taken = append(taken, p)
		} else {
			left = append(left, p)
		}
	}
	return taken, left
}

func (ps pieces) settle(err *protocol.Error, stale bool) {
	for _, p := range ps {
		p.handoff.settle(p.rows(), err, stale)
	}
}

// shares lists the pieces for the ledger.
func (ps pieces) shares() []ledger.Share {
	shares := make([]ledger.Share, 0, len(ps))
	for start, end := 0, 0; start < len(ps); start = end {
		h := ps[start].handoff
		for end < len(ps) && ps[end].handoff == h {
			end++
		}
		share := ledger.Share{Claim: h.Claim}
		if ps[start:end].rows() < h.total {
			for _, p := range ps[start:end] {
				for row := p.From; row < p.To; row++ {
					share.Rows.Add(p.Item(row))
				}
			}
		}
		shares = append(shares, share)
	}
	return shares
}
