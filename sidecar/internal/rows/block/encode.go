package block

import (
	"encoding/binary"
	"sync"

	"outrigger/sidecar/internal/rows"
)

const (
	bufferBytes = 16 << 10
	// directBytes is the length from which values skip the buffer.
	directBytes = 256
	// ownDictionary says that a block's ids come with their dictionary.
	ownDictionary = 1<<9 | 1<<10
)

// An encoder writes one block.
type encoder struct {
	out *rows.Writer
	// buffer[:used] gathers short values.
	buffer         [bufferBytes]byte
	used           int
	views          []view
	spare, clipped []extent
	dictionary     dictionary
	// blockIDs has, for each range in turn and each entry of its segment's dictionary, 1 + the id in the block.
	blockIDs []uint32
	ids      []byte
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

// Encode implements rows.Layout.
func (l *Layout) Encode(w *rows.Writer, ranges []rows.Range) error {
	EncodeColumns(w, l.columns, ranges)
	return nil
}

// EncodeColumns writes some columns of a layout's segments as one block.
func EncodeColumns(w *rows.Writer, columns []*Column, ranges []rows.Range) {
	e := encoders.Get().(*encoder)
	e.out = w
	e.used = 0
	e.views = e.views[:0]
	e.clipped = e.clipped[:0]
	rowCount := 0
	for _, r := range ranges {
		rowCount += r.To - r.From
		e.views = append(e.views, r.Segment.(*Segment).view(r.From, r.To, &e.clipped))
	}
	w.Append(binary.AppendUvarint(binary.AppendUvarint(e.buffer[:0], uint64(len(columns))), uint64(rowCount)))
	for _, c := range columns {
		w.Append(c.header)
		w.Mark()
		if rowCount == 0 {
			continue
		}
		w.Append(c.prefix)
		for _, n := range c.nodes {
			switch n.Form {
			case LowCardinality:
				e.writeLowCardinality(n)
			case Offsets:
				e.writeOffsets(n)
			default:
				e.writeValues(n)
			}
		}
		e.flush()
	}
	e.out = nil
	clear(e.views)
	encoders.Put(e)
}

func (e *encoder) flush() {
	e.out.Append(e.buffer[:e.used])
	e.used = 0
}

func (e *encoder) word(word uint64) { binary.LittleEndian.PutUint64(e.words(1), word) }

// repeat writes data so many times.
func (e *encoder) repeat(data []byte, times int) {
	if len(data) >= directBytes {
		e.flush()
		for range times {
			e.out.Append(data)
		}
		return
	}
	for size := len(data) * times; size > 0; {
		part := size
		if e.used+part > bufferBytes {
			e.flush()
			part = min(size, bufferBytes/len(data)*len(data))
		}
		room := e.buffer[e.used : e.used+part]
		for done := copy(room, data); done < part; done *= 2 {
			copy(room[done:], room[:done])
		}
		e.used, size = e.used+part, size-part
	}
}

func (e *encoder) writeValues(n *Node) {
	width := n.width()
	for i := range e.views {
		s := &e.views[i]
		data, ends := s.segment.dataOf(n.Stream), s.segment.wordsOf(n.Stream)
		if len(data) == 0 {
			continue
		}
		for _, x := range s.extents(n, &e.spare) {
			if n.Form == Strings {
				e.repeat(data[ends[x.from]:ends[x.to]], int(x.times))
			} else {
				e.repeat(data[int(x.from)*width:int(x.to)*width], int(x.times))
			}
		}
	}
}

func (e *encoder) writeOffsets(n *Node) {
	var total uint64
	for i := range e.views {
		s := &e.views[i]
		offsets := s.segment.wordsOf(n.Stream)
		for _, x := range s.extents(n, &e.spare) {
			ends, start := offsets[x.from+1:x.to+1], offsets[x.from]
			if len(ends) == 1 {
				total = e.writeSteps(total, uint64(ends[0]-start), int(x.times))
				continue
			}
			for range x.times {
				e.writeEnds(total-uint64(start), ends)
				total += uint64(offsets[x.to] - start)
			}
		}
	}
}

// words returns room for at least one word and at most count.
func (e *encoder) words(count int) []byte {
	if e.used+8 > bufferBytes {
		e.flush()
	}
	room := e.buffer[e.used : e.used+8*min(count, (bufferBytes-e.used)/8)]
	e.used += len(room)
	return room
}

func (e *encoder) writeSteps(total, step uint64, count int) uint64 {
	for count > 0 {
		room := e.words(count)
		for count -= len(room) / 8; len(room) >= 8; room = room[8:] {
			total += step
			binary.LittleEndian.PutUint64(room, total)
		}
	}
	return total
}

func (e *encoder) writeEnds(base uint64, ends []uint32) {
	for len(ends) > 0 {
		room := e.words(len(ends))
		for i, end := range ends[:len(room)/8] {
			binary.LittleEndian.PutUint64(room[8*i:], base+uint64(end))
		}
		ends = ends[len(room)/8:]
	}
}

// writeLowCardinality merges the dictionaries of the segments, as far as the ranges use them.
func (e *encoder) writeLowCardinality(n *Node) {
	count := e.mergeDictionaries(n)
	if count == 0 {
		return
	}
	shift := idShift(len(e.dictionary.hashes))
	e.word(ownDictionary | uint64(shift))
	e.word(uint64(len(e.dictionary.hashes)))
	e.repeat([]byte{0}, max(n.Type.Width, 1))
	for id := 1; id < len(e.dictionary.hashes); id++ {
		entry := e.dictionary.entry(uint32(id))
		if n.Type.Width == 0 {
			var length [binary.MaxVarintLen32]byte
			e.repeat(binary.AppendUvarint(length[:0], uint64(len(entry))), 1)
		}
		e.repeat(entry, 1)
	}
	e.word(uint64(count))

	blockIDs := e.blockIDs
	for i := range e.views {
		s := &e.views[i]
		ids := s.segment.wordsOf(n.Stream)
		if len(ids) == 0 {
			continue
		}
		for _, x := range s.extents(n, &e.spare) {
			e.repeat(e.translate(ids[x.from:x.to], blockIDs, shift), int(x.times))
		}
		blockIDs = blockIDs[len(s.segment.wordsOf(hashesStream)):]
	}
}

// mergeDictionaries fills dictionary and blockIDs, and returns the number of values.
func (e *encoder) mergeDictionaries(n *Node) (count int) {
	e.dictionary.reset()
	e.blockIDs = e.blockIDs[:0]
	for i := range e.views {
		s := &e.views[i]
		ids, hashes := s.segment.wordsOf(n.Stream), s.segment.wordsOf(hashesStream)
		if len(ids) == 0 {
			continue
		}
		e.blockIDs = append(e.blockIDs, make([]uint32, len(hashes))...)
		blockIDs := e.blockIDs[len(e.blockIDs)-len(hashes):]
		whole := s.whole()
		if whole {
			e.adopt(n, s.segment, ids, blockIDs)
		}
		for _, x := range s.extents(n, &e.spare) {
			count += x.count()
			if !whole {
				e.adopt(n, s.segment, ids[x.from:x.to], blockIDs)
			}
		}
	}
	return count
}

func (e *encoder) adopt(n *Node, s *Segment, ids, blockIDs []uint32) {
	for _, id := range ids {
		if blockIDs[id] == 0 {
			// The block's first entry is NULL where the type has that, and else the empty string.
			blockIDs[id] = 1
			if id != 0 && (n.nullable || len(s.entry(id)) > 0) {
				blockIDs[id] += e.dictionary.intern(s.entry(id), s.wordsOf(hashesStream)[id])
			}
		}
	}
}

func (e *encoder) translate(ids, blockIDs []uint32, shift int) []byte {
	if size := len(ids)<<shift + 4; len(e.ids) < size {
		e.ids = make([]byte, 2*size)
	}
	if out := e.ids[:len(ids)]; shift == 0 {
		for i, id := range ids {
			out[i] = byte(blockIDs[id] - 1)
		}
		return out
	}
	for i, id := range ids {
		binary.LittleEndian.PutUint32(e.ids[i<<shift:], blockIDs[id]-1)
	}
	return e.ids[:len(ids)<<shift]
}
