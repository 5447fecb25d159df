package block

import (
	"encoding/binary"
	"sort"
	"unsafe"

	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/rows"
)

// A Segment is the sealed rows of a Builder.
type Segment struct {
	layout    *Layout
	partition int64
	rows      int
	// words begins with a pair for each stream, and one more: where it starts in words and in data.
	words []uint32
	data  []byte
	// blockBytes is measure of all rows.
	blockBytes int
}

// Layout implements rows.Segment.
func (s *Segment) Layout() rows.Layout { return s.layout }

// Partition implements rows.Segment.
func (s *Segment) Partition() int64 { return s.partition }

// Rows implements rows.Segment.
func (s *Segment) Rows() int { return s.rows }

// Free gives the segment's buffer back to the account that it was sealed with.
func (s *Segment) Free(account *memory.Account) {
	account.Free(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s.words))), 1))
	s.words, s.data = nil, nil
}

// Item implements rows.Segment.
func (s *Segment) Item(row int) int {
	pairs := s.wordsOf(itemsStream)
	i := sort.Search(len(pairs)/2, func(i int) bool { return int(pairs[2*i]) > row }) - 1
	return int(pairs[2*i+1]) + row - int(pairs[2*i])
}

func (s *Segment) wordsOf(stream int) []uint32 { return s.words[s.words[2*stream]:s.words[2*stream+2]] }

func (s *Segment) dataOf(stream int) []byte { return s.data[s.words[2*stream+1]:s.words[2*stream+3]] }

// Value returns value i of a node that is not Offsets. It is false for a LowCardinality NULL.
func (s *Segment) Value(n *Node, i int) ([]byte, bool) {
	switch words := s.wordsOf(n.Stream); n.Form {
	case LowCardinality:
		return s.entry(words[i]), words[i] != 0
	case Strings:
		value := s.dataOf(n.Stream)[words[i]:words[i+1]]
		_, size := binary.Uvarint(value)
		return value[size:], true
	default:
		return s.dataOf(n.Stream)[i*n.width():][:n.width()], true
	}
}

func (s *Segment) entry(id uint32) []byte {
	ends := s.wordsOf(dictionaryStream)
	return s.dataOf(dictionaryStream)[ends[id]:ends[id+1]]
}

// Elements returns the range of the elements of array i.
func (s *Segment) Elements(n *Node, i int) (from, to int) {
	offsets := s.wordsOf(n.Stream)
	return int(offsets[i]), int(offsets[i+1])
}

// AppendValues appends the index of each row's value in the columns of a shared level.
func (s *Segment) AppendValues(dst []uint32, level int) []uint32 {
	for _, run := range asExtents(s.wordsOf(firstRunsStream + level)) {
		for range run.times {
			for value := run.from; value < run.to; value++ {
				dst = append(dst, value)
			}
		}
	}
	return dst
}
