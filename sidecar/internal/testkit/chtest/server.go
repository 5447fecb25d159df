// Package chtest gives tests and benchmarks a real ClickHouse.
//
// Most tests call Shared. A test that needs users or settings of its own, or
// that kills the server, calls Start. So does one that fails a native handshake,
// on which the embedded server aborts.
package chtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"outrigger/sidecar/internal/testkit/proc"
)

// T is the part of testing.TB that this package needs. Fatalf must not return.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// A Server is a ClickHouse process. The embedded DB is its database `otel`.
type Server struct {
	*DB
	options Options
	// innerPort is the native port behind the relay.
	innerPort int
	dir       string
	removeDir func()
	process   atomic.Pointer[proc.Process]

	// lifecycle is held while the process is ended or started, and killed means that it is meant to be down.
	lifecycle sync.Mutex
	killed    bool
}

// Start runs a server of the test's own, which ends with the test.
func Start(t T, options Options) *Server {
	t.Helper()
	server, err := launch(options)
	check(t, err)
	server.t = t
	t.Cleanup(server.close)
	return server
}

var shared = sync.OnceValues(func() (*Server, error) { return launch(Options{}) })

// Shared returns a fresh database, dropped when the test ends, on a server that
// all tests of the package share. That server ends with the test binary.
func Shared(t T) *DB {
	t.Helper()
	server, err := shared()
	check(t, err)
	return server.NewDatabase(t)
}

func launch(options Options) (s *Server, err error) {
	s = &Server{DB: &DB{Name: "otel"}, options: options}
	s.TCPPort, err = proc.ClaimPort(options.TCPPort)
	if err != nil {
		return nil, err
	}
	s.HTTPPort, err = proc.ClaimPort(0)
	if err != nil {
		return nil, err
	}
	s.innerPort = s.TCPPort
	if !options.Direct {
		s.innerPort, err = proc.ClaimPort(0)
		if err != nil {
			return nil, err
		}
	}
	s.dir, s.removeDir, err = proc.TempDir()
	if err != nil {
		return nil, err
	}
	if err := s.run(); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *Server) run() error {
	binary, err := proc.Binary("outrigger-clickhouse")
	if err != nil {
		return err
	}
	cmd := exec.Command(binary, "--dir", filepath.Join(s.dir, "data"),
		"--tcp-port", fmt.Sprint(s.TCPPort), "--http-port", fmt.Sprint(s.HTTPPort))
	if s.options.namesItself() {
		cmd.Args = append(cmd.Args, "--inner-tcp-port", fmt.Sprint(s.innerPort))
	}
	if s.options.replicaPort != 0 {
		cmd.Args = append(cmd.Args, "--replica-port", fmt.Sprint(s.options.replicaPort))
	}
	if s.options.Direct {
		cmd.Args = append(cmd.Args, "--direct")
	}
	cmd.Env = append(os.Environ(), "TZ="+s.options.timeZone())
	for flag, xml := range map[string]string{"config": s.options.configXML(s.innerPort), "users": s.options.usersXML()} {
		path := filepath.Join(s.dir, flag+".xml")
		if err := os.WriteFile(path, []byte(xml), 0o600); err != nil {
			return err
		}
		cmd.Args = append(cmd.Args, "--"+flag, path)
	}
	process, err := proc.Start(cmd)
	if err != nil {
		return err
	}
	s.process.Store(process)
	return process.WaitForOutput("clickhouse://")
}

func (s *Server) close() {
	if s.process.Load() != nil {
		s.Kill()
	}
	s.removeDir()
}

var databases atomic.Int64

// NewDatabase creates an empty database, which is dropped when t ends.
func (s *Server) NewDatabase(t T) *DB {
	t.Helper()
	return s.newSibling(t, fmt.Sprint("test_", databases.Add(1)))
}

// newSibling creates another database on the same server, which is dropped when t ends.
func (db *DB) newSibling(t T, name string) *DB {
	t.Helper()
	parent := *db
	parent.t = t
	sibling := parent
	sibling.Name = name
	parent.Exec("CREATE DATABASE IF NOT EXISTS " + name)
	// The test may have left the server dead, so a failure here says nothing.
	t.Cleanup(func() { _, _ = parent.Try("DROP DATABASE IF EXISTS " + name + " SYNC") })
	return &sibling
}

// Kill ends the server with SIGKILL. Its data stays for Restart.
func (s *Server) Kill() {
	s.lifecycle.Lock()
	defer s.lifecycle.Unlock()
	s.killed = true
	s.process.Load().Kill()
}

// ReviveUntil starts the server again whenever it ends by itself, as the embedded one can when a peer is
// killed in mid-request. A fault run takes that for one more crash.
func (s *Server) ReviveUntil(ctx context.Context, log func(...any)) {
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		s.lifecycle.Lock()
		select {
		case <-s.process.Load().Exited():
			if output := s.process.Load().Output(); !s.killed {
				log("ClickHouse has ended by itself:", output[max(len(output)-500, 0):], "; starting it again gives:", s.run())
			}
		default:
		}
		s.lifecycle.Unlock()
	}
}

// Stop freezes the server with SIGSTOP.
func (s *Server) Stop() { s.process.Load().Stop() }

// Continue undoes Stop.
func (s *Server) Continue() { s.process.Load().Continue() }

// Restart kills the server if it still runs, and starts it on the same data and
// ports. Tables and deduplication tokens survive; the part and query logs do not.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	s.lifecycle.Lock()
	defer s.lifecycle.Unlock()
	s.killed = false
	check(s.t, s.run())
}

// CPUTime returns the CPU time that the server has spent since it last started.
func (s *Server) CPUTime() time.Duration {
	s.t.Helper()
	spent, err := s.process.Load().CPUTime()
	check(s.t, err)
	return spent
}

// FreePort returns a port for Options.TCPPort.
func FreePort(t T) int {
	t.Helper()
	port, err := proc.ClaimPort(0)
	check(t, err)
	return port
}

func check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("ClickHouse: %v", err)
	}
}
