package call

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/testkit/fakeserver"
)

func queued(h *protocol.Header) { h.Ack = protocol.Queued }

func (c *hostCall) wantQueued(count int) *protocol.Receipt {
	c.t.Helper()
	receipt := c.wantRows(count)
	if !receipt.Queued || c.took > spillAfter {
		c.t.Fatalf("call %d got %+v after %s", c.id, receipt, c.took)
	}
	return receipt
}

func (r *rig) queueStats() protocol.QueueStats { return r.options.Queue.Stats() }

func (r *rig) awaitDrain() {
	r.t.Helper()
	for began := time.Now(); r.queueStats().Calls > 0; <-time.After(100 * time.Millisecond) {
		if time.Since(began) > time.Hour {
			r.t.Fatalf("the queue stays at %+v; the log ends:\n%s", r.queueStats(), r.log.String()[max(len(r.log.String())-1000, 0):])
		}
	}
}

func (h *host) refused(action protocol.Action, ids ...string) []protocol.RefusedCall {
	c := h.newCall(nil)
	h.Refused(c.id, action, ids)
	if <-c.done; c.answer.Error != nil {
		h.t.Fatal(c.answer.Error)
	}
	return c.answer.Refused
}

func TestAQueuedCallIsAnsweredAtOnceAndItsBatchGetsTheFullWait(t *testing.T) {
	withRig(t, func(r *rig) {
		h := r.connect()
		began := time.Now()
		for i := range 40 {
			h.rows(fmt.Sprint(i), numbers(i, 1), queued).wantQueued(1)
			<-time.After(100 * time.Millisecond)
		}
		flush := h.newCall(nil)
		h.Flush(flush.id)
		h.Close()
		if r.awaitDrain(); flush.took != 0 || len(r.server.Parts("t")) != 1 || time.Since(began) < 5*time.Second {
			t.Fatalf("the flush took %s, and %d parts came in %s", flush.took, len(r.server.Parts("t")), time.Since(began))
		}
		r.wantStored(numbers(0, 40))
		if <-time.After(time.Second); r.queueStats().Bytes != 0 {
			t.Fatalf("%+v", r.queueStats())
		}
	})
}

func TestTheQueueOutlastsOutagesRestartsAndTheKeyWindow(t *testing.T) {
	withRig(t, func(r *rig) {
		var up atomic.Bool
		var inserts atomic.Int64
		r.server.OnDescribe = func(context.Context, string) error {
			if !up.Load() {
				return fakeserver.ErrDown
			}
			return nil
		}
		r.server.OnInsert = func(_ context.Context, insert fakeserver.Insert) error {
			// The third insert leaves a call partly written.
			if inserts.Add(1) == 4 {
				up.Store(false)
			}
			if !up.Load() {
				return fakeserver.ErrDown
			}
			insert.Commit()
			return nil
		}
		h := r.connect()
		for i := range 50 {
			h.rows(fmt.Sprint(i), numbers(700*i, 700), queued).wantQueued(700)
		}
		if <-time.After(time.Minute); r.queueStats().Calls != 50 || r.queueStats().OldestMs < 60_000 {
			t.Fatalf("%+v", r.queueStats())
		}
		up.Store(true)
		<-time.After(2 * time.Hour)
		r.stop(time.Second)
		<-time.After(2 * time.Hour)
		r.start()
		if receipt := r.connect().rows("49", numbers(700*49, 700), queued).wantQueued(700); !receipt.Duplicate {
			t.Error("the key was forgotten")
		}
		up.Store(true)
		r.awaitDrain()
		r.wantStored(numbers(0, 35_000))
		if parts := len(r.server.Parts("t")); parts > 38 {
			t.Errorf("%d parts, where about a thousand rows fill one", parts)
		}
	})
}

func TestAnOpenAttemptAtQueuedRowsOutlastsRetryFor(t *testing.T) {
	withRig(t, func(r *rig) {
		up := time.Now().Add(30 * time.Minute)
		r.server.OnInsert = func(_ context.Context, insert fakeserver.Insert) error {
			if insert.Commit(); time.Now().Before(up) {
				return fakeserver.ErrLostReply
			}
			return nil
		}
		r.connect().rows("k", numbers(0, 5), queued).wantQueued(5)
		r.awaitDrain()
		r.wantStored(numbers(0, 5))
		if r.queueStats().MaybeDuplicatedTotal != 0 {
			t.Errorf("%+v", r.queueStats())
		}
	})
}

