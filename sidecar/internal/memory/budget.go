// Package memory keeps all that the sidecar holds for payloads within one budget.
//
// Nobody waits for memory while holding some: a payload reserves its estimate first, and if that
// proves too small and the budget is spent, it drops everything and reserves more. So no mix of
// payloads can deadlock.
package memory

import (
	"sync"
	"sync/atomic"
)

// A Budget is a number of bytes that accounts share. Nobody waits here: admission decides whose turn it is.
type Budget struct {
	capacity int
	// aside is the part of capacity that something else has taken for now.
	aside atomic.Int64
	pool  *pool
	// prompt means that its accounts never pause for a collection.
	prompt bool

	mu   sync.Mutex
	used int
}

// NewBudget returns a budget of capacity bytes.
func NewBudget(capacity int) *Budget {
	return &Budget{capacity: capacity, pool: &pool{capacity: capacity}}
}

// Split sets n bytes of a new budget apart, as a small budget that shares its buffers. Its accounts
// never force a collection, so they can serve a goroutine that must not pause.
func (b *Budget) Split(n int) *Budget {
	b.capacity -= n
	return &Budget{capacity: n, pool: b.pool, prompt: true}
}

// Capacity is the size of the budget.
func (b *Budget) Capacity() int { return b.capacity - int(b.aside.Load()) }

// SetAside takes n bytes out of the budget, in place of those that it took before. Accounts keep what they hold.
func (b *Budget) SetAside(n int) { b.pool.adopt(n - int(b.aside.Swap(int64(n)))) }

// Used is the part of the budget that accounts hold.
func (b *Budget) Used() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// Open returns an account with nothing reserved.
func (b *Budget) Open() *Account { return &Account{budget: b} }

// TryReserve returns an account that can surely use n bytes, or nil if there is no room.
func (b *Budget) TryReserve(n int) *Account {
	if !b.take(n) {
		return nil
	}
	return &Account{budget: b, reserved: n}
}

// Shrink hands the buffers kept for reuse back to the system. It forces a collection.
func (b *Budget) Shrink() { b.pool.shrink() }

func (b *Budget) take(n int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used+n > b.Capacity() {
		return false
	}
	b.used += n
	return true
}

func (b *Budget) release(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= n
}
