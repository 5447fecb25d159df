package ledger

import (
	"container/list"
	"time"
)

// A memo is a key in full. Only a key that is owned, queued or unfinished has one.
type memo struct {
	state
	owners int32 // claims and recovered batches
	// remembered means that the key outlasts its owners: it is bound, or some rows are or may be written.
	remembered bool
	// madeUp means that only a client knows the key. A key that a caller knows is never made up again.
	madeUp, mayBeMadeUp bool

	// summarizedIn is the window that has a summary of this very state, or nil.
	summarizedIn *window
	// loggedIn is the window whose log has the key's last record, and loggedAt that record's time, if it is known.
	loggedIn *window
	loggedAt int64

	// The rest is set while it has no owner.
	list    *memoList
	element *list.Element
	since   int64
	bytes   int
}

// keep makes the key a caller's.
func (m *memo) keep() {
	m.madeUp = false
	m.mayBeMadeUp = false
}

// memoBytes is about what a memo takes, with its places in a list and in the map.
const memoBytes = 256

// A memoList is memos without an owner, oldest first.
type memoList struct {
	memos list.List
	bytes int
}

func (ml *memoList) add(m *memo, at int64) {
	m.list = ml
	m.element = ml.memos.PushBack(m)
	m.since = at
	m.bytes = memoBytes
	for _, t := range m.Tables {
		m.bytes += 64 + len(t.Table) + cap(t.Rows)
	}
	ml.bytes += m.bytes
}

// oldest returns nil if the list is empty.
func (ml *memoList) oldest() *memo {
	if ml.memos.Len() == 0 {
		return nil
	}
	return ml.memos.Front().Value.(*memo)
}

func (m *memo) unlist() {
	if m.list != nil {
		m.list.memos.Remove(m.element)
		m.list.bytes -= m.bytes
		m.list = nil
		m.element = nil
	}
}

// find returns a key's memo, or nil. One that it makes from a summary is not yet in l.memos.
func (l *Ledger) find(key Key) *memo {
	if m := l.memos[key]; m != nil {
		return m
	}
	for _, w := range l.windows() {
		if short, found := w.finished.find(key[:]); found {
			return &memo{state: summary(short).expand(key), remembered: true, madeUp: w == l.madeUp, summarizedIn: w, loggedIn: w}
		}
	}
	return nil
}

// hold gives a memo one more owner, and so takes it out of the order of forgetting.
func (l *Ledger) hold(m *memo) {
	m.unlist()
	m.owners++
	l.memos[m.Key] = m
}

func (l *Ledger) windowOf(m *memo) *window {
	if m.madeUp && !m.Doubt {
		return l.madeUp
	}
	return l.callers
}

// isAwaited reports whether a queued call, or a batch that is being recovered, will need the key.
func (l *Ledger) isAwaited(key Key) bool { return l.recovering[key] || l.options.Queue.Has(key) }

// relogAfterMs is how much older than its time in memory a key's last record may be.
const relogAfterMs = 5000

// settle starts the window of a key that has no owner, and sees to it that the log agrees.
func (l *Ledger) settle(m *memo) {
	m.unlist()
	if !m.remembered && !m.mayHaveRows() {
		delete(l.memos, m.Key)
		return
	}
	now := time.Now().UnixMilli()
	started := l.store(m, now)
	// The record behind a summary may be gone by now.
	unsure := m.list == &l.awaited && m.loggedAt == 0
	if unsure || m.loggedIn != l.windowOf(m) || (started && now-m.loggedAt > relogAfterMs) {
		l.stale[m] = true
	}
}

// store puts a key that has no owner where it belongs, and reports whether its window starts at this time.
func (l *Ledger) store(m *memo, at int64) (started bool) {
	m.remembered = true
	if m.Doubt || (m.Written > 0 && !m.complete()) {
		// Its caller is told to repeat it.
		m.keep()
	}
	if l.isAwaited(m.Key) {
		m.summarizedIn = nil
		l.memos[m.Key] = m
		l.awaited.add(m, at)
		return false
	}
	w := l.windowOf(m)
	short, finished := m.summarize()
	if !finished {
		l.memos[m.Key] = m
		w.unfinished.add(m, at)
		return true
	}
	delete(l.memos, m.Key)
	if m.summarizedIn == w {
		return false
	}
	w.finished.add(m.Key[:], short[:], at)
	return true
}
