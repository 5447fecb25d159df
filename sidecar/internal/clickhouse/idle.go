package clickhouse

import (
	"slices"
	"sync"
	"time"
)

// idleConnections are those of all clients. Each is logged in for one client, its owner.
type idleConnections struct {
	timeout time.Duration

	mu sync.Mutex
	// byAddress has the oldest first.
	byAddress map[string][]*idleConnection
	closed    bool
}

// A connection speaks either protocol. Closing it does not block.
type connection interface{ close() }

type idleConnection struct {
	conn   connection
	owner  *dialer
	expiry *time.Timer
}

func (i *idleConnections) close() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.closed = true
	for address := range i.byAddress {
		i.closeChosen(address, func(*idleConnection) bool { return true })
	}
}

// release closes a client's idle connections, and keeps no more of them.
func (i *idleConnections) release(owner *dialer) {
	i.mu.Lock()
	defer i.mu.Unlock()
	owner.released = true
	for _, address := range owner.endpoint.addresses {
		i.closeChosen(address, func(entry *idleConnection) bool { return entry.owner == owner })
	}
}

// take returns the owner's most recently used connection, which lets the others age, or else nil.
func (i *idleConnections) take(owner *dialer, address string) connection {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, entry := range slices.Backward(i.byAddress[address]) {
		if entry.owner == owner {
			i.remove(address, entry)
			return entry.conn
		}
	}
	return nil
}

// keep takes back a connection that is fit for another request. To make room it closes the oldest.
func (i *idleConnections) keep(owner *dialer, address string, conn connection) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.closed || owner.released {
		conn.close()
		return
	}
	if len(i.byAddress[address]) == maxIdleConnections {
		oldest := i.byAddress[address][0]
		i.remove(address, oldest)
		oldest.conn.close()
	}
	entry := &idleConnection{conn: conn, owner: owner}
	entry.expiry = time.AfterFunc(i.timeout, func() {
		i.mu.Lock()
		defer i.mu.Unlock()
		i.closeChosen(address, func(other *idleConnection) bool { return other == entry })
	})
	i.byAddress[address] = append(i.byAddress[address], entry)
}

func (i *idleConnections) closeChosen(address string, chosen func(*idleConnection) bool) {
	for _, entry := range slices.Clone(i.byAddress[address]) {
		if chosen(entry) {
			i.remove(address, entry)
			entry.conn.close()
		}
	}
}

func (i *idleConnections) remove(address string, entry *idleConnection) {
	entry.expiry.Stop()
	i.byAddress[address] = slices.DeleteFunc(i.byAddress[address], func(other *idleConnection) bool { return other == entry })
	if len(i.byAddress[address]) == 0 {
		delete(i.byAddress, address)
	}
}
