package queue

import (
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"outrigger/sidecar/internal/write/statefile"
)

const (
	// syncEvery leaves a sync half a second, so that a call is on the disk within one.
	syncEvery = 500 * time.Millisecond
	// closeAfter is the age at which a file with calls that are done takes no more, so that it can go.
	closeAfter = 10 * time.Second
)

func (q *Queue) maintain() {
	defer close(q.stopped)
	ticker := time.NewTicker(syncEvery)
	defer ticker.Stop()
	for {
		select {
		case <-q.stop:
			return
		case <-ticker.C:
			q.tidy(q.bootTime)
		}
	}
}

// tidy records which calls are done, deletes the files that have no other, and syncs the rest.
func (q *Queue) tidy(bootTime uint64) {
	q.mu.Lock()
	addresses := slices.Collect(maps.Keys(q.lines))
	q.mu.Unlock()
	// The next call measures the disk anew.
	q.diskRoom.Store(0)
	q.forgetDeleted()

	for _, address := range addresses {
		unsynced, err := q.tidyLine(address, bootTime)
		// Only this goroutine closes files, so these are still open. Calls can be added meanwhile.
		for _, f := range unsynced {
			err = errors.Join(err, q.sync(f))
		}
		if err != nil {
			q.options.Log.Error("cannot update the queue in the state directory", "error", err)
		}
	}
}

func (q *Queue) tidyLine(address Address, bootTime uint64) (unsynced []*file, err error) {
	l := q.lockLine(address)
	defer q.unlockLine(l)
	done := q.advance(l)
	for _, f := range slices.Clone(l.files) {
		q.mu.Lock()
		now := progress{f.doneTo, bootTime}
		finished := f.doneTo == f.size
		changed := f.unsynced
		f.unsynced = false
		q.mu.Unlock()
		if finished {
			err = errors.Join(err, q.removeFile(l, f))
			continue
		}
		if now != f.written {
			_, failure := f.WriteAt(now.encode(), int64(statefile.StartBytes))
			err = errors.Join(err, failure)
			if failure == nil {
				f.written = now
			}
			f.closed = f.closed || time.Since(f.created) > closeAfter
			changed = true
		}
		if changed {
			unsynced = append(unsynced, f)
		}
	}
	// Until the disk knows that a call is done, the ledger must keep its key, or a restart could double it.
	if err == nil {
		q.forgetPlaces(l, done)
	}
	return unsynced, err
}

// advance moves each file's doneTo past the calls at the front of the line that are done, and counts those.
func (q *Queue) advance(l *line) (done int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, p := range l.places {
		if !p.done {
			break
		}
		p.file.doneTo = p.end
		done++
	}
	return done
}

func (q *Queue) forgetPlaces(l *line, count int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, p := range l.places[:count] {
		q.forget(p.key)
	}
	q.count(l.address.Tenant, 0, -count)
	l.places = slices.Delete(l.places, 0, count)
	l.again = max(l.again-count, 0)
}

func (q *Queue) removeFile(l *line, f *file) error {
	f.closed = true
	if err := os.Remove(f.Name()); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	q.mu.Lock()
	l.files = slices.DeleteFunc(l.files, func(other *file) bool { return other == f })
	q.count(l.address.Tenant, -f.size, 0)
	q.mu.Unlock()
	return f.Close()
}

func (q *Queue) sync(f *file) error {
	if err := f.Sync(); err != nil || f.listed {
		return err
	}
	f.listed = true
	return q.syncDir()
}

func (q *Queue) syncDir() error {
	dir, err := os.Open(q.options.Dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
