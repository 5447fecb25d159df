// Package ledger keeps, in the state directory, what a restarted sidecar needs to write each row
// once: the frozen batches that have no verdict yet, and the keys whose rows are written.
//
// Files are written but not synced. They outlive the process, not a power cut.
package ledger

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Options bound a ledger.
type Options struct {
	Dir           string
	KeyWindow     time.Duration
	MaxKeys       int
	MaxSpoolBytes int
	// Queue may be nil.
	Queue Queue
	Log   *slog.Logger
}

// formatVersion is that of the ledger's files.
const formatVersion = 1

// A Queue is the queued calls of the same state directory. Its methods are called under the ledger's locks.
type Queue interface {
	// Bytes counts against MaxSpoolBytes, beside the frozen batches.
	Bytes() int64
	// Has reports whether a call with this key is still in the queue. Such a key is never forgotten.
	Has(Key) bool
}

type noQueue struct{}

func (noQueue) Bytes() int64 { return 0 }
func (noQueue) Has(Key) bool { return false }

// A Ledger is an open state directory. It is safe for concurrent use.
type Ledger struct {
	options    Options
	spoolBytes atomic.Int64

	// logMu is held while the key log is written, and is taken before mu.
	logMu sync.Mutex
	log   keyLog
	// unlogged are landed batches whose keys the log could not take. Their files stand in for it.
	unlogged []*Batch

	// mu guards what is in memory. Calls need it, so it is never held for a disk.
	mu      sync.Mutex
	memos   map[Key]*memo
	waiting map[Key][]func()
	queue   []place // oldest first
	weight  int
	// forgottenAt is the time of the last turn that left the queue.
	forgottenAt int64
	// horizon is the time, in Unix milliseconds, before which a written key may be forgotten.
	horizon int64
}

// A place is one turn of a key in the order of forgetting.
type place struct {
	memo *memo
	at   int64
	turn uint32
}

func (p place) superseded() bool { return p.turn != p.memo.turn }

// Open reads a directory that the caller has locked. It returns the batches that an earlier sidecar left
// unfinished, each of which owns its keys until it is landed or dropped.
func Open(options Options) (*Ledger, []*Batch, error) {
	if options.Queue == nil {
		options.Queue = noQueue{}
	}
	l := &Ledger{options: options, memos: map[Key]*memo{}, waiting: map[Key][]func(){}}
	var unfinished []*Batch
	err := l.readLog()
	if err == nil {
		unfinished, err = l.readSpool()
	}
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("read the state directory %s: %w", options.Dir, err), l.Close())
	}
	// On a full disk the sidecar still starts, finishes what it has, and refuses new batches.
	if err := l.catchUp(); err != nil {
		l.options.Log.Error("cannot write to the state directory", "error", err)
	}
	return l, unfinished, nil
}

// Close leaves unfinished batches in the directory.
func (l *Ledger) Close() error {
	l.logMu.Lock()
	defer l.logMu.Unlock()
	return l.log.close()
}

// SpoolBytes is the size of the frozen batches on disk.
func (l *Ledger) SpoolBytes() int64 { return l.spoolBytes.Load() }

// Expire forgets the keys that are past the window.
func (l *Ledger) Expire() {
	l.mu.Lock()
	l.forget()
	l.mu.Unlock()

	l.logMu.Lock()
	defer l.logMu.Unlock()
	l.pruneLog()
}

// remember gives a key a new turn, from this time.
func (l *Ledger) remember(m *memo, at int64) {
	l.weight += int(m.weight() - m.charged)
	m.charged = m.weight()
	m.turn++
	l.queue = append(l.queue, place{m, at, m.turn})
	if len(l.queue) > 2*l.weight+1024 {
		l.queue = slices.DeleteFunc(l.queue, place.superseded)
	}
}

func (l *Ledger) forget() {
	oldest := time.Now().Add(-l.options.KeyWindow).UnixMilli()
	for len(l.queue) > 0 && (l.weight > l.options.MaxKeys || l.queue[0].at < oldest) {
		first := l.queue[0]
		l.queue[0] = place{}
		l.queue = l.queue[1:]
		if first.superseded() {
			continue
		}
		l.weight -= int(first.memo.charged)
		l.forgottenAt = first.at
		l.horizon = max(l.horizon, first.at+1)
		first.memo.charged = 0
		if first.memo.owners == 0 {
			delete(l.memos, first.memo.Key)
		}
	}
}

// distrust notes that keys written up to now may be unknown, so that a client's resend of one is
// reported as maybeDuplicated.
func (l *Ledger) distrust() { l.horizon = max(l.horizon, time.Now().Add(clockSlack).UnixMilli()) }
