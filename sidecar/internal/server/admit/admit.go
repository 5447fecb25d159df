// Package admit decides when a call may start. Calls wait in queues, and the oldest of each must pass
// every gate in gates.go. The package does no I/O, starts no goroutine and has no lock: its user calls
// it under one, and asks Next after each change.
package admit

import (
	"slices"
	"time"

	"outrigger/sidecar/internal/memory"
)

// RetryEvery is how often Retry should be called while Starved holds.
const RetryEvery = 20 * time.Millisecond

// Limits are the sidecar's resources.
type Limits struct {
	Budget  *memory.Budget
	Threads int
	// MaxWaitingBytes bounds the memory of the calls that wait, without their bodies.
	MaxWaitingBytes int
}

// A Controller admits the calls of all queues.
type Controller struct {
	limits Limits
	// tables are the queues of inserts.
	tables map[*Queue]struct{}
	// awake are the queues to look at, since something that held them back may have changed.
	awake []*Queue
	// starved are the queues that wait for memory, the longest-waiting first.
	starved []*Queue
	// waitingBytes is the overhead of the calls that wait, and insertBytes the memory of admitted inserts.
	waitingBytes, insertBytes int
	lastSurvey                survey
}

// New returns a Controller without queues.
func New(limits Limits) *Controller {
	return &Controller{limits: limits, tables: map[*Queue]struct{}{}}
}

// Next returns a ticket whose call may start, with the memory that it asked for, or nil. The caller
// moves the ticket to Working, or ends its call, before it asks again.
func (c *Controller) Next() (*Ticket, *memory.Account) {
	for len(c.awake) > 0 {
		q := c.awake[0]
		ticket, reason := q.check()
		var account *memory.Account
		if ticket != nil && reason == None {
			account = c.limits.Budget.TryReserve(ticket.Need)
			if account == nil {
				reason = Memory
			}
		}
		c.setReason(q, ticket, reason)
		if account != nil {
			return ticket, account
		}
		q.awake = false
		c.awake = slices.Delete(c.awake, 0, 1)
	}
	return nil, nil
}

// setReason notes what holds a queue back, and keeps the list of starved ones.
func (c *Controller) setReason(q *Queue, head *Ticket, reason Reason) {
	previous := q.reason
	wasStarved := previous.wantsMemory()
	q.reason = reason
	switch {
	case reason.wantsMemory():
		if !wasStarved {
			q.starvedSince = time.Now()
			c.starved = append(c.starved, q)
		}
		c.relieve(q, head.Need)
	case wasStarved:
		c.starved = slices.DeleteFunc(c.starved, func(other *Queue) bool { return other == q })
	}
	if previous == Memory && reason != Memory {
		c.wakeStarved(q) // it may have held its turn against them
	}
}

// wakeStarved wakes those that a release of memory by this queue can help. Stalled tables can wait for
// the next Retry.
func (c *Controller) wakeStarved(by *Queue) {
	for _, q := range c.starved {
		helped := q.reason == Memory || (q.reason == Reserve && by.inserts()) || q.options.Tenant == by.options.Tenant
		if helped && !q.backlog.Stalled {
			q.Wake()
		}
	}
}

// Starved reports whether any queue waits for memory.
func (c *Controller) Starved() bool { return len(c.starved) > 0 }

// Retry wakes those queues, as time alone can change whose turn it is and which tables are stalled.
func (c *Controller) Retry() {
	for _, q := range c.starved {
		q.Wake()
	}
}
