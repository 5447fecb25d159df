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

// get returns a buffer. With mayCollect, it first makes room for a new one.
func (p *pool) get(size int, mayCollect bool) []byte {
	if buffer := p.reuse(size); buffer != nil {
		return buffer
	}
	if mayCollect {
		p.collectIfCrowded()
	}
	return make([]byte, 0, size)
}

// reuse counts a buffer as in use, and returns an idle one or nil.
func (p *pool) reuse(size int) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inUse += size
	idle := p.idle[size]
	if len(idle) == 0 {
		if p.crowded() || p.kept > p.inUse+spareBytes {
			p.dropIdle()
		}
		return nil
	}
	last := len(idle) - 1
	buffer := idle[last]
	idle[last] = nil
	p.idle[size] = idle[:last]
	p.kept -= size
	return buffer
}

// adopt counts n bytes that a stage allocates by itself or, if n is negative, has let go of.
func (p *pool) adopt(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inUse += n
	if -n > largeBytes {
		p.dropped -= n
	}
	if p.crowded() {
		p.dropIdle()
	}
}

func (p *pool) crowded() bool { return p.inUse+p.kept+p.dropped > p.capacity }

func (p *pool) dropIdle() {
	p.dropped += p.kept
	p.kept = 0
	p.idle = nil
}

// collectIfCrowded forces a collection if dropped buffers are in the way. Small amounts are left to
// the collector's own pace.
func (p *pool) collectIfCrowded() {
	p.mu.Lock()
	collect := p.crowded() && p.dropped > largeBytes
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
	p.dropIdle()
	p.dropped = 0
	p.mu.Unlock()
	debug.FreeOSMemory()
}
