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

// A memo is a remembered key.
type memo struct {
	state
	owners int32 // claims and recovered batches
	// charged is its share of the key limit, and 0 unless it is in the ledger's queue.
	charged int32
	// turn tells its latest place in that queue from those that are superseded.
	turn uint32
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
	// Earlier means that the key came before the call that asks first sent it.
	Earlier bool
}

// Status looks a key up. firstSent is zero unless the client is repeating the call by itself.
func (l *Ledger) Status(key Key, firstSent time.Time) Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := l.memos[key]
	if m == nil {
		forgotten := l.mayHaveForgotten(firstSent)
		return Status{Doubt: forgotten, Taken: forgotten}
	}
	status := m.status()
	status.Earlier = firstSent.IsZero() || m.SeenAt < firstSent.Add(-clockSlack).UnixMilli()
	return status
}

func (m *memo) status() Status {
	return Status{Known: true, Digest: m.Digest, Written: int(m.Written), Complete: m.complete(), Doubt: m.Doubt, Taken: m.Written > 0 || m.Doubt || m.owners > 0}
}

func (l *Ledger) mayHaveForgotten(firstSent time.Time) bool {
	return !firstSent.IsZero() && firstSent.UnixMilli() < l.horizon
}

// Claim takes a key for a call whose bytes have this digest. If it fails with ErrPending,
// released is called once the key is free.
func (l *Ledger) Claim(key Key, digest uint64, firstSent time.Time, released func()) (Claim, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := l.memos[key]
	switch {
	case m == nil:
		m = &memo{state: state{Key: key, Digest: digest, SeenAt: time.Now().UnixMilli(), Doubt: l.mayHaveForgotten(firstSent)}}
		l.memos[key] = m
	case m.Digest != digest:
		return Claim{}, ErrKeyReused
	case m.owners > 0:
		l.waiting[key] = append(l.waiting[key], released)
		return Claim{}, ErrPending
	}
	m.owners++
	return Claim{l, m}, nil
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
	remembered := c.memo.charged > 0
	if !remembered {
		l.remember(c.memo, time.Now().UnixMilli())
	}
	l.mu.Unlock()
	if remembered {
		return
	}
	l.logMu.Lock()
	defer l.logMu.Unlock()
	// On a full disk this lasts only until a restart, and no batch is taken before that is mended.
	_ = l.appendLog([]*memo{c.memo})
}

// Rebind ties a bound key to other bytes, unless some of its rows are taken.
func (l *Ledger) Rebind(key Key, digest uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if m := l.memos[key]; m != nil && m.Digest != digest && !m.status().Taken {
		m.Digest = digest
		m.Total = 0
	}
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
	if m.charged == 0 && (m.Written > 0 || m.Doubt) {
		// Its turn ended while its call ran. The caller is yet to hear of these rows, and may repeat them.
		l.remember(m, time.Now().UnixMilli())
	} else if m.charged == 0 {
		delete(l.memos, m.Key)
	}
	waiting := l.waiting[m.Key]
	delete(l.waiting, m.Key)
	return waiting
}
