package send

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"outrigger/sidecar/internal/write/batch"
)

// stalledFactor times the limit is the most inserts that run on a server, stalled ones included.
const stalledFactor = 4

var errNoSlot = errors.New("earlier inserts have taken every slot (--max-inserts), so these rows were not sent")

// Slots bound the inserts that run at once on each server. The zero value is ready.
type Slots struct {
	mu sync.Mutex
	// queues has the running and waiting inserts by address, oldest first.
	queues map[string][]*slot
}

// A slot is the right to run one insert, or the wait for it.
type slot struct {
	slots          *Slots
	address, table string
	limit          int
	granted        chan struct{}
	// started is zero while it waits, and stall fires when it has run for batch.StallAfter.
	started time.Time
	stall   *time.Timer
}

// acquire waits until an insert into the table may start at the address.
func (s *Slots) acquire(ctx context.Context, address, table string, limit int) (*slot, error) {
	mine := &slot{slots: s, address: address, table: table, limit: limit, granted: make(chan struct{})}
	s.mu.Lock()
	if s.queues == nil {
		s.queues = map[string][]*slot{}
	}
	s.queues[address] = append(s.queues[address], mine)
	s.grant(address)
	s.mu.Unlock()

	select {
	case <-mine.granted:
		return mine, nil
	case <-ctx.Done():
		mine.release()
		return nil, fmt.Errorf("ClickHouse at %s: %w", address, errNoSlot)
	}
}

func (mine *slot) release() {
	s := mine.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	if mine.stall != nil {
		mine.stall.Stop()
	}
	s.queues[mine.address] = slices.DeleteFunc(s.queues[mine.address], func(other *slot) bool { return other == mine })
	if len(s.queues[mine.address]) == 0 {
		delete(s.queues, mine.address)
	}
	s.grant(mine.address)
}

// usage counts the inserts that run on one server.
type usage struct {
	all, stalled int
	byTable      map[string]int
}

// allows leaves a slot for other tables, and counts no stalled insert against a table that has none
// running. So tables whose inserts hang stall no other.
func (u *usage) allows(next *slot) bool {
	if own := u.byTable[next.table]; own > 0 {
		return u.all < next.limit && own < next.limit-1
	}
	return u.all-u.stalled < next.limit && u.all < stalledFactor*next.limit
}

func (u *usage) add(running *slot) {
	u.all++
	u.byTable[running.table]++
	if time.Since(running.started) >= batch.StallAfter {
		u.stalled++
	}
}

// grant starts whatever may start at an address.
func (s *Slots) grant(address string) {
	used := usage{byTable: map[string]int{}}
	for _, each := range s.queues[address] {
		if !each.started.IsZero() {
			used.add(each)
		}
	}
	for _, each := range s.queues[address] {
		if !each.started.IsZero() || !used.allows(each) {
			continue
		}
		each.started = time.Now()
		each.stall = time.AfterFunc(batch.StallAfter, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.grant(address)
		})
		close(each.granted)
		used.add(each)
	}
}
