//go:build !linux

package proc

import (
	"time"

	"github.com/shirou/gopsutil/v3/process"
)

// CPUTime returns the user and system time of a running process.
func CPUTime(pid int) (time.Duration, error) {
	times, err := (&process.Process{Pid: int32(pid)}).Times()
	if err != nil {
		return 0, err
	}
	return time.Duration((times.User + times.System) * float64(time.Second)), nil
}
