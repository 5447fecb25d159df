package clickhouse

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

// These hold for each address, over all clients and both protocols.
const (
	maxQueries         = 8
	maxIdleConnections = 8
)

// idleTimeout is how long an unused connection stays open.
const idleTimeout = 30 * time.Second

// A Pool bounds the connections of all clients of a process. An address has at most maxQueries for
// queries, maxIdleConnections without work, one for a probe, and one for each insert that is under way.
type Pool struct {
	idle   idleConnections
	probes singleflight.Group

	mu sync.Mutex
	// queues has the addresses at which a query runs.
	queues map[string]*queryQueue
}

type queryQueue struct {
	// running holds a value for each query that has its turn.
	running chan struct{}
	// queries counts those that run or wait.
	queries int
}

// NewPool returns an empty Pool.
func NewPool() *Pool {
	return &Pool{
		idle:   idleConnections{timeout: idleTimeout, byAddress: map[string][]*idleConnection{}},
		queues: map[string]*queryQueue{},
	}
}

// Close closes the idle connections, and the others as their calls end. It does not block.
func (p *Pool) Close() { p.idle.close() }

// awaitTurn waits until one more query may run at an address. Whoever has a turn must not wait for
// a second one.
func (p *Pool) awaitTurn(ctx context.Context, address string) (endTurn func(), err error) {
	queue := p.join(address)
	select {
	case queue.running <- struct{}{}:
		return func() {
			<-queue.running
			p.leave(address)
		}, nil
	case <-ctx.Done():
		p.leave(address)
		return nil, wayError(ctx, ctx.Err(), address)
	}
}

func (p *Pool) join(address string) *queryQueue {
	p.mu.Lock()
	defer p.mu.Unlock()
	queue := p.queues[address]
	if queue == nil {
		queue = &queryQueue{running: make(chan struct{}, maxQueries)}
		p.queues[address] = queue
	}
	queue.queries++
	return queue
}

func (p *Pool) leave(address string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	queue := p.queues[address]
	queue.queries--
	if queue.queries == 0 {
		delete(p.queues, address)
	}
}
