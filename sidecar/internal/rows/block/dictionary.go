package block

import (
	"bytes"
	"hash/maphash"

	"outrigger/sidecar/internal/memory/scratch"
)

var dictionarySeed = maphash.MakeSeed()

// A dictionary numbers distinct values from 1, in the order in which they come.
type dictionary struct {
	// Entry i is text[ends[i]:ends[i+1]]. Entry 0 is empty, and is never found.
	text   []byte
	ends   []uint32
	hashes []uint32
	// table is open addressing over ids. A segment's dictionary has none.
	table []uint32
	meter *scratch.Meter
}

func (d *dictionary) reset() {
	d.text = d.text[:0]
	d.ends = append(d.ends[:0], 0, 0)
	d.hashes = append(d.hashes[:0], 0)
	d.rehash(128)
}

func (d *dictionary) entry(id uint32) []byte { return d.text[d.ends[id]:d.ends[id+1]] }

func (d *dictionary) intern(entry []byte, hash uint32) uint32 {
	mask := uint32(len(d.table) - 1)
	slot := hash & mask
	for ; d.table[slot] != 0; slot = (slot + 1) & mask {
		if id := d.table[slot]; d.hashes[id] == hash && bytes.Equal(d.entry(id), entry) {
			return id
		}
	}
	id := uint32(len(d.hashes))
	d.text = append(scratch.Reserve(d.meter, d.text, len(entry)), entry...)
	d.ends = append(scratch.Reserve(d.meter, d.ends, 1), uint32(len(d.text)))
	d.hashes = append(scratch.Reserve(d.meter, d.hashes, 1), hash)
	d.table[slot] = id
	if 2*id > mask {
		d.rehash(4 * len(d.table))
	}
	return id
}

func (d *dictionary) rehash(size int) {
	d.table = scratch.Reserve(d.meter, d.table[:0], size)[:size]
	clear(d.table)
	for id := 1; id < len(d.hashes); id++ {
		d.table[d.slotOf(d.hashes[id], 0)] = uint32(id)
	}
}

// slotOf returns the first slot on a hash's way that holds id.
func (d *dictionary) slotOf(hash, id uint32) uint32 {
	mask := uint32(len(d.table) - 1)
	for d.table[hash&mask] != id {
		hash++
	}
	return hash & mask
}

// truncate forgets the entries from the given id on. Taken out last first, they leave no gaps.
func (d *dictionary) truncate(size int) {
	for id := len(d.hashes) - 1; id >= size; id-- {
		d.table[d.slotOf(d.hashes[id], uint32(id))] = 0
	}
	d.text = d.text[:d.ends[size]]
	d.ends = d.ends[:size+1]
	d.hashes = d.hashes[:size]
}
