package clickhouse

import (
	"context"
	"slices"
	"sync"
)

const defaultMaxInserts = 4

// insertSlots is shared by all clients, since several tenants may use one server.
var insertSlots slots

// slots bounds the inserts that run at once on each server.
type slots struct {
	mu sync.Mutex
	// queues has the running and waiting inserts by address, oldest first.
	queues map[string][]*claim
}

type claim struct {
	table   string
	limit   int
	running bool
	granted chan struct{}
}

// acquire waits until fewer than limit inserts run at the address. It leaves a slot for other tables
// if there is more than one, so that a stalled table stalls no other.
func (s *slots) acquire(ctx context.Context, address, table string, limit int) (release func(), err error) {
	if limit <= 0 {
		limit = defaultMaxInserts
	}
	mine := &claim{table: table, limit: limit, granted: make(chan struct{})}
	s.update(address, func(queue []*claim) []*claim { return append(queue, mine) })
	release = func() {
		s.update(address, func(queue []*claim) []*claim {
			return slices.DeleteFunc(queue, func(c *claim) bool { return c == mine })
		})
	}
	select {
	case <-mine.granted:
		return release, nil
	case <-ctx.Done():
		release()
		return nil, ctx.Err()
	}
}

// update changes an address's queue, then starts whatever may start.
func (s *slots) update(address string, change func([]*claim) []*claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	queue := change(s.queues[address])
	if len(queue) == 0 {
		delete(s.queues, address)
		return
	}
	if s.queues == nil {
		s.queues = map[string][]*claim{}
	}
	s.queues[address] = queue

	running, byTable := 0, map[string]int{}
	for _, c := range queue {
		if c.running {
			running++
			byTable[c.table]++
		}
	}
	for _, c := range queue {
		if !c.running && running < c.limit && byTable[c.table] < max(c.limit-1, 1) {
			c.running = true
			close(c.granted)
			running++
			byTable[c.table]++
		}
	}
}
