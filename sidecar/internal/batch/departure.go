package batch

import (
	"slices"
	"time"
)

const (
	// creditParts is how many full parts may be on their way before handoffs wait. Open batches are
	// not counted, so credit never keeps one from filling.
	creditParts = 2.5
	// leastCredit keeps a table with tiny parts busy, and leastWeight bounds their number.
	leastCredit = 8 << 20
	leastWeight = 8 << 10
	// maxRunning bounds the batches that hold a goroutine, a file and buffers.
	maxRunning = 8
	// stallAfter is the age at which a running batch is no longer expected to end soon.
	stallAfter = 2 * time.Second
)

// A departure is a batch that takes no more rows.
type departure struct {
	*cut
	why    trigger
	weight int
	// flushes is the batcher's count when it left.
	flushes int
	began   time.Time
}

// HasCredit reports whether the batches on their way leave room for another handoff. heldBytes is the
// memory of all unsettled handoffs, of which one stuck row keeps the whole.
func (b *Batcher) HasCredit(heldBytes int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.running) == 0 || (b.shippingBytes < b.credit && (heldBytes < b.credit || !b.stalled()))
}

// Progress reports whether batches are on their way, and whether one of them is stuck.
func (b *Batcher) Progress() (shipping, stalled bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.running) > 0, b.stalled()
}

func (b *Batcher) stalled() bool {
	return len(b.running) > 0 && time.Since(b.running[0].began) > stallAfter
}

func (b *Batcher) ship(c *cut, why trigger) {
	c.sizer = nil
	d := &departure{cut: c, why: why, weight: max(c.bytes(), c.pieces.heldBytes(), leastWeight), flushes: b.flushes}
	b.shippingBytes += d.weight
	b.credit = max(int(creditParts*float64(c.table.bounds().fewBytes)), leastCredit)
	b.waiting = append(b.waiting, d)
	b.startNext()
}

func (b *Batcher) startNext() {
	if len(b.waiting) == 0 || len(b.running) == maxRunning || b.outlet.Context.Err() != nil {
		return
	}
	d := b.waiting[0]
	b.waiting[0], b.waiting = nil, b.waiting[1:]
	d.began, b.running = time.Now(), append(b.running, d)
	b.outlet.Shipping.Go(func() {
		s := shipment{Outlet: b.outlet, why: d.why, replying: func() { b.replying(d) }, giveBack: func(ps pieces) { b.takeBack(d, ps) }}
		s.run(d.cut)
		b.replying(d)
		b.mu.Lock()
		b.running = slices.DeleteFunc(b.running, func(other *departure) bool { return other == d })
		b.shippingBytes -= d.weight
		b.startNext()
		b.review(time.Now())
		b.mu.Unlock()
		b.freed()
	})
}

func (b *Batcher) replying(d *departure) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pace.lastReply, b.pace.replies = time.Now(), len(d.pieces)
}

// takeBack batches rows again that left with a batch of the wrong size.
func (b *Batcher) takeBack(from *departure, ps pieces) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range ps {
		b.place(from.table, p)
	}
	b.flushing = b.flushing || b.flushes != from.flushes
	b.review(time.Now())
}
