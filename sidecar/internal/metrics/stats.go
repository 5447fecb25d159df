package metrics

import (
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v3/process"

	"outrigger/protocol"
)

// Stats returns the reply to the stats call.
func (r *Recorder) Stats() *protocol.Stats {
	gauges := r.gauges()
	skipped, tables := r.snapshot()
	stats := &protocol.Stats{
		Release:           r.release,
		PID:               os.Getpid(),
		UptimeMs:          time.Since(r.started).Milliseconds(),
		Threads:           gauges.Threads,
		Goroutines:        runtime.NumGoroutine(),
		Connections:       gauges.Connections,
		MemoryBytes:       int64(gauges.MemoryBytes),
		MemoryBudgetBytes: int64(gauges.MemoryBudgetBytes),
		Calls:             map[string]int64{},
		Errors:            map[string]int64{},
		Skipped:           skipped,
		Tables:            make([]protocol.TableStats, len(tables)),
		Queue:             gauges.Queue,
	}
	for i, call := range callTypes {
		if calls := r.calls[i].calls.Load(); calls > 0 {
			stats.Calls[string(call)] = calls
		}
		for j, code := range codes {
			if failed := r.calls[i].errors[j].Load(); failed > 0 {
				stats.Errors[string(code)] += failed
			}
		}
	}
	for i, counts := range tables {
		stats.Tables[i] = counts.TableStats
	}

	// Getrusage counts microseconds, where /proc counts clock ticks.
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) == nil {
		stats.CPUMicros = (usage.Utime.Nano() + usage.Stime.Nano()) / 1000
	}
	if memory, err := (&process.Process{Pid: int32(stats.PID)}).MemoryInfo(); err == nil {
		stats.ResidentBytes = int64(memory.RSS)
	}
	return stats
}
