package queue

import (
	"errors"
	"hash/crc32"
	"io"
	"syscall"

	"outrigger/protocol"
	"outrigger/sidecar/internal/write/statefile"
)

const (
	// largestFile bounds what a line keeps on the disk for calls that are done.
	largestFile = 16 << 20
	// drainBytes of the disk, or a quarter of a small one, stay free for the batches that drain the queue.
	drainBytes = 64 << 20
	// joinedBytes is the longest body that is copied, to be written together with its record.
	joinedBytes = 16 << 10
)

// Append writes a call to the end of its line, on the disk. The tenant may use this share of the queue.
// An error is a *protocol.Error, and leaves nothing queued.
func (q *Queue) Append(call Call, body []byte, share float64) (*Entry, error) {
	call.BodyBytes = int64(len(body))
	call.BodyChecksum = crc32.Checksum(body, statefile.Castagnoli)
	if err := q.checkRoom(call.Header.Tenant, call.BodyBytes, share); err != nil {
		return nil, err
	}
	return q.append(call, func(out io.Writer, record []byte) error {
		if len(body) <= joinedBytes {
			_, err := out.Write(append(record, body...))
			return err
		}
		if _, err := out.Write(record); err != nil {
			return err
		}
		_, err := out.Write(body)
		return err
	})
}

func (q *Queue) checkRoom(tenant string, bytes int64, share float64) error {
	q.mu.Lock()
	var used usage
	if own := q.tenants[tenant]; own != nil {
		used = *own
	}
	calls := len(q.keys) + refusalWeight*len(q.refused)
	q.mu.Unlock()

	maxBytes, maxCalls := q.options.MaxBytes, q.options.MaxCalls
	switch {
	case q.bytes.Load()+bytes > maxBytes:
		return protocol.Errorf(protocol.Busy, "the queue is full: it may take %d bytes, three quarters of --max-spool-bytes", maxBytes)
	case calls >= maxCalls:
		return protocol.Errorf(protocol.Busy, "the queue is full: the memory budget allows %d calls in it (--memory)", maxCalls)
	case float64(used.bytes+bytes) > share*float64(maxBytes) || float64(used.calls) >= share*float64(maxCalls):
		return protocol.Errorf(protocol.Busy, "the tenant's share of the queue is full (memory-share)")
	}
	if q.diskRoom.Load() < bytes {
		q.measureDisk()
	}
	if q.diskRoom.Add(-bytes) < 0 {
		return errDiskFull
	}
	return nil
}

var errDiskFull = protocol.Errorf(protocol.Busy, "the queue is full: the disk of the state directory has no room to spare (--state-dir)")

func (q *Queue) measureDisk() {
	var disk syscall.Statfs_t
	if syscall.Statfs(q.options.Dir, &disk) != nil || disk.Blocks == 0 {
		// The write will say what is wrong, if anything is.
		q.diskRoom.Store(q.options.MaxBytes)
		return
	}
	blockBytes := int64(disk.Bsize) //nolint:unconvert // its type differs between systems
	total, free := int64(disk.Blocks)*blockBytes, int64(disk.Bavail)*blockBytes
	q.diskRoom.Store(free - min(drainBytes, total/4))
}

// append has write put the call's record and its body at the end of the line.
func (q *Queue) append(call Call, write func(out io.Writer, record []byte) error) (*Entry, error) {
	record, err := statefile.AppendRecord(make([]byte, 0, 512), &call)
	if err != nil {
		return nil, protocol.AsError(err, protocol.Unavailable)
	}
	l := q.lockLine(AddressOf(&call.Header))
	defer q.unlockLine(l)
	f, err := q.fileToAppendTo(l)
	if err != nil {
		return nil, diskFault(err)
	}
	start := f.size
	if err := write(io.NewOffsetWriter(f, start), record); err != nil {
		// A part of the call stays if even this fails, so nothing may follow it in this file.
		f.closed = true
		return nil, diskFault(errors.Join(err, f.Truncate(start)))
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	f.size += int64(len(record)) + call.BodyBytes
	f.unsynced = true
	q.count(l.address.Tenant, f.size-start, 0)
	q.noteWaiting(l, &call)
	return &Entry{Call: call, line: l, place: &place{file: f, start: start, end: f.size, key: call.Key, receivedAt: call.ReceivedAt}}, nil
}

func diskFault(err error) error {
	if statefile.IsFull(err) {
		return errDiskFull
	}
	return protocol.Errorf(protocol.Unavailable, "the sidecar cannot write to its state directory (--state-dir), so it queues nothing: %v", err)
}

func (q *Queue) lineAt(address Address) *line {
	l := q.lines[address]
	if l == nil {
		l = &line{address: address}
		q.lines[address] = l
	}
	return l
}

func (q *Queue) lockLine(address Address) *line {
	q.mu.Lock()
	l := q.lineAt(address)
	l.writers++
	q.mu.Unlock()
	l.writing.Lock()
	return l
}

func (q *Queue) unlockLine(l *line) {
	l.writing.Unlock()
	q.mu.Lock()
	defer q.mu.Unlock()
	l.writers--
	if l.writers == 0 && len(l.files) == 0 {
		delete(q.lines, l.address)
	}
}

func (q *Queue) fileToAppendTo(l *line) (*file, error) {
	if count := len(l.files); count > 0 {
		last := l.files[count-1]
		if !last.closed && last.size < min(largestFile, q.options.MaxBytes/16) {
			return last, nil
		}
		last.closed = true
	}
	q.mu.Lock()
	q.files++
	number := q.files
	q.mu.Unlock()
	f, err := createFile(q.options.Dir, number, l.address, q.bootTime)
	if err != nil {
		return nil, err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	l.files = append(l.files, f)
	q.count(l.address.Tenant, f.size, 0)
	return f, nil
}
