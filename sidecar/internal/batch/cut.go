package batch

import (
	"math"

	"outrigger/sidecar/internal/rows"
)

// A cut is rows gathered for one insert.
type cut struct {
	table  *Table
	layout rows.Layout
	pieces pieces
	rows   int
	// sizer is there while the cut takes rows, and sized is its result.
	sizer rows.Sizer
	sized int
	// scale is the one that it was cut by, or the one measured on its own rows.
	scale             float64
	guessed, measured bool
}

func newCut(table *Table, layout rows.Layout) *cut {
	return &cut{table: table, layout: layout, sizer: layout.NewSizer()}
}

// wholeCut takes all the pieces, whatever their size.
func wholeCut(table *Table, ps pieces) *cut {
	c := newCut(table, ps[0].Layout())
	c.scale, _ = table.currentScale(c.layout)
	for _, p := range ps {
		c.rows += c.sizer.Add(p.Range, math.MaxInt)
	}
	c.pieces, c.sized, c.sizer = ps, c.sizer.Bytes(), nil
	return c
}

// take adds the longest start of p that fits, and returns its number of rows.
func (c *cut) take(p piece) int {
	var known bool
	c.scale, known = c.table.currentScale(c.layout)
	c.guessed = c.guessed || !known
	share := sampledFill / c.scale
	if c.layout.Exact() {
		share = exactFill / c.scale
	}
	bounds, taken := c.table.bounds(), 0
	for taken < p.rows() {
		next := rows.Range{Segment: p.Segment, From: p.From + taken, To: p.To}
		if c.rows < bounds.fewRows {
			next.To = min(next.To, next.From+bounds.fewRows-c.rows)
		}
		added := c.sizer.Add(next, int(share*float64(bounds.limit(c.rows+1))))
		taken, c.rows = taken+added, c.rows+added
		if added < next.To-next.From {
			break
		}
	}
	if taken > 0 {
		head, _ := p.cut(taken)
		c.pieces, c.sized = append(c.pieces, head), c.sizer.Bytes()
	}
	return taken
}

// bytes is the predicted size in ClickHouse's memory.
func (c *cut) bytes() int { return max(int(float64(c.sized)*c.scale), 1) }

func (c *cut) fill() float64 { return float64(c.bytes()) / float64(c.table.bounds().limit(c.rows)) }
