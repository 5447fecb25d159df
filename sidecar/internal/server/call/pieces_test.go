package call

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/testkit/fakeserver"
)

func TestAShortPieceDoesNotOvertakeALongOne(t *testing.T) {
	withRig(t, func(r *rig) {
		h := r.connect()
		long, short := h.rows("k", numbers(0, 60_000), piece(0)), h.rows("k", numbers(60_000, 1), piece(1))
		long.wantRows(60_000)
		short.wantRows(1)
		r.wantStored(numbers(0, 60_001))
	})
}

func TestNoPieceIsStoredAfterOneThatFailedUntilThatIsSentAgain(t *testing.T) {
	for name, bad := range map[string]string{"refused by the server": badRow, "refused by the sidecar": "{"} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.server.OnInsert = refuseBadRows(true)
				h := r.connect()
				bodies := [][]string{numbers(0, 5), append(numbers(5, 5), bad), numbers(10, 5), numbers(15, 5)}
				first, failing, third := h.rows("k", bodies[0], piece(0)), h.rows("k", bodies[1], piece(1)), h.rows("k", bodies[2], piece(2))
				first.wantRows(5)
				failing.wantError(protocol.Rejected, "")
				third.wantError(protocol.Rejected, "an earlier piece")
				h.rows("k", bodies[3], piece(3)).wantError(protocol.Rejected, "an earlier piece")
				h.rows("k", numbers(5, 6), piece(1)).wantError(protocol.KeyReused, "")

				var again []*hostCall
				for number, body := range bodies {
					again = append(again, h.rows("k", body, piece(number), skipBadRows))
				}
				for _, c := range again {
					c.wantRows(5)
				}
				r.wantStored(numbers(0, 20))
				if len(h.longRows.byName) != 0 {
					t.Error("the session still has the key")
				}
			})
		})
	}
}

func TestMendedRowsOfOnePieceMayKeepTheirKey(t *testing.T) {
	withRig(t, func(r *rig) {
		h := r.connect()
		for key, last := range map[string]bool{"marked": true, "unmarked": false} {
			mark := func(h *protocol.Header) { h.Last = last }
			h.rows(key, []string{"{"}, mark).wantError(protocol.Rejected, "")
			h.rows(key, numbers(0, 1), mark).wantRows(1)
		}
	})
}

func TestPiecesKeepTheirOrderOverAChangeOfSettings(t *testing.T) {
	withRig(t, func(r *rig) {
		var once sync.Once
		r.server.OnInsert = func(_ context.Context, insert fakeserver.Insert) error {
			slow := false
			if once.Do(func() { slow = true }); slow {
				<-time.After(10 * time.Second)
			}
			insert.Commit()
			return nil
		}
		h := r.connect()
		h.rows("k", numbers(0, 5), piece(0))
		synctest.Wait()
		tenants := maps.Clone(r.options.Config.Tenants)
		changed := tenants[""]
		changed.Batching.MaxWait = time.Millisecond
		tenants[""] = changed
		r.Reconfigure(tenants, nil)
		h.rows("k", numbers(5, 5), piece(1)).wantRows(5)
		r.wantStored(numbers(0, 10))
	})
}

// Writers send long rows, and repeat each call until it has its receipts, while the server fails at
// random. Whatever happens, each writer's good rows must be stored once and in order.
func TestRandomFaultsLoseDoubleAndReorderNothing(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.server.OnInsert = randomFaults(seed)
				var writers sync.WaitGroup
				for writer := range 6 {
					writers.Go(func() { writeUntilStored(r, writer, rand.New(rand.NewPCG(seed, uint64(writer)))) })
				}
				writers.Wait()
			})
		})
	}
}

