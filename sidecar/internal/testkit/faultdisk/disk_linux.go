package faultdisk

import (
	"fmt"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"outrigger/sidecar/internal/testkit/proc"
)

// A Disk decides when the writes of one process go on.
type Disk struct {
	listener int
	ended    atomic.Bool

	mu      sync.Mutex
	resumed *sync.Cond
	stalled bool
	holding bool
}

// Start runs a command, which ends with the test.
func Start(t testing.TB, command *exec.Cmd) (*Disk, *proc.Process) {
	t.Helper()
	d := &Disk{}
	d.resumed = sync.NewCond(&d.mu)
	var process *proc.Process
	started := make(chan error)
	go func() {
		// The child inherits this thread's filter. The thread stays locked, so it ends with the goroutine.
		runtime.LockOSThread()
		var err error
		d.listener, err = filterThread()
		if err == nil {
			process, err = proc.Start(command)
		}
		started <- err
	}()
	if err := <-started; err != nil {
		t.Fatalf("fault disk: %v", err)
	}
	var serving sync.WaitGroup
	serving.Go(d.serve)
	t.Cleanup(func() {
		process.Kill()
		d.ended.Store(true)
		d.Resume()
		serving.Wait()
		_ = unix.Close(d.listener)
	})
	return d, process
}

// Stall makes every write hang until Resume.
func (d *Disk) Stall() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stalled = true
}

// Resume undoes Stall.
func (d *Disk) Resume() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stalled = false
	d.holding = false
	d.resumed.Broadcast()
}

// Holding reports whether a write hangs now.
func (d *Disk) Holding() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.holding
}

// Step lets the write that hangs go on, and holds the next.
func (d *Disk) Step() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.holding = false
	d.resumed.Broadcast()
}

func (d *Disk) waitWhileStalled() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.holding = d.stalled
	for d.holding {
		d.resumed.Wait()
	}
}

// filterThread returns the descriptor on which the kernel asks about each write of this thread and its children.
func filterThread() (listener int, err error) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the system call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_PWRITE64, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, fmt.Errorf("give up new privileges: %w", err)
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, fmt.Errorf("install a seccomp filter: %w", errno)
	}
	return int(fd), nil
}

// question and answer are seccomp_notif and seccomp_notif_resp; see seccomp_unotify(2).
type (
	question struct {
		id uint64
		_  [72]byte
	}
	answer struct {
		id    uint64
		_     [12]byte
		flags uint32
	}
)

// serve lets writes go on one at a time. While it holds one, the others queue in the kernel.
func (d *Disk) serve() {
	const pollMs = 50
	for !d.ended.Load() {
		events := []unix.PollFd{{Fd: int32(d.listener), Events: unix.POLLIN}}
		_, _ = unix.Poll(events, pollMs)
		if events[0].Revents&unix.POLLHUP != 0 {
			return
		}
		var asked question
		if events[0].Revents&unix.POLLIN == 0 || !d.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&asked)) {
			continue
		}
		d.waitWhileStalled()
		// This fails if a signal has interrupted the write, which then asks again.
		d.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer{id: asked.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}))
	}
}

func (d *Disk) ioctl(request uintptr, argument unsafe.Pointer) (ok bool) {
	for {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(d.listener), request, uintptr(argument))
		if errno != unix.EINTR {
			return errno == 0
		}
	}
}
