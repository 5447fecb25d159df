package ledger

import (
	"errors"
	"slices"
	"time"

	"outrigger/protocol"
)

// ErrPending means that an earlier call with this key has no verdict yet.
var ErrPending = errors.New("an earlier call with this key has no verdict yet")

// ErrKeyReused means that the key belongs to other bytes.
var ErrKeyReused = protocol.Errorf(protocol.KeyReused, "this key was already used for other bytes; give each call its own key")

// clockSlack covers the time between a client reading its clock and the sidecar reading its own.
const clockSlack = time.Second

// A Claim is the right to write a key's missing rows. A key has one owner at a time.
type Claim struct {
	ledger *Ledger
	memo   *memo
}

// Status is what has become of a key's rows.
type Status struct {
	Digest  uint64
	Written int
	// Complete means that every row is written.
	Complete bool
	// Doubt means that some rows may be stored twice, or will be if they are sent again.
	Doubt bool
	// Known means that the key is remembered at all.
	Known bool
	// Taken means that some rows are, may be or will be written.
	Taken bool
	// Owned means that a call, or a batch from before a restart, is at work on it.
	Owned bool
	// Last means that no piece follows this one in its call.
	Last bool
	// Skipped means that the call had its receipt, and that the rows which it lacks were left out as bad.
	Skipped bool
	// Earlier means that the key came before the call that asks first sent it.
	Earlier bool
}

// CameEarlier reports whether a key that was first seen then belongs to an earlier call than the one
// that its client first sent at firstSent, which is zero unless the client is repeating it.
func CameEarlier(seenAt, firstSent time.Time) bool {
	return firstSent.IsZero() || seenAt.Before(firstSent.Add(-clockSlack))
}

// Status looks a key up. firstSent is zero unless the client is repeating the call by itself.
func (l *Ledger) Status(key Key, firstSent time.Time) Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := l.find(key)
	if m == nil {
		forgotten := l.mayHaveForgotten(key, firstSent)
		return Status{Doubt: forgotten, Taken: forgotten}
	}
	status := m.status()
	status.Earlier = CameEarlier(time.UnixMilli(m.SeenAt), firstSent)
	return status
}

func (m *memo) status() Status {
	return Status{
		Known: true, Digest: m.Digest, Written: int(m.Written), Complete: m.complete(), Doubt: m.Doubt,
		Taken: m.mayHaveRows() || m.owners > 0, Owned: m.owners > 0, Last: m.Last, Skipped: m.Skipped,
	}
}

// Claim takes a key for a call whose bytes have this digest. If it fails with ErrPending,
// released is called once the key is free.
func (l *Ledger) Claim(key Key, digest uint64, firstSent time.Time, released func()) (Claim, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := l.find(key)
	switch {
	case m == nil:
		m = &memo{state: state{Key: key, Digest: digest, SeenAt: time.Now().UnixMilli(), Doubt: l.mayHaveForgotten(key, firstSent)}, madeUp: true}
	case m.Digest != digest:
		return Claim{}, ErrKeyReused
	case m.owners > 0:
		l.waiting[key] = append(l.waiting[key], released)
		return Claim{}, ErrPending
	}
	// The key is a caller's, unless MadeUp says otherwise.
	m.mayBeMadeUp = m.madeUp
	m.madeUp = false
	l.hold(m)
	return Claim{l, m}, nil
}

// WhenFree calls released once the key has no owner, which may be at once.
func (l *Ledger) WhenFree(key Key, released func()) {
	l.mu.Lock()
	m := l.memos[key]
	owned := m != nil && m.owners > 0
	if owned {
		l.waiting[key] = append(l.waiting[key], released)
	}
	l.mu.Unlock()
	if !owned {
		released()
	}
}

// SetLast notes whether this is the last or only piece of its call.
func (c Claim) SetLast(last bool) {
	c.ledger.mu.Lock()
	defer c.ledger.mu.Unlock()
	c.memo.setLast(last)
}

// Succeeded notes that the call has its receipt, so that any rows that the key lacks were left out as
// bad. It does not wait for the disk.
func (c Claim) Succeeded() {
	c.ledger.mu.Lock()
	defer c.ledger.mu.Unlock()
	if m := c.memo; m.Written > 0 && !m.complete() {
		m.Skipped = true
		c.ledger.stale[m] = true
	}
}

// MadeUp notes that the client made the key up. It then has a shorter life, and pushes out no caller's key,
// unless its call ends in doubt or partly written.
func (c Claim) MadeUp() {
	c.ledger.mu.Lock()
	defer c.ledger.mu.Unlock()
	c.memo.madeUp = c.memo.mayBeMadeUp
}

// Keep makes a made-up key count as a caller's, who is told to repeat it. It may follow Release.
func (c Claim) Keep() { c.ledger.Keep(c.memo.Key) }

// Keep is Claim.Keep for a key that the call does not own. It does not wait for the disk.
func (l *Ledger) Keep(key Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := l.find(key)
	if m == nil {
		return
	}
	m.keep()
	if m.owners == 0 {
		l.settle(m)
		l.makeRoom()
	}
}

// Status is what has become of the key's rows so far.
func (c Claim) Status() Status {
	c.ledger.mu.Lock()
	defer c.ledger.mu.Unlock()
	return c.memo.status()
}

// Expect notes how many rows the call has in all, and returns by table those already written.
func (c Claim) Expect(total int) map[string]RowSet {
	c.ledger.mu.Lock()
	defer c.ledger.mu.Unlock()
	// Rows can age out between two sends, and a smaller total would hide the missing ones.
	c.memo.Total = max(c.memo.Total, int32(total))
	if c.memo.Tables == nil {
		return nil
	}
	written := map[string]RowSet{}
	for _, t := range c.memo.Tables {
		written[t.Table] = slices.Clone(t.Rows)
	}
	return written
}

// Bind ties the key to its bytes even if none of its rows is written. It writes to the disk.
func (c Claim) Bind() {
	l := c.ledger
	l.mu.Lock()
	remembered := c.memo.remembered
	c.memo.remembered = true
	l.mu.Unlock()
	if remembered {
		return
	}
	l.logMu.Lock()
	defer l.logMu.Unlock()
	// On a full disk this lasts only until a restart, and no batch is taken before that is mended.
	_ = l.appendLog([]*memo{c.memo})
}

// Rebind ties a bound key to other bytes, unless some of its rows are taken, and reports whether it did.
func (l *Ledger) Rebind(key Key, digest uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := l.memos[key]
	if m == nil || m.Digest == digest || m.status().Taken {
		return false
	}
	m.Digest = digest
	m.Total = 0
	return true
}

// Release gives the key up. A key of which nothing was written is forgotten, unless it is bound.
func (c Claim) Release() {
	for _, released := range c.ledger.disown(c.memo) {
		released()
	}
}

// disown returns those who wait for the key, if it is now free.
func (l *Ledger) disown(m *memo) []func() {
	l.mu.Lock()
	defer l.mu.Unlock()
	m.owners--
	if m.owners > 0 {
		return nil
	}
	l.settle(m)
	l.makeRoom()
	waiting := l.waiting[m.Key]
	delete(l.waiting, m.Key)
	return waiting
}
