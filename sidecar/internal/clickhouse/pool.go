package clickhouse

import (
	"slices"
	"sync"
	"time"
)

const (
	// maxIdleConnections holds for each address.
	maxIdleConnections = 8
	// idleTimeout is how long an unused connection stays open.
	idleTimeout = 30 * time.Second
)

// A Pool keeps the idle connections of all clients of a process.
type Pool struct {
	idleTimeout time.Duration

	mu sync.Mutex
	// idle has the connections by address, oldest first.
	idle   map[string][]*idleConnection
	closed bool
}

// A connection is logged in for one client. Closing it does not block.
type connection interface{ close() }

type idleConnection struct {
	conn   connection
	owner  *dialer
	expiry *time.Timer
}

// NewPool returns an empty Pool.
func NewPool() *Pool {
	return &Pool{idleTimeout: idleTimeout, idle: map[string][]*idleConnection{}}
}

// Close closes the idle connections, and the others as their calls end. It does not block.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for address := range p.idle {
		p.closeIdle(address, func(*idleConnection) bool { return true })
	}
}

// release closes a client's idle connections, and keeps no more of them.
func (p *Pool) release(owner *dialer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	owner.released = true
	for _, address := range owner.addresses {
		p.closeIdle(address, func(entry *idleConnection) bool { return entry.owner == owner })
	}
}

// take returns the owner's most recently used connection, which lets the others age, or else nil.
func (p *Pool) take(owner *dialer, address string) connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, entry := range slices.Backward(p.idle[address]) {
		if entry.owner == owner {
			p.remove(address, entry)
			return entry.conn
		}
	}
	return nil
}

// keep takes back a connection that is fit for another request.
func (p *Pool) keep(owner *dialer, address string, conn connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || owner.released {
		conn.close()
		return
	}
	if len(p.idle[address]) == maxIdleConnections {
		oldest := p.idle[address][0]
		p.remove(address, oldest)
		oldest.conn.close()
	}
	entry := &idleConnection{conn: conn, owner: owner}
	entry.expiry = time.AfterFunc(p.idleTimeout, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.closeIdle(address, func(other *idleConnection) bool { return other == entry })
	})
	p.idle[address] = append(p.idle[address], entry)
}

func (p *Pool) closeIdle(address string, chosen func(*idleConnection) bool) {
	for _, entry := range slices.Clone(p.idle[address]) {
		if chosen(entry) {
			p.remove(address, entry)
			entry.conn.close()
		}
	}
}

func (p *Pool) remove(address string, entry *idleConnection) {
	entry.expiry.Stop()
	p.idle[address] = slices.DeleteFunc(p.idle[address], func(other *idleConnection) bool { return other == entry })
	if len(p.idle[address]) == 0 {
		delete(p.idle, address)
	}
}
