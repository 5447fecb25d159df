package batch

import (
	"testing"
	"time"
)

const (
	maxWait    = 5 * time.Second
	insertTime = 10 * time.Millisecond
)

// simulate plays a minute of one caller on a virtual clock. A paced caller sends every period; any
// other sends one handoff, a period after its last reply.
func simulate(paced bool, period time.Duration) (inserts int, slowest time.Duration) {
	start := time.Unix(1e9, 0)
	var p pace
	var opened, replyAt time.Time
	for now, sendAt := start, start; now.Sub(start) < time.Minute; now = now.Add(time.Millisecond) {
		if now.Equal(replyAt) {
			if p.lastReply, replyAt = now, (time.Time{}); !paced {
				sendAt = now.Add(period)
			}
		}
		if now.Equal(sendAt) {
			if p.handoff(now, maxWait); opened.IsZero() {
				opened = now
			}
			if paced {
				sendAt = now.Add(period)
			}
		}
		if opened.IsZero() || !replyAt.IsZero() {
			continue
		}
		if at := p.hurryAt(); !at.IsZero() && !now.Before(at) {
			p.hurried++
		} else if now.Sub(opened) >= maxWait {
			p.timedOut(now, maxWait)
		} else {
			continue
		}
		replyAt = now.Add(insertTime)
		inserts, slowest, opened = inserts+1, max(slowest, replyAt.Sub(opened)), time.Time{}
	}
	return inserts, slowest
}

func TestACallerOnItsOwnClockGetsTheFullWait(t *testing.T) {
	for period := 10 * time.Millisecond; period <= 7*time.Second; period += 15 * time.Millisecond {
		if inserts, _ := simulate(true, period); inserts > 15 {
			t.Errorf("a handoff every %s makes %d inserts a minute", period, inserts)
		}
	}
}

func TestACallerThatAwaitsIsAnsweredSoon(t *testing.T) {
	for _, think := range []time.Duration{0, 5 * time.Millisecond, 90 * time.Millisecond} {
		if inserts, slowest := simulate(false, think); inserts > 5*60 || slowest > 500*time.Millisecond {
			t.Errorf("thinking for %s: %d inserts a minute, slowest reply %s", think, inserts, slowest)
		}
	}
}

func TestACallerThatAwaitsAndThinksSeldomSitsOutTheTimer(t *testing.T) {
	// With the full wait each time, it would make 11 calls.
	if inserts, _ := simulate(false, 300*time.Millisecond); inserts < 60 {
		t.Errorf("%d calls in a minute", inserts)
	}
}
