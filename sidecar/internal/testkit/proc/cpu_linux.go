package proc

import (
	"time"

	"golang.org/x/sys/unix"
)

// CPUTime returns the user and system time of a running process. It reads the
// process's CPU clock, because /proc counts only in steps of 10 ms.
func CPUTime(pid int) (time.Duration, error) {
	var spent unix.Timespec
	clock := int32(^pid<<3 | 2) // the id that clock_getcpuclockid(3) gives
	err := unix.ClockGettime(clock, &spent)
	return time.Duration(spent.Nano()), err
}
