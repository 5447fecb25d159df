package partsize

import (
	"math"

	"outrigger/sidecar/internal/rows"
)

// Shares of the table's limit. A batch is filled to the first of each pair, and cut again above the
// second. A sample's margin is wider than a sum's.
const (
	exactFill, highestExactFill     = 0.98, 0.995
	sampledFill, highestSampledFill = 0.92, 0.96
	// lowestFill is the least that passes for full in a batch that was filled by a guess.
	lowestFill = 0.85
)

// A Size is what is known of the size of a batch.
type Size struct {
	Rows int

	layout rows.Layout
	// counted is the layout's own sum, which scale turns into ClickHouse's bytes.
	counted int
	scale   float64
	// guessed means that rows were taken before any scale was known, and measured that scale comes
	// from a sample of these very rows.
	guessed, measured bool
}

// Bytes is the predicted size in ClickHouse's memory.
func (s Size) Bytes() int { return max(int(float64(s.counted)*s.scale), 1) }

// A Gauge sums the size of a batch while it takes rows.
type Gauge struct {
	model *Model
	sizer rows.Sizer
	size  Size
}

// NewGauge returns the gauge of a batch that begins with these ranges, whatever their size.
func (m *Model) NewGauge(layout rows.Layout, ranges []rows.Range) *Gauge {
	g := &Gauge{model: m, sizer: layout.NewSizer(), size: Size{layout: layout}}
	g.size.scale, _ = m.currentScale(layout)
	for _, r := range ranges {
		g.size.Rows += g.sizer.Add(r, math.MaxInt)
	}
	g.size.counted = g.sizer.Bytes()
	return g
}

// SizeOf returns the size of a batch of these ranges, of which there is at least one.
func (m *Model) SizeOf(ranges []rows.Range) Size {
	return m.NewGauge(ranges[0].Layout(), ranges).Size()
}

// Size is the size of the rows taken so far.
func (g *Gauge) Size() Size { return g.size }

// Take adds the longest start of r that fits, and returns its number of rows. If that is not all of
// them, the batch is full.
func (g *Gauge) Take(r rows.Range) int {
	size := &g.size
	scale, known := g.model.currentScale(size.layout)
	size.scale = scale
	size.guessed = size.guessed || !known
	share := sampledFill / scale
	if g.model.isExact(size.layout) {
		share = exactFill / scale
	}
	bounds := g.model.bounds()
	next := r
	for next.From < r.To {
		next.To = r.To
		if size.Rows < bounds.fewRows {
			next.To = min(r.To, next.From+bounds.fewRows-size.Rows)
		}
		added := g.sizer.Add(next, int(share*float64(bounds.limit(size.Rows+1))))
		size.Rows += added
		next.From += added
		if next.From < next.To {
			break
		}
	}
	if next.From > r.From {
		size.counted = g.sizer.Bytes()
	}
	return next.From - r.From
}

// RowsThatFit says how many of a batch's first rows to send, once Refine has had its say. It is 0
// if the batch was sealed as full by a guess that proved far too high.
func (m *Model) RowsThatFit(size Size, sealedAsFull bool) int {
	fill := m.Fill(size)
	highest := highestSampledFill
	if m.isExact(size.layout) {
		highest = highestExactFill
	}
	switch {
	case size.Rows == 1:
		return 1
	case sealedAsFull && size.guessed && size.measured && fill < lowestFill:
		return 0
	case fill <= highest:
		return size.Rows
	}
	fitting := max(int(float64(size.Rows)*sampledFill/fill), 1)
	if few := m.bounds().fewRows; few < size.Rows {
		return max(fitting, few)
	}
	return fitting
}
