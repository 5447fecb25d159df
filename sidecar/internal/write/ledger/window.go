package ledger

import "time"

const (
	// A finished key is known by 68 of its bits. Among 3 million, a new key matches one by chance
	// once in 10^14: at 10,000 a second, once in 300 years.
	finishedPrefixBytes = 9
	// A trace is 44 bits. Among 5 million, a new key matches one once in 3 million.
	traceBytes = 6

	maxCallersTraces = 4_000_000
	maxMadeUpTraces  = 1_000_000
	maxMadeUpKeys    = 250_000
	madeUpLife       = 10 * time.Minute
)

// A window is the remembered keys of one kind, callers' or made up, that have no owner.
type window struct {
	life               time.Duration
	maxKeys, maxTraces int

	finished   table
	unfinished memoList
	// traces tell only that a key was pushed out before Options.KeyWindow had passed.
	traces table
	// No key from before forgottenAt is left, and none from after lostAt is gone. Both are in Unix milliseconds.
	forgottenAt, lostAt int64

	// log is guarded by Ledger.logMu, and all else by Ledger.mu.
	log keyLog
}

func newWindow(options Options, prefix string, life time.Duration, maxKeys, maxTraces int) *window {
	capacity := min(maxKeys, options.MaxMemoryBytes/(finishedPrefixBytes-tagOffset+summaryBytes))
	return &window{
		life: life, maxKeys: maxKeys, maxTraces: maxTraces,
		finished: newTable(finishedPrefixBytes, summaryBytes, capacity, life),
		traces:   newTable(traceBytes, 0, min(maxTraces, options.MaxMemoryBytes/32), options.KeyWindow),
		log:      keyLog{dir: options.Dir, prefix: prefix, fileBytes: int64(capacity * loggedKeyBytes / logFiles), fileMs: life.Milliseconds() / 4},
	}
}

func (w *window) keys() int { return w.finished.count + w.unfinished.memos.Len() }

func (w *window) keyBytes() int { return w.finished.bytes + w.unfinished.bytes }

// oldestMemo returns the memo that is next to be forgotten, or nil if a finished key is.
func (w *window) oldestMemo() *memo {
	m, g := w.unfinished.oldest(), w.finished.oldest()
	if m != nil && (g == nil || m.since <= g.lastAt) {
		return m
	}
	return nil
}

// hasKeyBefore reports whether the key that is next to be forgotten is from before this time.
func (w *window) hasKeyBefore(at int64) bool {
	if m := w.oldestMemo(); m != nil {
		return m.since < at
	}
	return w.finished.count > 0 && w.finished.oldest().lastAt < at
}