func randomFaults(seed uint64) func(context.Context, fakeserver.Insert) error {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 99))
	return func(ctx context.Context, insert fakeserver.Insert) error {
		mu.Lock()
		fault, delay := random.IntN(8), time.Duration(random.ExpFloat64()*float64(500*time.Millisecond))
		mu.Unlock()
		<-time.After(delay)
		if fault < 2 {
			return fakeserver.ErrDown
		}
		err := refuseBadRows(fault%2 == 0)(ctx, insert)
		if err == nil && fault == 2 {
			return fakeserver.ErrLostReply
		}
		return err
	}
}

func writeUntilStored(r *rig, writer int, random *rand.Rand) {
	var bodies [][]string
	var good []string
	for range 1 + random.IntN(5) {
		var body []string
		for range 1 + random.IntN(1200) {
			good = append(good, fmt.Sprintf(`{"n":"writer%d-%d"}`, writer, len(good)))
			if body = append(body, good[len(good)-1]); random.IntN(1000) == 0 {
				body = append(body, badRow)
			}
		}
		bodies = append(bodies, body)
	}
	stored := func() []string {
		return slices.DeleteFunc(r.server.Lines("t"), func(line string) bool { return !strings.Contains(line, fmt.Sprint("writer", writer)) })
	}

	for tries, complete := 0, false; !complete; tries++ {
		if tries == 200 {
			r.t.Errorf("writer %d never got its receipts", writer)
			return
		}
		h := r.connect()
		options := []func(*protocol.Header){timeout(time.Duration(1+random.IntN(20)) * time.Second)}
		if random.IntN(4) > 0 {
			options = append(options, skipBadRows)
		}
		var calls []*hostCall
		for number, body := range bodies {
			calls = append(calls, h.rows(fmt.Sprint(writer), body, append(options, piece(number))...))
		}
		complete = true
		written := 0
		hangUp := time.After(time.Duration(random.IntN(40_000)) * time.Millisecond)
		for _, c := range calls {
			select {
			case <-c.done:
				if c.answer.Error != nil {
					complete = false
					written += c.answer.Error.Written
				} else {
					written += c.answer.Receipt.Rows
				}
				continue
			case <-hangUp:
			}
			complete = false
			break
		}
		h.Close()
		if got := stored(); len(got) < written || len(got) > len(good) || !slices.Equal(got, good[:len(got)]) || (complete && len(got) < len(good)) {
			r.t.Errorf("writer %d was told of %d rows, and %d of its %d are stored, or out of order", writer, written, len(got), len(good))
			return
		}
	}
}

func TestASecondCallWithTheKeyNeitherStopsNorFreesThePiecesOfTheFirst(t *testing.T) {
	withRig(t, func(r *rig) {
		h := r.connect()
		h.rows("k", numbers(0, 5), piece(0))
		synctest.Wait()
		cancelled := h.rows("k", numbers(0, 5), piece(0))
		synctest.Wait()
		h.Cancel(cancelled.id)
		h.rows("k", numbers(5, 5), piece(1)).wantRows(5)

		h.rows("k", []string{"{"}, piece(2)).wantError(protocol.Rejected, "")
		h.rows("k", numbers(0, 5), piece(0)).wantRows(5)
		h.rows("k", numbers(15, 5), piece(3)).wantError(protocol.Rejected, "an earlier piece")
		r.wantStored(numbers(0, 10))
	})
}

func TestAFailureDoesNotOutliveTheRepeatThatWaitedForIt(t *testing.T) {
	withRig(t, func(r *rig) {
		var firstToken atomic.Value
		r.server.OnInsert = func(_ context.Context, insert fakeserver.Insert) error {
			if firstToken.CompareAndSwap(nil, insert.Token); firstToken.Load() == insert.Token {
				return fakeserver.ErrLostReply
			}
			insert.Commit()
			return nil
		}
		h := r.connect()
		h.rows("k", numbers(0, 5), piece(0)).wantError(protocol.UnknownOutcome, "")
		<-h.rows("k", numbers(0, 5), piece(0), timeout(time.Hour)).done
		h.rows("k", numbers(5, 5), piece(1)).wantRows(5)
		r.wantStored(numbers(0, 10))
	})
}
