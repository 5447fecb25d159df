package block

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

// An extent is a range of a stream's values, repeated. In a run, the range or the repeat is 1.
type extent struct{ from, to, times uint32 }

func asExtents(words []uint32) []extent {
	return unsafe.Slice((*extent)(unsafe.Pointer(unsafe.SliceData(words))), len(words)/3)
}

func (e extent) count() int { return int(e.to-e.from) * int(e.times) }

// A view is some rows of a segment.
type view struct {
	segment  *Segment
	from, to int
	// runs are those of the rows, by level.
	runs [RowLevel][]extent
}

// view appends to clipped whatever runs it has to shorten.
func (s *Segment) view(from, to int, clipped *[]extent) view {
	v := view{segment: s, from: from, to: to}
	for level := range v.runs {
		v.runs[level] = asExtents(s.wordsOf(firstRunsStream + level))
		if !v.whole() {
			start := len(*clipped)
			*clipped = clip(*clipped, v.runs[level], from, to)
			v.runs[level] = (*clipped)[start:]
		}
	}
	return v
}

func (v *view) whole() bool { return v.to-v.from == v.segment.rows }

// extents returns the values that the rows have in a node, in order. The result may be in spare.
func (v *view) extents(n *Node, spare *[]extent) []extent {
	if n.level == RowLevel {
		e := extent{uint32(v.from), uint32(v.to), 1}
		for _, stream := range n.path {
			offsets := v.segment.wordsOf(stream)
			e.from, e.to = offsets[e.from], offsets[e.to]
		}
		*spare = append((*spare)[:0], e)
		return *spare
	}
	runs := v.runs[n.level]
	for _, stream := range n.path {
		offsets := v.segment.wordsOf(stream)
		found := (*spare)[:0] // may be runs itself: writing never passes reading
		if offsets[len(offsets)-1] == 0 {
			return found
		}
		for _, e := range runs {
			e.from, e.to = offsets[e.from], offsets[e.to]
			if e.from < e.to {
				found = append(found, e)
			}
		}
		runs, *spare = found, found
	}
	return runs
}

func clip(dst, runs []extent, from, to int) []extent {
	for _, run := range runs {
		size := run.count()
		if start, end := max(from, 0), min(to, size); start < end {
			if run.times > 1 {
				run.times = uint32(end - start)
			} else {
				run.from, run.to = run.from+uint32(start), run.from+uint32(end)
			}
			dst = append(dst, run)
		}
		from, to = from-size, to-size
		if to <= 0 {
			break
		}
	}
	return dst
}

// measure returns what the rows add to the server's block, apart from its dictionaries and their
// ids, and their size with every shared value and dictionary entry written out.
func (v *view) measure(spare *[]extent) (blockBytes, expandedBytes int) {
	blockBytes = (v.to - v.from) * v.segment.layout.rowBytes
	for _, n := range v.segment.layout.nodes {
		count, text := v.to-v.from, 0
		hasText := n.Form == Strings || n.Form == LowCardinality && (n.sent || n.textCopies > 0) && n.Type.Width == 0
		if hasText || len(n.path) > 0 {
			count = 0
			for _, e := range v.extents(n, spare) {
				count += e.count()
				if hasText && e.from < e.to {
					text += v.segment.textBytes(n, e) * int(e.times)
				}
			}
		}
		blockBytes += count*n.valueBytes + text*n.textCopies
		if n.sent {
			expandedBytes += count*max(n.Type.Width, 1) + text
		}
	}
	return blockBytes, expandedBytes
}

// textBytes sums the lengths of a range of Strings or LowCardinality.
func (s *Segment) textBytes(n *Node, e extent) (size int) {
	words := s.wordsOf(n.Stream)
	if n.Form == LowCardinality {
		ends := s.wordsOf(dictionaryStream)
		for _, id := range words[e.from:e.to] {
			size += int(ends[id+1] - ends[id])
		}
		return size
	}
	size = int(words[e.to]-words[e.from]) - int(e.to-e.from)
	if size < 0x80 {
		return size
	}
	start := words[e.from]
	for _, end := range words[e.from+1 : e.to+1] {
		if end-start > 0x80 {
			length, _ := binary.Uvarint(s.dataOf(n.Stream)[start:])
			size -= (bits.Len64(length) - 1) / 7
		}
		start = end
	}
	return size
}
