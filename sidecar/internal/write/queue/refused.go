package queue

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/write/ledger"
	"outrigger/sidecar/internal/write/statefile"
)

const (
	// A refused call's file is its start, a refusedRecord and the body. It has draftSuffix until it is whole.
	refusedPrefix = "refused-"
	draftSuffix   = ".draft"
	// refusalWeight is the memory of a refused call, in waiting calls.
	refusalWeight = 16
	// leastFileBytes is about what any file takes of a disk.
	leastFileBytes = 4 << 10
)

type refusedRecord struct {
	Call  Call           `msgpack:"call"`
	Error protocol.Error `msgpack:"error"`
	// Partly means that only some bad rows are left of it, so the pieces after it may be stored.
	Partly bool `msgpack:"partly,omitempty"`
}

// A refusal is what is in memory of a refused call.
type refusal struct {
	listed protocol.RefusedCall
	key    ledger.Key
	bytes  int64
}

func idOf(call *Call) string { return fmt.Sprintf("%x%04x", call.Key[:6], uint16(call.Digest)) }

func (q *Queue) pathOf(id string) string { return filepath.Join(q.options.Dir, refusedPrefix+id) }

var errNoRoomToRefuse = errors.New("the queue is full of refused calls; resend or discard them with `outrigger queue`")

// hasRoomToRefuse lets refused calls overfill the queue by an eighth, since a call's first copy goes only
// with its file. There is always room for one, so that its operator can get a full line going.
func (q *Queue) hasRoomToRefuse(bytes int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	onDisk := q.bytes.Load()+max(bytes, leastFileBytes) <= q.options.MaxBytes/8*9
	inMemory := len(q.keys)+refusalWeight*len(q.refused) < q.options.MaxCalls*9/8
	return len(q.refused) == 0 || (onDisk && inMemory)
}