func TestOneThatIsGivenUpAfterAChangeOfSettingsIsCounted(t *testing.T) {
	withRig(t, func(r *rig) {
		var firstToken atomic.Value
		r.server.OnInsert = func(_ context.Context, insert fakeserver.Insert) error {
			if firstToken.CompareAndSwap(nil, insert.Token); firstToken.Load() == insert.Token {
				return fakeserver.ErrLostReply
			}
			insert.Commit()
			return nil
		}
		r.connect().rows("k", numbers(0, 5), queued).wantQueued(5)
		tenants := maps.Clone(r.settings.Tenants)
		moved := tenants[""]
		moved.ClickHouse.URL = "clickhouse://elsewhere"
		tenants[""] = moved
		r.Reconfigure(tenants, nil)
		r.awaitDrain()
		r.wantStored(numbers(0, 5))
		if r.queueStats().MaybeDuplicatedTotal != 1 {
			t.Errorf("%+v", r.queueStats())
		}
	})
}

func TestAQueuedKeyWritesOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		r.downFor(time.Minute)
		h := r.connect()
		first, twin := h.rows("k", numbers(0, 5), queued), h.rows("k", numbers(0, 5), queued)
		if first.wantQueued(5).Duplicate == twin.wantQueued(5).Duplicate {
			t.Fatal("one of the two is the duplicate")
		}
		h.rows("k", numbers(5, 5), queued).wantError(protocol.KeyReused, "")
		h.rows("k", numbers(5, 5)).wantError(protocol.KeyReused, "")
		h.rows("k", numbers(0, 5), timeout(time.Second)).wantError(protocol.UnknownOutcome, "")
		if stored := h.rows("k", numbers(0, 5), timeout(time.Hour)).wantRows(5); !stored.Duplicate || stored.Queued {
			t.Fatalf("%+v", stored)
		}
		if again := h.rows("k", numbers(0, 5), queued).wantRows(5); !again.Duplicate || again.Queued {
			t.Fatalf("%+v", again)
		}
		r.wantStored(numbers(0, 5))
	})
}

func TestAQueuedCallWaitsForAStoredOneWithItsKeyAndKeepsItsPlace(t *testing.T) {
	withRig(t, func(r *rig) {
		h := r.connect()
		r.server.OnInsert = func(_ context.Context, insert fakeserver.Insert) error {
			<-time.After(time.Second)
			insert.Commit()
			return nil
		}
		h.rows("k", numbers(0, 5))
		synctest.Wait()
		h.rows("k", numbers(0, 5), queued).wantQueued(5)
		h.rows("next", numbers(5, 5), queued).wantQueued(5)
		r.awaitDrain()
		r.wantStored(numbers(0, 10))
	})
}

func TestAFullQueueIsBusyAndDropsNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.downFor(10 * time.Minute)
		h := r.connect()
		taken := 0
		for ; ; taken += 500 {
			c := h.rows(fmt.Sprint(taken), numbers(taken, 500), queued)
			if <-c.done; c.answer.Error != nil {
				c.wantError(protocol.Busy, "max-spool-bytes")
				break
			}
		}
		r.awaitDrain()
		r.wantStored(numbers(0, taken))
	}, func(c *config.Config) { c.MaxSpoolBytes = 256 << 10 })
}

