package statefile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// Lock creates the state directory if need be, and holds it until the result is closed.
func Lock(dir string) (io.Closer, error) {
	lock, err := lockDir(dir)
	if err != nil {
		return nil, fmt.Errorf("state directory %s (--state-dir): %w", dir, err)
	}
	return lock, nil
}

// lockDir leaves the mode of a directory that exists alone. The files in it are private either way.
func lockDir(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("it must be writable by the sidecar's user: %w", err)
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("another sidecar is using it: %w", err), lock.Close())
	}
	return lock, nil
}
