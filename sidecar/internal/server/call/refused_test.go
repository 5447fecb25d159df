package call

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/testkit/fakeserver"
)

func setupFault(code int) error {
	return &clickhouse.Error{Class: clickhouse.Setup, Cause: clickhouse.Setup, Code: code, Message: "a fault of the set-up"}
}

func TestACallWithItsOwnFaultIsKeptAndHoldsUpNoOther(t *testing.T) {
	for code, fault := range map[int]struct {
		row    string
		option func(*protocol.Header)
	}{
		115: {badRow, func(h *protocol.Header) { h.Settings = map[string]string{"typo": "1"} }},
		16:  {"[1]", func(h *protocol.Header) { h.Columns = []string{"bad"} }},
	} {
		withRig(t, func(r *rig) {
			r.server.OnInsert = func(_ context.Context, insert fakeserver.Insert) error {
				if slices.Contains(insert.Lines, badRow) {
					return setupFault(code)
				}
				insert.Commit()
				return nil
			}
			h := r.connect()
			h.rows("typo", []string{fault.row}, queued, fault.option).wantQueued(1)
			<-time.After(10 * time.Second)
			h.rows("good", numbers(0, 3), queued).wantQueued(3)
			r.awaitDrain()
			r.wantStored(numbers(0, 3))
			if kept := h.refused(protocol.Discard); len(kept) != 1 || kept[0].Error.ClickHouseCode != code {
				t.Fatalf("%+v", kept)
			}
		})
	}
}

func TestRefusedCallsLeaveRoomForBatches(t *testing.T) {
	const spoolBytes = 256 << 10
	withRig(t, func(r *rig) {
		up := time.Now().Add(time.Minute)
		r.server.OnInsert = func(ctx context.Context, insert fakeserver.Insert) error {
			if time.Now().Before(up) {
				return fakeserver.ErrDown
			}
			return refuseBadRows(true)(ctx, insert)
		}
		h := r.connect()
		for i := range 100 {
			h.rows(fmt.Sprint(i), []string{badRow}, queued).wantQueued(1)
		}
		<-time.After(3 * time.Minute)
		if stats := r.queueStats(); stats.Bytes > spoolBytes*7/8 || stats.Calls+stats.Refused != 100 {
			t.Fatalf("%+v", stats)
		}
		h.rows("stored", numbers(0, 1), table("other")).wantRows(1)
		discarded := 0
		for range 5 {
			discarded += len(h.refused(protocol.Discard))
			<-time.After(time.Minute)
		}
		if discarded != 100 {
			t.Fatalf("%d calls were kept", discarded)
		}
	}, func(c *config.Config) { c.MaxSpoolBytes = spoolBytes })
}

func TestNoPiecePassesOneThatIsBeingKept(t *testing.T) {
	withRig(t, func(r *rig) {
		r.server.OnInsert = refuseBadRows(true)
		h := r.connect()
		h.rows("long", []string{badRow}, queued, piece(0)).wantQueued(1)
		r.awaitDrain()
		h.rows("other", numbers(0, 1), queued).wantQueued(1)
		synctest.Wait()
		var calls []*hostCall
		for i := 1; i < 6; i++ {
			calls = append(calls, h.rows("long", numbers(i, 1), queued, piece(i)))
		}
		for _, c := range calls {
			c.wantQueued(1)
		}
		r.awaitDrain()
		r.wantStored(numbers(0, 1))
	})
}

func TestNoCallPassesThoseThatHaveGoneBackToTheDisk(t *testing.T) {
	withRig(t, func(r *rig) {
		var inserts atomic.Int64
		r.server.OnInsert = func(_ context.Context, insert fakeserver.Insert) error {
			if inserts.Add(1) == 1 {
				<-time.After(3 * time.Second)
				return setupFault(497)
			}
			insert.Commit()
			return nil
		}
		h := r.connect()
		for i := range 40 {
			h.rows(fmt.Sprint(i), numbers(20_000*i, 20_000), queued).wantQueued(20_000)
		}
		r.awaitDrain()
		r.wantStored(numbers(0, 800_000))
	}, func(c *config.Config) { c.MemoryBytes = 128 << 20 })
}
