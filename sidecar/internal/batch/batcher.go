// Package batch joins handoffs into inserts that are each one Compact part, and gives every
// handoff its own verdict.
package batch

import (
	"sync"
	"time"

	"outrigger/sidecar/internal/rows"
)

// A trigger is why a batch left.
type trigger string

const (
	bySize    trigger = "size"
	byTimer   trigger = "max_wait"
	byFlush   trigger = "flush"
	byWaiting trigger = "caller_waiting"
	byMemory  trigger = "memory"
	byToken   trigger = "dedup_token"
)

// maxOpen bounds the partitions that are filled at once.
const maxOpen = 256

// A Batcher fills the batches of one table, or of one signal's tables. It is safe for concurrent use,
// and calls out only from goroutines of its own.
type Batcher struct {
	outlet *Outlet
	// freed is called when credit has come back.
	freed func()

	mu   sync.Mutex
	open map[openKey]*open
	// Of the batches that have left and have no verdict, some run and the others wait their turn.
	running []*departure
	waiting []*departure
	// shippingBytes is their weight, and credit the limit on that.
	shippingBytes, credit int
	// upstream counts the calls that are on their way here.
	upstream int
	// A flush takes effect when flushAfter more of those calls have come or failed.
	flushing   bool
	flushAfter int
	flushes    int
	pace       pace
	maxWait    time.Duration
	timer      *time.Timer
	wakeAt     time.Time
}

type openKey struct {
	layout    rows.Layout
	partition int64
}

// An open batch still takes rows.
type open struct {
	*cut
	due time.Time
}

// NewBatcher returns an empty Batcher.
func NewBatcher(outlet *Outlet, freed func()) *Batcher {
	return &Batcher{outlet: outlet, freed: freed, open: map[openKey]*open{}}
}

// Expect announces a call. Either Add or Forget follows.
func (b *Batcher) Expect() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.upstream++
	b.pace.handoff(time.Now(), b.maxWait)
}

// Forget says that an announced call brings no rows.
func (b *Batcher) Forget() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.arrive(time.Now())
}

// Add batches the rows of an announced call. With flush, its caller has asked for one meanwhile.
func (b *Batcher) Add(h *Handoff, rows []rows.Range, tableOf func(rows.Layout) *Table, flush bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var alone pieces
	for _, slice := range rows {
		if h.DedupToken != "" {
			alone = append(alone, piece{slice, h})
		} else {
			b.place(tableOf(slice.Layout()), piece{slice, h})
		}
	}
	table := tableOf(rows[0].Layout())
	if alone != nil {
		b.ship(wholeCut(table, alone), byToken)
	}
	// A pause counts from acceptance, which a caller may be awaiting.
	b.pace.lastHandoff, b.maxWait = h.arrived, table.Batching.MaxWait
	b.flushing = b.flushing || flush
	b.arrive(h.arrived)
}

func (b *Batcher) arrive(now time.Time) {
	b.upstream--
	b.flushAfter = max(b.flushAfter-1, 0)
	b.review(now)
}

// Flush sends the open batches, once the calls that are on their way have joined them.
func (b *Batcher) Flush() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.flushing {
		b.flushing, b.flushAfter = true, b.upstream
	}
	b.review(time.Now())
}

// Relieve frees memory: unless some is about to be free anyway, it sends the open batches.
func (b *Batcher) Relieve() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.running) == 0 {
		b.shipAll(byMemory)
	}
}

// place puts a piece in its open batch, and ships each batch that it fills.
func (b *Batcher) place(table *Table, p piece) {
	key := openKey{p.Layout(), p.Partition()}
	// A short timeout must leave time for the insert itself.
	due := p.handoff.arrived.Add(min(table.Batching.MaxWait, p.handoff.Deadline.Sub(p.handoff.arrived)/2))
	for {
		batch := b.open[key]
		if batch == nil {
			if len(b.open) == maxOpen {
				b.shipAll(byMemory)
			}
			batch = &open{newCut(table, key.layout), due}
			b.open[key] = batch
		}
		if _, p = p.cut(batch.take(p)); p.rows() == 0 {
			if due.Before(batch.due) {
				batch.due = due
			}
			return
		}
		delete(b.open, key)
		b.ship(batch.cut, bySize)
	}
}

// review ships the batches whose time has come, and sets the timer for the next.
func (b *Batcher) review(now time.Time) {
	if b.flushing && b.flushAfter == 0 {
		b.flushing = false
		if b.flushes++; len(b.open) > 0 {
			b.pace.sawWaiting()
		}
		b.shipAll(byFlush)
	}
	var next time.Time
	// While calls or replies are on their way, waiting can still add rows.
	if b.upstream == 0 && len(b.running) == 0 && len(b.open) > 0 {
		if next = b.pace.hurryAt(); !next.IsZero() && !now.Before(next) {
			b.pace.hurried++
			b.shipAll(byWaiting)
		}
	}
	for key, batch := range b.open {
		if !now.Before(batch.due) {
			b.pace.timedOut(now, batch.table.Batching.MaxWait)
			delete(b.open, key)
			b.ship(batch.cut, byTimer)
		} else if next.IsZero() || batch.due.Before(next) {
			next = batch.due
		}
	}
	// A timer that is early only leads here again, which is cheaper than moving it for each handoff.
	if len(b.open) > 0 && (b.wakeAt.IsZero() || next.Before(b.wakeAt)) {
		if b.wakeAt = next; b.timer == nil {
			b.timer = time.AfterFunc(next.Sub(now), b.wake)
		} else {
			b.timer.Reset(next.Sub(now))
		}
	}
}

func (b *Batcher) wake() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.wakeAt = time.Time{}
	b.review(time.Now())
}

func (b *Batcher) shipAll(why trigger) {
	for key, batch := range b.open {
		delete(b.open, key)
		b.ship(batch.cut, why)
	}
}
