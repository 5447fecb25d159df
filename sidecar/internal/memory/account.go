package memory

import (
	"errors"
	"math"
	"slices"
	"sync"
	"unsafe"
)

// ErrNoRoom means that the budget is spent for now. A stage passes it up unchanged or wrapped, and
// the payload starts again when there is room.
var ErrNoRoom = errors.New("the memory budget is spent")

// An Account holds the memory of one payload. Closing it frees all that it still holds, so a stage
// that fails need not clean up. It is safe for concurrent use.
type Account struct {
	budget *Budget

	mu       sync.Mutex
	buffers  [][]byte
	kept     *byte
	used     int
	reserved int // taken from the budget; at least used
	wanted   int // the most that it used or asked for
}

// Unlimited returns an account with no bound, for commands and tests.
func Unlimited() *Account { return unlimited().Open() }

var unlimited = sync.OnceValue(func() *Budget { return NewBudget(1 << 50) })

// Alloc returns an empty buffer with room for at least n bytes. The bytes behind it are not zeroed.
// It is valid until Free, Grow or Close.
func (a *Account) Alloc(n int) ([]byte, error) {
	size := classSize(n)
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.charge(size); err != nil {
		return nil, err
	}
	buffer := a.budget.pool.get(size, !a.budget.prompt)
	a.buffers = append(a.buffers, buffer)
	return buffer, nil
}

// Grow returns buffer, which is nil or from this account, with room for at least more further bytes.
func (a *Account) Grow(buffer []byte, more int) ([]byte, error) {
	return a.GrowWithin(buffer, more, math.MaxInt)
}

// GrowWithin is Grow for a buffer that will never be longer than limit.
func (a *Account) GrowWithin(buffer []byte, more, limit int) ([]byte, error) {
	if cap(buffer)-len(buffer) >= more {
		return buffer, nil
	}
	step := cap(buffer)
	if step > largeBytes {
		step /= 4
	}
	grown, err := a.Alloc(max(len(buffer)+more, min(cap(buffer)+step, limit)))
	if err != nil {
		return buffer, err
	}
	grown = append(grown, buffer...)
	a.Free(buffer)
	return grown, nil
}

// Free gives back a buffer from Alloc or Grow, which must start at its first byte. Any other slice
// is ignored.
func (a *Account) Free(buffer []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if unsafe.SliceData(buffer) == a.kept {
		return
	}
	for i, held := range slices.Backward(a.buffers) {
		if unsafe.SliceData(held) == unsafe.SliceData(buffer) {
			last := len(a.buffers) - 1
			a.buffers[i] = a.buffers[last]
			a.buffers[last] = nil
			a.buffers = a.buffers[:last]
			a.used -= cap(held)
			a.budget.pool.put(held)
			return
		}
	}
}

// Keep has Free ignore a buffer, which then outlives the stages that read it. With nil, it keeps none.
func (a *Account) Keep(buffer []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.kept = unsafe.SliceData(buffer)
}

// Charge accounts for n bytes that the caller allocates by itself. A negative n is a refund.
func (a *Account) Charge(n int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.charge(n); err != nil {
		return err
	}
	a.budget.pool.adopt(n)
	if n > 0 && !a.budget.prompt {
		a.budget.pool.collectIfCrowded()
	}
	return nil
}

func (a *Account) charge(n int) error {
	a.wanted = max(a.wanted, a.used+n)
	if short := a.used + n - a.reserved; short > 0 {
		if !a.budget.take(short) {
			return ErrNoRoom
		}
		a.reserved += short
	}
	a.used += n
	return nil
}

// Trim returns what is reserved but not in use to the budget, and reports what is in use.
func (a *Account) Trim() int {
	a.mu.Lock()
	used, spare := a.used, a.reserved-a.used
	a.reserved = used
	a.mu.Unlock()
	a.budget.release(spare)
	return used
}

// Wanted is the most that the account has used or asked for.
func (a *Account) Wanted() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.wanted
}

// Close frees everything. Unlike Alloc and Charge, it never forces a collection.
func (a *Account) Close() {
	a.mu.Lock()
	for _, buffer := range a.buffers {
		a.used -= cap(buffer)
		a.budget.pool.put(buffer)
	}
	if a.used > 0 {
		a.budget.pool.adopt(-a.used)
	}
	a.buffers = nil
	a.used = 0
	a.mu.Unlock()
	a.Trim()
}
