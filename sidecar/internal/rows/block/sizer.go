package block

import (
	"outrigger/sidecar/internal/rows"
)

const (
	// pathBytes is what each path of a JSON column takes in every row.
	pathBytes = 9
	// maxPaths is the default number of paths that get a column. Values under further paths are
	// stored with their path, which is taken to cost sharedPathBytes.
	maxPaths        = 1024
	sharedPathBytes = 48
)

// A sizer sums a block as ClickHouse holds it in memory.
type sizer struct {
	layout *Layout
	rows   int
	// plainBytes is the sum of view.measure, and bytes the whole.
	plainBytes, bytes int
	// tallies follow layout.lowCardinality.
	tallies []tally

	spare, clipped []extent
	// seen has, by an id of the segment's dictionary, the number of the pass that last met it.
	seen []uint32
	pass uint32
}

// A tally counts the values of one LowCardinality node, and its distinct ones.
type tally struct {
	now      counts
	before   counts
	distinct dictionary
}

type counts struct{ values, holders, entries int }

// NewSizer implements rows.Layout.
func (l *Layout) NewSizer() rows.Sizer {
	z := &sizer{layout: l, tallies: make([]tally, len(l.lowCardinality))}
	for i := range z.tallies {
		z.tallies[i].distinct.reset()
	}
	return z
}

func (z *sizer) Bytes() int { return z.bytes }

func (z *sizer) Add(r rows.Range, limit int) int {
	s, from := r.Segment.(*Segment), r.From
	// The answer lies before to. Each try takes half of what is still open, after the first.
	for to, step := r.To, r.To-from; step > 0; step = (to - from + 1) / 2 {
		if z.try(s, from, from+step, limit, z.rows == 0 && step == 1) {
			from += step
		} else {
			to = from + step - 1
		}
		if z.rows == 0 {
			to = max(to, from+1)
		}
	}
	return from - r.From
}

// try adds rows if they fit or are forced.
func (z *sizer) try(s *Segment, from, to, limit int, force bool) bool {
	z.clipped = z.clipped[:0]
	v := s.view(from, to, &z.clipped)
	plain, whole := s.blockBytes, v.whole()
	if !whole {
		plain, _ = v.measure(&z.spare)
	}
	plain += z.plainBytes
	if plain > limit && !force {
		return false
	}
	if entries := len(s.wordsOf(hashesStream)); len(z.seen) < entries {
		z.seen = make([]uint32, 2*entries)
	}
	total := plain + z.layout.blockBytes
	for i, n := range z.layout.lowCardinality {
		t := &z.tallies[i]
		t.now.entries = len(t.distinct.hashes)
		t.before = t.now
		if n.pathsOf != nil {
			for _, e := range v.extents(n.pathsOf, &z.spare) {
				t.now.holders += e.count()
			}
		}
		z.pass++
		ids := s.wordsOf(n.Stream)
		if whole {
			z.note(t, s, n, ids)
		}
		if whole && len(n.path) == 0 {
			t.now.values += s.rows
		} else if len(ids) > 0 {
			for _, e := range v.extents(n, &z.spare) {
				t.now.values += e.count()
				if !whole {
					z.note(t, s, n, ids[e.from:e.to])
				}
			}
		}
		total += t.bytes(n)
	}
	if total > limit && !force {
		for i := range z.tallies {
			t := &z.tallies[i]
			t.now = t.before
			t.distinct.truncate(t.now.entries)
		}
		return false
	}
	z.rows += to - from
	z.plainBytes = plain
	z.bytes = total
	return true
}

func (z *sizer) note(t *tally, s *Segment, n *Node, ids []uint32) {
	seen, pass := z.seen, z.pass
	for _, id := range ids {
		if seen[id] != pass {
			seen[id] = pass
			if entry := s.entry(id); len(entry) > 0 || n.pathsOf != nil {
				t.distinct.intern(entry, s.wordsOf(hashesStream)[id])
			}
		}
	}
}

func (t *tally) bytes(n *Node) int {
	distinct := len(t.distinct.hashes) - 1
	if n.pathsOf != nil {
		size := t.now.holders * pathBytes * min(distinct, maxPaths)
		if distinct > maxPaths {
			size += t.now.values * sharedPathBytes
		}
		return size
	}
	entries := distinct + 1 // the default value is always there
	if n.nullable {
		entries++
	}
	size := entries * n.Type.Width
	if n.Type.Width == 0 {
		size = 8*entries + len(t.distinct.text)
	}
	return size + t.now.values<<idShift(entries)
}

// idShift is the binary logarithm of the size of an id, for a dictionary of so many entries.
func idShift(entries int) int {
	switch {
	case entries < 1<<8:
		return 0
	case entries < 1<<16:
		return 1
	default:
		return 2
	}
}
