package ledger

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"strings"

	"outrigger/sidecar/internal/write/statefile"
)

var errNeverSent = errors.New("the file was never finished")

func (l *Ledger) readSpool() ([]*Batch, error) {
	paths, err := l.list(spoolPrefix)
	if err != nil {
		return nil, err
	}
	var unfinished []*Batch
	for _, path := range paths {
		file, err := os.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		b := &Batch{ledger: l, recovered: true, path: path, file: file}
		if pending, err := b.recover(); err != nil {
			return nil, err
		} else if pending {
			unfinished = append(unfinished, b)
		}
	}
	return unfinished, nil
}

// recover reads a spool file and reports whether it still has to be sent.
func (b *Batch) recover() (bool, error) {
	l := b.ledger
	switch err := b.read(); {
	case errors.Is(err, statefile.ErrUnknownVersion):
		l.keepUnknown(b.path)
		return false, b.file.Close()
	case errors.Is(err, statefile.ErrTorn):
		l.options.Log.Error("deleted a damaged batch; no receipt was given for its rows", "file", b.path)
		l.distrust()
		return false, b.remove()
	case errors.Is(err, errNeverSent):
		return false, b.remove()
	case err != nil:
		return false, err
	}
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
	if err := statefile.CheckStart(start, formatVersion); errors.Is(err, statefile.ErrUnknownVersion) {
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
	for _, entry := range b.Manifest.Entries {
		m := b.ledger.memoFor(&state{Key: entry.Key, Digest: entry.Digest, SeenAt: entry.SeenAt, Total: entry.Total, Doubt: entry.Doubt})
		// The log can have the key from before it was rebound, or its rows were counted.
		if m.Digest != entry.Digest && m.Written == 0 {
			m.Digest = entry.Digest
			m.Total = 0
		}
		m.Total = max(m.Total, entry.Total)
		m.Doubt = m.Doubt || entry.Doubt
		m.owners++
		b.memos = append(b.memos, m)

		trial := m.state
		trial.Tables = slices.Clone(trial.Tables)
		for i := range trial.Tables {
			trial.Tables[i].Rows = slices.Clone(trial.Tables[i].Rows)
		}
		missing = trial.add(b.Manifest.Frozen.Target.Table, entry.Rows) || missing
	}
	return missing
}
