// Package server owns the Unix socket: it accepts connections, and moves frames between them and
// the calls of each.
package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/metrics"
	"outrigger/sidecar/internal/server/call"
)

const socketMode = 0o660

// Listen creates the socket. It replaces one that nobody listens on, and leaves anything else alone.
func Listen(path string) (net.Listener, error) {
	if limit := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		return nil, fmt.Errorf("the socket path %s has %d bytes, and the system allows %d (--socket)", path, len(path), limit)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, fmt.Errorf("create the socket's directory (--socket): %w", err)
	}
	if err := removeStale(path); err != nil {
		return nil, err
	}
	// With a umask, the socket is never open to others, not even for a moment.
	umask := syscall.Umask(0o777 &^ socketMode)
	defer syscall.Umask(umask)
	return net.Listen("unix", path)
}

func removeStale(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s exists and is not a socket; remove it or choose another --socket", path)
	}
	conn, err := net.DialTimeout("unix", path, time.Second)
	if err == nil {
		err = errors.Join(errors.New("another process is listening on it"), conn.Close())
	}
	if !errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("the socket %s is left alone: %w", path, err)
	}
	return os.Remove(path)
}

// Options are what a Server is made of.
type Options struct {
	Dispatcher *call.Dispatcher
	// Hello has what the sidecar says of its own settings. The rest is filled in.
	Hello          protocol.Hello
	MaxConnections int
	Metrics        *metrics.Recorder
	Log            *slog.Logger
}

// A Server serves the connections of one listener.
type Server struct {
	listener   net.Listener
	options    Options
	goroutines sync.WaitGroup

	mu     sync.Mutex
	conns  map[*conn]struct{}
	closed bool
	// emptied gets a value when the last connection has closed.
	emptied chan struct{}
}

// Start begins to accept connections.
func Start(listener net.Listener, options Options) *Server {
	s := &Server{listener: listener, options: options, conns: map[*conn]struct{}{}, emptied: make(chan struct{}, 1)}
	s.goroutines.Go(s.accept)
	return s
}

func (s *Server) accept() {
	for {
		socket, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			s.options.Log.Error("cannot accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		c := newConn(socket)
		if refusal := s.add(c); refusal != nil {
			c.refuse(refusal)
			continue
		}
		s.goroutines.Go(func() {
			if err := c.serve(&s.options); err != nil {
				s.options.Log.Warn("closed a connection", "error", err)
			}
			s.remove(c)
		})
	}
}

func (s *Server) add(c *conn) *protocol.Error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return protocol.Errorf(protocol.Closed, "the sidecar is shutting down")
	}
	if len(s.conns) >= s.options.MaxConnections {
		return protocol.Errorf(protocol.Busy, "the sidecar has %d connections, which is the limit (--max-connections)", len(s.conns))
	}
	s.conns[c] = struct{}{}
	return nil
}

func (s *Server) remove(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
	if len(s.conns) == 0 {
		select {
		case s.emptied <- struct{}{}:
		default:
		}
	}
}

// Connections counts the open connections.
func (s *Server) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.conns)
}

// WaitUntilUnused returns when no host is connected, or ctx ends.
func (s *Server) WaitUntilUnused(ctx context.Context) {
	for s.Connections() > 0 {
		select {
		case <-s.emptied:
		case <-ctx.Done():
			return
		}
	}
}

// Close removes the socket, sends what is queued, and closes every connection.
func (s *Server) Close() error {
	err := s.listener.Close()
	s.mu.Lock()
	s.closed = true
	for c := range s.conns {
		c.out.close()
	}
	s.mu.Unlock()
	s.goroutines.Wait()
	return err
}
