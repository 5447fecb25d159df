package call

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/testkit/fakeserver"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

const ready, accepted = protocol.TypeReady, protocol.TypeAccepted

var decodeLogs = protocol.Header{Type: protocol.TypeDecode, Signal: protocol.Logs}

func TestEveryStateCanBeReachedAndLeft(t *testing.T) {
	reached := map[state]bool{arrived: true}
	for from, each := range states {
		for _, next := range each.next {
			reached[next] = true
		}
		if canEnd := slices.Contains(each.next, ended); canEnd != (state(from) != ended) {
			t.Errorf("%s can end: %v", each.name, canEnd)
		}
		if each.interruptible && each.holds&holdsKey != 0 {
			t.Errorf("%s can fail at any moment, yet holds a key", each.name)
		}
	}
	if len(reached) != len(states) {
		t.Errorf("only these are reached: %v", reached)
	}
}

func TestAShortBodyComesWithItsCallAndALongOneIsAskedFor(t *testing.T) {
	withRig(t, func(r *rig) {
		h := r.connect()
		short := h.rows("short", numbers(0, 10))
		short.wantRows(10)
		short.wantFrames(accepted)
		long := h.rows("long", numbers(10, 60_000))
		long.wantRows(60_000)
		long.wantFrames(ready, accepted)
		r.wantStored(numbers(0, 60_010))
	})
}

func TestABodyThatStopsComingHoldsUpItsOwnHostAlone(t *testing.T) {
	withRig(t, func(r *rig) {
		silentHost := r.connect()
		silentHost.silent = true
		var calls []*hostCall
		for i := range 5 {
			calls = append(calls, silentHost.rows(fmt.Sprint(i), numbers(0, 100_000)))
		}
		behind := silentHost.rows("behind", numbers(0, 100_000), timeout(time.Second))
		other := r.connect().rows("other", numbers(0, 1), func(h *protocol.Header) { h.DedupToken = "sent at once" })
		if other.wantRows(1); other.took != bodyPause {
			t.Errorf("the other host waited %s", other.took)
		}
		behind.wantError(protocol.Busy, "stopped sending")
		calls[0].wantError(protocol.Timeout, "only 0 of the body's")
	})
}

func TestOnlyACallThatIsNotAcceptedCanBeWithdrawn(t *testing.T) {
	withRig(t, func(r *rig) {
		h := r.connect()
		h.silent = true
		batchedCall, receivingCall := h.rows("a", numbers(0, 1)), h.rows("b", numbers(1, 60_000))
		synctest.Wait()
		parkedCall := h.rows("a", numbers(0, 1))
		synctest.Wait()
		for _, c := range []*hostCall{batchedCall, receivingCall, parkedCall} {
			h.Cancel(c.id)
		}
		receivingCall.wantError(protocol.Closed, "withdrawn")
		parkedCall.wantError(protocol.UnknownOutcome, "withdrawn")
		batchedCall.wantRows(1)
	})
}

func TestTheAcceptedRowsOfAHostThatHasGoneAreSentAtOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		h := r.connect()
		h.rows("a", numbers(0, 1))
		synctest.Wait()
		h.Close()
		synctest.Wait()
		r.wantStored(numbers(0, 1))
	})
}

func TestAFlushIsAnsweredAfterTheInsertsBeforeIt(t *testing.T) {
	withRig(t, func(r *rig) {
		r.downFor(time.Second)
		h := r.connect()
		before, flush := h.rows("a", numbers(0, 1)), h.newCall(nil)
		h.Flush(flush.id)
		h.rows("b", numbers(1, 1), table("other"), func(h *protocol.Header) { h.Key = "" }).wantError(protocol.BadPayload, "needs a key")
		<-flush.done
		if before.wantRows(1); flush.took != before.took || flush.took < time.Second {
			t.Fatalf("the insert took %s, and the flush %s", before.took, flush.took)
		}
	})
}

