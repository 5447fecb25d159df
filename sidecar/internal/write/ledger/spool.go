package ledger

import (
	"bufio"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"sync"

	"outrigger/protocol"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/write/statefile"
)

// A spool file is its start, the length of the body, the body, a Manifest and any number of
// Attempts. The length is written last, so a file that lacks it was never sent.
const (
	spoolVersion = 1
	spoolPrefix  = "batch-"
	landedSuffix = ".landed"
	bodyOffset   = int64(statefile.StartBytes + 8)
)

// A Destination is where a batch goes. It names files that hold credentials, but holds none.
type Destination struct {
	Tenant       string `msgpack:"tenant"`
	URL          string `msgpack:"url"`
	PasswordFile string `msgpack:"passwordFile,omitempty"`
	TokenFile    string `msgpack:"tokenFile,omitempty"`
	CAFile       string `msgpack:"caFile,omitempty"`
	CertFile     string `msgpack:"certFile,omitempty"`
	KeyFile      string `msgpack:"keyFile,omitempty"`
}

// A Manifest describes a spooled batch.
type Manifest struct {
	Destination Destination `msgpack:"destination"`
	Frozen      rows.Frozen `msgpack:"frozen"`
	// CallersToken means that the token is not ours to change.
	CallersToken bool `msgpack:"callersToken,omitempty"`
	// Queued means that some of its calls are queued.
	Queued       bool    `msgpack:"queued,omitempty"`
	Entries      []Entry `msgpack:"entries"`
	BodyChecksum uint32  `msgpack:"bodyChecksum"`
	// Last is those of Entries that no further piece follows.
	Last RowSet `msgpack:"last,omitempty"`
}

// An Entry is the rows that a batch has of one call.
type Entry struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // read by the encoder
	Key      Key
	Digest   uint64
	SeenAt   int64
	Total    int32
	Doubt    bool
	// Rows is nil when the batch has all of the call's rows.
	Rows RowSet
}

// An Attempt is what must be known to send a batch again safely. It is written before each send.
type Attempt struct {
	Token string `msgpack:"token"`
	// Since is when the first send began that may have been written, in Unix milliseconds, or 0.
	Since int64 `msgpack:"since,omitempty"`
	// Sends counts those that may have been written. Address is the server of the last.
	Sends   int    `msgpack:"sends,omitempty"`
	Address string `msgpack:"address,omitempty"`
	// Moved means that they went to more than one.
	Moved bool `msgpack:"moved,omitempty"`
	// These are the servers' counters before the first, as of CountedAt, in Unix milliseconds. Each is 0 or less
	// if it was not known.
	CountedAt    int64  `msgpack:"countedAt,omitempty"`
	PartsWritten int64  `msgpack:"partsWritten,omitempty"`
	Logs         uint64 `msgpack:"logs,omitempty"`
	LogEntries   int64  `msgpack:"logEntries,omitempty"`
	LostParts    int64  `msgpack:"lostParts,omitempty"`
	// Doubt means that the rows may be stored twice.
	Doubt bool `msgpack:"doubt,omitempty"`
}

// A Batch is a frozen batch in the spool. One goroutine uses it, and ends with Land, Drop or Leave.
type Batch struct {
	Manifest Manifest
	Attempt  Attempt

	ledger    *Ledger
	memos     []*memo // one for each entry
	recovered bool
	path      string
	file      *os.File
	bytes     int64
}

// A Share is a claim's rows in a batch. Rows is nil for all of them.
type Share struct {
	Claim Claim
	Rows  RowSet
}

var spoolWriters = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 128<<10) }}

// Freeze writes a batch to the spool, with the body that write makes. The manifest's body, entries
// and checksum are filled in, and its token if it has none. On a full disk, write may be called again.
func (l *Ledger) Freeze(manifest Manifest, shares []Share, write func(*rows.Writer) error) (*Batch, error) {
	var b *Batch
	err := l.withRoom(func() (err error) {
		b, err = l.freeze(manifest, shares, write)
		return err
	})
	return b, diskFault(err)
}

