package ledger

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"outrigger/sidecar/internal/write/statefile"
)

// readLogs reads the made-up keys first, as a key only ever moves from that log to the other.
func (l *Ledger) readLogs() error {
	for _, w := range []*window{l.madeUp, l.callers} {
		if err := l.readLog(w); err != nil {
			return err
		}
	}
	if len(l.callers.log.files) == 0 {
		l.distrust()
	}
	for _, m := range l.memos {
		if _, outlived := l.callers.traces.find(m.Key[:]); outlived && m.loggedIn == l.madeUp {
			// It became a caller's key, and its later states are gone.
			m.Doubt = true
		}
		if m.loggedIn != l.windowOf(m) {
			l.stale[m] = true
		}
	}
	return nil
}

func (l *Ledger) readLog(w *window) error {
	log := &w.log
	paths, err := l.list(log.prefix)
	if err != nil {
		return err
	}
	for _, path := range paths {
		var number int
		if _, err := fmt.Sscanf(filepath.Base(path), log.prefix+"%d", &number); err == nil {
			log.next = max(log.next, number+1)
		}
		if err := l.readLogFile(w, path); err != nil {
			return err
		}
	}
	// The callers' log dates the directory. The other starts with its first key, and lacks none until it is pruned.
	if len(log.files) > 0 && (w == l.callers || log.files[0].path != log.path(0)) {
		l.horizon = max(l.horizon, log.files[0].firstAt)
	}
	return nil
}

func (l *Ledger) readLogFile(w *window, path string) error {
	file, files := logFile{path: path}, &w.log.files
	whole, size, err := readRecords(path, func(record *logRecord) {
		if file.firstAt == 0 {
			file.firstAt = record.At
		}
		file.lastAt = record.At
		if len(record.Traces) > 0 {
			files = &w.log.traceFiles
		}
		l.replay(w, record)
	})
	if errors.Is(err, statefile.ErrUnknownVersion) {
		l.keepUnknown(path)
		return nil
	}
	if err != nil {
		return err
	}
	if whole < size {
		// After a kill the record's batch is still in the spool. Damage could have hit any record.
		l.options.Log.Warn("cut a torn tail off the key log", "file", path, "bytes", size-whole)
		l.distrust()
		if err := os.Truncate(path, whole); err != nil {
			return err
		}
	}
	if file.firstAt == 0 {
		return os.Remove(path)
	}
	file.bytes = whole
	*files = append(*files, file)
	return nil
}

func (l *Ledger) replay(w *window, record *logRecord) {
	for trace := range slices.Chunk(record.Traces, traceBytes) {
		w.traces.add(trace, nil, record.At)
		l.noteLoss(w, record.At)
		l.makeRoom()
	}
	for i, s := range record.States {
		s.Last = record.Last.Has(i)
		s.Skipped = record.Skipped.Has(i)
		l.replayState(w, *s, record.At)
	}
	for logged := range slices.Chunk(record.Finished, loggedKeyBytes) {
		key, short := Key(logged), logged[len(Key{}):]
		if l.memos[key] != nil || l.isAwaited(key) {
			l.replayState(w, summary(short).expand(key), record.At)
			continue
		}
		w.finished.add(logged, short, record.At)
		l.makeRoom()
	}
}

func (l *Ledger) replayState(w *window, s state, at int64) {
	if earlier := l.memos[s.Key]; earlier != nil {
		earlier.unlist()
	}
	l.store(&memo{state: s, madeUp: w == l.madeUp, loggedIn: w, loggedAt: at}, at)
	l.makeRoom()
}

func (l *Ledger) keepUnknown(path string) {
	l.options.Log.Error("a file in the state directory is of an unknown version; it is kept, for the release that wrote it", "file", path)
	l.distrust()
}

func (l *Ledger) list(prefix string) ([]string, error) {
	entries, err := os.ReadDir(l.options.Dir)
	var paths []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			paths = append(paths, filepath.Join(l.options.Dir, entry.Name()))
		}
	}
	return paths, err
}