func TestAKeyHasOneOwner(t *testing.T) {
	withRig(t, func(r *rig) {
		h := r.connect()
		first := h.rows("k", numbers(0, 5))
		synctest.Wait()
		second, other := h.rows("k", numbers(0, 5)), h.rows("k", numbers(5, 5))
		other.wantError(protocol.KeyReused, "other bytes")
		if first.wantRows(5).Duplicate || !second.wantRows(5).Duplicate {
			t.Fatal("the second call should be the duplicate")
		}
		second.wantFrames()
		r.wantStored(numbers(0, 5))
	})
}

func TestAnOutageFailsOnlyTheCallsThatCannotWait(t *testing.T) {
	withRig(t, func(r *rig) {
		r.downFor(10 * time.Second)
		h := r.connect()
		hasty, patient := h.rows("hasty", numbers(0, 1), timeout(3*time.Second)), h.rows("patient", numbers(1, 1))
		if hasty.wantError(protocol.Unavailable, "connection refused"); hasty.took >= 3*time.Second {
			t.Errorf("the answer took %s", hasty.took)
		}
		patient.wantRows(1)
		r.wantStored(numbers(1, 1))
	})
}

func TestAnOpenAttemptIsSeenToItsEndAfterItsCallerHasGone(t *testing.T) {
	withRig(t, func(r *rig) {
		up := time.Now().Add(time.Minute)
		r.server.OnInsert = func(_ context.Context, insert fakeserver.Insert) error {
			if insert.Commit(); time.Now().Before(up) {
				return fakeserver.ErrLostReply
			}
			return nil
		}
		h := r.connect()
		h.rows("k", numbers(0, 5)).wantError(protocol.UnknownOutcome, "same key")
		h.rows("k", numbers(0, 5), timeout(time.Minute)).wantRows(5)
		r.wantStored(numbers(0, 5))
	})
}

func TestTheFirstCallToATableWaitsOutAnOutage(t *testing.T) {
	withRig(t, func(r *rig) {
		up := time.Now().Add(10 * time.Second)
		r.server.OnDescribe = func(_ context.Context, table string) error {
			if table == "absent" {
				return clickhouse.SetupError("no such table")
			} else if time.Now().Before(up) {
				return fakeserver.ErrDown
			}
			return nil
		}
		h := r.connect()
		hasty, patient := h.rows("hasty", numbers(0, 1), timeout(time.Second)), h.rows("patient", numbers(1, 1))
		absent := h.rows("k", numbers(0, 1), table("absent"))
		if absent.wantError(protocol.Misconfigured, "no such table"); absent.took != 0 {
			t.Errorf("a missing table took %s", absent.took)
		}
		hasty.wantError(protocol.Unavailable, "connection refused")
		patient.wantRows(1)
	})
}

func TestHungTablesAreLoggedAndGiveUnsentRowsADefiniteAnswer(t *testing.T) {
	withRig(t, func(r *rig) {
		mended := make(chan struct{})
		defer close(mended)
		r.server.OnInsert = func(_ context.Context, insert fakeserver.Insert) error {
			if insert.Table != "t" {
				<-mended
			}
			insert.Commit()
			return nil
		}
		h := r.connect()
		var last *hostCall
		for i := range 10 {
			last = h.rows(fmt.Sprint(i), numbers(0, 1), table(fmt.Sprint("hung", i%2)), func(h *protocol.Header) { h.DedupToken = h.Key })
			synctest.Wait()
		}
		h.rows("k", numbers(0, 1)).wantRows(1)
		last.wantError(protocol.Unavailable, "not sent")
		if log := r.log.String(); !strings.Contains(log, `has not answered an insert" tenant="" table=hung1`) {
			t.Errorf("the log:\n%s", log)
		}
	})
}

func TestABatchThatDoesNotFitTheSpoolIsHalved(t *testing.T) {
	withRig(t, func(r *rig) {
		r.connect().rows("k", numbers(0, 3000)).wantRows(3000)
		r.wantStored(numbers(0, 3000))
		if parts := len(r.server.Parts("t")); parts < 5 {
			t.Errorf("only %d parts, so none was halved", parts)
		}
	}, func(c *config.Config) { c.MaxSpoolBytes = 4 << 10 })
}

