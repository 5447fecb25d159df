package call

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/testkit/fakeserver"
)

const insertTime = 12 * time.Millisecond

var callNumbers atomic.Int64

func (h *host) oneRow(options ...func(*protocol.Header)) *hostCall {
	return h.rows(fmt.Sprint(callNumbers.Add(1)), numbers(0, 1), options...)
}

// play runs the senders for so long against a server that takes insertTime, and counts its inserts.
func play(t *testing.T, duration time.Duration, senders ...func(h *host, running func() bool)) (inserts int) {
	t.Helper()
	withRig(t, func(r *rig) {
		var count atomic.Int64
		end := time.Now().Add(duration)
		running := func() bool { return time.Now().Before(end) }
		r.server.OnInsert = func(context.Context, fakeserver.Insert) error {
			if running() {
				count.Add(1)
			}
			<-time.After(insertTime)
			return nil
		}
		var hosts sync.WaitGroup
		for _, send := range senders {
			hosts.Go(func() { send(r.connect(), running) })
		}
		hosts.Wait()
		inserts = int(count.Load())
	})
	return inserts
}

// onItsOwnClock sends bursts of calls, and waits for no answer.
func onItsOwnClock(burst int, period func() time.Duration) func(*host, func() bool) {
	return func(h *host, running func() bool) {
		for ; running(); <-time.After(period()) {
			for range burst {
				h.oneRow()
			}
		}
	}
}

func every(period time.Duration) func() time.Duration { return func() time.Duration { return period } }

func TestAHostOnItsOwnClockGetsTheFullWait(t *testing.T) {
	for period := 20 * time.Millisecond; period <= 7*time.Second; period += period/9 + time.Millisecond {
		if inserts := play(t, time.Minute, onItsOwnClock(1, every(period))); inserts > 15 {
			t.Errorf("a call every %s makes %d inserts a minute", period, inserts)
		}
	}
	if inserts := play(t, time.Minute, onItsOwnClock(50, every(time.Second))); inserts > 15 {
		t.Errorf("a burst each second makes %d inserts a minute", inserts)
	}
}

func TestAHostWhoseCallsComeByChanceGetsMostOfIt(t *testing.T) {
	for _, mean := range []time.Duration{50 * time.Millisecond, 500 * time.Millisecond} {
		random := rand.New(rand.NewPCG(1, 2))
		period := func() time.Duration { return time.Duration(random.ExpFloat64() * float64(mean)) }
		inserts := play(t, 5*time.Minute, onItsOwnClock(1, period))
		if t.Logf("a call in %s on average: %d inserts a minute", mean, inserts/5); inserts > 5*20 {
			t.Error("too many")
		}
	}
}

func TestWorkersThatAwaitTheirCallsAreHardlySlowedDown(t *testing.T) {
	for name, c := range map[string]struct {
		workers, tables, mostCalls int
		longestJob, duration       time.Duration
		// share is the least part of the jobs that they would do if each took one insertTime of its own.
		share float64
		// batching is the least number of calls in an insert.
		batching float64
	}{
		"one":                      {1, 1, 1, time.Millisecond, 10 * time.Second, 0.85, 1},
		"ten":                      {10, 1, 1, time.Millisecond, 10 * time.Second, 0.8, 9},
		"a hundred":                {100, 1, 1, time.Millisecond, 3 * time.Second, 0.7, 90},
		"one with long jobs":       {1, 1, 1, 2 * time.Second, 5 * time.Minute, 0.6, 1},
		"ten with long jobs":       {10, 1, 1, 2 * time.Second, time.Minute, 0.6, 1.1},
		"ten over five tables":     {10, 5, 1, time.Millisecond, 10 * time.Second, 0.4, 1},
		"ten with jobs of 5 calls": {10, 1, 5, 100 * time.Millisecond, 20 * time.Second, 0.35, 3},
	} {
		for _, steady := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", beside a steady sender: ", steady), func(t *testing.T) {
				var jobs, calls atomic.Int64
				worker := func(h *host, running func() bool, random *rand.Rand) {
					for ; running(); jobs.Add(1) {
						<-time.After(1 + time.Duration(random.Int64N(int64(c.longestJob))))
						var awaited []*hostCall
						for range 1 + random.IntN(c.mostCalls) {
							awaited = append(awaited, h.oneRow(table([]string{"t", "u", "v", "w", "x"}[random.IntN(c.tables)])))
						}
						for _, each := range awaited {
							<-each.done
							calls.Add(1)
						}
					}
				}
				senders := []func(*host, func() bool){func(h *host, running func() bool) {
					var workers sync.WaitGroup
					for i := range c.workers {
						workers.Go(func() { worker(h, running, rand.New(rand.NewPCG(uint64(i), 0))) })
					}
					workers.Wait()
				}}
				if steady {
					senders = append(senders, onItsOwnClock(1, every(250*time.Millisecond)))
				}
				inserts := play(t, c.duration, senders...)
				share := float64(jobs.Load()) * float64(c.longestJob/2+insertTime) / float64(c.duration) / float64(c.workers)
				batching := float64(calls.Load()) / float64(inserts)
				if t.Logf("%.2f of the jobs, %.1f calls an insert", share, batching); share < c.share || batching < c.batching*0.97 {
					t.Fail()
				}
			})
		}
	}
}

func TestAWorkerIsNotHeldUpByASteadySenderToAnotherTableOnItsConnection(t *testing.T) {
	jobs := 0
	play(t, 10*time.Second, func(h *host, running func() bool) {
		var steady sync.WaitGroup
		steady.Go(func() { onItsOwnClock(1, every(50*time.Millisecond))(h, running) })
		for ; running(); jobs++ {
			<-h.oneRow(table("jobs")).done
		}
		steady.Wait()
	})
	if jobs < 600 {
		t.Fatalf("%d jobs", jobs)
	}
}

func TestASlowInsertDoesNotSlowTheNextCall(t *testing.T) {
	withRig(t, func(r *rig) {
		var inserts atomic.Int64
		r.server.OnInsert = func(context.Context, fakeserver.Insert) error {
			if inserts.Add(1) == 1 {
				<-time.After(1200 * time.Millisecond)
			}
			return nil
		}
		h := r.connect()
		h.oneRow().wantRows(1)
		next := h.oneRow()
		if next.wantRows(1); next.took > 4*leastPatience {
			t.Fatalf("it took %s", next.took)
		}
	})
}

func TestWorkersGoOnAtOnceAfterABreak(t *testing.T) {
	withRig(t, func(r *rig) {
		h := r.connect()
		for range 4 {
			began := time.Now()
			for range 20 {
				<-time.After(10 * time.Millisecond)
				h.oneRow().wantRows(1)
			}
			if took := time.Since(began); took > time.Second {
				t.Fatalf("20 jobs took %s", took)
			}
			<-time.After(2 * time.Second)
		}
	})
}

func TestAWorkerThatTurnsToItsOwnClockGetsTheFullWaitAgain(t *testing.T) {
	for _, period := range []time.Duration{150 * time.Millisecond, 500 * time.Millisecond, 3 * time.Second} {
		inserts := play(t, 2*time.Minute, func(h *host, running func() bool) {
			for range 5 {
				<-time.After(10 * time.Millisecond)
				<-h.oneRow().done
			}
			onItsOwnClock(1, every(period))(h, running)
		})
		if inserts > 45 {
			t.Errorf("a call every %s makes %d inserts in two minutes", period, inserts)
		}
	}
}
