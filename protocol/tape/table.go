package tape

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
)

const (
	slotBytes  = 8 // an entry's hash, and its index plus one
	firstSlots = 64
)

var seed = maphash.MakeSeed()

// A table numbers distinct runs of bytes. Its data and ends are sent as they stand.
type table struct {
	data  []byte
	ends  []byte // a word per entry: its end in data, shifted left, and its flag
	slots []byte // open addressing, at most half full
}

func (t *table) count() int { return len(t.ends) / wordBytes }

func (t *table) entry(index uint32) (data []byte, flag uint32) {
	start := uint32(0)
	if index > 0 {
		start = wordAt(t.ends, int(index-1)) >> 1
	}
	end := wordAt(t.ends, int(index))
	return t.data[start : end>>1], end & 1
}

func wordAt(words []byte, index int) uint32 {
	return binary.LittleEndian.Uint32(words[index*wordBytes:])
}

func hashOf(data []byte) uint32 { return uint32(maphash.Bytes(seed, data)) }

func (t *table) find(data []byte, flag, hash uint32) (index uint32, found bool) {
	if len(t.slots) == 0 {
		return 0, false
	}
	mask := len(t.slots) - 1
	for at := int(hash) * slotBytes & mask; ; at = (at + slotBytes) & mask {
		slot := binary.LittleEndian.Uint64(t.slots[at:])
		if slot == 0 {
			return 0, false
		}
		if uint32(slot) == hash {
			index = uint32(slot>>32) - 1
			if held, heldFlag := t.entry(index); heldFlag == flag && bytes.Equal(held, data) {
				return index, true
			}
		}
	}
}

func place(slots []byte, slot uint64) {
	mask := len(slots) - 1
	at := int(uint32(slot)) * slotBytes & mask
	for binary.LittleEndian.Uint64(slots[at:]) != 0 {
		at = (at + slotBytes) & mask
	}
	binary.LittleEndian.PutUint64(slots[at:], slot)
}

// intern returns the index of data in t, and adds it if it is new.
func (w *Writer) intern(t *table, data []byte, flag uint32) uint32 {
	hash := hashOf(data)
	if index, found := t.find(data, flag, hash); found {
		return index
	}
	return w.add(t, data, flag, hash)
}

func (w *Writer) add(t *table, data []byte, flag, hash uint32) uint32 {
	index := t.count()
	if !w.reserve(&t.data, len(data)) || !w.reserve(&t.ends, wordBytes) {
		return 0
	}
	if 2*index*slotBytes >= len(t.slots) && !w.rehash(t) {
		return 0
	}
	t.data = append(t.data, data...)
	t.ends = binary.LittleEndian.AppendUint32(t.ends, uint32(len(t.data))<<1|flag)
	place(t.slots, uint64(index+1)<<32|uint64(hash))
	return uint32(index)
}

func (w *Writer) rehash(t *table) bool {
	// Small tables grow in long steps, as moving the entries costs more than the room.
	size := max(firstSlots*slotBytes, 2*len(t.slots))
	if size < 1<<18 {
		size *= 4
	}
	var slots []byte
	if !w.reserve(&slots, size) {
		return false
	}
	slots = slots[:size]
	clear(slots)
	for at := 0; at < len(t.slots); at += slotBytes {
		if slot := binary.LittleEndian.Uint64(t.slots[at:]); slot != 0 {
			place(slots, slot)
		}
	}
	w.free(t.slots)
	t.slots = slots
	return true
}
