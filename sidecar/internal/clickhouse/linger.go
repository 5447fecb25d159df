package clickhouse

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// lingerTimeout is how long a closed connection waits for the server to close its side.
	lingerTimeout = 2 * time.Minute
	// Beyond maxLingering such connections in the process, one is closed outright.
	maxLingering = 256
)

var lingering atomic.Int64

// A lingeringConn closes without a reset, which a plain close causes if there are unread bytes or a
// reply comes late. It ends its own side and, in the background, reads until the server ends the other.
type lingeringConn struct {
	net.Conn
	// inUse is held for reading by each call, so that the background reader can wait them out.
	inUse  sync.RWMutex
	closed atomic.Bool
}

func (c *lingeringConn) Read(p []byte) (int, error)  { return c.unlessClosed(c.Conn.Read, p) }
func (c *lingeringConn) Write(p []byte) (int, error) { return c.unlessClosed(c.Conn.Write, p) }

func (c *lingeringConn) unlessClosed(call func([]byte) (int, error), p []byte) (int, error) {
	c.inUse.RLock()
	defer c.inUse.RUnlock()
	if c.closed.Load() {
		return 0, net.ErrClosed
	}
	return call(p)
}

func (c *lingeringConn) Close() error {
	if c.closed.Swap(true) {
		return nil
	}
	_ = c.SetDeadline(time.Now())
	_ = c.Conn.(*net.TCPConn).CloseWrite()
	go func() {
		defer c.Conn.Close()
		defer lingering.Add(-1)
		if lingering.Add(1) <= maxLingering {
			c.inUse.Lock()
			_ = c.SetDeadline(time.Now().Add(lingerTimeout))
			c.inUse.Unlock()
			_, _ = io.Copy(io.Discard, c.Conn)
		}
	}()
	return nil
}
