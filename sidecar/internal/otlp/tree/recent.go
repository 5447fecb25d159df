package tree

import (
	"bytes"
	"hash/maphash"
	"sync"

	"outrigger/protocol/tape"
)

const recentEntries = 2048

var seed = maphash.MakeSeed()

// A recent remembers parts of one payload and what they became. Most attributes recur byte for
// byte, and a repeat on the tape spares reading them again and sending them again.
type recent struct {
	payload []byte
	// generation tells this payload's entries from older ones, which spares clearing them.
	generation uint64
	entries    [recentEntries]entry
}

type entry struct {
	generation  uint64
	start, end  int
	kind, depth int
	value       tape.Value
}

var recents = sync.Pool{New: func() any { return new(recent) }}

func newRecent(payload []byte) *recent {
	r := recents.Get().(*recent)
	r.payload = payload
	r.generation++
	return r
}

func (r *recent) release() {
	r.payload = nil
	recents.Put(r)
}

// slot returns the entry for the parts that start with these bytes.
func (r *recent) slot(start []byte) *entry {
	return &r.entries[maphash.Bytes(seed, start)%recentEntries]
}

// match returns the length of the entry's part if text starts with it, or else 0. A part that was
// within the nesting limit at one depth may not be at a greater one.
func (r *recent) match(e *entry, text []byte, kind, depth int) int {
	if e.generation != r.generation || e.kind != kind || e.depth < depth || !bytes.HasPrefix(text, r.payload[e.start:e.end]) {
		return 0
	}
	return e.end - e.start
}

// remember notes a part, which is a slice of the payload.
func (r *recent) remember(e *entry, part []byte, kind, depth int, value tape.Value) {
	start := cap(r.payload) - cap(part)
	*e = entry{r.generation, start, start + len(part), kind, depth, value}
}
