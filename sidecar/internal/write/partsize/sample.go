package partsize

import (
	"math/rand/v2"

	"outrigger/sidecar/internal/rows"
)

const (
	sampleBytes     = 192 << 10
	leastSampleRows = 48
)

// Refine brings a batch's size up to date. Where the layout can only guess, it has measure ask the
// server for the size of a sample of these very rows. If that gives 0, the last scale stands.
func (m *Model) Refine(size Size, ranges []rows.Range, measure func(sample []rows.Range, rowCount int) int) Size {
	size.scale, _ = m.currentScale(size.layout)
	if m.isExact(size.layout) || m.surelySmall(size) {
		return size
	}
	count := int(float64(size.Rows) * sampleBytes / float64(size.counted+1))
	count = min(max(count, leastSampleRows), size.Rows)
	sample := draw(ranges, size.Rows, count)
	if measured := measure(sample, count); measured > 0 {
		size.scale = m.learnSample(m.SizeOf(sample), measured)
		size.measured = true
	}
	return size
}

// surelySmall reports whether the last sample puts a batch far below the limit, both by its bytes
// and by its rows. Either alone misleads when the rows change in length.
func (m *Model) surelySmall(size Size) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.rowBytes > 0 && max(size.Bytes(), size.Rows*m.rowBytes) < m.bounds().limit(size.Rows)/8
}

// learnSample takes what the server measured for a sample, and returns the new scale.
func (m *Model) learnSample(sample Size, measured int) float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rowBytes = measured/sample.Rows + 1
	m.scale = float64(measured) / float64(max(sample.counted, 1))
	if m.bias != 0 {
		m.scale *= m.bias
	}
	return m.scale
}

// draw takes one row from each of count equal stretches, so that no period in the data can fool it.
func draw(ranges []rows.Range, total, count int) []rows.Range {
	if count == total {
		return ranges
	}
	sample := make([]rows.Range, count)
	passed := 0
	for i := range sample {
		from, to := i*total/count, (i+1)*total/count
		row := from + rand.N(to-from)
		for row >= passed+ranges[0].To-ranges[0].From {
			passed += ranges[0].To - ranges[0].From
			ranges = ranges[1:]
		}
		at := ranges[0].From + row - passed
		sample[i] = rows.Range{Segment: ranges[0].Segment, From: at, To: at + 1}
	}
	return sample
}
