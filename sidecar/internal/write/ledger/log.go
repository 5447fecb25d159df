package ledger

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"outrigger/sidecar/internal/write/statefile"
)

const (
	logPrefix = "keys-"
	// logFiles is how many files share the key limit and the window. The oldest is deleted whole.
	logFiles = 4
)

// A keyLog is the files that record the states of keys, in the order in which they changed.
type keyLog struct {
	files   []logFile // oldest first
	current *os.File  // the last of files, or nil
	bytes   int64
	weight  int
	next    int // the number of the next file
}

type logFile struct {
	path            string
	firstAt, lastAt int64
}

// A logRecord is the keys that one batch changed. The first record of a file has none.
type logRecord struct {
	At     int64    `msgpack:"at"`
	States []*state `msgpack:"states,omitempty"`
}

func (l *Ledger) readLog() error {
	paths, err := l.list(logPrefix)
	if err != nil {
		return err
	}
	for _, path := range paths {
		var number int
		if _, err := fmt.Sscanf(filepath.Base(path), logPrefix+"%d", &number); err == nil {
			l.log.next = max(l.log.next, number+1)
		}
		if err := l.readLogFile(path); err != nil {
			return err
		}
	}
	if len(l.log.files) == 0 {
		l.distrust()
	} else {
		l.horizon = max(l.horizon, l.log.files[0].firstAt)
	}
	return nil
}

func (l *Ledger) readLogFile(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := statefile.CheckStart(data, formatVersion); errors.Is(err, statefile.ErrUnknownVersion) {
		l.keepUnknown(path)
		return nil
	}
	file, rest := logFile{path: path}, data[min(statefile.StartBytes, len(data)):]
	for len(rest) > 0 {
		var record logRecord
		rest, err = statefile.NextRecord(rest, &record)
		if err != nil {
			break
		}
		if file.firstAt == 0 {
			file.firstAt = record.At
		}
		file.lastAt = record.At
		l.replay(record)
	}
	if len(rest) > 0 {
		// After a kill the record's batch is still in the spool. Damage could have hit any record.
		l.options.Log.Warn("cut a torn tail off the key log", "file", path, "bytes", len(rest))
		l.distrust()
		if err := os.Truncate(path, int64(len(data)-len(rest))); err != nil {
			return err
		}
	}
	if file.firstAt == 0 {
		return os.Remove(path)
	}
	l.log.files = append(l.log.files, file)
	return nil
}

func (l *Ledger) replay(record logRecord) {
	for _, s := range record.States {
		if s != nil {
			m := l.memoFor(s)
			m.state = *s
			l.remember(m, record.At)
		}
	}
	l.forget()
}

// memoFor returns the memo of a key that was read from a file.
func (l *Ledger) memoFor(s *state) *memo {
	m := l.memos[s.Key]
	if m == nil {
		m = &memo{state: *s}
		l.memos[s.Key] = m
	}
	return m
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

// appendLog records the states that keys have now. The caller holds logMu.
func (l *Ledger) appendLog(memos []*memo) error {
	now := time.Now().UnixMilli()
	if err := l.rotateLog(now); err != nil {
		return err
	}
	encoded, weight, err := l.encodeStates(memos, now)
	if err != nil {
		return err
	}
	if _, err := l.log.current.WriteAt(encoded, l.log.bytes); err != nil {
		return errors.Join(err, l.log.current.Truncate(l.log.bytes))
	}
	l.log.bytes += int64(len(encoded))
	l.log.weight += weight
	l.log.files[len(l.log.files)-1].lastAt = now
	return nil
}

func (l *Ledger) encodeStates(memos []*memo, now int64) (encoded []byte, weight int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	record := logRecord{At: now, States: make([]*state, len(memos))}
	for i, m := range memos {
		record.States[i] = &m.state
		weight += int(m.weight())
	}
	encoded, err = statefile.AppendRecord(make([]byte, 0, 64*len(memos)), &record)
	return encoded, weight, err
}

// rotateLog makes sure that there is a current file with room.
func (l *Ledger) rotateLog(now int64) error {
	log := &l.log
	if log.current != nil && log.weight <= l.options.MaxKeys/logFiles &&
		now-log.files[len(log.files)-1].firstAt <= l.options.KeyWindow.Milliseconds()/logFiles {
		return nil
	}
	start, err := statefile.AppendRecord(statefile.Start(formatVersion), &logRecord{At: now})
	if err != nil {
		return err
	}
	path := filepath.Join(l.options.Dir, fmt.Sprintf("%s%012d", logPrefix, log.next))
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	if _, err := file.Write(start); err != nil {
		return errors.Join(err, file.Close(), os.Remove(path))
	}
	err = log.close()
	*log = keyLog{files: append(log.files, logFile{path, now, now}), current: file, bytes: int64(len(start)), next: log.next + 1}
	l.pruneLog()
	return err
}

// pruneLog deletes the files whose keys are all forgotten. The newest stays, as it dates the ledger.
func (l *Ledger) pruneLog() {
	l.mu.Lock()
	needed := max(l.forgottenAt, time.Now().Add(-l.options.KeyWindow).UnixMilli())
	l.mu.Unlock()
	for len(l.log.files) > 1 && l.log.files[0].lastAt < needed {
		if err := os.Remove(l.log.files[0].path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			l.options.Log.Warn("cannot delete an old key log", "error", err)
			return
		}
		l.log.files = l.log.files[1:]
	}
}

func (log *keyLog) close() error {
	if log.current == nil {
		return nil
	}
	return log.current.Close()
}
