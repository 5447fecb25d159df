package queue

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"outrigger/sidecar/internal/write/statefile"
)

// bootTimeSlack covers a boot time that the system works out from its clock and its uptime.
const bootTimeSlack = 5

const damagedPrefix = "damaged-"

// recover reads the files of an earlier sidecar, in the order of their names.
func (q *Queue) recover() error {
	entries, err := os.ReadDir(q.options.Dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := entry.Name()
		path := filepath.Join(q.options.Dir, name)
		var err error
		switch {
		case strings.HasPrefix(name, filePrefix):
			var number int
			_, _ = fmt.Sscanf(name, filePrefix+"%d", &number) // a name without one numbers nothing
			q.files = max(q.files, number)
			err = q.recoverFile(path)
		case strings.HasPrefix(name, refusedPrefix):
			err = q.recoverRefusal(path)
		case strings.HasPrefix(name, damagedPrefix):
			q.damaged[path] = true
		default:
			continue
		}
		switch {
		case errors.Is(err, statefile.ErrUnknownVersion):
			q.options.Log.Error("a file in the state directory is of an unknown version; it is kept, for the release that wrote it", "file", path)
		case errors.Is(err, statefile.ErrDamaged):
			q.setAside(path)
			if err := os.Remove(path); err != nil {
				return err
			}
		case errors.Is(err, statefile.ErrTorn):
			q.options.Log.Warn("deleted a file of the queue that was never finished", "file", path)
			if err := os.Remove(path); err != nil {
				return err
			}
		case err != nil:
			return err
		}
	}
	return nil
}

func (q *Queue) recoverFile(path string) error {
	opened, size, err := openWithSize(path, os.O_RDWR)
	if err != nil {
		return err
	}
	f := &file{File: opened, closed: true, listed: true}
	address, err := f.readHead(size)
	if err != nil {
		return errors.Join(err, f.Close())
	}
	l := q.lineAt(address)
	l.files = append(l.files, f)
	waitingBefore := l.waiting
	err = q.recoverCalls(l, f, size)
	q.count(address.Tenant, f.size, 0)

	// The ledger is not synced, so it may have lost the keys of calls that were stored just before.
	earlierBoot := f.written.bootTime != stoppedInGoodOrder && max(f.written.bootTime, q.bootTime)-min(f.written.bootTime, q.bootTime) > bootTimeSlack
	if earlierBoot && waitingBefore == 0 && l.waiting > 0 {
		q.maybeDuplicatedTotal++
		q.options.Log.Warn("the machine went down under the queue, so its first calls may be stored twice",
			"tenant", address.Tenant, "table", address.Table, "signal", address.Signal)
	}
	return err
}

// recoverCalls finds the file's whole calls. Their bodies are checked when they are read.
func (q *Queue) recoverCalls(l *line, f *file, size int64) error {
	for f.size = f.doneTo; f.size < size; {
		var call Call
		bodyStart, err := statefile.ReadRecord(f, f.size, size, &call)
		if errors.Is(err, statefile.ErrDamaged) {
			q.setAside(f.Name())
			return nil
		}
		if errors.Is(err, statefile.ErrTorn) || (err == nil && (call.BodyBytes < 0 || call.BodyBytes > size-bodyStart)) {
			// After a kill that is a call which had no receipt yet.
			q.options.Log.Warn("a file of the queue ends in bytes that are no whole call", "file", f.Name(), "bytes", size-f.size)
			return nil
		}
		if err != nil {
			return err
		}
		q.noteWaiting(l, &call)
		f.size = bodyStart + call.BodyBytes
	}
	return nil
}

// setAside keeps a file with calls that cannot be read, until its operator deletes it. It counts as a
// refused call, so that the same alert tells of it.
func (q *Queue) setAside(path string) {
	kept := filepath.Join(q.options.Dir, damagedPrefix+filepath.Base(path))
	if err := os.Link(path, kept); err != nil && !errors.Is(err, os.ErrExist) {
		q.options.Log.Error("cannot keep a damaged file of the queue", "file", path, "error", err)
	}
	q.damaged[kept] = true
	q.refusedTotal++
	q.options.Log.Error("a file of the queue is damaged, and the calls behind the damage are not stored", "kept", kept)
}

// forgetDeleted ends the alert for the damaged files that their operator has deleted.
func (q *Queue) forgetDeleted() {
	q.mu.Lock()
	paths := slices.Collect(maps.Keys(q.damaged))
	q.mu.Unlock()
	for _, path := range paths {
		if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
			q.mu.Lock()
			delete(q.damaged, path)
			q.mu.Unlock()
		}
	}
}

func openWithSize(path string, flag int) (*os.File, int64, error) {
	opened, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return nil, 0, err
	}
	info, err := opened.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, opened.Close())
	}
	return opened, info.Size(), nil
}
