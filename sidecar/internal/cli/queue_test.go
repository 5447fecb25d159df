package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/testkit/chtest"
)

// A fakeQueue answers as the sidecar does.
type fakeQueue struct {
	kept []protocol.RefusedCall
	// afterwards sees each call that is resent or discarded, and may add to kept.
	afterwards func(protocol.RefusedCall)
	applied    int
}

func keeping(calls int) *fakeQueue {
	q := &fakeQueue{afterwards: func(protocol.RefusedCall) {}}
	for i := range calls {
		q.kept = append(q.kept, protocol.RefusedCall{ID: fmt.Sprintf("%04d", i)})
	}
	return q
}

func (q *fakeQueue) Stats(context.Context) (*protocol.Stats, error) {
	return &protocol.Stats{Queue: protocol.QueueStats{Calls: 1200, OldestMs: 61_000, Bytes: 3 << 20, MaxBytes: 1 << 30, Refused: int64(len(q.kept))}}, nil
}

func (q *fakeQueue) Refused(_ context.Context, action protocol.Action, ids ...string) (chosen []protocol.RefusedCall, _ error) {
	slices.SortFunc(q.kept, func(a, b protocol.RefusedCall) int { return strings.Compare(a.ID, b.ID) })
	for _, call := range q.kept {
		if len(chosen) < protocol.MaxRefusedListed && (len(ids) == 0 || slices.Contains(ids, call.ID)) {
			chosen = append(chosen, call)
		}
	}
	if action == protocol.List {
		return chosen, nil
	}
	q.kept = slices.DeleteFunc(q.kept, func(call protocol.RefusedCall) bool { return slices.Contains(chosen, call) })
	for _, call := range chosen {
		q.applied++
		q.afterwards(call)
	}
	return chosen, nil
}

func TestAllEndsWhateverIsRefusedMeanwhile(t *testing.T) {
	for name, c := range map[string]struct {
		calls, applied int
		// next is the ID of a call that is refused when this one has left, or empty.
		next    func(id string) string
		failure string
	}{
		"nothing is kept":         {0, 0, nil, ""},
		"several lists":           {450, 450, func(string) string { return "" }, ""},
		"a few come back":         {3, 3, func(id string) string { return id }, ""},
		"new calls keep coming":   {450, 450, func(id string) string { return "new" + id }, ""},
		"a whole list comes back": {450, 200, func(id string) string { return id }, "hide 250 later calls"},
	} {
		q := keeping(c.calls)
		q.afterwards = func(call protocol.RefusedCall) {
			if id := c.next(call.ID); id != "" {
				q.kept = append(q.kept, protocol.RefusedCall{ID: id})
			}
		}
		err := newDecision(q, protocol.Resend).applyToAll(t.Context())
		if q.applied != c.applied || (err != nil) != (c.failure != "") || !strings.Contains(fmt.Sprint(err), c.failure) {
			t.Errorf("%s: applied to %d calls, with the error %v", name, q.applied, err)
		}
	}
}

func TestOnlyNamedCallsAreDiscardedAndUnknownOnesAreReported(t *testing.T) {
	q := keeping(300)
	ids := []string{"nope", "0299"}
	for _, call := range q.kept[1:] {
		ids = append(ids, call.ID)
	}
	d := newDecision(q, protocol.Discard)
	err := d.applyToNamed(t.Context(), ids)
	if len(q.kept) != 1 || q.kept[0].ID != "0000" || d.summary() != "Discarded 299 calls." || !strings.Contains(fmt.Sprint(err), "the ID nope;") {
		t.Errorf("%s %d are kept, with the error %v", d.summary(), len(q.kept), err)
	}
}

func TestRefusedCallsAreListedAsPlainText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		received := time.Now().Add(-90 * time.Second).UnixMilli()
		q := &fakeQueue{kept: []protocol.RefusedCall{
			{ID: "1", Signal: protocol.Logs, Key: "k", Bytes: 2048, ReceivedAt: received, Error: protocol.Error{Code: protocol.TooLarge, Message: "long"}},
			{
				ID: "2", Tenant: "eu", Table: "a\tb", Key: "\x1b[2J\u202e\xff", Piece: 3, Bytes: 10, ReceivedAt: received,
				Error: protocol.Error{Code: protocol.Rejected, Message: "row 8:\nbad", Written: 7},
			},
		}}
		const want = `Queue    1,200 calls, the oldest 1m1s old; 3.0 MiB of 1.0 GiB on disk
Refused  2 calls

ID  TENANT   TARGET  KEY               AGE    SIZE     ERROR
1   default  logs    k                 1m30s  2.0 KiB  too_large: long
2   eu       a b      [2J ` + "\ufffd" + ` (piece 3)  1m30s  10 B     rejected: row 8: bad (7 rows stored)
`
		var out strings.Builder
		if err := showQueue(t.Context(), q, &out); err != nil || out.String() != want {
			t.Errorf("%v, got\n%s", err, out.String())
		}
		if err := showQueue(t.Context(), keeping(201), &out); err != nil || !strings.HasSuffix(out.String(), "\nand 1 later call\n") {
			t.Errorf("%v, got\n%s", err, out.String())
		}
	})
}

// awaitQueue runs the queue command until its output has the text.
func (s *shell) awaitQueue(text string) result {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		shown := s.run("queue")
		if strings.Contains(shown.stdout, text) || shown.status != 0 || time.Now().After(deadline) {
			return shown.want(0, text)
		}
	}
}

func TestRefusedCallsAreShownThenResentOrDiscarded(t *testing.T) {
	db, s := chtest.Shared(t), newShell(t)
	db.Exec("CREATE TABLE events (id UInt64, CONSTRAINT small CHECK id < 10) ENGINE = MergeTree ORDER BY id")
	s.serve("--clickhouse", db.TCPURL(), "--max-wait", "50ms")
	s.run("queue").want(0, "no calls", "Refused  none")
	for _, id := range []string{"1", "11", "12"} {
		s.pipe([]byte(`{"id":`+id+`}`), "send", "--table", "events", "--ack", "queued", "--key", "order-"+id).want(0, "1 row queued")
	}
	listed := s.awaitQueue("Refused  2 calls").want(0, "default", "events", "order-11", "order-12", "rejected: ")
	s.run("top").want(0, "Refused  2 queued calls")
	s.run("doctor", "--clickhouse", db.TCPURL()).want(1, "The queue keeps 2 calls")

	for line := range strings.Lines(listed.stdout) {
		if strings.Contains(line, "order-11") {
			s.run("queue", "discard", strings.Fields(line)[0], "nope").want(1, "Discarded 1 call.", "the ID nope")
		}
	}
	s.run("queue", "resend", "--all").want(0, "Put 1 call back")
	s.awaitQueue("order-12")

	db.Exec("ALTER TABLE events DROP CONSTRAINT small")
	s.run("queue", "resend", "--all").want(0, "Put 1 call back")
	s.awaitQueue("no calls").want(0, "Refused  none")
	if got := db.Query("SELECT arraySort(groupArray(id)) FROM events"); got != "[1,12]" {
		t.Errorf("the table has %s", got)
	}
}
