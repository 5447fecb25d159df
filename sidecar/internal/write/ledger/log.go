package ledger

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"outrigger/sidecar/internal/write/statefile"
)

const (
	logPrefix       = "keys-"
	madeUpLogPrefix = "made-up-keys-"
	// logVersion 1 had only States in its records, and no log of made-up keys.
	logVersion = 2
	// logFiles is how many files share a full window. The oldest goes whole.
	logFiles        = 32
	minLogFileBytes = 64 << 10
	loggedKeyBytes  = len(Key{}) + summaryBytes
)

// A keyLog is the files that record the states of a window's keys, in the order in which they changed.
type keyLog struct {
	dir, prefix string
	// A file is followed by the next once it has fileBytes, or is fileMs old.
	fileBytes, fileMs int64

	files      []logFile // oldest first
	traceFiles []logFile // older still, and cut down to the traces of their keys
	current    *os.File  // the last of files, or nil
	next       int       // the number of the next file
}

type logFile struct {
	path            string
	firstAt, lastAt int64
	bytes           int64
}

// A logRecord is the keys that one batch changed. The first record of a file has none.
type logRecord struct {
	At     int64    `msgpack:"at"`
	States []*state `msgpack:"states,omitempty"`
	// Last and Skipped are those of States that have these marks.
	Last    RowSet `msgpack:"last,omitempty"`
	Skipped RowSet `msgpack:"skipped,omitempty"`
	// Finished has each key followed by its summary.
	Finished []byte `msgpack:"finished,omitempty"`
	// Traces has traceBytes of each key. It is in the only record of a trace file.
	Traces []byte `msgpack:"traces,omitempty"`
}

func (r *logRecord) addState(s *state) {
	if s.Last {
		r.Last.Add(len(r.States))
	}
	if s.Skipped {
		r.Skipped.Add(len(r.States))
	}
	r.States = append(r.States, s)
}

// decode reads the first record of data, and returns the bytes after it.
func (r *logRecord) decode(data []byte) (rest []byte, ok bool) {
	rest, err := statefile.NextRecord(data, r)
	return rest, err == nil && len(r.Finished)%loggedKeyBytes == 0 && len(r.Traces)%traceBytes == 0 && !slices.Contains(r.States, nil)
}

// appendLog records the states that keys have now. The caller holds logMu.
func (l *Ledger) appendLog(memos []*memo) error {
	now := time.Now().UnixMilli()
	for _, w := range l.windows() {
		record, logged := l.recordFor(w, memos, now)
		if len(logged) == 0 {
			continue
		}
		if err := w.log.append(record); err != nil {
			return err
		}
		l.mu.Lock()
		for _, m := range logged {
			m.loggedIn = w
			m.loggedAt = now
		}
		l.mu.Unlock()
	}
	return nil
}

// recordFor returns the record of those memos that belong in a window's log, and those memos.
func (l *Ledger) recordFor(w *window, memos []*memo, now int64) (record *logRecord, logged []*memo) {
	l.mu.Lock()
	defer l.mu.Unlock()
	record = &logRecord{At: now}
	steps := 0
	for _, m := range memos {
		if !m.remembered || l.windowOf(m) != w {
			continue
		}
		if w == l.callers {
			// This log is read last, so no later state may go to the other.
			m.keep()
		}
		logged = append(logged, m)
		if short, finished := m.summarize(); finished {
			record.Finished = append(append(record.Finished, m.Key[:]...), short[:]...)
		} else {
			record.addState(m.clone())
			l.pause(&steps)
		}
	}
	return record, logged
}

// logStale records the keys that changed where no disk could be waited for. The caller holds logMu.
func (l *Ledger) logStale() {
	l.mu.Lock()
	stale := l.stale
	l.stale = map[*memo]bool{}
	l.mu.Unlock()
	// After a failure their earlier records still stand, and only end sooner.
	_ = l.appendLog(slices.Collect(maps.Keys(stale)))
}

func (log *keyLog) append(record *logRecord) error {
	if err := log.rotate(record.At); err != nil {
		return err
	}
	encoded, err := statefile.AppendRecord(make([]byte, 0, 64+len(record.Finished)), record)
	if err != nil {
		return err
	}
	file := &log.files[len(log.files)-1]
	if _, err := log.current.WriteAt(encoded, file.bytes); err != nil {
		return errors.Join(err, log.current.Truncate(file.bytes))
	}
	file.bytes += int64(len(encoded))
	file.lastAt = record.At
	return nil
}

// rotate makes sure that there is a current file with room.
func (log *keyLog) rotate(now int64) error {
	if log.current != nil {
		file := log.files[len(log.files)-1]
		if file.bytes < max(log.fileBytes, minLogFileBytes) && now-file.firstAt <= log.fileMs {
			return nil
		}
	}
	start, err := statefile.AppendRecord(statefile.Start(logVersion), &logRecord{At: now})
	if err != nil {
		return err
	}
	path := log.path(log.next)
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	if _, err := file.Write(start); err != nil {
		return errors.Join(err, file.Close(), os.Remove(path))
	}
	err = log.close()
	log.files = append(log.files, logFile{path: path, firstAt: now, lastAt: now, bytes: int64(len(start))})
	log.current = file
	log.next++
	return err
}

func (log *keyLog) path(number int) string {
	return filepath.Join(log.dir, fmt.Sprintf("%s%012d", log.prefix, number))
}

func (log *keyLog) close() error {
	if log.current == nil {
		return nil
	}
	return log.current.Close()
}

// readRecords visits the records of a log file, and returns its length up to the first that is torn, and in all.
func readRecords(path string, visit func(*logRecord)) (whole, size int64, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return 0, 0, err
	}
	if errors.Is(statefile.CheckStart(data, logVersion), statefile.ErrUnknownVersion) && statefile.CheckStart(data, 1) != nil {
		return 0, 0, statefile.ErrUnknownVersion
	}
	rest := data[min(statefile.StartBytes, len(data)):]
	for len(rest) > 0 {
		var record logRecord
		after, ok := record.decode(rest)
		if !ok {
			break
		}
		visit(&record)
		rest = after
	}
	return int64(len(data) - len(rest)), int64(len(data)), nil
}
