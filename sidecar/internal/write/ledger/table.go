package ledger

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"time"
	"unsafe"
)

const (
	shardCount = 4096
	// generations is how many parts a table's capacity and its life are divided into.
	generations = 64
	// A key is a hash, so a table can use its bytes as they are: two choose the shard, the third is
	// the tag, and the entry starts with some more.
	tagOffset   = 2
	checkOffset = 3
)

// A table holds millions of small values under the first bytes of their keys, and drops the oldest first.
// It has no pointer for each key, and no step touches more than one shard, which is 15 KiB at 3 million keys.
type table struct {
	checkBytes, valueBytes int
	generationKeys         int
	generationMs           int64

	shards      *[shardCount]shard // nil until it is needed
	generations []*generation      // oldest first
	count       int
	bytes       int
}

// A shard has its entries oldest first. Their tags lie apart, so that a search reads one byte for each.
type shard struct{ tags, entries []byte }

// A generation is the entries that were added at about the same time.
type generation struct {
	firstAt, lastAt int64
	count           int
	// nextShard is where dropping goes on.
	nextShard int
	inShard   [shardCount]uint8
}

const (
	shardsBytes     = shardCount * int(unsafe.Sizeof(shard{}))
	generationBytes = int(unsafe.Sizeof(generation{}))
)

// newTable returns a table that keeps prefixBytes of each key. Capacity and life only size its generations.
func newTable(prefixBytes, valueBytes, capacity int, life time.Duration) table {
	return table{
		checkBytes: prefixBytes - checkOffset, valueBytes: valueBytes,
		generationKeys: capacity / generations, generationMs: life.Milliseconds() / generations,
	}
}

func shardOf(key []byte) int { return int(binary.LittleEndian.Uint16(key)) % shardCount }

// find returns the newest value of a key. It is valid until the table changes.
func (t *table) find(key []byte) (value []byte, found bool) {
	if t.count == 0 {
		return nil, false
	}
	s := &t.shards[shardOf(key)]
	check := key[checkOffset:][:t.checkBytes]
	width := t.checkBytes + t.valueBytes
	for next := 0; ; next++ {
		skipped := bytes.IndexByte(s.tags[next:], key[tagOffset])
		if skipped < 0 {
			return value, found
		}
		next += skipped
		if entry := s.entries[next*width:][:width]; bytes.HasPrefix(entry, check) {
			value, found = entry[t.checkBytes:], true
		}
	}
}

func (t *table) add(key, value []byte, at int64) {
	if t.shards == nil {
		t.shards = new([shardCount]shard)
		t.bytes += shardsBytes
	}
	number := shardOf(key)
	g := t.generationFor(number, at)
	g.lastAt = max(g.lastAt, at)
	g.inShard[number]++
	g.count++
	t.count++

	s := &t.shards[number]
	s.tags = append(t.withRoom(s.tags, 1), key[tagOffset])
	s.entries = t.withRoom(s.entries, t.checkBytes+t.valueBytes)
	s.entries = append(s.entries, key[checkOffset:][:t.checkBytes]...)
	s.entries = append(s.entries, value...)
}

func (t *table) generationFor(shard int, at int64) *generation {
	if len(t.generations) > 0 {
		g := t.generations[len(t.generations)-1]
		if g.count < t.generationKeys && at-g.firstAt <= t.generationMs && g.nextShard == 0 && g.inShard[shard] < math.MaxUint8 {
			return g
		}
	}
	g := &generation{firstAt: at, lastAt: at}
	t.generations = append(t.generations, g)
	t.bytes += generationBytes
	return g
}

// oldest returns nil if the table is empty.
func (t *table) oldest() *generation {
	if t.count == 0 {
		return nil
	}
	return t.generations[0]
}

// dropOldest drops the oldest generation's entries in one shard, and adds their keys to traces unless that is nil.
func (t *table) dropOldest(traces *table) {
	g := t.oldest()
	for g.inShard[g.nextShard] == 0 {
		g.nextShard++
	}
	s := &t.shards[g.nextShard]
	count := int(g.inShard[g.nextShard])
	width := t.checkBytes + t.valueBytes
	for i := 0; traces != nil && i < count; i++ {
		var key Key
		binary.LittleEndian.PutUint16(key[:], uint16(g.nextShard))
		key[tagOffset] = s.tags[i]
		copy(key[checkOffset:], s.entries[i*width:][:t.checkBytes])
		traces.add(key[:], nil, g.lastAt)
	}
	s.tags = t.withoutFirst(s.tags, count)
	s.entries = t.withoutFirst(s.entries, count*width)

	t.count -= count
	g.count -= count
	g.nextShard++
	if g.count == 0 {
		t.generations = slices.Delete(t.generations, 0, 1)
		t.bytes -= generationBytes
	}
}

// shrink gives back what an empty table still holds.
func (t *table) shrink() {
	if t.count == 0 {
		t.shards = nil
		t.bytes = 0
	}
}

// withRoom grows data by one size class at a time, where append would leave a quarter of it unused.
func (t *table) withRoom(data []byte, extra int) []byte {
	if len(data)+extra <= cap(data) {
		return data
	}
	return t.move(data, len(data)+extra)
}

func (t *table) withoutFirst(data []byte, length int) []byte {
	data = data[:copy(data, data[length:])]
	// Size classes are up to an eighth apart, so a move could gain nothing before that.
	if cap(data)-len(data) <= cap(data)/8 {
		return data
	}
	return t.move(data, len(data))
}

func (t *table) move(data []byte, capacity int) []byte {
	moved := append(slices.Grow([]byte(nil), capacity), data...)
	t.bytes += cap(moved) - cap(data)
	return moved
}