func TestABadRowFailsItsOwnCallAlone(t *testing.T) {
	for _, sayWhich := range []bool{true, false} {
		withRig(t, func(r *rig) {
			r.server.OnInsert = refuseBadRows(sayWhich)
			h := r.connect()
			var neighbours []*hostCall
			for i := range 20 {
				neighbours = append(neighbours, h.rows(fmt.Sprint(i), numbers(i, 1)))
			}
			withBadRows := slices.Concat(numbers(100, 3), []string{badRow}, numbers(103, 3), []string{badRow})
			strict, skipping := h.rows("strict", withBadRows), h.rows("skipping", withBadRows, skipBadRows)
			for _, c := range neighbours {
				c.wantRows(1)
			}
			if err := strict.wantError(protocol.Rejected, "refused"); err.Written != 0 || (sayWhich && err.Row != 4) {
				t.Errorf("%#v", err)
			}
			if rejected := skipping.wantRows(6).Rejected; len(rejected) != 2 || rejected[0].Index != 3 || rejected[1].Index != 7 {
				t.Errorf("%+v", rejected)
			}
			if stored := len(r.server.Lines("t")); stored != 26 {
				t.Errorf("%d rows", stored)
			}
		})
	}
}

func TestACallThatOutgrowsItsMemoryStartsOver(t *testing.T) {
	withRig(t, func(r *rig) {
		holder := r.budget.TryReserve(r.budget.Capacity() - 1<<20)
		time.AfterFunc(time.Second, holder.Close)
		header := decodeLogs
		header.ContentEncoding = "gzip"
		repeated := slices.Repeat(otlpgen.Protobuf(otlpgen.Realistic("logs", 10, otlpgen.Typical, 1)), 500)
		c := r.connect().begin(header, otlpgen.Gzip(repeated))
		if <-c.done; c.answer.Size == 0 || !slices.Contains(c.frames, ready) {
			t.Fatalf("%+v after %v", c.answer.Error, c.frames)
		}
	})
}

func TestAPayloadThatTheBudgetCannotHoldIsOurFault(t *testing.T) {
	withRig(t, func(r *rig) {
		r.connect().begin(decodeLogs, make([]byte, 40<<20)).wantError(protocol.Unavailable, "--memory")
	})
}

func TestAPanicIsOurFaultAndLogsNoPayload(t *testing.T) {
	withRig(t, func(r *rig) {
		c := &call{session: r.connect().Session, body: body{account: r.budget.Open()}}
		_, err := runStages(c, func() (int, error) { panic("the payload's secret") })
		if code := protocol.AsError(err, "").Code; code != protocol.Unavailable {
			t.Fatalf("%s: %v", code, err)
		}
		if log := r.log.String(); !strings.Contains(log, "call_test.go") || strings.Contains(log+err.Error(), "secret") {
			t.Fatalf("the log should have the stack and no more: %s", log)
		}
	})
}

func TestAKeyIsNotForgottenUnderItsCall(t *testing.T) {
	withRig(t, func(r *rig) {
		var down atomic.Bool
		r.server.OnInsert = func(_ context.Context, insert fakeserver.Insert) error {
			if insert.Table == "t" && down.Swap(true) {
				return fakeserver.ErrDown
			}
			insert.Commit()
			return nil
		}
		h := r.connect()
		partly := h.rows("k", numbers(0, 2000))
		<-time.After(time.Second)
		for i := range 150 {
			h.rows(fmt.Sprint(i), numbers(0, 1), table("other"))
		}
		if err := partly.wantError(protocol.UnknownOutcome, "same key"); err.Written != len(r.server.Lines("t")) {
			t.Fatalf("%#v", err)
		}
		r.server.OnInsert = nil
		h.rows("k", numbers(0, 2000)).wantRows(2000)
		r.wantStored(numbers(0, 2000))
	}, func(c *config.Config) { c.MaxKeys = 100 })
}

func TestASampleThatHangsKeepsNoCallFromADefiniteAnswer(t *testing.T) {
	withRig(t, func(r *rig) {
		r.server.MeasureHangs = true
		c := r.connect().rows("k", numbers(0, 5), timeout(5*time.Second))
		if c.wantError(protocol.Unavailable, "not sent"); c.took >= 5*time.Second {
			t.Errorf("the answer took %s", c.took)
		}
	})
}
