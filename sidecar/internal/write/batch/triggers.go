package batch

import "time"

// review seals the batches whose time has come, and sets the timer for what comes next.
func (b *Batcher) review(now time.Time) {
	if b.flushing && b.flushAfter == 0 {
		b.flushing = false
		b.flushes++
		if len(b.open) > 0 {
			b.pace.sawWaiting()
		}
		b.sealAll(ByFlush)
	}

	var next time.Time
	// While calls or replies are on their way, waiting can still add rows.
	if b.upstream == 0 && len(b.sending) == 0 && len(b.open) > 0 {
		next = b.pace.waitingAt()
	}
	if !next.IsZero() && !now.Before(next) {
		b.pace.sealedEarly++
		b.sealAll(ByWaiting)
		next = time.Time{}
	}

	for key, open := range b.open {
		switch {
		case open.flushed:
			b.sealOpen(key, ByFlush)
		case !now.Before(open.due):
			b.pace.sawFullWait(now, open.table.MaxWait)
			b.sealOpen(key, ByTimer)
		default:
			next = earlier(next, open.due)
		}
	}
	if len(b.open)+len(b.waiting)+len(b.deferring) > 0 {
		b.wakeBy(earlier(next, b.expireAt), now)
	}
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
