package server

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"outrigger/protocol"
)

const (
	readBufferBytes = 16 << 10
	// framePatience is how long a frame may stay half sent, and a new connection silent.
	framePatience = 10 * time.Second
)

// A conn is one host's connection.
type conn struct {
	socket net.Conn
	out    *outbox
	// midFrame means that a frame has begun, and timed that it has been given its deadline.
	midFrame, timed bool
}

func newConn(socket net.Conn) *conn { return &conn{socket: socket, out: newOutbox(socket)} }

// Read gives a deadline only to the frames that need a further read, which small ones seldom do.
func (c *conn) Read(buffer []byte) (int, error) {
	if c.midFrame && !c.timed {
		c.timed = true
		_ = c.socket.SetReadDeadline(time.Now().Add(framePatience))
	}
	return c.socket.Read(buffer)
}

// awaitFrame waits, for as long as it takes, until the next frame has begun.
func (c *conn) awaitFrame(reader *protocol.Reader) error {
	if err := reader.SkipBody(); err != nil {
		return err
	}
	if c.timed {
		_ = c.socket.SetReadDeadline(time.Time{})
	}
	c.midFrame = false
	c.timed = false
	c.out.waitForRoom()
	err := reader.Wait()
	c.midFrame = true
	return err
}

// refuse answers a connection that will not be served.
func (c *conn) refuse(why *protocol.Error) {
	c.out.Send(why.Header(0))
	c.out.close()
	_ = c.out.run()
}

// serve returns when the connection has closed, with an error if the host was at fault.
func (c *conn) serve(options *Options) error {
	written := make(chan error)
	go func() { written <- c.out.run() }()
	s := &session{options: options, out: c.out, calls: options.Dispatcher.Open(c.out)}
	err := c.read(s)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("%w: it stayed half sent for %s", protocol.ErrBadFrame, framePatience)
	}
	if errors.Is(err, protocol.ErrBadFrame) {
		c.out.Send(protocol.AsError(err, protocol.BadPayload).Header(0))
	} else {
		err = nil
	}
	// The host must not hear that its calls were withdrawn: it sends them again on its next connection.
	c.out.close()
	s.calls.Close()
	if errors.Is(<-written, os.ErrDeadlineExceeded) {
		return errors.Join(err, errors.New("the host did not read its replies"))
	}
	return err
}

func (c *conn) read(s *session) error {
	reader := protocol.NewReader(c, readBufferBytes)
	c.midFrame = true
	frame, err := reader.Next()
	if err != nil {
		return err
	}
	if err := s.greet(&frame); err != nil {
		return err
	}
	readBody := reader.Body
	for {
		if err := c.awaitFrame(reader); err != nil {
			return err
		}
		frame, err = reader.Next()
		if err != nil {
			return err
		}
		if err := s.handle(&frame, readBody); err != nil {
			return err
		}
	}
}
