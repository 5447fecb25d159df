// Package proc runs the real processes of tests and benchmarks, and sees to it
// that none outlives its parent, however that ends.
package proc

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v3/process"
)

// waitTimeout is generous because it only matters when something is broken.
const waitTimeout = 2 * time.Minute

// A Process is a running child.
type Process struct {
	cmd    *exec.Cmd
	output lockedBuffer
	exited chan struct{}
	err    error // the result of Wait, once exited is closed
}

// Start runs cmd. Whatever it writes to a stream that the caller has not set is
// kept for Output.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.output
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.output
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	cancelKill, err := atExit(`kill -9 "$1"`, strconv.Itoa(p.PID()))
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	go func() {
		p.err = cmd.Wait()
		cancelKill()
		close(p.exited)
	}()
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Output returns what the process has written so far.
func (p *Process) Output() string { return p.output.String() }

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Stop freezes the process with SIGSTOP.
func (p *Process) Stop() { p.Signal(syscall.SIGSTOP) }

// Continue undoes Stop.
func (p *Process) Continue() { p.Signal(syscall.SIGCONT) }

// Kill ends the process with SIGKILL and waits until it is gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Wait waits for the process to end, and returns nil if its status was 0.
func (p *Process) Wait() error {
	select {
	case <-p.exited:
		return p.err
	case <-time.After(waitTimeout):
		return fmt.Errorf("%s still runs after %s:\n%s", p.cmd.Path, waitTimeout, p.Output())
	}
}

// WaitUntil polls ready until it holds. If the process ends first, or takes far
// too long, the error carries its output.
func (p *Process) WaitUntil(ready func() bool) error {
	deadline := time.After(waitTimeout)
	for !ready() {
		select {
		case <-p.exited:
			return fmt.Errorf("%s ended (%s):\n%s", p.cmd.Path, p.cmd.ProcessState, p.Output())
		case <-deadline:
			return fmt.Errorf("%s is not ready after %s:\n%s", p.cmd.Path, waitTimeout, p.Output())
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

// WaitForOutput waits until the process has written text.
func (p *Process) WaitForOutput(text string) error {
	return p.WaitUntil(func() bool { return strings.Contains(p.Output(), text) })
}

// CPUTime returns the user and system time that the running process has spent.
func (p *Process) CPUTime() (time.Duration, error) { return CPUTime(p.PID()) }

// ResidentBytes returns the running process's resident memory.
func (p *Process) ResidentBytes() (uint64, error) {
	memory, err := (&process.Process{Pid: int32(p.PID())}).MemoryInfo()
	if err != nil {
		return 0, err
	}
	return memory.RSS, nil
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