// Refuse moves an entry out of its line to a file of its own, on the disk, where it stays until it is resent
// or discarded. It returns the call's id.
func (q *Queue) Refuse(e *Entry, cause *protocol.Error, partly bool) (string, error) {
	q.refusing.Lock()
	defer q.refusing.Unlock()
	if !q.hasRoomToRefuse(e.Call.BodyBytes) {
		return "", errNoRoomToRefuse
	}
	record := refusedRecord{Call: e.Call, Error: *cause, Partly: partly}
	head, err := statefile.AppendRecord(statefile.Start(formatVersion), &record)
	if err != nil {
		return "", err
	}
	id := idOf(&e.Call)
	body := io.NewSectionReader(e.place.file, e.place.end-e.Call.BodyBytes, e.Call.BodyBytes)
	if err := q.writeWhole(q.pathOf(id), head, body); err != nil {
		return "", err
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	if earlier := q.refused[id]; earlier != nil {
		q.forgetRefusal(earlier)
	}
	q.markDone(e)
	q.noteRefusal(&record, int64(len(head))+e.Call.BodyBytes)
	q.refusedTotal++
	return id, nil
}

// writeWhole makes a file that is either whole or absent, also after a power cut.
func (q *Queue) writeWhole(path string, head []byte, body io.Reader) error {
	draft, err := os.OpenFile(path+draftSuffix, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(draft, io.MultiReader(bytes.NewReader(head), body))
	err = errors.Join(err, draft.Sync(), draft.Close())
	if err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	return q.syncDir()
}

func (q *Queue) noteRefusal(record *refusedRecord, fileBytes int64) {
	call, header := &record.Call, &record.Call.Header
	r := &refusal{key: call.Key, bytes: max(fileBytes, leastFileBytes), listed: protocol.RefusedCall{
		ID: idOf(call), Tenant: header.Tenant, Signal: header.Signal, Table: header.Table, Key: header.Key, Piece: header.Piece,
		Bytes: header.Size, ReceivedAt: time.Unix(0, call.ReceivedAt).UnixMilli(), Error: record.Error,
	}}
	q.refused[r.listed.ID] = r
	q.count(header.Tenant, r.bytes, refusalWeight)
	k := q.keys[call.Key]
	k.copies++
	// A call that is in its line again is no longer refused.
	k.refused = !record.Partly && !k.waiting
	q.keys[call.Key] = k
}

func (q *Queue) forgetRefusal(r *refusal) {
	delete(q.refused, r.listed.ID)
	q.count(r.listed.Tenant, -r.bytes, -refusalWeight)
	k := q.keys[r.key]
	k.refused = false
	q.keys[r.key] = k
	q.forget(r.key)
}

func (q *Queue) recoverRefusal(path string) error {
	if strings.HasSuffix(path, draftSuffix) {
		return statefile.ErrTorn
	}
	return readRefusal(path, func(record *refusedRecord, _ io.Reader, fileBytes int64) error {
		q.noteRefusal(record, fileBytes)
		return nil
	})
}

func readRefusal(path string, use func(record *refusedRecord, body io.Reader, fileBytes int64) error) error {
	opened, size, err := openWithSize(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer opened.Close()
	start := make([]byte, min(size, int64(statefile.StartBytes)))
	if _, err := opened.ReadAt(start, 0); err != nil {
		return err
	}
	if err := statefile.CheckStart(start, formatVersion); err != nil {
		return err
	}
	var record refusedRecord
	bodyStart, err := statefile.ReadRecord(opened, int64(len(start)), size, &record)
	if err != nil {
		return err
	}
	if size-bodyStart != record.Call.BodyBytes {
		return statefile.ErrDamaged
	}
	return use(&record, io.NewSectionReader(opened, bodyStart, record.Call.BodyBytes), size)
}

// Apply does an action, on the disk, to the refused calls with these ids or, with none, to the oldest.
// It returns those to which it was done, also beside an error.
func (q *Queue) Apply(action protocol.Action, ids []string) (applied []protocol.RefusedCall, err error) {
	q.refusing.Lock()
	defer q.refusing.Unlock()
	for _, r := range q.choose(ids) {
		if action == protocol.Resend {
			err = q.resend(r)
		}
		if err == nil && action != protocol.List {
			err = q.discard(r)
		}
		if err != nil {
			return applied, err
		}
		applied = append(applied, r.listed)
	}
	return applied, nil
}

func (q *Queue) choose(ids []string) []*refusal {
	q.mu.Lock()
	chosen := slices.Collect(maps.Values(q.refused))
	q.mu.Unlock()
	if len(ids) > 0 {
		chosen = slices.DeleteFunc(chosen, func(r *refusal) bool { return !slices.Contains(ids, r.listed.ID) })
	}
	slices.SortFunc(chosen, func(a, b *refusal) int {
		return cmp.Or(cmp.Compare(a.listed.ReceivedAt, b.listed.ReceivedAt), cmp.Compare(a.listed.Piece, b.listed.Piece), cmp.Compare(a.listed.ID, b.listed.ID))
	})
	return chosen[:min(len(chosen), protocol.MaxRefusedListed)]
}

// resend puts a refused call at the end of its line, unless its key is there already.
func (q *Queue) resend(r *refusal) error {
	return readRefusal(q.pathOf(r.listed.ID), func(record *refusedRecord, body io.Reader, _ int64) error {
		digest, _, waiting := q.Waiting(r.key)
		if waiting && digest != record.Call.Digest {
			return ledger.ErrKeyReused
		}
		if waiting {
			return nil
		}
		e, err := q.append(record.Call, func(out io.Writer, head []byte) error {
			_, err := io.Copy(out, io.MultiReader(bytes.NewReader(head), body))
			return err
		})
		if err != nil {
			return err
		}
		// Its only other copy is about to go. The file is closed only if the call is done already.
		if err := e.place.file.Sync(); err != nil && !errors.Is(err, os.ErrClosed) {
			return err
		}
		return q.syncDir()
	})
}

func (q *Queue) discard(r *refusal) error {
	if err := os.Remove(q.pathOf(r.listed.ID)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.forgetRefusal(r)
	return nil
}