func (l *Ledger) freeze(manifest Manifest, shares []Share, write func(*rows.Writer) error) (*Batch, error) {
	if err := l.catchUp(); err != nil {
		return nil, err
	}
	name := rand.Text()
	manifest.CallersToken = manifest.Frozen.Token != ""
	if !manifest.CallersToken {
		manifest.Frozen.Token = name
	}
	b := &Batch{Manifest: manifest, ledger: l, path: filepath.Join(l.options.Dir, spoolPrefix+name)}
	b.enter(shares)
	b.Attempt = b.Manifest.firstAttempt()

	file, err := os.OpenFile(b.path, os.O_CREATE|os.O_EXCL|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	b.file = file
	if err := b.write(write); err != nil {
		return nil, errors.Join(err, b.remove())
	}
	return b, nil
}

// firstAttempt is the state before any send. A caller's token may already be open from an earlier batch.
func (m *Manifest) firstAttempt() Attempt {
	if m.CallersToken && len(m.Entries) > 0 && m.Entries[0].Doubt {
		return Attempt{Token: m.Frozen.Token, Since: m.Entries[0].SeenAt, Sends: 1, PartsWritten: -1, Doubt: true}
	}
	return Attempt{Token: m.Frozen.Token}
}

// ErrFull is in the chain of an error that a smaller batch, or the end of another, can mend.
var ErrFull = errors.New("the state directory is full")

// diskFault words a failure of the disk for a caller. It passes any other error on.
func diskFault(err error) error {
	if _, onDisk := errors.AsType[*os.PathError](err); !onDisk {
		return err
	}
	fault := protocol.Errorf(protocol.Unavailable, "the sidecar cannot write to its state directory (--state-dir), so it sends nothing: %v", err)
	if statefile.IsFull(err) {
		return fmt.Errorf("%w: %w", ErrFull, fault)
	}
	return fault
}

func (b *Batch) enter(shares []Share) {
	b.Manifest.Entries = make([]Entry, len(shares))
	b.memos = make([]*memo, len(shares))
	b.ledger.mu.Lock()
	defer b.ledger.mu.Unlock()
	for i, share := range shares {
		m := share.Claim.memo
		b.memos[i] = m
		b.Manifest.Entries[i] = Entry{Key: m.Key, Digest: m.Digest, SeenAt: m.SeenAt, Total: m.Total, Doubt: m.Doubt, Rows: share.Rows}
		if m.Last {
			b.Manifest.Last.Add(i)
		}
	}
}

func (b *Batch) write(write func(*rows.Writer) error) error {
	out := spoolWriters.Get().(*bufio.Writer)
	defer spoolWriters.Put(out)
	out.Reset(tail{b})
	if _, err := out.Write(binary.LittleEndian.AppendUint64(statefile.Start(spoolVersion), 0)); err != nil {
		return err
	}
	checksum := crc32.New(statefile.Castagnoli)
	body, err := rows.Encode(io.MultiWriter(checksum, out), write)
	if err != nil {
		return err
	}
	body.Data = io.NewSectionReader(b.file, bodyOffset, body.Bytes)
	b.Manifest.Frozen.Body = body
	b.Manifest.BodyChecksum = checksum.Sum32()
	record, err := statefile.AppendRecord(make([]byte, 0, 1024+48*len(b.Manifest.Entries)), &b.Manifest)
	if err != nil {
		return err
	}
	if _, err := out.Write(record); err != nil {
		return err
	}
	if err := out.Flush(); err != nil {
		return err
	}
	_, err = b.file.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(body.Bytes)), int64(statefile.StartBytes))
	return err
}

// A tail appends to a batch's file, within the spool's limit.
type tail struct{ batch *Batch }

func (t tail) Write(data []byte) (int, error) {
	l := t.batch.ledger
	if l.SpoolBytes()+l.options.Queue.Bytes()+int64(len(data)) > int64(l.options.MaxSpoolBytes) {
		fault := protocol.Errorf(protocol.Busy, "unfinished batches may take %d bytes (--max-spool-bytes)", l.options.MaxSpoolBytes)
		return 0, fmt.Errorf("%w: %w", ErrFull, fault)
	}
	return len(data), t.batch.append(data)
}

func (b *Batch) append(data []byte) error {
	if _, err := b.file.WriteAt(data, b.bytes); err != nil {
		return err
	}
	b.grow(int64(len(data)))
	return nil
}

func (b *Batch) grow(bytes int64) {
	b.bytes += bytes
	b.ledger.spoolBytes.Add(bytes)
}

// Note records an attempt, so that it is known after a crash.
func (b *Batch) Note(attempt Attempt) error {
	if attempt == b.Attempt {
		return nil
	}
	record, err := statefile.AppendRecord(nil, &attempt)
	if err == nil {
		err = b.ledger.withRoom(func() error { return b.append(record) })
	}
	if err != nil {
		return diskFault(err)
	}
	b.Attempt = attempt
	return nil
}

func (b *Batch) remove() error {
	b.grow(-b.bytes)
	return errors.Join(os.Remove(b.path), b.file.Close())
}
