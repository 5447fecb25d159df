package call

import "time"

const (
	// leastPatience is the shortest silence that shows anything. A busy host makes shorter ones by itself.
	leastPatience = 100 * time.Millisecond
	// proofGaps times its longest gap is a silence that a host on its own clock hardly ever makes.
	proofGaps = 3
	// A silence between these two ends a round of a host that is known to wait.
	leastPause, longestPause = 2 * time.Millisecond, 50 * time.Millisecond
	// Each proof that a host waits is good for more times the silence that it took, up to the most. So
	// proofs cost such a host a twentieth of its time in the end.
	firstTerm, longestTerm = 5, 20
)

// A pace judges, from the gaps between one host's calls, when no more are coming until it has answers.
// Waiting longer would then gather no rows.
//
// A round is the calls between two answers. A host on its own clock never pauses for three times its longest
// gap, so it gets the full wait. One that does is waiting. For a term after that proof, its rounds end
// as soon as it has as many calls unanswered as it had then, or pauses briefly.
type pace struct {
	// unanswered counts its calls, and upstream those of them that are not yet batched.
	unanswered, upstream int
	// lastCall is when one last came, and lastEvent when one came, was batched or was answered.
	lastCall, lastEvent time.Time
	// judgedAt is when the last round's end was found.
	judgedAt time.Time
	// answered means that the next call begins a round, and judged that this round's end has been found.
	answered, judged bool

	// The gaps between rounds, those within one, and the unanswered calls, each at their most of late.
	between, within recent[time.Duration]
	peak            recent[int]

	// term is 0 without a proof. It runs until termEnds, unless the host has twice window calls unanswered.
	term     int
	termEnds time.Time
	window   int
	// justProved means that the gap to the next round has the proof's own silence in it.
	justProved bool
	// excused means that the last long gap was taken for a break in its work.
	excused bool
}

// recent is the largest value of this round and the last.
type recent[T time.Duration | int] struct{ this, last T }

func (r *recent[T]) note(value T) { r.this = max(r.this, value) }
func (r *recent[T]) most() T      { return max(r.this, r.last) }
func (r *recent[T]) nextRound()   { *r = recent[T]{last: r.this} }

func (p *pace) sawCall(now time.Time, maxWait time.Duration) {
	gap := now.Sub(p.lastCall)
	switch {
	case now.Sub(p.lastEvent) >= maxWait:
		// What it did before it was idle says nothing.
		*p = pace{unanswered: p.unanswered, upstream: p.upstream}
	case p.answered:
		p.beginRound(now, gap)
	default:
		p.within.note(gap)
	}
	p.unanswered++
	p.peak.note(p.unanswered)
	if p.unanswered > 2*p.window {
		p.term = 0
	}
	p.lastCall = now
	p.lastEvent = now
	p.judged = false
}

func (p *pace) beginRound(now time.Time, gap time.Duration) {
	if !p.judged && !p.inTerm(now) {
		p.term = 0 // it had the full wait, and did not pause
	}
	p.between.nextRound()
	p.within.nextRound()
	p.peak.nextRound()
	gap -= p.timeLostToInsert(now)
	isLong := gap > max(proofGaps*p.between.most(), leastPatience)
	switch {
	case p.justProved:
		p.between = recent[time.Duration]{}
	case isLong && p.term > 0 && !p.excused:
		// Workers that have run out of jobs for a while must not wait three times as long when they go on.
		p.excused = true
	default:
		p.between.note(gap)
		p.excused = p.excused && gap > leastPatience
	}
	p.justProved = false
	p.answered = false
}

// timeLostToInsert is how long a slow insert has kept a host that calls again right after its answer. That
// is no gap of the host's own, and must not make its next call wait three times as long.
func (p *pace) timeLostToInsert(now time.Time) time.Duration {
	insertTime := p.lastEvent.Sub(p.judgedAt)
	if p.judged && now.Sub(p.lastEvent) < insertTime {
		return insertTime
	}
	return 0
}

func (p *pace) sawAnswer(now time.Time) {
	p.unanswered--
	p.lastEvent = now
	p.answered = true
}

func (p *pace) inTerm(now time.Time) bool { return p.term > 0 && now.Before(p.termEnds) }

// waitingAt is when the host will be evidently waiting, if nothing happens until then. It is zero while
// it has no calls in a batch, or more on their way there.
func (p *pace) waitingAt(maxWait time.Duration) time.Time {
	if p.unanswered == 0 || p.upstream > 0 {
		return time.Time{}
	}
	return p.lastEvent.Add(p.patience(maxWait))
}

func (p *pace) patience(maxWait time.Duration) time.Duration {
	switch {
	case !p.inTerm(p.lastEvent):
		// The timer would end a longer silence before it had shown anything.
		return min(max(proofGaps*p.between.most(), proofGaps*p.within.most(), leastPatience), maxWait*9/10)
	case p.unanswered == p.window:
		return 0
	case p.term == firstTerm:
		// One proof can be the chance pause of a host on its own clock.
		return max(2*p.within.most(), leastPause)
	default:
		return min(max(2*p.within.most(), leastPause), longestPause)
	}
}

// sawSilence follows waitingAt. Without a gap between rounds to compare it with, the silence proves
// nothing: the host may send in bursts.
func (p *pace) sawSilence(now time.Time) {
	isProof := !p.judged && !p.inTerm(p.lastEvent) && p.between.most() > 0
	if !p.judged {
		p.judgedAt = now
	}
	p.judged = true
	if !isProof {
		return
	}
	if p.term == 0 {
		p.window = 0
	}
	p.window = max(p.window, p.peak.most())
	p.term = min(max(2*p.term, firstTerm), longestTerm)
	p.termEnds = now.Add(time.Duration(p.term) * now.Sub(p.lastEvent))
	p.justProved = true
}
