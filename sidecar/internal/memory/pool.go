package memory

import (
	"math/bits"
	"runtime/debug"
	"sync"
)

const (
	smallestBytes = 64
	largeBytes    = 4 << 20
	// spareBytes is how far the idle buffers may exceed those in use before they are dropped.
	spareBytes = 16 << 20
)

// A pool reuses buffers, which spares the zeroing and the page faults of new ones. It counts the
// idle and the dropped ones too, as they are resident until the collector has run.
type pool struct {
	capacity int

	mu      sync.Mutex
	idle    map[int][][]byte // by size
	inUse   int
	kept    int
	dropped int
}

// classSize rounds n up to one of four sizes per doubling, or sixteen for large buffers.
func classSize(n int) int {
	if n <= smallestBytes {
		return smallestBytes
	}
	shift := bits.Len(uint(n-1)) - 3
	if n > largeBytes {
		shift -= 2
	}
	return ((n-1)>>shift + 1) << shift
}

func (p *pool) get(size int) []byte {
	p.mu.Lock()
	p.inUse += size
	if idle := p.idle[size]; len(idle) > 0 {
		last := len(idle) - 1
		buffer := idle[last]
		idle[last], p.idle[size] = nil, idle[:last]
		p.kept -= size
		p.mu.Unlock()
		return buffer
	}
	p.makeRoomAndUnlock(true)
	return make([]byte, 0, size)
}

// adopt counts n bytes that a stage allocates by itself or, if n is negative, has let go of.
func (p *pool) adopt(n int) {
	p.mu.Lock()
	if p.inUse += n; -n > largeBytes {
		p.dropped -= n
	}
	p.makeRoomAndUnlock(false)
}

// makeRoomAndUnlock drops the idle buffers if they are in the way, or did not serve a fresh request.
func (p *pool) makeRoomAndUnlock(fresh bool) {
	crowded := p.inUse+p.kept+p.dropped > p.capacity
	if crowded || (fresh && p.kept > p.inUse+spareBytes) {
		p.idle, p.kept, p.dropped = nil, 0, p.dropped+p.kept
	}
	// Small amounts are left to the collector's own pace.
	collect := crowded && p.dropped > largeBytes
	if collect {
		p.dropped = 0
	}
	p.mu.Unlock()
	if collect {
		debug.FreeOSMemory()
	}
}

func (p *pool) put(buffer []byte) {
	size := cap(buffer)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle == nil {
		p.idle = map[int][][]byte{}
	}
	p.idle[size] = append(p.idle[size], buffer[:0])
	p.inUse -= size
	p.kept += size
}

func (p *pool) shrink() {
	p.mu.Lock()
	p.idle, p.kept, p.dropped = nil, 0, 0
	p.mu.Unlock()
	debug.FreeOSMemory()
}
