// Package queue keeps queued calls in the state directory until their rows are stored. Each target of
// each tenant has a line of its own, so that one which is stuck keeps no other's files on the disk.
//
// Queue.mu guards only memory, and is never held for the disk. Methods that use the disk say so.
package queue

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/write/ledger"
)

// formatVersion is that of the queue's files.
const formatVersion = 2

// BytesPerCall is about the memory that a call takes while it waits on the disk.
const BytesPerCall = 112

// Options bound a queue.
type Options struct {
	Dir      string
	MaxBytes int64
	MaxCalls int
	Log      *slog.Logger
}

// An Address names a line: either the tables of a Signal or one Table, of a tenant.
type Address struct {
	Tenant string          `msgpack:"tenant"`
	Signal protocol.Signal `msgpack:"signal,omitempty"`
	Table  string          `msgpack:"table,omitempty"`
}

// AddressOf returns the line that a call belongs to.
func AddressOf(header *protocol.Header) Address {
	return Address{Tenant: header.Tenant, Signal: header.Signal, Table: header.Table}
}

// A Call is all that is kept of one, beside its body.
type Call struct {
	Header protocol.Header `msgpack:"header"`
	Key    ledger.Key      `msgpack:"key"`
	Digest uint64          `msgpack:"digest"`
	// ReceivedAt is in Unix nanoseconds.
	ReceivedAt int64 `msgpack:"receivedAt"`
	// Rows counts those that its receipt said were queued, and Last means that no further piece follows.
	Rows int  `msgpack:"rows,omitempty"`
	Last bool `msgpack:"last,omitempty"`
	// Rejected counts the rows that its receipt said were left out.
	Rejected int `msgpack:"rejected,omitempty"`
	// Packed means that the body on the disk is an LZ4 block.
	Packed       bool   `msgpack:"packed,omitempty"`
	BodyBytes    int64  `msgpack:"bodyBytes"`
	BodyChecksum uint32 `msgpack:"bodyChecksum"`
}

// A Queue is the queued calls of a state directory. It is safe for concurrent use.
type Queue struct {
	options Options
	// bootTime tells this run of the machine from others.
	bootTime uint64
	// bytes is the size of all files, and diskRoom how much more the disk can spare.
	bytes, diskRoom atomic.Int64
	stop, stopped   chan struct{}
	// refusing is held while refused calls are added, resent or discarded.
	refusing sync.Mutex

	mu      sync.Mutex
	lines   map[Address]*line
	keys    map[ledger.Key]known
	tenants map[string]*usage
	refused map[string]*refusal
	// damaged has the paths of the files that were set aside.
	damaged map[string]bool
	// files and entries number each new file, and each entry that is handed out.
	files, entries                     int
	refusedTotal, maybeDuplicatedTotal int64
}

// known is what the queue has under a key.
type known struct {
	digest     uint64
	receivedAt int64
	// copies counts the entries and refused calls on the disk.
	copies int32
	// waiting means that its rows are still to be stored, and refused that they could not be.
	waiting, refused bool
	// last and rows are as in its Call.
	last bool
	rows int32
}

type usage struct {
	bytes int64
	calls int
}

// Open reads a directory that the caller has locked, and starts to sync and tidy it.
func Open(options Options) (*Queue, error) {
	q := &Queue{
		options: options, bootTime: bootTime(), stop: make(chan struct{}), stopped: make(chan struct{}),
		lines: map[Address]*line{}, keys: map[ledger.Key]known{}, tenants: map[string]*usage{}, refused: map[string]*refusal{},
		damaged: map[string]bool{},
	}
	if err := q.recover(); err != nil {
		return nil, errors.Join(fmt.Errorf("read the queue in %s: %w", options.Dir, err), q.closeFiles())
	}
	go q.maintain()
	return q, nil
}

// Close syncs the files. Unfinished calls stay in them.
func (q *Queue) Close() error {
	close(q.stop)
	<-q.stopped
	q.tidy(stoppedInGoodOrder)
	return q.closeFiles()
}

func (q *Queue) closeFiles() (err error) {
	for _, l := range q.lines {
		for _, f := range l.files {
			err = errors.Join(err, f.Close())
		}
	}
	return err
}

// Bytes implements ledger.Queue.
func (q *Queue) Bytes() int64 { return q.bytes.Load() }

// Has implements ledger.Queue. It holds for as long as a restart could bring the call back.
func (q *Queue) Has(key ledger.Key) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.keys[key].copies > 0
}

// Waiting describes the call that waits under a key, if there is one.
func (q *Queue) Waiting(key ledger.Key) (digest uint64, receivedAt time.Time, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	k := q.keys[key]
	return k.digest, time.Unix(0, k.receivedAt), k.waiting
}

// Extent returns Call.Rows and Call.Last of the call that waits under a key, if there is one.
func (q *Queue) Extent(key ledger.Key) (rows int, last, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	k := q.keys[key]
	return int(k.rows), k.last, k.waiting
}

// IsRefused reports whether the last call under a key is kept because it could not be stored.
func (q *Queue) IsRefused(key ledger.Key) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.keys[key].refused
}

// Addresses lists the lines that have calls.
func (q *Queue) Addresses() (addresses []Address) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for address, l := range q.lines {
		if l.waiting > 0 {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// MemoryBytes is about the memory that the calls on the disk take.
func (q *Queue) MemoryBytes() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return BytesPerCall * (len(q.keys) + refusalWeight*len(q.refused))
}

// NoteMaybeDuplicated counts a call that may be stored twice, which no receipt can tell.
func (q *Queue) NoteMaybeDuplicated() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.maybeDuplicatedTotal++
}

// Stats describes the queue as it is now.
func (q *Queue) Stats() protocol.QueueStats {
	q.mu.Lock()
	defer q.mu.Unlock()
	stats := protocol.QueueStats{
		Bytes: q.bytes.Load(), MaxBytes: q.options.MaxBytes, Refused: int64(len(q.refused) + len(q.damaged)),
		RefusedTotal: q.refusedTotal, MaybeDuplicatedTotal: q.maybeDuplicatedTotal,
	}
	for _, l := range q.lines {
		if l.waiting > 0 {
			stats.Calls += int64(l.waiting)
			stats.OldestMs = max(stats.OldestMs, time.Since(time.Unix(0, l.oldest())).Milliseconds())
		}
	}
	return stats
}

// count adds to a tenant's use of the disk and of memory.
func (q *Queue) count(tenant string, bytes int64, calls int) {
	q.bytes.Add(bytes)
	used := q.tenants[tenant]
	if used == nil {
		used = &usage{}
		q.tenants[tenant] = used
	}
	used.bytes += bytes
	used.calls += calls
	if *used == (usage{}) {
		delete(q.tenants, tenant)
	}
}

// noteWaiting takes note of a call that has been added to its line.
func (q *Queue) noteWaiting(l *line, call *Call) {
	q.keys[call.Key] = known{
		digest: call.Digest, receivedAt: call.ReceivedAt, copies: q.keys[call.Key].copies + 1, waiting: true,
		rows: int32(call.Rows), last: call.Last,
	}
	q.count(l.address.Tenant, 0, 1)
	if l.waiting == 0 {
		l.lastKnownOldest = call.ReceivedAt
	}
	l.waiting++
	l.unread++
}

// forget notes that a copy of a call has left the disk.
func (q *Queue) forget(key ledger.Key) {
	k := q.keys[key]
	k.copies--
	q.keys[key] = k
	if k.copies > 0 {
		return
	}
	delete(q.keys, key)
	if len(q.keys) == 0 {
		q.keys = map[ledger.Key]known{} // a map never shrinks
	}
}
