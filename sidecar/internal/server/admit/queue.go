package admit

import (
	"container/list"
	"time"

	"outrigger/sidecar/internal/write/batch"
)

// A Tenant is the part of the budget that one tenant's inserts have.
type Tenant struct {
	// ShareBytes bounds the memory of its batched calls.
	ShareBytes int

	held, bytes int
	// relievedAt is the time of the survey in which its open batches were last sealed.
	relievedAt time.Time
}

// A Batcher is where a queue's inserts go once they are worked on.
type Batcher interface {
	Backlog() batch.Backlog
	// Relieve sets about freeing the memory of its open batches.
	Relieve()
}

// QueueOptions say what a queue's calls depend on.
type QueueOptions struct {
	// HasSchema is nil for calls that need no table.
	HasSchema func() bool
	// Tenant and Batcher are nil for all but inserts.
	Tenant  *Tenant
	Batcher Batcher
}

// A Queue admits, in their order, the calls that share credit: the inserts into one table or signal
// of a tenant, or one connection's decode or rows calls.
type Queue struct {
	controller *Controller
	options    QueueOptions

	tickets     list.List // of *Ticket, in the phase Queued
	queuedBytes int
	// working counts the tickets in that phase. bytes is the memory of all admitted ones, of which
	// workingBytes and held are those of two phases.
	working                   int
	bytes, workingBytes, held int

	awake bool
	// reason and backlog are as of the last check.
	reason       Reason
	backlog      batch.Backlog
	starvedSince time.Time
	// hopeful means that stalled tables leave enough for the call that it starves for.
	hopeful bool
}

// NewQueue returns an empty queue.
func (c *Controller) NewQueue(options QueueOptions) *Queue {
	q := &Queue{controller: c, options: options}
	if q.inserts() {
		c.tables[q] = struct{}{}
	}
	return q
}

// Close forgets a queue that has no tickets left.
func (q *Queue) Close() { delete(q.controller.tables, q) }

func (q *Queue) inserts() bool { return q.options.Batcher != nil }

// Wake has the controller look at the queue again, after a change that it cannot see by itself.
func (q *Queue) Wake() {
	if !q.awake && (q.tickets.Len() > 0 || q.reason != None) {
		q.awake = true
		q.controller.awake = append(q.controller.awake, q)
	}
}

// Oldest returns the ticket at the front, or nil.
func (q *Queue) Oldest() *Ticket {
	if q.tickets.Len() == 0 {
		return nil
	}
	return q.tickets.Front().Value.(*Ticket)
}

// Reason says what held the queue back when it was last looked at.
func (q *Queue) Reason() Reason { return q.reason }

// HasRoomToWait reports whether a further call of this overhead may queue. No queue gets all that the
// others leave, so a stalled one cannot fill the room.
func (q *Queue) HasRoomToWait(overhead int) bool {
	if q.tickets.Len() == 0 {
		return true
	}
	c := q.controller
	room := c.limits.MaxWaitingBytes
	if c.waitingBytes > room/2 {
		// An empty budget lends as much again.
		room += min(room, c.limits.Budget.Capacity()-c.limits.Budget.Used())
	}
	leftByOthers := room - (c.waitingBytes - q.queuedBytes)
	return q.queuedBytes+overhead <= leftByOthers*3/4
}
