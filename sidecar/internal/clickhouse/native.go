package clickhouse

import (
	"context"
	"time"
)

// pingTimeout is how long an idle connection has to prove alive before a new one takes its place.
const pingTimeout = 2 * time.Second

// nativeTransport uses ClickHouse's TCP protocol.
type nativeTransport struct {
	dialer *dialer
	idle   *idleConnections
}

func (t *nativeTransport) send(ctx context.Context, address string, r *request) (answer reply, err error) {
	conn, err := t.connect(ctx, address)
	if err != nil {
		return reply{}, err
	}
	err = conn.within(ctx, queryTimeout, func() error { return conn.use(t.dialer.endpoint.database, r) })
	if err == nil {
		err = conn.within(ctx, 0, func() error { return conn.run(r, &answer) })
	}
	if err != nil {
		conn.close()
		return answer, err
	}
	t.idle.keep(t.dialer, address, conn)
	return answer, nil
}

// connect returns a connection that has just answered, so that one which the server closed while it
// was idle costs no attempt.
func (t *nativeTransport) connect(ctx context.Context, address string) (*nativeConn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	current, err := t.dialer.currentLogin()
	if conn, ok := t.idle.take(t.dialer, address).(*nativeConn); ok {
		// A connection's login ends when its token does, so a new token needs a new connection.
		if conn.token == current.token && conn.within(ctx, pingTimeout, conn.ping) == nil {
			return conn, nil
		}
		conn.close()
	}
	if err != nil {
		return nil, err
	}
	socket, err := t.dialer.dial(ctx, address)
	if err != nil {
		return nil, err
	}
	conn := newNativeConn(socket)
	if err := conn.within(ctx, connectTimeout, func() error { return conn.handshake(current) }); err != nil {
		conn.close()
		return nil, err
	}
	return conn, nil
}
