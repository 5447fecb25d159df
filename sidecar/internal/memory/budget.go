// Package memory keeps all that the sidecar holds for payloads within one budget.
//
// Nobody waits for memory while holding some: a payload reserves its estimate first, and if that
// proves too small and the budget is spent, it drops everything and reserves more. So no mix of
// payloads can deadlock.
package memory

import (
	"container/list"
	"context"
	"sync"
	"time"
)

// turnHeld is the longest that a waiter keeps smaller, younger ones behind it.
const turnHeld = time.Second

// A Budget is a number of bytes that accounts share.
type Budget struct {
	capacity int
	pool     *pool

	mu      sync.Mutex
	used    int
	waiters list.List // of *waiter, oldest first
}

type waiter struct {
	bytes    int
	since    time.Time
	hopeless bool
	granted  chan struct{}
}

// NewBudget returns a budget of capacity bytes.
func NewBudget(capacity int) *Budget {
	return &Budget{capacity: capacity, pool: &pool{capacity: capacity}}
}

// Split sets n bytes of a new budget apart, as a budget that shares its buffers.
func (b *Budget) Split(n int) *Budget {
	b.capacity -= n
	return &Budget{capacity: n, pool: b.pool}
}

// Capacity is the size of the budget.
func (b *Budget) Capacity() int { return b.capacity }

// Used is the part of the budget that accounts hold.
func (b *Budget) Used() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// Open returns an account with nothing reserved.
func (b *Budget) Open() *Account { return &Account{budget: b} }

// TryReserve returns an account that can surely use n bytes, or nil if it would have to wait.
func (b *Budget) TryReserve(n int) *Account {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiters.Len() > 0 || b.used+n > b.capacity {
		return nil
	}
	b.used += n
	return &Account{budget: b, reserved: n}
}

// Reserve waits its turn for an account that can surely use n bytes. While it waits it calls
// relieve now and then, which should set about freeing that much and report whether it can. If not,
// others pass the waiter.
func (b *Budget) Reserve(ctx context.Context, n int, relieve func(n int) bool) (*Account, error) {
	w := &waiter{bytes: n, since: time.Now(), granted: make(chan struct{})}
	account := &Account{budget: b, reserved: n}
	b.mu.Lock()
	place := b.waiters.PushBack(w)
	b.mu.Unlock()
	ticker := time.NewTicker(20 * time.Millisecond)
	defer ticker.Stop()
	for {
		hopeful := relieve(n)
		b.mu.Lock()
		if w.hopeless = !hopeful; w.hopeless {
			w.since = time.Now()
		}
		b.grant()
		b.mu.Unlock()
		select {
		case <-w.granted:
			return account, nil
		case <-ticker.C:
		case <-ctx.Done():
			b.mu.Lock()
			defer b.mu.Unlock()
			select {
			case <-w.granted:
				return account, nil
			default:
				b.waiters.Remove(place)
				b.grant()
				return nil, ctx.Err()
			}
		}
	}
}

// Shrink hands the buffers kept for reuse back to the system.
func (b *Budget) Shrink() { b.pool.shrink() }

func (b *Budget) take(n int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used+n > b.capacity {
		return false
	}
	b.used += n
	return true
}

func (b *Budget) release(n int) {
	if n == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= n
	b.grant()
}

func (b *Budget) grant() {
	for place := b.waiters.Front(); place != nil; {
		w, next := place.Value.(*waiter), place.Next()
		if b.used+w.bytes <= b.capacity {
			b.used += w.bytes
			b.waiters.Remove(place)
			close(w.granted)
		} else if !w.hopeless && time.Since(w.since) < turnHeld {
			return
		}
		place = next
	}
}
