package ledger

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"outrigger/sidecar/internal/write/statefile"
)

// keptLogBytes of the logs never give way: the newest keys are those that clients resend after a crash.
const keptLogBytes = 1 << 20

// maxLogBytesIn is the logs' share of a directory's disk.
func maxLogBytesIn(dir string) int64 {
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil || disk.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(disk.Blocks) / 4 * int64(disk.Bsize) //nolint:unconvert // its type differs between systems
}

func (l *Ledger) limitLogs(maxBytes int64) {
	l.maxLogBytes = maxBytes
	for _, w := range l.windows() {
		w.log.fileBytes = min(w.log.fileBytes, maxBytes/logFiles)
	}
}

func sizeOf(files []logFile) (bytes int64) {
	for _, file := range files {
		bytes += file.bytes
	}
	return bytes
}

func (log *keyLog) bytes() int64 { return sizeOf(log.files) + sizeOf(log.traceFiles) }

func (l *Ledger) logBytes() int64 { return l.callers.log.bytes() + l.madeUp.log.bytes() }

// pruneLogs removes what is forgotten, and what is beyond the logs' share of the disk. The caller holds logMu.
func (l *Ledger) pruneLogs() {
	for _, w := range l.windows() {
		// A full disk is reported by the batches that it stops.
		if err := l.pruneLog(w); err != nil && !statefile.IsFull(err) {
			l.options.Log.Warn("cannot delete an old key log", "error", err)
		}
	}
	for l.logBytes() > l.maxLogBytes {
		if !l.giveWay() {
			return
		}
	}
}

// pruneLog leaves the newest file, as it dates the ledger.
func (l *Ledger) pruneLog(w *window) error {
	l.mu.Lock()
	needed := max(w.forgottenAt, time.Now().Add(-w.life).UnixMilli())
	l.mu.Unlock()
	log := &w.log
	for len(log.files) > 1 && log.files[0].lastAt < needed {
		if err := l.retireOldest(w); err != nil {
			return err
		}
	}
	for len(log.traceFiles) > 0 && (l.isPastWindow(log.traceFiles[0]) || sizeOf(log.traceFiles[1:]) > int64(w.maxTraces*traceBytes)) {
		if err := removeOldest(&log.traceFiles); err != nil {
			return err
		}
	}
	return nil
}

func (l *Ledger) isPastWindow(file logFile) bool {
	return file.lastAt < time.Now().Add(-l.options.KeyWindow).UnixMilli()
}

// withRoom repeats a write that finds the disk full, for as long as the logs can give way. The caller holds no lock.
func (l *Ledger) withRoom(write func() error) error {
	for {
		err := write()
		// A limit on one file's size is not eased by deleting another.
		if !statefile.IsFull(err) || errors.Is(err, unix.EFBIG) {
			return err
		}
		l.logMu.Lock()
		freed := l.giveWay()
		l.logMu.Unlock()
		if !freed {
			return err
		}
	}
}

// giveWay frees the room of one old file, and reports whether it could. Memory still has the file's keys.
func (l *Ledger) giveWay() bool {
	before := l.logBytes()
	if before <= keptLogBytes {
		return false
	}
	order := []*window{l.madeUp, l.callers}
	if l.madeUp.log.bytes() <= keptLogBytes/2 {
		order = order[1:]
	}
	for _, w := range order {
		log := &w.log
		var err error
		switch {
		case len(log.files) > 1 && sizeOf(log.traceFiles) <= sizeOf(log.files):
			err = l.retireOldest(w)
		case len(log.traceFiles) > 0:
			err = removeOldest(&log.traceFiles)
		default:
			continue
		}
		if err != nil || l.logBytes() >= before {
			continue
		}
		if w == l.callers && time.Since(l.gaveWayAt) > warnEvery {
			l.gaveWayAt = time.Now()
			l.options.Log.Warn("the state directory's disk is too small or too full for all keys, so a restart will forget the older ones", "logBytes", l.logBytes())
		}
		return true
	}
	return false
}

// retireOldest takes a log's oldest file out of use. Within the window, the traces of its keys stay.
func (l *Ledger) retireOldest(w *window) error {
	log := &w.log
	file := log.files[0]
	if err := l.appendLog(l.inUseUpTo(w, file.lastAt)); err != nil {
		return err
	}
	if l.isPastWindow(file) {
		return removeOldest(&log.files)
	}
	traces, err := tracesIn(file.path)
	if err != nil || len(traces) == 0 {
		return errors.Join(ignoreMissing(err), removeOldest(&log.files))
	}
	content, err := statefile.AppendRecord(statefile.Start(logVersion), &logRecord{At: file.lastAt, Traces: traces})
	if err != nil {
		return err
	}
	if err := overwrite(file.path, content); err != nil {
		return removeOldest(&log.files)
	}
	file.bytes = int64(len(content))
	log.files = log.files[1:]
	log.traceFiles = append(log.traceFiles, file)
	return nil
}

// inUseUpTo returns the keys that must not be forgotten, and whose last record in a log is no later than this time.
func (l *Ledger) inUseUpTo(w *window, at int64) (memos []*memo) {
	l.mu.Lock()
	defer l.mu.Unlock()
	steps := 0
	for _, m := range l.memos {
		if m.loggedIn == w && m.loggedAt <= at && (m.owners > 0 || m.list == &l.awaited || l.isAwaited(m.Key)) {
			memos = append(memos, m)
		}
		l.pause(&steps)
	}
	return memos
}

func tracesIn(path string) (traces []byte, err error) {
	_, _, err = readRecords(path, func(record *logRecord) {
		for logged := range slices.Chunk(record.Finished, loggedKeyBytes) {
			traces = append(traces, logged[:traceBytes]...)
		}
		for _, s := range record.States {
			if s.mayHaveRows() {
				traces = append(traces, s.Key[:traceBytes]...)
			}
		}
	})
	return traces, err
}

// overwrite shortens a file in place, which needs no room on the disk. A kill leaves a torn tail.
func overwrite(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Truncate(int64(len(content))), file.Close())
}

func removeOldest(files *[]logFile) error {
	if err := ignoreMissing(os.Remove((*files)[0].path)); err != nil {
		return err
	}
	*files = (*files)[1:]
	return nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
