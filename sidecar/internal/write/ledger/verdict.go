package ledger

import (
	"errors"
	"os"
	"strings"
	"sync"
	"time"
)

// Land records that ClickHouse holds the batch's rows, perhaps twice, and deletes its file.
func (b *Batch) Land(doubt bool) {
	l := b.ledger
	if err := b.record(true, doubt); err != nil {
		l.options.Log.Error("cannot write the key log; new batches are refused until that works again", "error", err)
		b.standIn()
	} else if err := b.remove(); err != nil {
		l.options.Log.Error("cannot delete a finished batch", "error", err)
	}
	b.release()
}

// Drop gives the batch up. With doubt, ClickHouse may hold its rows all the same. After an error
// the file is still there, and a restarted sidecar will send it.
func (b *Batch) Drop(doubt bool) error {
	defer b.release()
	if doubt {
		if err := b.record(false, true); err != nil {
			return errors.Join(err, b.file.Close())
		}
	}
	if err := b.remove(); err != nil {
		return errors.Join(err, b.record(false, true))
	}
	return nil
}

// Leave closes the batch's file, for the next sidecar to finish.
func (b *Batch) Leave() error { return b.file.Close() }

func (b *Batch) record(landed, doubt bool) error {
	l := b.ledger
	update := sync.OnceFunc(func() { b.updateKeys(landed, doubt) })
	return l.withRoom(func() error {
		l.logMu.Lock()
		defer l.logMu.Unlock()
		update()
		return l.appendLog(b.memos)
	})
}

func (b *Batch) updateKeys(landed, doubt bool) {
	l := b.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, m := range b.memos {
		if landed {
			m.add(b.Manifest.Frozen.Target.Table, b.Manifest.Entries[i].Rows)
		}
		m.Doubt = m.Doubt || doubt
		m.remembered = true
		m.summarizedIn = nil
	}
}

// standIn keeps a landed batch's file in place of the log. Renaming works on a full disk.
func (b *Batch) standIn() {
	l := b.ledger
	err := b.file.Close()
	if !strings.HasSuffix(b.path, landedSuffix) {
		err = os.Rename(b.path, b.path+landedSuffix)
		if err == nil {
			b.path += landedSuffix
		}
	}
	if err != nil {
		l.options.Log.Error("cannot mark a batch as finished; a restarted sidecar will send it again under its token", "error", err)
	}
	l.logMu.Lock()
	defer l.logMu.Unlock()
	l.unlogged = append(l.unlogged, b)
}

// catchUp brings the log up to date, or says why no batch can be taken.
func (l *Ledger) catchUp() error {
	l.logMu.Lock()
	defer l.logMu.Unlock()
	for len(l.unlogged) > 0 {
		b := l.unlogged[0]
		if err := l.appendLog(b.memos); err != nil {
			return err
		}
		if err := ignoreMissing(os.Remove(b.path)); err != nil {
			return err
		}
		l.spoolBytes.Add(-b.bytes)
		l.unlogged = l.unlogged[1:]
	}
	err := l.callers.log.rotate(time.Now().UnixMilli())
	l.logStale()
	l.pruneLogs()
	return err
}

// release gives up the keys of a recovered batch. Those of any other belong to their calls.
func (b *Batch) release() {
	if b.recovered {
		for _, m := range b.memos {
			Claim{b.ledger, m}.Release()
		}
	}
}
