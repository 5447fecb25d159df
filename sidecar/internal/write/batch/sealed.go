package batch

import (
	"cmp"
	"slices"
	"time"

	"outrigger/sidecar/internal/write/partsize"
)

const (
	// creditParts is how many full parts may be in the backlog before calls wait. Open batches are
	// not counted, so credit never keeps one from filling.
	creditParts = 2.5
	// leastCredit keeps a table with tiny parts busy.
	leastCredit = 8 << 20
	// leastWeight bounds the calls that each have a tiny batch in the backlog.
	leastWeight = 8 << 10
	// maxSending bounds the batches that hold a goroutine, a file and buffers.
	maxSending = 8
	// StallAfter is the time after which an insert is no longer expected to end soon.
	StallAfter = 2 * time.Second
)

// A Batch is sealed: it takes no more rows. Its sender settles or gives back each of them, and then
// calls Finish.
type Batch struct {
	Ranges  Ranges
	Model   *partsize.Model
	Size    partsize.Size
	Trigger Trigger

	batcher *Batcher
	weight  int
	// turn orders the waiting batches.
	turn    int
	started time.Time
}

// A Backlog is the rows of a table that are past their open batch, and not settled.
type Backlog struct {
	// Sending means that a sender has a batch, and Stalled that it has had one for StallAfter.
	Sending, Stalled bool
	// Bytes is the backlog's weight, and CreditBytes the weight at which calls should wait.
	Bytes, CreditBytes int
}

// Backlog is what admission goes by.
func (b *Batcher) Backlog() Backlog {
	b.mu.Lock()
	defer b.mu.Unlock()
	backlog := Backlog{Sending: len(b.sending) > 0, Bytes: b.sealedBytes + b.deferredBytes, CreditBytes: b.creditBytes}
	backlog.Stalled = backlog.Sending && time.Since(b.sending[0].started) > StallAfter
	return backlog
}

func (b *Batcher) sealAll(why Trigger) {
	for key := range b.open {
		b.sealOpen(key, why)
	}
}

func (b *Batcher) sealOpen(key openKey, why Trigger) {
	open := b.open[key]
	delete(b.open, key)
	if why == BySize {
		b.lastFull = time.Now()
	}
	b.seal(open.table, open.ranges, open.gauge.Size(), why)
}

func (b *Batcher) seal(table *Table, ranges Ranges, size partsize.Size, why Trigger) {
	// Each further batch of a sequence is one turn later, so a call with hundreds of partitions takes
	// turns with the others. A batch that several share goes with the least demanding.
	ahead := ranges[0].Call.Sequence.sealed
	for _, r := range ranges {
		ahead = min(ahead, r.Call.Sequence.sealed)
	}
	for _, r := range ranges {
		r.Call.Sequence.sealed++
	}
	sealed := &Batch{Ranges: ranges, Model: table.Model, Size: size, Trigger: why, batcher: b, turn: b.turn + 1 + ahead}
	sealed.weight = max(size.Bytes(), ranges.heldBytes())
	if ahead == 0 {
		sealed.weight = max(sealed.weight, leastWeight)
	}
	b.sealedBytes += sealed.weight
	b.creditBytes = max(int(creditParts*float64(table.Model.FullBytes())), leastCredit)

	behindEquals, _ := slices.BinarySearchFunc(b.waiting, sealed.turn+1, func(w *Batch, turn int) int { return cmp.Compare(w.turn, turn) })
	b.waiting = slices.Insert(b.waiting, behindEquals, sealed)
	b.startNext()
}

func (b *Batcher) startNext() {
	if len(b.waiting) == 0 || len(b.sending) == maxSending {
		return
	}
	next := b.waiting[0]
	b.waiting[0] = nil
	b.waiting = b.waiting[1:]
	b.sending = append(b.sending, next)
	b.turn = next.turn
	next.started = time.Now()
	for _, r := range next.Ranges {
		r.Call.taken += r.count()
	}
	b.start(next)
}

// Shorten keeps the first rows of the batch, and gives the others back to be batched again.
func (s *Batch) Shorten(count int) {
	b := s.batcher
	b.mu.Lock()
	now := time.Now()
	whole := s.Ranges
	kept, rest := whole.Cut(count)
	s.Ranges = kept
	for _, r := range kept {
		r.Call.Sequence.sealed++
	}
	// These rows come before any that their sequences have deferred meanwhile.
	var later Ranges
	for _, r := range rest {
		r.Call.taken -= r.count()
		later = append(later, b.takeDeferred(r.Call.Sequence)...)
		b.expireAt = earlier(b.expireAt, r.Call.Deadline)
	}
	b.arrange(slices.Concat(rest, later))
	settled := b.expireIfDue(now)
	b.unseal(whole)
	b.review(now)
	b.mu.Unlock()
	notify(settled)
}

// Finish says that every row of the batch is settled.
func (s *Batch) Finish() {
	b := s.batcher
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.sending = slices.DeleteFunc(b.sending, func(other *Batch) bool { return other == s })
	b.sealedBytes -= s.weight
	b.startNext()
	b.unseal(s.Ranges)
	b.review(now)
}
