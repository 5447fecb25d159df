package block

import (
	"hash/maphash"
	"unsafe"

	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/memory/scratch"
)

// A Builder collects rows for one segment after another. Its methods fail by scratch.Abort.
type Builder struct {
	// Streams are indexed by Node.Stream.
	Streams []Stream

	layout     *Layout
	dictionary dictionary
	rows       int
	nextItem   int
	// runStart is the first row of each level's last run.
	runStart [RowLevel]int
	spare    []extent
}

// NewBuilder returns a builder, whose buffers grow at the meter's expense. Reset must come first.
func NewBuilder(layout *Layout, meter *scratch.Meter) *Builder {
	meter.Charge(len(layout.forms) * int(unsafe.Sizeof(Stream{})))
	b := &Builder{layout: layout, Streams: make([]Stream, len(layout.forms)), dictionary: dictionary{meter: meter}}
	for i := range b.Streams {
		b.Streams[i].meter = meter
		if form := layout.forms[i]; form == Strings || form == Offsets {
			b.Streams[i].putWord(0)
		}
	}
	return b
}

// Reset drops all rows, and the dictionary.
func (b *Builder) Reset() {
	for i, form := range b.layout.forms {
		s, kept := &b.Streams[i], 0
		if form == Strings || form == Offsets {
			kept = 1
		}
		s.data, s.words = s.data[:0], s.words[:kept]
	}
	b.dictionary.reset()
	b.rows, b.nextItem = 0, -1
}

// Intern returns the id of a LowCardinality value, which it adds to the dictionary if need be.
func (b *Builder) Intern(value []byte) uint32 {
	return b.dictionary.intern(value, uint32(maphash.Bytes(dictionarySeed, value)))
}

// Share says that the next rows have the given value, counted from 0, in the columns of a level.
func (b *Builder) Share(level, value int) {
	b.endRun(level)
	runs := &b.Streams[firstRunsStream+level]
	runs.words = append(scratch.Reserve(runs.meter, runs.words, 3), uint32(value), uint32(value+1), 0)
	b.runStart[level] = b.rows
}

// endRun completes a level's last run, and joins values that follow each other with a row each.
func (b *Builder) endRun(level int) {
	s := &b.Streams[firstRunsStream+level]
	runs := asExtents(s.words)
	if len(runs) == 0 {
		return
	}
	last := &runs[len(runs)-1]
	last.times = uint32(b.rows - b.runStart[level])
	if last.times == 1 && len(runs) > 1 {
		if before := &runs[len(runs)-2]; before.times == 1 && before.to == last.from {
			before.to, s.words = last.to, s.words[:len(s.words)-3]
		}
	}
}

// EndRow ends a row, once every column has its value.
func (b *Builder) EndRow(item int) {
	if item != b.nextItem {
		b.Streams[itemsStream].putWords([]uint32{uint32(b.rows), uint32(item)})
	}
	b.rows, b.nextItem = b.rows+1, item+1
}

// Rows returns the number of rows so far.
func (b *Builder) Rows() int { return b.rows }

// Bytes returns about the size that a segment would have.
func (b *Builder) Bytes() int {
	size := len(b.dictionary.text) + 8*len(b.dictionary.hashes)
	for i := range b.Streams {
		size += len(b.Streams[i].data) + 4*len(b.Streams[i].words)
	}
	return size
}

// Seal copies the rows into one buffer of the account. It also returns their size with every
// shared value and dictionary entry written out. Reset must follow.
func (b *Builder) Seal(account *memory.Account, partition int64) (s *Segment, expandedBytes int) {
	for level := range RowLevel {
		b.endRun(level)
	}
	b.Streams[dictionaryStream].data, b.Streams[dictionaryStream].words = b.dictionary.text, b.dictionary.ends
	b.Streams[hashesStream].words = b.dictionary.hashes
	wordCount, dataBytes := 2*(len(b.Streams)+1), 0
	for i := range b.Streams {
		wordCount, dataBytes = wordCount+len(b.Streams[i].words), dataBytes+len(b.Streams[i].data)
	}
	// The Segment itself is paid for too, as a payload can have very many.
	buffer, err := account.Alloc(4*wordCount + dataBytes + int(unsafe.Sizeof(Segment{})))
	if err != nil {
		scratch.Abort(err)
	}
	s = &Segment{
		layout: b.layout, partition: partition, rows: b.rows,
		words: unsafe.Slice((*uint32)(unsafe.Pointer(unsafe.SliceData(buffer))), wordCount),
		data:  buffer[4*wordCount : 4*wordCount+dataBytes],
	}
	word, data := 2*(len(b.Streams)+1), 0
	for i := range b.Streams {
		s.words[2*i], s.words[2*i+1] = uint32(word), uint32(data)
		if stream := &b.Streams[i]; len(stream.words) == 1 {
			s.words[word] = stream.words[0]
			word++
		} else if len(stream.words) > 1 {
			word += copy(s.words[word:], stream.words)
		}
		if stream := &b.Streams[i]; len(stream.data) > 0 {
			data += copy(s.data[data:], stream.data)
		}
	}
	s.words[2*len(b.Streams)], s.words[2*len(b.Streams)+1] = uint32(word), uint32(data)
	all := s.view(0, s.rows, nil)
	s.blockBytes, expandedBytes = all.measure(&b.spare)
	return s, expandedBytes
}
