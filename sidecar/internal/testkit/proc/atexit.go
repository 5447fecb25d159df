package proc

import (
	"errors"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// lifeline is a pipe that nobody writes to. Its reading end sees the end of the
// file when this process is gone, even after a panic or SIGKILL.
var lifeline = sync.OnceValues(func() (ends [2]*os.File, err error) {
	ends[0], ends[1], err = os.Pipe()
	return ends, err
})

// atExit runs a shell script, with arg as $1, once this process has ended.
func atExit(script, arg string) (cancel func(), err error) {
	ends, err := lifeline()
	if err != nil {
		return nil, err
	}
	watcher := exec.Command("/bin/sh", "-c", "read -r line; "+script, "sh", arg)
	watcher.Stdin = ends[0]
	watcher.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of Ctrl-C
	if err := watcher.Start(); err != nil {
		return nil, err
	}
	return func() {
		_ = watcher.Process.Kill()
		_ = watcher.Wait()
	}, nil
}

// TempDir makes a directory that goes when remove is called, or else when this
// process ends. Its path is short enough to hold a Unix socket.
func TempDir() (dir string, remove func(), err error) {
	dir, err = os.MkdirTemp("", "outrigger-")
	if err != nil {
		return "", nil, err
	}
	// The second try comes after a dying child's last write.
	cancel, err := atExit(`rm -rf "$1" || { sleep 1; rm -rf "$1"; }`, dir)
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(dir))
	}
	return dir, func() {
		_ = os.RemoveAll(dir)
		cancel()
	}, nil
}
