package queue

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"

	"outrigger/protocol"
	"outrigger/sidecar/internal/write/ledger"
	"outrigger/sidecar/internal/write/statefile"
)

// A line is the calls of one address, in the order in which they came. One goroutine at a time reads it.
type line struct {
	address Address
	// writing is held while a file of the line is added to, closed or deleted. It comes before Queue.mu.
	writing sync.Mutex
	// writers counts those who hold that lock, or wait for it.
	writers int

	files []*file // oldest first
	// places are the entries that have been handed out, from the first that the disk does not know
	// to be done. Those from again on are to be handed out once more.
	places []*place
	again  int
	// waiting counts the calls that are not done, and unread those that were never handed out.
	waiting, unread int
	lastKnownOldest int64
}

// A place is where an entry is in its file.
type place struct {
	file       *file
	start, end int64
	key        ledger.Key
	receivedAt int64
	done       bool
}

// An Entry is a call in its line.
type Entry struct {
	Call Call
	// Number grows along a line.
	Number int

	line  *line
	place *place
}

func (l *line) oldest() int64 {
	for _, p := range l.places {
		if !p.done {
			return p.receivedAt
		}
	}
	return l.lastKnownOldest
}

// nextPlace returns the place of the entry whose turn it is, or nil. It lacks its end if it is new.
func (l *line) nextPlace() *place {
	for ; l.again < len(l.places); l.again++ {
		if p := l.places[l.again]; !p.done {
			return p
		}
	}
	if at := slices.IndexFunc(l.files, func(f *file) bool { return f.readTo < f.size }); at >= 0 {
		return &place{file: l.files[at], start: l.files[at].readTo}
	}
	return nil
}

// handOut moves the line past the entry whose turn it is.
func (q *Queue) handOut(e *Entry) {
	l := e.line
	if l.again == len(l.places) {
		l.places = append(l.places, e.place)
		e.place.file.readTo = e.place.end
		l.unread--
		l.lastKnownOldest = e.Call.ReceivedAt
	}
	l.again++
	q.entries++
	e.Number = q.entries
}

// HasNext reports whether Next would find an entry.
func (q *Queue) HasNext(address Address) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lines[address]
	return l != nil && l.nextPlace() != nil
}

// Next reads the line's next entry from the disk. There must be one.
func (q *Queue) Next(address Address) (*Entry, error) {
	q.mu.Lock()
	e := &Entry{line: q.lines[address]}
	e.place = e.line.nextPlace()
	p := e.place
	size := p.file.size
	q.mu.Unlock()

	bodyStart, err := statefile.ReadRecord(p.file, p.start, size, &e.Call)
	if errors.Is(err, statefile.ErrTorn) {
		return nil, fmt.Errorf("%s is damaged; restart the sidecar to go on without the rest of that file", p.file.Name())
	}
	if err != nil {
		return nil, err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	p.end = bodyStart + e.Call.BodyBytes
	p.key = e.Call.Key
	p.receivedAt = e.Call.ReceivedAt
	q.handOut(e)
	return e, nil
}

// Take hands out an entry that has just been appended, if it is the next. That spares reading it back.
func (q *Queue) Take(e *Entry) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	next := e.line.nextPlace()
	if next == nil || e.line.again < len(e.line.places) || next.file != e.place.file || next.start != e.place.start {
		return false
	}
	q.handOut(e)
	return true
}

// Rewind has the entries that are not done handed out again, from the first.
func (q *Queue) Rewind(address Address) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if l := q.lines[address]; l != nil {
		l.again = 0
	}
}

// Done takes an entry out of its line, unless Refuse has.
func (q *Queue) Done(e *Entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.markDone(e)
}

func (q *Queue) markDone(e *Entry) {
	if e.place.done {
		return
	}
	e.place.done = true
	e.line.waiting--
	k := q.keys[e.Call.Key]
	k.waiting = false
	q.keys[e.Call.Key] = k
}

// ErrDamaged is the error of a call whose body is not as it was written.
var ErrDamaged = protocol.Errorf(protocol.BadPayload, "the call's body was damaged in the state directory")

// ReadBody fills body, which is BodyBytes long, from the disk.
func (e *Entry) ReadBody(body []byte) error {
	if _, err := e.place.file.ReadAt(body, e.place.end-e.Call.BodyBytes); err != nil {
		return protocol.Errorf(protocol.Unavailable, "cannot read a queued call: %v", err)
	}
	if crc32.Checksum(body, statefile.Castagnoli) != e.Call.BodyChecksum {
		return ErrDamaged
	}
	return nil
}
