package ledger

import (
	"runtime"
	"time"
)

const (
	// stepsPerLock bounds the work of one hold of Ledger.mu. A step takes a few microseconds.
	stepsPerLock = 64
	warnEvery    = 10 * time.Minute
)

// MemoryBytes is what the keys take, but for those that calls own.
func (l *Ledger) MemoryBytes() int { return int(l.memoryBytes.Load()) }

// KeyWindow is how far back every caller's key is remembered: the setting, or less after some were pushed out early.
func (l *Ledger) KeyWindow() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(0, min(l.options.KeyWindow, time.Since(time.UnixMilli(l.callers.lostAt))))
}

// Expire forgets the keys that are past the window, and tidies the log. One goroutine calls it, about once a second.
func (l *Ledger) Expire() {
	l.expireKeys()
	l.warnOfShortWindow()

	l.logMu.Lock()
	defer l.logMu.Unlock()
	l.logStale()
	l.pruneLogs()
}

func (l *Ledger) expireKeys() {
	l.mu.Lock()
	defer l.mu.Unlock()
	steps := 0
	for left := l.awaited.memos.Len(); left > 0 && l.awaited.oldest() != nil; left-- {
		l.settle(l.awaited.oldest())
		l.pause(&steps)
	}
	now := time.Now()
	for l.forgetExpired(now) || l.forgetExcess() {
		l.pause(&steps)
	}
	for _, w := range l.windows() {
		w.finished.shrink()
		w.traces.shrink()
	}
	if len(l.memos) == 0 {
		l.memos = map[Key]*memo{} // a map never shrinks
	}
	l.memoryBytes.Store(int64(l.usedBytes()))
}

// pause counts a step of a long job under l.mu, and now and then lets calls have the lock.
func (l *Ledger) pause(steps *int) {
	*steps++
	if *steps%stepsPerLock == 0 {
		l.mu.Unlock()
		runtime.Gosched()
		l.mu.Lock()
	}
}

func (l *Ledger) warnOfShortWindow() {
	window := l.KeyWindow()
	// Shortly after a warning, a window that is only growing back is no news.
	if window == l.options.KeyWindow || time.Since(l.warnedAt) < max(warnEvery, window) {
		return
	}
	l.warnedAt = time.Now()
	l.options.Log.Warn("keys are forgotten before --key-window has passed, so a late repeat is written again; raise --max-keys and --memory, or lower --key-window",
		"window", window.Round(time.Second), "keyWindow", l.options.KeyWindow, "maxKeys", l.options.MaxKeys, "keyBytes", l.MemoryBytes())
}

func (l *Ledger) usedBytes() int {
	used := l.awaited.bytes
	for _, w := range l.windows() {
		used += w.keyBytes() + w.traces.bytes
	}
	return used
}

// makeRoom follows each new key. What it leaves undone falls to the next key, or to Expire.
func (l *Ledger) makeRoom() {
	for range stepsPerLock {
		if !l.forgetExcess() {
			break
		}
	}
	l.memoryBytes.Store(int64(l.usedBytes()))
}

// forgetExpired takes one step, and reports whether there was one to take.
func (l *Ledger) forgetExpired(now time.Time) bool {
	windowStart := now.Add(-l.options.KeyWindow).UnixMilli()
	for _, w := range l.windows() {
		switch {
		case w.hasKeyBefore(windowStart):
			l.forgetOldest(w, nil)
		case w.hasKeyBefore(now.Add(-w.life).UnixMilli()):
			l.forgetOldest(w, &w.traces)
		case w.traces.count > 0 && w.traces.oldest().lastAt < windowStart:
			w.traces.dropOldest(nil)
		default:
			continue
		}
		return true
	}
	return false
}

// forgetExcess takes one step towards the limits, and reports whether there was one to take.
//
// Callers' keys may take all of the memory but two reserves, one for their traces and one for made-up
// keys, so nothing else can push them out. What they leave is lent, and made-up keys return it first.
func (l *Ledger) forgetExcess() bool {
	callers, madeUp, limit := l.callers, l.madeUp, l.options.MaxMemoryBytes
	reserve := max(limit/64, min(limit/8, 1<<20))
	short := l.usedBytes() > limit
	switch {
	case callers.keys() > callers.maxKeys, callers.keys() > 0 && callers.keyBytes() > limit-2*reserve:
		l.forgetOldest(callers, &callers.traces)
	case madeUp.traces.count > madeUp.maxTraces, short && madeUp.traces.count > 0:
		madeUp.traces.dropOldest(nil)
	case short && madeUp.keys() > 0 && madeUp.keyBytes()+madeUp.traces.bytes > reserve:
		l.forgetOldest(madeUp, nil)
	case madeUp.keys() > madeUp.maxKeys:
		l.forgetOldest(madeUp, &madeUp.traces)
	case callers.traces.count > callers.maxTraces, short && callers.traces.count > 0 && callers.traces.bytes > reserve:
		callers.traces.dropOldest(nil)
	default:
		return false
	}
	return true
}

// forgetOldest forgets one or a few of a window's keys. It adds them to traces, unless that is nil.
func (l *Ledger) forgetOldest(w *window, traces *table) {
	m := w.oldestMemo()
	if m == nil {
		g := w.finished.oldest()
		w.forgottenAt = max(w.forgottenAt, g.firstAt)
		l.noteLoss(w, g.lastAt)
		w.finished.dropOldest(traces)
		return
	}
	m.unlist()
	if l.isAwaited(m.Key) {
		l.awaited.add(m, m.since)
		return
	}
	if traces != nil && m.mayHaveRows() {
		traces.add(m.Key[:], nil, m.since)
	}
	if g := w.finished.oldest(); g == nil || m.since <= g.firstAt {
		w.forgottenAt = max(w.forgottenAt, m.since)
	}
	l.noteLoss(w, m.since)
	m.remembered = false
	delete(l.memos, m.Key)
}

func (l *Ledger) noteLoss(w *window, at int64) {
	w.lostAt = max(w.lostAt, at)
	l.horizon = max(l.horizon, at+1)
}

// mayHaveForgotten reports whether a key that is not remembered may have rows all the same.
func (l *Ledger) mayHaveForgotten(key Key, firstSent time.Time) bool {
	for _, w := range l.windows() {
		if _, found := w.traces.find(key[:]); found {
			return true
		}
	}
	return !firstSent.IsZero() && firstSent.UnixMilli() < l.horizon
}

// distrust notes that keys written up to now may be unknown, so that a client's resend of one is
// reported as maybeDuplicated.
func (l *Ledger) distrust() { l.horizon = max(l.horizon, time.Now().Add(clockSlack).UnixMilli()) }
