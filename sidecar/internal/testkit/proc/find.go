package proc

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync"
)

// Root returns the top of the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "sidecar", "cmd")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is outside the Outrigger checkout")
}

// Binary returns the path of a command in the checkout's bin/.
func Binary(name string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, "bin", name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("bin/%s is missing: run `make bin/%[1]s`", name)
	}
	return path, nil
}

var claimed sync.Map

// ClaimPort checks that a loopback port is free, or finds one if port is 0. It
// looks below the range that systems give to outgoing connections, so that the
// port is still free when its server restarts.
func ClaimPort(port int) (int, error) {
	if port != 0 {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			return 0, err
		}
		return port, listener.Close()
	}
	for range 100 {
		port = 12_000 + rand.IntN(20_000)
		if _, taken := claimed.LoadOrStore(port, true); taken {
			continue
		}
		if _, err := ClaimPort(port); err == nil {
			return port, nil
		}
	}
	return 0, errors.New("found no free loopback port")
}
