package call

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/testkit/fakeserver"
)

func rebuilt(h *protocol.Header) { h.OnKeyReuse = protocol.ReuseIsDuplicate }

func last(h *protocol.Header) { h.Last = true }

// wantWhole wants the receipt of all of an earlier call.
func (c *hostCall) wantWhole(rows int, isQueued bool) {
	c.t.Helper()
	if receipt := c.wantRows(rows); !receipt.Duplicate || !c.answer.Whole || receipt.Queued != isQueued {
		c.t.Fatalf("call %d got %+v, whole: %v", c.id, receipt, c.answer.Whole)
	}
}

func (c *hostCall) wantReused(isStored bool, words string) {
	c.t.Helper()
	if err := c.wantError(protocol.KeyReused, words); err.EarlierStored != isStored {
		c.t.Fatalf("call %d got %+v", c.id, err)
	}
}

func (r *rig) restart() *host {
	r.stop(0)
	r.start()
	return r.connect()
}

func TestOtherBytesAreADuplicateOfACallThatIsStoredWhole(t *testing.T) {
	// A key of very many rows is kept in another form.
	for _, size := range []int{5, 20_000} {
		withRig(t, func(r *rig) {
			h := r.connect()
			h.rows("short", numbers(0, size)).wantRows(size)
			h.rows("long", numbers(size, 5), piece(0)).wantRows(5)
			h.rows("long", numbers(size+5, size), piece(1), last).wantRows(size)
			other := numbers(-9, 3)
			for range 2 {
				h.rows("short", other).wantReused(true, "that call is stored")
				h.rows("short", other, rebuilt).wantWhole(size, false)
				h.rows("short", other, rebuilt, piece(0)).wantWhole(size, false)
				h.rows("long", other).wantReused(true, "onKeyReuse")
				h.rows("long", other, rebuilt).wantWhole(size+5, false)
				h.rows("long", other, rebuilt, piece(1)).wantWhole(size+5, false)
				h.rows("long", other, rebuilt, queued).wantWhole(size+5, false)
				h = r.restart()
			}
			r.wantStored(numbers(0, 2*size+5))
		})
	}
}

func TestACallThatIsPartlyStoredHasNoDuplicate(t *testing.T) {
	for name, store := range map[string]func(*rig, *host){
		"its host died between two pieces": func(_ *rig, h *host) {
			h.rows("k", numbers(0, 5), piece(0)).wantRows(5)
		},
		"its last piece was refused": func(_ *rig, h *host) {
			h.rows("k", numbers(0, 5), piece(0)).wantRows(5)
			h.rows("k", []string{badRow}, piece(1), last).wantError(protocol.Rejected, "")
		},
		"its last piece was refused from the queue": func(r *rig, h *host) {
			h.rows("k", numbers(0, 5), piece(0), queued).wantQueued(5)
			h.rows("k", []string{badRow}, piece(1), last, queued).wantQueued(1)
			r.awaitDrain()
		},
		"only the first batches of its one piece landed": func(_ *rig, h *host) {
			if h.rows("k", append(numbers(0, 5000), badRow)).wantError(protocol.Rejected, "").Written == 0 {
				h.t.Fatal("no batch landed")
			}
		},
		"it went on after the bytes of a whole call, and failed": func(_ *rig, h *host) {
			h.rows("k", numbers(0, 5)).wantRows(5)
			h.rows("k", numbers(0, 5), piece(0)).wantRows(5)
			h.rows("k", numbers(5, 5), piece(1)).wantRows(5)
		},
		"its outcome is unknown": func(r *rig, h *host) {
			r.server.OnInsert = func(context.Context, fakeserver.Insert) error { return fakeserver.ErrLostReply }
			h.rows("k", numbers(0, 5)).wantError(protocol.UnknownOutcome, "")
			<-time.After(r.settings.RetryFor + time.Minute)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.server.OnInsert = refuseBadRows(true)
				h := r.connect()
				store(r, h)
				before := r.server.Lines("t")
				for range 2 {
					h.rows("k", numbers(-9, 3)).wantReused(false, "not known to be stored whole")
					h.rows("k", numbers(-9, 3), rebuilt).wantReused(false, "not known to be stored whole")
					h.rows("k", numbers(-9, 3), rebuilt, queued).wantReused(false, "not known to be stored whole")
					h = r.restart()
				}
				r.wantStored(before)
			})
		})
	}
}

func TestACallThatSkippedBadRowsIsWhole(t *testing.T) {
	withRig(t, func(r *rig) {
		h := r.connect()
		h.rows("k", append(numbers(0, 5), "{"), skipBadRows).wantRows(5)
		h.rows("k", numbers(-9, 3), rebuilt).wantWhole(5, false)
		r.restart().rows("k", numbers(-9, 3), rebuilt).wantWhole(5, false)
	})
}

