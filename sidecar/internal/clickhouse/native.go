package clickhouse

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// pingTimeout is how long an idle connection has to prove alive before a new one takes its place.
	pingTimeout = 2 * time.Second
	// maxIdleConnections holds for each address.
	maxIdleConnections = 8
)

// nativeTransport keeps connections that speak ClickHouse's TCP protocol.
type nativeTransport struct {
	dialer      *dialer
	idleTimeout time.Duration

	mu     sync.Mutex
	idle   map[string][]*idleConn
	closed bool
}

type idleConn struct {
	conn   *nativeConn
	reaper *time.Timer
}

func newNativeTransport(d *dialer) *nativeTransport {
	return &nativeTransport{dialer: d, idleTimeout: idleTimeout, idle: map[string][]*idleConn{}}
}

func (t *nativeTransport) send(ctx context.Context, address string, r *request) (answer reply, err error) {
	conn, err := t.connect(ctx, address)
	if err != nil {
		return reply{}, err
	}
	err = conn.within(ctx, queryTimeout, func() error { return conn.use(t.dialer.database, r) })
	if err == nil {
		err = conn.within(ctx, 0, func() error { return conn.run(r, &answer) })
	}
	if err != nil {
		conn.close()
		return answer, err
	}
	t.keep(address, conn)
	return answer, nil
}

// connect returns a connection that has just answered, so that one which the server closed while it
// was idle costs no attempt.
func (t *nativeTransport) connect(ctx context.Context, address string) (*nativeConn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if conn := t.take(address); conn != nil {
		if conn.within(ctx, pingTimeout, conn.ping) == nil {
			return conn, nil
		}
		conn.close()
	}
	password, err := t.dialer.currentPassword()
	if err != nil {
		return nil, err
	}
	socket, err := t.dialer.dial(ctx, address)
	if err != nil {
		return nil, err
	}
	conn := newNativeConn(socket)
	if err := conn.within(ctx, connectTimeout, func() error { return conn.handshake(t.dialer.user, password) }); err != nil {
		conn.close()
		return nil, err
	}
	return conn, nil
}

// take returns the most recently used connection, which lets the others age.
func (t *nativeTransport) take(address string) *nativeConn {
	t.mu.Lock()
	defer t.mu.Unlock()
	idle := t.idle[address]
	if len(idle) == 0 {
		return nil
	}
	last := idle[len(idle)-1]
	t.idle[address] = slices.Delete(idle, len(idle)-1, len(idle))
	last.reaper.Stop()
	return last.conn
}

func (t *nativeTransport) keep(address string, conn *nativeConn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed || len(t.idle[address]) >= maxIdleConnections {
		conn.close()
		return
	}
	entry := &idleConn{conn: conn}
	entry.reaper = time.AfterFunc(t.idleTimeout, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if at := slices.Index(t.idle[address], entry); at >= 0 {
			t.idle[address] = slices.Delete(t.idle[address], at, at+1)
			conn.close()
		}
	})
	t.idle[address] = append(t.idle[address], entry)
}

func (t *nativeTransport) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	for _, idle := range t.idle {
		for _, entry := range idle {
			entry.reaper.Stop()
			entry.conn.close()
		}
	}
	clear(t.idle)
}
