package app

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"outrigger/sidecar/internal/config/limits"
)

const (
	// unmanagedBytes is what is resident but unknown to Go's collector: mostly the program's own pages.
	unmanagedBytes = 16 << 20
	// leastGarbage may pile up between collections however small the heap is.
	leastGarbage  = 12 << 20
	mostGCPercent = 400
)

// sizeRuntime fits Go's scheduler and collector to what the sidecar may use.
func sizeRuntime(sizing limits.Sizing, profiling bool) {
	runtime.GOMAXPROCS(max(sizing.Threads, 1))
	if !profiling {
		runtime.MemProfileRate = 0
	}
	debug.SetMemoryLimit(int64(sizing.MemoryBytes - unmanagedBytes))
	paceCollector(struct{}{})
}

// paceCollector spaces collections by what they cost, which is the part of the heap that has pointers.
// Go's own pace follows the whole heap: too slow for large buffers, too fast for many small calls.
func paceCollector(struct{}) {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(heap)
	garbage := leastGarbage + 3*heap[1].Value.Uint64()
	debug.SetGCPercent(min(int(100*garbage/(heap[0].Value.Uint64()+1)), mostGCPercent))
	runtime.AddCleanup(new(*int), paceCollector, struct{}{})
}