func TestOtherBytesWaitForEveryPieceOfACallAtWork(t *testing.T) {
	withRig(t, func(r *rig) {
		h := r.connect()
		h.rows("k", numbers(0, 5), piece(0)).wantRows(5)
		r.downFor(10 * time.Second)
		h.rows("k", numbers(5, 5), piece(1), last)
		synctest.Wait()
		r.connect().rows("k", numbers(-9, 3)).wantReused(false, "not stored yet")
		r.connect().rows("k", numbers(-9, 3), rebuilt, timeout(time.Second)).wantError(protocol.UnknownOutcome, "")
		h.rows("k", numbers(-9, 3), rebuilt).wantWhole(10, false)
		r.wantStored(numbers(0, 10))
	})
}

func TestABatchThatLandsAfterARestartMakesItsCallWhole(t *testing.T) {
	withRig(t, func(r *rig) {
		r.server.OnInsert = func(context.Context, fakeserver.Insert) error { return fakeserver.ErrLostReply }
		r.connect().rows("k", numbers(0, 5), timeout(10*time.Second)).wantError(protocol.UnknownOutcome, "")
		r.stop(0)
		r.server.OnInsert = nil
		r.start()
		again := r.connect().rows("k", numbers(-9, 3), rebuilt)
		<-again.done
		if receipt := again.answer.Receipt; receipt == nil || !receipt.Duplicate || receipt.Rows != 5 {
			t.Fatalf("%+v, %+v", receipt, again.answer.Error)
		}
		r.wantStored(numbers(0, 5))
	})
}

func TestOtherBytesReplaceACallThatWroteNothing(t *testing.T) {
	for name, ack := range map[string]protocol.Ack{"stored": protocol.Stored, "queued": protocol.Queued} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.downFor(20 * time.Second)
				h, withAck := r.connect(), func(h *protocol.Header) { h.Ack = ack }
				for number := range 3 {
					h.rows("k", numbers(100*number+100, 5), piece(number), timeout(10*time.Second))
				}
				synctest.Wait()
				h.rows("k", numbers(0, 5), rebuilt, withAck, piece(0), timeout(time.Minute)).wantRows(5)
				h.rows("k", numbers(5, 5), rebuilt, withAck, piece(1), last).wantRows(5)
				r.awaitDrain()
				h.rows("k", numbers(-9, 3), rebuilt).wantWhole(10, false)
				r.wantStored(numbers(0, 10))
			})
		})
	}
}

func TestNoPieceOfAFailedCallFollowsTheBytesThatReplaceIt(t *testing.T) {
	withRig(t, func(r *rig) {
		r.server.OnInsert = refuseBadRows(true)
		h := r.connect()
		failing := h.rows("k", []string{badRow}, piece(0))
		synctest.Wait()
		// The body of this piece does not come until the first has been replaced.
		h.mu.Lock()
		h.silent = true
		h.mu.Unlock()
		late := h.rows("k", numbers(100, 60_000), piece(1), last)
		h.Flush(h.newCall(nil).id)
		failing.wantError(protocol.Rejected, "")
		replacing := h.rows("k", numbers(0, 5), rebuilt, piece(0))
		synctest.Wait()
		h.sendChunks(late)
		replacing.wantRows(5)
		late.wantError(protocol.Rejected, "an earlier piece")
		r.wantStored(numbers(0, 5))
	})
}

func TestOtherBytesAreADuplicateOfAQueuedCallOnlyAsFarAsTheirAckGoes(t *testing.T) {
	withRig(t, func(r *rig) {
		r.downFor(time.Minute)
		h := r.connect()
		h.rows("k", numbers(0, 5), piece(0), queued).wantQueued(5)
		// Those that wait for the call neither stop nor hold up its further pieces.
		h.rows("k", numbers(-9, 3), rebuilt, piece(0), queued, timeout(time.Second)).wantError(protocol.UnknownOutcome, "")
		waits := h.rows("k", numbers(-9, 3), rebuilt, piece(0), timeout(time.Second))
		h.rows("k", numbers(5, 5), piece(1), last, queued).wantQueued(5)
		waits.wantError(protocol.UnknownOutcome, "")
		h.rows("k", numbers(-9, 3), rebuilt, queued).wantWhole(10, true)
		h = r.restart()
		h.rows("k", numbers(-9, 3), rebuilt, queued).wantWhole(10, true)
		h.rows("k", numbers(-9, 3), queued).wantReused(false, "not stored yet")
		h.rows("k", numbers(-9, 3), rebuilt, timeout(time.Hour)).wantWhole(10, false)
		r.wantStored(numbers(0, 10))
	})
}

func TestAResentCallDoesNotCompleteAnotherThatHasTakenItsKey(t *testing.T) {
	for _, onKeyReuse := range []protocol.KeyReuse{"", protocol.ReuseIsDuplicate} {
		withRig(t, func(r *rig) {
			r.connect().rows("job", numbers(0, 1), piece(0)).wantRows(1)
			resent := func(h *protocol.Header) {
				h.ResentAfterMs = 1
				h.OnKeyReuse = onKeyReuse
				h.Last = h.Piece == 1
			}
			h := r.connect()
			first, second := h.rows("job", numbers(10, 1), piece(0), resent), h.rows("job", numbers(11, 1), piece(1), resent)
			first.wantError(protocol.KeyReused, "")
			second.wantError(protocol.UnknownOutcome, "taken its key")
			r.wantStored(numbers(0, 1))
		})
	}
}
