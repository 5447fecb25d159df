package queue

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/shirou/gopsutil/v3/host"

	"outrigger/sidecar/internal/write/statefile"
)

// A line's file is its start, a progress, the Address, and then each call's record and body.
const (
	filePrefix    = "queue-"
	progressBytes = 16
	// stoppedInGoodOrder stands in a progress for the boot time, once no call can be on its way.
	stoppedInGoodOrder = 0
)

// A progress is the one part of a file that is written again.
type progress struct {
	// doneTo is the offset of the first call that is not known to be done, or 0.
	doneTo   int64
	bootTime uint64
}

func (p progress) encode() []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, uint64(p.doneTo)), p.bootTime)
}

func decodeProgress(data []byte) progress {
	return progress{doneTo: int64(binary.LittleEndian.Uint64(data)), bootTime: binary.LittleEndian.Uint64(data[8:])}
}

// A file holds a stretch of a line.
type file struct {
	*os.File
	created time.Time

	// The line's lock guards these. A closed file takes no more calls.
	closed  bool
	written progress

	// listed means that its name in the directory is synced. Only the goroutine that syncs uses it.
	listed bool

	// Queue.mu guards these. The calls before doneTo are done, and those before readTo handed out.
	doneTo, readTo, size int64
	unsynced             bool
}

func createFile(dir string, number int, address Address, bootTime uint64) (*file, error) {
	f := &file{created: time.Now(), written: progress{bootTime: bootTime}}
	head, err := statefile.AppendRecord(append(statefile.Start(formatVersion), f.written.encode()...), &address)
	if err != nil {
		return nil, err
	}
	f.File, err = os.OpenFile(filepath.Join(dir, fmt.Sprintf("%s%012d", filePrefix, number)), os.O_CREATE|os.O_EXCL|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if _, err := f.WriteAt(head, 0); err != nil {
		return nil, errors.Join(err, f.remove())
	}
	f.size = int64(len(head))
	f.readTo = f.size
	f.doneTo = f.size
	return f, nil
}

// readHead reads a file up to its first call that is not done.
func (f *file) readHead(size int64) (address Address, err error) {
	head := make([]byte, min(size, int64(statefile.StartBytes+progressBytes)))
	if _, err := f.ReadAt(head, 0); err != nil {
		return address, err
	}
	if err := statefile.CheckStart(head, formatVersion); err != nil {
		return address, err
	}
	first, err := statefile.ReadRecord(f, int64(statefile.StartBytes+progressBytes), size, &address)
	if err != nil {
		return address, err
	}
	f.written = decodeProgress(head[statefile.StartBytes:])
	f.doneTo = min(max(first, f.written.doneTo), size)
	f.readTo = f.doneTo
	return address, nil
}

func (f *file) remove() error { return errors.Join(os.Remove(f.Name()), f.Close()) }

// bootTime is when the machine started, in Unix seconds, or 1 if it does not say.
func bootTime() uint64 {
	seconds, _ := host.BootTime()
	return max(seconds, 1)
}
