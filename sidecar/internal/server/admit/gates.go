package admit

import "time"

const (
	// workingCredit bounds what a queue has reserved for calls that are not yet batched or answered.
	workingCredit = 4 << 20
	// replyCredit bounds the replies that a host has not read.
	replyCredit = 16 << 20
	// turnHeld is the longest that a call which waits for memory keeps smaller, younger ones behind it.
	turnHeld = time.Second
)

// gates are asked in this order, and the first that does not pass is the queue's reason. Whatever can
// open a gate must wake the queue; a ticket's move, and any release of memory, do that already.
var gates = []struct {
	reason Reason
	passes func(*Queue, *Ticket) bool
}{
	{Schema, hasSchema},
	{Workers, workersKeepUp},
	{UnreadReplies, hostReadsReplies},
	{TableCredit, tableHasCredit},
	{TenantShare, tenantHasShare},
	{Reserve, leavesReserves},
	{Memory, isItsTurn},
}

// check returns the oldest ticket without an obstacle of its own, and what holds that back.
func (q *Queue) check() (*Ticket, Reason) {
	reason := None
	for place := q.tickets.Front(); place != nil; place = place.Next() {
		ticket := place.Value.(*Ticket)
		// The budget can shrink while a call waits.
		ticket.Need = min(ticket.Need, q.controller.limits.Budget.Capacity())
		reason = ticket.Call.Obstacle()
		if reason == None {
			return ticket, q.firstClosedGate(ticket)
		}
	}
	return nil, reason
}

func (q *Queue) firstClosedGate(ticket *Ticket) Reason {
	if q.inserts() {
		q.backlog = q.options.Batcher.Backlog()
	}
	for _, gate := range gates {
		if !gate.passes(q, ticket) {
			return gate.reason
		}
	}
	return None
}

func hasSchema(q *Queue, _ *Ticket) bool {
	return q.options.HasSchema == nil || q.options.HasSchema()
}

func workersKeepUp(q *Queue, _ *Ticket) bool {
	return q.workingBytes < workingCredit || q.working <= q.controller.limits.Threads
}

func hostReadsReplies(q *Queue, _ *Ticket) bool {
	return q.inserts() || q.held < replyCredit
}

// tableHasCredit also counts what a stalled table's calls hold, of which one stuck row keeps the whole.
func tableHasCredit(q *Queue, _ *Ticket) bool {
	backlog := q.backlog
	if !backlog.Sending {
		return true
	}
	return backlog.Bytes < backlog.CreditBytes && (!backlog.Stalled || q.held < backlog.CreditBytes)
}

func tenantHasShare(q *Queue, _ *Ticket) bool {
	return !q.inserts() || q.options.Tenant.held < q.options.Tenant.ShareBytes
}

// leavesReserves keeps the end of the budget from the tables that have taken the rest, before anyone
// can know that they will stall.
func leavesReserves(q *Queue, ticket *Ticket) bool {
	return !q.inserts() || q.pastReserves(ticket.Need) <= 0
}

// pastReserves is how many bytes of inserts must be free before one that needs so many may start.
func (q *Queue) pastReserves(need int) int {
	c := q.controller
	past := c.insertBytes + need - q.insertLimit()
	// One call may reach past the limit, as the largest need the whole budget. Not so while much is stuck.
	if past > 0 && c.survey().stuckBytes < c.limits.Budget.Capacity()/16 {
		return past - need
	}
	return past
}

// insertLimit is how much of the budget all inserts may hold for this queue's to start. The last three
// eighths are kept: for tables that hold little, for tenants that hold little, and for decode and rows.
func (q *Queue) insertLimit() int {
	capacity := q.controller.limits.Budget.Capacity()
	switch {
	case !q.backlog.Stalled && q.options.Tenant.bytes < capacity/16:
		return capacity / 8 * 7
	case !q.backlog.Stalled && q.bytes < capacity/32:
		return capacity / 8 * 6
	default:
		return capacity / 8 * 5
	}
}

// isItsTurn keeps small calls from taking each byte that comes free while a large one waits.
func isItsTurn(q *Queue, _ *Ticket) bool {
	for _, earlier := range q.controller.starved {
		if earlier == q {
			break
		}
		if earlier.reason == Memory && earlier.hopeful && time.Since(earlier.starvedSince) < turnHeld {
			return false
		}
	}
	return true
}
