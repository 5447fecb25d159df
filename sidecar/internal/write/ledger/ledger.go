// Package ledger keeps, in the state directory, what a restarted sidecar needs to write each row
// once: the frozen batches that have no verdict yet, and the keys whose rows are written.
//
// Files are written but not synced. They outlive the process, not a power cut.
package ledger

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// Options bound a ledger.
type Options struct {
	Dir       string
	KeyWindow time.Duration
	// MaxKeys bounds the callers' keys. Made-up keys are counted apart.
	MaxKeys int
	// MaxMemoryBytes bounds MemoryBytes, unless it is 0.
	MaxMemoryBytes int
	MaxSpoolBytes  int
	// Queue may be nil. It must know its calls before Open.
	Queue Queue
	Log   *slog.Logger
}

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
	options     Options
	spoolBytes  atomic.Int64
	memoryBytes atomic.Int64
	callers     *window
	madeUp      *window
	// warnedAt belongs to the goroutine that calls Expire.
	warnedAt time.Time

	// logMu is held while the key logs are written, and is taken before mu.
	logMu       sync.Mutex
	maxLogBytes int64
	gaveWayAt   time.Time
	// unlogged are landed batches whose keys the log could not take. Their files stand in for it.
	unlogged []*Batch

	// mu guards what is in memory. Calls need it, so it is never held for a disk.
	mu      sync.Mutex
	memos   map[Key]*memo
	waiting map[Key][]func()
	// awaited are the memos whose window cannot start yet, as their calls are queued.
	awaited memoList
	// recovering are the keys of the spool's batches, while the logs are read.
	recovering map[Key]bool
	// stale are the memos whose last record is too old, or in the wrong log.
	stale map[*memo]bool
	// horizon is the time, in Unix milliseconds, before which a written key may be forgotten.
	horizon int64
}

func (l *Ledger) windows() [2]*window { return [...]*window{l.callers, l.madeUp} }

// Open reads a directory that the caller has locked. It returns the batches that an earlier sidecar left
// unfinished, each of which owns its keys until it is landed or dropped.
func Open(options Options) (*Ledger, []*Batch, error) {
	if options.Queue == nil {
		options.Queue = noQueue{}
	}
	if options.MaxMemoryBytes == 0 {
		options.MaxMemoryBytes = math.MaxInt / 2
	}
	l := &Ledger{
		options: options, memos: map[Key]*memo{}, waiting: map[Key][]func(){}, stale: map[*memo]bool{},
		callers: newWindow(options, logPrefix, options.KeyWindow, options.MaxKeys, maxCallersTraces),
		madeUp:  newWindow(options, madeUpLogPrefix, min(options.KeyWindow, madeUpLife), min(options.MaxKeys, maxMadeUpKeys), maxMadeUpTraces),
	}
	l.limitLogs(maxLogBytesIn(options.Dir))
	unfinished, err := l.recover()
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("read the state directory %s: %w", options.Dir, err), l.Close())
	}
	l.expireKeys()
	// On a full disk the sidecar still starts, finishes what it has, and refuses new batches.
	if err := l.withRoom(l.catchUp); err != nil {
		l.options.Log.Error("cannot write to the state directory", "error", err)
	}
	return l, unfinished, nil
}

// Close leaves unfinished batches in the directory.
func (l *Ledger) Close() error {
	l.logMu.Lock()
	defer l.logMu.Unlock()
	l.logStale()
	return errors.Join(l.callers.log.close(), l.madeUp.log.close())
}

// SpoolBytes is the size of the frozen batches on disk.
func (l *Ledger) SpoolBytes() int64 { return l.spoolBytes.Load() }
