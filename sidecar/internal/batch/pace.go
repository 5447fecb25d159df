package batch

import "time"

const (
	// quiet is the pause after which a caller that was reacting to replies is taken to be waiting.
	quiet = 200 * time.Millisecond
	// reaction is how soon after a reply a handoff counts as caused by it. A host needs perReply
	// more for each of the replies that came together.
	reaction = 100 * time.Millisecond
	perReply = 20 * time.Microsecond
	// A caller whose own period is a little over quiet also sends right after each reply. Now and
	// then the pause is longer, and such a caller gives itself away by sending during it.
	probe                 = 330 * time.Millisecond
	probeEvery, probeTurn = 8, 2
	// A caller that sends nothing during a full wait is believed to wait for so many batches, however
	// long it takes to react. Each further proof doubles that.
	firstTrust, mostTrust = 8, 128
)

// A pace tells a caller that waits for its replies, to whom a longer wait adds no rows, from one that
// sends on its own clock, which should get the full wait and so few parts.
type pace struct {
	lastHandoff, lastReply time.Time
	replies                int
	// waiting means that the handoffs since the last pause look like reactions.
	waiting bool
	// steady means that handoffs kept coming unanswered, so the next reply explains nothing.
	steady  bool
	hurried int // batches that left early in a row
	// trust counts the slow reactions that will still pass as waiting, and earned is its last grant.
	trust, earned int
}

func (p *pace) handoff(now time.Time, maxWait time.Duration) {
	switch sinceReply, sinceHandoff := now.Sub(p.lastReply), now.Sub(p.lastHandoff); {
	case min(sinceReply, sinceHandoff) >= maxWait:
		p.waiting, p.steady, p.hurried = true, false, 0
	case sinceReply <= reaction+time.Duration(p.replies)*perReply:
		if p.waiting = !p.steady; p.waiting && p.hurried > probeTurn {
			p.sawWaiting()
		}
	case sinceHandoff >= quiet && sinceReply < sinceHandoff && p.trust > 0:
		p.waiting, p.trust = true, p.trust-1
	case sinceHandoff >= quiet:
		if p.waiting, p.hurried = false, 0; sinceHandoff < sinceReply {
			p.trust, p.earned = 0, 0
		}
	}
	p.lastHandoff = now
}

// sawWaiting lets a caller that has waited for its replies, or flushed, rest once before it goes on.
func (p *pace) sawWaiting() { p.trust = max(p.trust, 1) }

// timedOut notes that a batch has had its full wait.
func (p *pace) timedOut(now time.Time, maxWait time.Duration) {
	silence := now.Sub(p.lastHandoff)
	if p.steady = silence < maxWait/2; silence > maxWait*9/10 && p.trust == 0 {
		p.earned = min(max(2*p.earned, firstTrust), mostTrust)
		p.trust = p.earned
	}
}

// hurryAt is when the caller will be evidently waiting, or zero.
func (p *pace) hurryAt() time.Time {
	if !p.waiting {
		return time.Time{}
	}
	pause := quiet
	if p.hurried%probeEvery == probeTurn {
		pause = probe
	}
	if at := p.lastHandoff.Add(pause); at.After(p.lastReply.Add(reaction)) {
		return at
	}
	// The last reply may still bring more handoffs.
	return p.lastReply.Add(reaction)
}
