package faultdisk

import (
	"testing"

	"golang.org/x/sys/unix"

	"outrigger/sidecar/internal/testkit/proc"
)

// Fill makes a process's writes fail past so many bytes of any file, half done as on a full disk, until free is called.
func Fill(t testing.TB, process *proc.Process, fileBytes uint64) (free func()) {
	t.Helper()
	limit := func(next, previous *unix.Rlimit) {
		if err := unix.Prlimit(process.PID(), unix.RLIMIT_FSIZE, next, previous); err != nil {
			t.Fatalf("fault disk: limit the size of files: %v", err)
		}
	}
	var usual unix.Rlimit
	limit(nil, &usual)
	limit(&unix.Rlimit{Cur: fileBytes, Max: usual.Max}, nil)
	return func() { limit(&usual, nil) }
}