func TestARefusedCallIsKeptWithItsLaterPiecesUntilItIsResent(t *testing.T) {
	withRig(t, func(r *rig) {
		r.server.OnInsert = refuseBadRows(true)
		h := r.connect()
		h.rows("before", numbers(0, 1), queued).wantQueued(1)
		h.rows("single", []string{badRow}, queued).wantQueued(1)
		h.rows("between", numbers(1, 1), queued).wantQueued(1)
		h.rows("long", append(numbers(4, 1), badRow), queued, piece(0)).wantQueued(2)
		h.rows("long", numbers(5, 1), queued, piece(1)).wantQueued(1)
		h.rows("skipping", append(numbers(2, 1), badRow), queued, skipBadRows).wantQueued(2)
		h.rows("malformed", append(numbers(3, 1), "{"), queued, skipBadRows).wantQueued(1)
		h.rows("malformed too", []string{"{"}, queued).wantError(protocol.Rejected, "")
		r.awaitDrain()
		r.wantStored(numbers(0, 4))

		r.stop(time.Minute)
		<-time.After(2 * time.Hour)
		r.start()
		h = r.connect()
		ids := map[string]string{}
		for _, each := range h.refused(protocol.List) {
			ids[fmt.Sprint(each.Key, each.Piece)] = each.ID
		}
		if got := slices.Sorted(maps.Keys(ids)); fmt.Sprint(got) != "[long0 long1 single0 skipping0]" {
			t.Fatalf("%v are kept", got)
		}
		if !strings.Contains(r.log.String(), "level=ERROR msg=\"a queued call was refused") {
			t.Error("no refusal was logged")
		}
		r.server.OnInsert = nil
		h.refused(protocol.Discard, ids["single0"])
		h.refused(protocol.Resend, ids["long1"], ids["long0"])
		h.refused(protocol.Resend)
		r.awaitDrain()
		r.wantStored(slices.Concat(numbers(0, 5), []string{badRow}, numbers(5, 1), []string{badRow}))
		if stats := r.queueStats(); stats.Refused != 0 {
			t.Fatalf("%+v", stats)
		}
	})
}

func TestStoredCallsPassAQueueThatDrains(t *testing.T) {
	withRig(t, func(r *rig) {
		r.downFor(time.Hour)
		h := r.connect()
		for i := range 100 {
			h.rows(fmt.Sprint(i), numbers(0, 20_000), queued).wantQueued(20_000)
		}
		r.stop(time.Second)
		r.server.OnInsert = func(context.Context, fakeserver.Insert) error {
			<-time.After(10 * time.Millisecond)
			return nil
		}
		r.start()
		<-time.After(time.Second)
		c := r.connect().rows("stored", numbers(0, 1))
		if c.wantRows(1); c.took > time.Second || r.queueStats().Calls < 50 {
			t.Errorf("it took %s, and %+v is left", c.took, r.queueStats())
		}
	})
}

// One host queues calls, some with a row that is refused, while the server fails at random and the
// sidecar is restarted. The good calls must be stored once and in order, and the others kept.
func TestRandomFaultsLoseDoubleAndReorderNoQueuedCall(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.server.OnInsert = randomFaults(seed)
				random := rand.New(rand.NewPCG(seed, 0))
				h := r.connect()
				rows, bad := 0, int64(0)
				for i := range 40 {
					lines := numbers(rows, 1+random.IntN(1500))
					if random.IntN(10) == 0 {
						lines = []string{badRow}
						bad++
					} else {
						rows += len(lines)
					}
					h.rows(fmt.Sprint(i), lines, queued).wantQueued(len(lines))
					<-time.After(time.Duration(random.ExpFloat64() * float64(time.Second)))
					if random.IntN(15) == 0 {
						r.stop(time.Duration(random.IntN(3)) * time.Second)
						r.start()
						h = r.connect()
					}
				}
				r.awaitDrain()
				r.wantStored(numbers(0, rows))
				if stats := r.queueStats(); stats.Refused != bad {
					t.Errorf("%+v, want %d refused", stats, bad)
				}
			})
		})
	}
}

func TestCallsThatAreQueuedTogetherKeepTheirOwnBytes(t *testing.T) {
	withRig(t, func(r *rig) {
		r.server.OnDescribe = func(context.Context, string) error { return fakeserver.ErrDown }
		h := r.connect()
		var calls []*hostCall
		for i := range 2000 {
			calls = append(calls, h.rows(fmt.Sprint(i), numbers(10_000+5*i, 5), queued))
		}
		for _, c := range calls {
			c.wantQueued(5)
		}
		r.stop(0)
		r.server.OnDescribe = nil
		r.start()
		r.awaitDrain()
		if got := slices.Sorted(slices.Values(r.server.Lines("t"))); !slices.Equal(got, numbers(10_000, 10_000)) {
			t.Fatalf("%d rows are stored, and %d calls refused", len(got), r.queueStats().Refused)
		}
	})
}
