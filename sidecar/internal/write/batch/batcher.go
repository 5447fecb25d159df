// Package batch gathers the rows of calls into batches that are each one Compact part, and decides
// when each is sealed. It does no I/O.
package batch

import (
	"fmt"
	"math"
	"sync"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/write/partsize"
)

// A Trigger is why a batch was sealed.
type Trigger string

// The triggers, as the metrics name them.
const (
	BySize    Trigger = "size"
	ByTimer   Trigger = "max_wait"
	ByFlush   Trigger = "flush"
	ByWaiting Trigger = "caller_waiting"
	ByMemory  Trigger = "memory"
	ByToken   Trigger = "dedup_token"
)

// maxOpen bounds the partitions that are filled at once.
const maxOpen = 1024

// A Table is what batching needs to know of one.
type Table struct {
	Model   *partsize.Model
	MaxWait time.Duration
}

// A Batcher fills the batches of one table, or of one signal's tables. It is safe for concurrent use.
type Batcher struct {
	// start hands a sealed batch to a sender. It must not block.
	start func(*Batch)

	mu sync.Mutex
	// tables are by name, as the last call had them.
	tables map[string]*Table
	open   map[openKey]*openBatch

	// Of the sealed batches, some are with senders and the others wait their turn.
	sending, waiting []*Batch
	// turn is that of the last batch to go to a sender.
	turn      int
	deferring map[*Sequence]struct{}
	// sealedBytes and deferredBytes make the backlog, and creditBytes is the limit on it.
	sealedBytes, deferredBytes, creditBytes int

	// upstream counts the calls that are on their way here.
	upstream int
	// A flush takes effect when flushAfter more of those calls have come or failed.
	flushing   bool
	flushAfter int
	flushes    int
	// lastFull is when a batch was last sealed by its size.
	lastFull time.Time

	// flushBy is when it stops waiting for deferred rows.
	flushBy time.Time

	timer *time.Timer
	// wakeAt is when the timer fires, and expireAt the first deadline of a call. Zero is never.
	wakeAt, expireAt time.Time
}

type openKey struct {
	layout    rows.Layout
	partition int64
	settings  string
}

// An openBatch still takes rows.
type openBatch struct {
	table  *Table
	ranges Ranges
	gauge  *partsize.Gauge
	// urgentAt is zero unless it has rows of an urgent call.
	opened, due, urgentAt time.Time
	// flushed means that it has rows which a flush has passed by.
	flushed bool
}

// New returns an empty Batcher. Each batch that start gets must be ended with Finish.
func New(start func(*Batch)) *Batcher {
	return &Batcher{start: start, open: map[openKey]*openBatch{}, deferring: map[*Sequence]struct{}{}}
}

// Expect announces a call, which may bring rows soon. Arrived follows in any case.
func (b *Batcher) Expect() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.upstream++
}

// Arrived says that an announced call has been added, or will not be.
func (b *Batcher) Arrived() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.upstream--
	b.flushAfter = max(b.flushAfter-1, 0)
	b.review(time.Now())
}

// Add batches the ranges of one announced call, unless an earlier piece of its sequence has failed.
// With flush, its caller has asked for one meanwhile.
func (b *Batcher) Add(ranges Ranges, tables map[string]*Table, flush bool) *protocol.Error {
	b.mu.Lock()
	defer b.mu.Unlock()
	call := ranges[0].Call
	if call.Sequence == nil {
		call.Sequence = &call.ownSequence
	}
	if call.stopped() {
		return call.whyStopped()
	}
	if len(call.Settings) > 0 {
		call.settingsKey = fmt.Sprintf("%q", call.Settings)
	}
	call.arrived = time.Now()
	call.pending = ranges.Count()
	call.flushes = b.flushes
	b.tables = tables

	if call.DedupToken != "" {
		table := b.tableOf(ranges[0])
		b.seal(table, ranges, table.Model.SizeOf(ranges.Rows()), ByToken)
	} else {
		b.arrange(ranges)
	}
	b.expireAt = earlier(b.expireAt, call.Deadline)
	b.flushing = b.flushing || flush
	return nil
}

func (b *Batcher) tableOf(r Range) *Table { return b.tables[r.Rows.Layout().Table()] }

// Flush seals the open batches, once the calls that are on their way have joined them.
func (b *Batcher) Flush() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.flushing {
		b.flushing = true
		b.flushAfter = b.upstream
	}
	b.review(time.Now())
}

// Relieve frees memory: unless some is about to be free anyway, it seals the open batches.
func (b *Batcher) Relieve() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.sending) == 0 {
		b.sealAll(ByMemory)
	}
}

// place puts the start of a range in its open batch, and returns the rest. If there is any, it has
// sealed a batch to make room.
func (b *Batcher) place(r Range) (rest Range) {
	key := openKey{r.Rows.Layout(), r.Rows.Partition(), r.Call.settingsKey}
	open := b.open[key]
	if open == nil && len(b.open) == maxOpen {
		b.sealOpen(b.smallestOpen(), ByMemory)
		return r
	}
	if open == nil {
		table := b.tableOf(r)
		open = &openBatch{table: table, opened: time.Now(), gauge: table.Model.NewGauge(key.layout, nil)}
		b.open[key] = open
	}
	taken, rest := r.cut(open.gauge.Take(r.Rows))
	if taken.count() > 0 {
		open.ranges = append(open.ranges, taken)
	}
	if rest.count() > 0 {
		b.sealOpen(key, BySize)
		return rest
	}
	open.schedule(r.Call)
	open.flushed = open.flushed || r.Call.flushes != b.flushes
	return rest
}

// schedule brings the batch's times forward for a call that has joined it.
func (open *openBatch) schedule(call *Call) {
	if call.Queued {
		// Nobody waits for it, however long it has been held up.
		open.due = earlier(open.due, open.opened.Add(open.table.MaxWait))
		return
	}
	// A short timeout must leave time for the insert itself.
	wait := min(open.table.MaxWait, call.Deadline.Sub(call.arrived)/2)
	open.due = earlier(open.due, call.arrived.Add(wait))
	if call.Urgent {
		open.urgentAt = earlier(open.urgentAt, call.arrived.Add(urgentWait))
	}
}

func (b *Batcher) smallestOpen() (smallest openKey) {
	fewest := math.MaxInt
	for key, open := range b.open {
		if count := open.gauge.Size().Rows; count < fewest {
			smallest, fewest = key, count
		}
	}
	return smallest
}
