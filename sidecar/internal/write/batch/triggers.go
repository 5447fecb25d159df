package batch

import (
	"slices"
	"time"
)

const (
	// urgentWait is how long an urgent call waits for company.
	urgentWait = 150 * time.Millisecond
	// fillSoon is the time within which batches must be filling for an urgent call to wait for that.
	fillSoon = 400 * time.Millisecond
)

// review seals the batches whose time has come, and sets the timer for what comes next.
func (b *Batcher) review(now time.Time) {
	if b.flushIsDue(now) {
		b.flushing = false
		b.flushBy = time.Time{}
		b.flushes++
		b.sealAll(ByFlush)
	}

	var next time.Time
	for key, open := range b.open {
		urgentAt := b.urgentAt(open)
		switch {
		case open.flushed:
			b.sealOpen(key, ByFlush)
		case !now.Before(open.due):
			b.sealOpen(key, ByTimer)
		case !urgentAt.IsZero() && !now.Before(urgentAt):
			b.sealOpen(key, ByWaiting)
		default:
			next = earlier(next, earlier(open.due, urgentAt))
		}
	}
	if len(b.open)+len(b.waiting)+len(b.deferring) > 0 {
		b.wakeBy(earlier(next, earlier(b.expireAt, b.flushBy)), now)
	}
}

// urgentAt is when a batch is sealed for the sake of its urgent calls, or zero.
func (b *Batcher) urgentAt(open *openBatch) time.Time {
	// Calls that wait for credit will fill it as soon as a sender has finished.
	if open.urgentAt.IsZero() || (b.upstream > 0 && len(b.sending) > 0) {
		return time.Time{}
	}
	fill := open.table.Model.Fill(open.gauge.Size())
	behindSchedule := open.opened.Add(time.Duration(fill * float64(fillSoon)))
	return slices.MaxFunc([]time.Time{open.urgentAt, behindSchedule, b.lastFull.Add(fillSoon)}, time.Time.Compare)
}

// Hurry seals the batches with rows of a host that is waiting for them. It reports false, and seals
// none, while the host has rows in a sealed batch, as the answers to those may bring further calls.
func (b *Batcher) Hurry(host any) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	awaited := func(call *Call) bool { return call.Host == host && call.pending > 0 }
	hasAwaited := func(sealed *Batch) bool { return sealed.Ranges.Has(awaited) }
	if slices.ContainsFunc(b.sending, hasAwaited) || slices.ContainsFunc(b.waiting, hasAwaited) {
		return false
	}
	for key, open := range b.open {
		if open.ranges.Has(awaited) {
			b.sealOpen(key, ByWaiting)
		}
	}
	return true
}

// flushIsDue lets deferred rows join the open batches first, or each call's would make a further part.
func (b *Batcher) flushIsDue(now time.Time) bool {
	if !b.flushing || b.flushAfter > 0 {
		return false
	}
	if b.flushBy.IsZero() {
		b.flushBy = now.Add(StallAfter)
	}
	return len(b.deferring) == 0 || !now.Before(b.flushBy)
}

// wakeBy never puts the timer off. One that is early only leads to another review, which is cheaper
// than moving it for each call.
func (b *Batcher) wakeBy(when, now time.Time) {
	if earlier(b.wakeAt, when).Equal(b.wakeAt) {
		return
	}
	b.wakeAt = when
	if b.timer == nil {
		b.timer = time.AfterFunc(when.Sub(now), b.wake)
	} else {
		b.timer.Reset(when.Sub(now))
	}
}

func (b *Batcher) wake() {
	b.mu.Lock()
	now := time.Now()
	b.wakeAt = time.Time{}
	settled := b.expireIfDue(now)
	b.review(now)
	b.mu.Unlock()
	notify(settled)
}

// earlier returns the first of two times, of which zero means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}
