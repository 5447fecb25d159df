package admit

import "container/list"

// A Phase is what a call counts as.
type Phase uint8

// The phases. From Working on, a call has memory of the budget.
const (
	// Out counts for nothing.
	Out Phase = iota
	// Queued waits for admission.
	Queued
	// Aside waits for something else, and will queue again.
	Aside
	// Working is admitted, and takes the queue's credit for work.
	Working
	// Paused is admitted, but cannot be worked on, and leaves that credit to others.
	Paused
	// Holding has its result in a batch, or on its way to the host.
	Holding
)

// A Call is what admission asks of a ticket's owner.
type Call interface {
	// Obstacle is SilentHost or EarlierPiece if the call cannot start for a reason of its own, and
	// otherwise None. The calls behind it may then pass.
	Obstacle() Reason
}

// A Ticket is a call as admission sees it.
type Ticket struct {
	Call  Call
	Queue *Queue
	// Overhead is its memory while it waits, Need what it reserves to start, and Held what it keeps once
	// its work is done. They are read when the ticket moves.
	Overhead, Need, Held int

	phase Phase
	// counted is the bytes that it counts for in its phase.
	counted int
	place   *list.Element
}

// Move changes the ticket's phase. One that has had its turn before queues at the front.
func (t *Ticket) Move(next Phase) {
	previous := t.phase
	if previous == next {
		return
	}
	q := t.Queue
	t.count(-1)
	t.phase = next
	switch next {
	case Queued, Aside:
		t.counted = t.Overhead
	case Working, Paused:
		t.counted = t.Need
	case Holding:
		t.counted = t.Held
	case Out:
	}
	t.count(+1)

	switch {
	case previous == Queued:
		q.tickets.Remove(t.place)
	case next == Queued && previous == Out:
		t.place = q.tickets.PushBack(t)
	case next == Queued:
		t.place = q.tickets.PushFront(t)
	}
	// The queues that have waited for memory come before this one.
	if previous >= Working {
		q.controller.wakeStarved(q)
	}
	q.Wake()
}

// Transfer puts a ticket that is queued at the back of another queue.
func (t *Ticket) Transfer(to *Queue) {
	t.Move(Out)
	t.Queue = to
	t.Move(Queued)
}

// count adds the ticket to the sums of its phase or, with a sign of -1, takes it out.
func (t *Ticket) count(sign int) {
	q, bytes := t.Queue, sign*t.counted
	switch t.phase {
	case Queued:
		q.queuedBytes += bytes
		q.controller.waitingBytes += bytes
	case Aside:
		q.controller.waitingBytes += bytes
	case Working:
		q.working += sign
		q.workingBytes += bytes
	case Holding:
		q.held += bytes
	case Out, Paused:
	}
	if t.phase < Working || !q.inserts() {
		return
	}
	q.bytes += bytes
	q.options.Tenant.bytes += bytes
	q.controller.insertBytes += bytes
	if t.phase == Holding {
		q.options.Tenant.held += bytes
	}
}
