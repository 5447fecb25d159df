package batch

import "time"

const (
	// quiet is the pause after which a caller that was reacting to replies is taken to be waiting.
	quiet = 200 * time.Millisecond
	// reaction is how soon after a reply a call counts as caused by it. A host needs perReply more
	// for each of the replies that came together.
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
	lastCall, lastReply time.Time
	replies             int
	maxWait             time.Duration
	// waiting means that the calls since the last pause look like reactions.
	waiting bool
	// steady means that calls kept coming unanswered, so the next reply explains nothing.
	steady bool
	// sealedEarly counts the batches in a row that did not get the full wait.
	sealedEarly int
	// trust counts the slow reactions that will still pass as waiting, and earned is its last grant.
	trust, earned int
}

func (p *pace) sawCall(now time.Time) {
	sinceReply := now.Sub(p.lastReply)
	sinceCall := now.Sub(p.lastCall)
	p.lastCall = now
	switch {
	case min(sinceReply, sinceCall) >= p.maxWait:
		p.waiting = true
		p.steady = false
		p.sealedEarly = 0
	case sinceReply <= reaction+time.Duration(p.replies)*perReply:
		p.waiting = !p.steady
		if p.waiting && p.sealedEarly > probeTurn {
			p.sawWaiting()
		}
	case sinceCall >= quiet && sinceReply < sinceCall && p.trust > 0:
		p.waiting = true
		p.trust--
	case sinceCall >= quiet:
		p.waiting = false
		p.sealedEarly = 0
		if sinceCall < sinceReply {
			p.trust = 0
			p.earned = 0
		}
	}
}

// sawAccepted counts the pause from acceptance, which a caller may be awaiting.
func (p *pace) sawAccepted(now time.Time, maxWait time.Duration) {
	p.lastCall = now
	p.maxWait = maxWait
}

func (p *pace) sawReplies(now time.Time, replies int) {
	p.lastReply = now
	p.replies = replies
}

// sawWaiting lets a caller that has waited for its replies, or flushed, rest once before it goes on.
func (p *pace) sawWaiting() { p.trust = max(p.trust, 1) }

func (p *pace) sawFullWait(now time.Time, maxWait time.Duration) {
	silence := now.Sub(p.lastCall)
	p.steady = silence < maxWait/2
	if silence > maxWait*9/10 && p.trust == 0 {
		p.earned = min(max(2*p.earned, firstTrust), mostTrust)
		p.trust = p.earned
	}
}

// waitingAt is when the caller will be evidently waiting, or zero.
func (p *pace) waitingAt() time.Time {
	if !p.waiting {
		return time.Time{}
	}
	pause := quiet
	if p.sealedEarly%probeEvery == probeTurn {
		pause = probe
	}
	at := p.lastCall.Add(pause)
	// The last reply may still bring more calls.
	if reacted := p.lastReply.Add(reaction); reacted.After(at) {
		return reacted
	}
	return at
}
