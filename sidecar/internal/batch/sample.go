package batch

import (
	"math/rand/v2"

	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/write/partsize"
)

const (
	sampleBytes     = 192 << 10
	leastSampleRows = 48
	// A batch that was cut by a guess is cut again if it turns out emptier than this.
	lowestFill = 0.85
)

// fit returns the part of c that is surely one Compact part, and the rest. Where a size can only be
// guessed, the server measures a sample of these very rows.
func (s *shipment) fit(c *cut) (*cut, pieces) {
	var rest pieces
	for {
		c.scale, _ = c.table.currentScale(c.layout)
		highest := 0.995
		if !c.layout.Exact() {
			if highest = highestFill; !c.table.surelySmall(c) {
				s.measure(c)
			}
		}
		if s.why == bySize && c.guessed && c.measured && c.fill() < lowestFill && c.rows > 1 {
			return nil, append(c.pieces, rest...)
		}
		if c.fill() <= highest || c.rows == 1 {
			return c, rest
		}
		rows := max(int(float64(c.rows)*sampledFill/c.fill()), 1)
		if few := c.table.bounds().fewRows; few < c.rows {
			rows = max(rows, few)
		}
		head, tail := c.pieces.cut(rows)
		c, rest = wholeCut(c.table, head), append(tail, rest...)
	}
}

// measure sets the cut's scale from a sample. If that fails, the old one stands.
func (s *shipment) measure(c *cut) {
	count := min(max(int(float64(c.rows)*sampleBytes/float64(c.sized+1)), leastSampleRows), c.rows)
	sample := wholeCut(c.table, c.pieces.sample(c.rows, count))
	body, err := rows.EncodeInMemory(s.encoder(sample))
	var measured int
	if err == nil {
		measured, err = partsize.Measure(s.Context, s.Client, c.table.Schema(), &rows.Frozen{Target: c.layout.Target(), Rows: count, Body: body})
	}
	if err != nil || measured == 0 {
		s.Log.Debug("cannot measure a sample of a batch", "table", c.table.Schema().Name, "error", err)
		return
	}
	c.scale, c.measured = c.table.learnSample(sample, measured), true
}

// sample draws one row from each of count equal stretches, so that no period in the data can fool it.
func (ps pieces) sample(rows, count int) pieces {
	if count == rows {
		return ps
	}
	sample, passed := make(pieces, count), 0
	for i := range sample {
		from, to := i*rows/count, (i+1)*rows/count
		row := from + rand.N(to-from)
		for row >= passed+ps[0].rows() {
			passed, ps = passed+ps[0].rows(), ps[1:]
		}
		_, tail := ps[0].cut(row - passed)
		sample[i], _ = tail.cut(1)
	}
	return sample
}
