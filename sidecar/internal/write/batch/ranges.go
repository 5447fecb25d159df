package batch

import (
	"slices"

	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/write/ledger"
)

// A Range is some rows of a call.
type Range struct {
	Call *Call
	Rows rows.Range
}

func (r Range) count() int { return r.Rows.To - r.Rows.From }

// cut parts a range after its first rows.
func (r Range) cut(count int) (head, tail Range) {
	head, tail = r, r
	head.Rows.To = r.Rows.From + count
	tail.Rows.From = r.Rows.From + count
	return head, tail
}

// Ranges are rows in the order in which they are to be stored.
type Ranges []Range

// Count is the number of rows.
func (rs Ranges) Count() (count int) {
	for _, r := range rs {
		count += r.count()
	}
	return count
}

// Rows returns the ranges without their calls.
func (rs Ranges) Rows() []rows.Range {
	plain := make([]rows.Range, len(rs))
	for i, r := range rs {
		plain[i] = r.Rows
	}
	return plain
}

func (rs Ranges) heldBytes() (bytes int) {
	for _, r := range rs {
		bytes += r.count() * r.Call.rowBytes
	}
	return bytes
}

// Cut parts the ranges after their first rows.
func (rs Ranges) Cut(count int) (head, tail Ranges) {
	for i, r := range rs {
		if count == 0 {
			return rs[:i:i], rs[i:]
		}
		if count < r.count() {
			first, rest := r.cut(count)
			return append(rs[:i:i], first), append(Ranges{rest}, rs[i+1:]...)
		}
		count -= r.count()
	}
	return rs, nil
}

// Sift parts the ranges by their call. Both parts keep their order.
func (rs Ranges) Sift(chosen func(*Call) bool) (taken, left Ranges) {
	if !rs.Has(chosen) {
		return nil, rs
	}
	for _, r := range rs {
		if chosen(r.Call) {
			taken = append(taken, r)
		} else {
			left = append(left, r)
		}
	}
	return taken, left
}

// Has reports whether any of the calls is chosen.
func (rs Ranges) Has(chosen func(*Call) bool) bool {
	return slices.ContainsFunc(rs, func(r Range) bool { return chosen(r.Call) })
}

// Shares lists the ranges for the ledger.
func (rs Ranges) Shares() []ledger.Share {
	shares := make([]ledger.Share, 0, len(rs))
	for len(rs) > 0 {
		call := rs[0].Call
		end := 1
		for end < len(rs) && rs[end].Call == call {
			end++
		}
		shares = append(shares, ledger.Share{Claim: call.Claim, Rows: rs[:end].rowSet(call)})
		rs = rs[end:]
	}
	return shares
}

// rowSet is nil if the ranges are all of the call's rows.
func (rs Ranges) rowSet(call *Call) (set ledger.RowSet) {
	if rs.Count() == call.total {
		return nil
	}
	for _, r := range rs {
		for row := r.Rows.From; row < r.Rows.To; row++ {
			set.Add(r.Rows.Item(row))
		}
	}
	return set
}
