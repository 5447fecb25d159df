// Package limits sizes the sidecar for the container or machine that it runs in.
package limits

import (
	"fmt"
	"math"
	"os"
	"runtime"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v3/mem"
)

const (
	// maxSharedThreads keeps a large machine for its hosts.
	maxSharedThreads   = 4
	defaultMemoryBytes = 256 << 20
)

// Sizing is what the sidecar may use.
type Sizing struct {
	// Threads is 0 when the sidecar is switched off.
	Threads int
	// DecodeInline means that the sidecar shares its only CPU with the host.
	DecodeInline bool
	MemoryBytes  int
	// AboveLimit means that the user set more memory than the container may have.
	AboveLimit bool
	// Reason says why, for the log.
	Reason string
}

// A machine is what the system offers this process.
type machine struct {
	cpus int
	// physicalBytes is 0 when it is not known.
	physicalBytes float64
	cgroup        cgroupLimits
}

// Choose fills in the threads (nil) and the memory budget (0) that the user left open.
func Choose(threads *int, memoryBytes int) Sizing {
	// NumCPU follows the affinity mask, and so a cpuset.
	m := machine{cpus: runtime.NumCPU(), cgroup: readCgroups(os.DirFS("/"))}
	if physical, err := mem.VirtualMemory(); err == nil {
		m.physicalBytes = float64(physical.Total)
	}
	return m.choose(threads, memoryBytes)
}

func (m machine) choose(threads *int, memoryBytes int) Sizing {
	var sizing Sizing
	var forThreads, forMemory string
	sizing.Threads, forThreads = m.threads(threads)
	sizing.MemoryBytes, forMemory = m.memory(memoryBytes)
	sizing.DecodeInline = threads == nil && m.cpus == 1
	sizing.AboveLimit = m.isAboveLimit(memoryBytes)
	sizing.Reason = fmt.Sprintf("threads: %s; memory: %s", forThreads, forMemory)
	return sizing
}

func (m machine) threads(explicit *int) (int, string) {
	switch {
	case explicit != nil && *explicit == 0:
		return 0, "set to 0, so new work stays in the host"
	case explicit != nil:
		return *explicit, "as set"
	case m.cpus == 1:
		return 1, "one CPU shared with the host, so decode stays inline"
	case m.cgroup.quotaCPUs > 0:
		quota := m.cgroup.quotaCPUs
		return int(min(math.Ceil(quota), float64(m.cpus))), fmt.Sprintf("a quota of %.4g of the %d CPUs", quota, m.cpus)
	}
	return min(m.cpus-1, maxSharedThreads), fmt.Sprintf("no quota, and %d CPUs shared with the host", m.cpus)
}

func (m machine) isLimited() bool {
	return m.cgroup.memoryBytes > 0 && (m.physicalBytes == 0 || m.cgroup.memoryBytes <= m.physicalBytes)
}

func (m machine) isAboveLimit(bytes int) bool {
	return m.isLimited() && float64(bytes) > m.cgroup.memoryBytes
}

func (m machine) memory(explicit int) (int, string) {
	limit := humanize.IBytes(uint64(m.cgroup.memoryBytes))
	switch {
	case m.isAboveLimit(explicit):
		return explicit, "as set, though above the container's limit of " + limit
	case explicit > 0:
		return explicit, "as set"
	case m.isLimited():
		return int(m.cgroup.memoryBytes) / 4 * 3, "three quarters of the container's limit of " + limit
	}
	return defaultMemoryBytes, "the default, as the container has no limit"
}
