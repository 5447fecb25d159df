package suite

import (
	"time"

	"outrigger/sidecar/bench/rig"
	"outrigger/sidecar/internal/testkit/proc"
)

// A measure is a figure's name, with its unit.
type measure string

const (
	serviceCPU    measure = "CPU, ns/item"
	senderCPU     measure = "sender's CPU, ns/item"
	mainThreadCPU measure = "main-thread CPU, ns/item"
	totalCPU      measure = "CPU of host and sidecar, ns/item"
	elapsed       measure = "elapsed, ns/item"
	peakMemory    measure = "peak memory, MiB"
	memoryPerItem measure = "peak memory, bytes/item"
	hostMemory    measure = "host's peak memory, MiB"
	loopDelay     measure = "event-loop delay at p99, ms"
	longestTurn   measure = "longest turn but for GC, ms"
	serverCPU     measure = "ClickHouse CPU, ns/item"
	mergedCPU     measure = "the same, merged to one part"
	partsWritten  measure = "parts inserted"
	filesWritten  measure = "files inserted"
	medianReply   measure = "reply at the median, ms"
	slowReply     measure = "reply at p99, ms"
	jobTime       measure = "elapsed, ms/job"
	partsPerRow   measure = "parts/row"
	diskBytes     measure = "on disk after merges, bytes/item"
)

const mebibyte = 1 << 20

// stopwatch starts timing a process. Its result gives the CPU nanoseconds spent since.
func (t *trial) stopwatch(pid int) func() float64 {
	read := func() time.Duration {
		spent, err := proc.CPUTime(pid)
		rig.Check(t, err)
		return spent
	}
	start := read()
	return func() float64 { return float64(read() - start) }
}

// peakResident returns the most memory that a process held during work.
func peakResident(process *proc.Process, work func()) float64 {
	done, peak := make(chan struct{}), make(chan uint64, 1)
	go func() {
		var most uint64
		for {
			resident, _ := process.ResidentBytes() // work notices a dead process
			most = max(most, resident)
			select {
			case <-done:
				peak <- most
				return
			case <-time.After(10 * time.Millisecond):
			}
		}
	}()
	func() {
		defer close(done)
		work()
	}()
	return float64(<-peak)
}
