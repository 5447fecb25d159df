package ledger

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"strings"

	"outrigger/sidecar/internal/write/statefile"
)

var errNeverSent = errors.New("the file was never finished")

// recover reads the directory, and returns the batches that still have to be sent. The spool comes
// first, so that the logs' records of its keys are kept however old they are.
func (l *Ledger) recover() (unfinished []*Batch, err error) {
	batches, err := l.readSpool()
	if err != nil {
		return nil, err
	}
	l.recovering = map[Key]bool{}
	for _, b := range batches {
		for _, entry := range b.Manifest.Entries {
			l.recovering[entry.Key] = true
		}
	}
	if err := l.readLogs(); err != nil {
		return nil, err
	}
	for _, b := range batches {
		pending, err := b.resume()
		if err != nil {
			return nil, err
		}
		if pending {
			unfinished = append(unfinished, b)
		}
	}
	l.recovering = nil
	return unfinished, nil
}

func (l *Ledger) readSpool() (batches []*Batch, err error) {
	paths, err := l.list(spoolPrefix)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		file, err := os.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		b := &Batch{ledger: l, recovered: true, path: path, file: file}
		err = b.read()
		switch {
		case err == nil:
			batches = append(batches, b)
		case errors.Is(err, statefile.ErrUnknownVersion):
			l.keepUnknown(path)
			err = file.Close()
		case errors.Is(err, statefile.ErrTorn):
			l.options.Log.Error("deleted a damaged batch; no receipt was given for its rows", "file", path)
			l.distrust()
			err = b.remove()
		case errors.Is(err, errNeverSent):
			err = b.remove()
		}
		if err != nil {
			return nil, err
		}
	}
	return batches, nil
}

// resume takes a batch that was read into use, and reports whether it still has to be sent.
func (b *Batch) resume() (bool, error) {
	l := b.ledger
	missing := b.adopt()
	if !missing || strings.HasSuffix(b.path, landedSuffix) {
		b.Land(b.Attempt.Doubt)
		return false, nil
	}
	checksum := crc32.New(statefile.Castagnoli)
	if _, err := io.Copy(checksum, b.Manifest.Frozen.Body.Open()); err != nil {
		return false, err
	}
	if checksum.Sum32() != b.Manifest.BodyChecksum {
		l.options.Log.Error("deleted a damaged batch; no receipt was given for its rows", "file", b.path)
		return false, b.Drop(b.Attempt.Since != 0 || b.Attempt.Doubt)
	}
	return true, nil
}

func (b *Batch) read() error {
	info, err := b.file.Stat()
	if err != nil {
		return err
	}
	start := make([]byte, min(bodyOffset, info.Size()))
	if _, err := b.file.ReadAt(start, 0); err != nil {
		return err
	}
	if err := statefile.CheckStart(start, spoolVersion); errors.Is(err, statefile.ErrUnknownVersion) {
		return err
	}
	if info.Size() < bodyOffset || binary.LittleEndian.Uint64(start[statefile.StartBytes:]) == 0 {
		return errNeverSent
	}
	bodyBytes := int64(binary.LittleEndian.Uint64(start[statefile.StartBytes:]))
	if bodyBytes < 0 || bodyBytes > info.Size()-bodyOffset {
		return statefile.ErrTorn
	}
	rest, err := io.ReadAll(io.NewSectionReader(b.file, bodyOffset+bodyBytes, info.Size()))
	if err != nil {
		return err
	}
	rest, err = statefile.NextRecord(rest, &b.Manifest)
	if err != nil || b.Manifest.Frozen.Body.Bytes != bodyBytes {
		return statefile.ErrTorn
	}
	b.Manifest.Frozen.Body.Data = io.NewSectionReader(b.file, bodyOffset, bodyBytes)
	b.Attempt = b.Manifest.firstAttempt()
	for err == nil {
		var attempt Attempt
		rest, err = statefile.NextRecord(rest, &attempt)
		if err == nil {
			b.Attempt = attempt
		}
	}
	// A torn attempt was never made, and the next one overwrites it.
	b.grow(info.Size() - int64(len(rest)))
	return nil
}

// adopt makes the batch an owner of its keys, and reports whether the log lacks any of its rows.
func (b *Batch) adopt() (missing bool) {
	for i, entry := range b.Manifest.Entries {
		m := b.ledger.memos[entry.Key]
		if m == nil {
			m = &memo{state: state{Key: entry.Key, Digest: entry.Digest, SeenAt: entry.SeenAt}}
		}
		// The log can have the key from before it was rebound, or its rows were counted.
		if m.Digest != entry.Digest && m.Written == 0 {
			m.Digest = entry.Digest
			m.Total = 0
		}
		m.setLast(b.Manifest.Last.Has(i))
		m.Total = max(m.Total, entry.Total)
		m.Doubt = m.Doubt || entry.Doubt
		b.ledger.hold(m)
		b.memos = append(b.memos, m)
		missing = m.clone().add(b.Manifest.Frozen.Target.Table, entry.Rows) || missing
	}
	return missing
}
