package call

import (
	"fmt"
	"slices"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/server/admit"
	"outrigger/sidecar/internal/write"
)

// A state is where a call is in its life.
type state uint8

const (
	// arrived has only just been read.
	arrived state = iota
	// waiting is in its queue, until the gates let it through.
	waiting
	// filling has the buffer for its body made, or a chunk read into it.
	filling
	// receiving waits for the next chunk.
	receiving
	// silent has waited so long for it that its host is asked for no other bodies.
	silent
	// working is with the workers.
	working
	// queuing is checked, and is being written to the queue.
	queuing
	// parked waits until an earlier call with its key has ended.
	parked
	// batched has its rows with the batcher and the senders.
	batched
	// binding has failed, and has that written under its key before it says so.
	binding
	// replying has its tape on the way to the host.
	replying
	ended
)

// A holding is something that a call has in some states, and gives back on leaving them.
type holding uint8

const (
	// holdsEarlyBody is a body that came with the call, in the waiting room.
	holdsEarlyBody holding = 1 << iota
	// holdsMemory is an account of the budget.
	holdsMemory
	// holdsKey is the claim on its key or, for a call on its way to the queue, the right to bring it there.
	holdsKey
	// holdsPlace is its place among the calls that its batcher expects.
	holdsPlace
)

// states says what each state is to admission, what it may hold, and what can follow it.
var states = [...]struct {
	name  string
	phase admit.Phase
	holds holding
	// interruptible means that no goroutine is using the call outside the lock, and that none of its
	// rows can be written. So it can fail at any moment.
	interruptible bool
	next          []state
}{
	arrived:   {"arrived", admit.Out, holdsEarlyBody, false, []state{waiting, ended}},
	waiting:   {"waiting", admit.Queued, holdsEarlyBody | holdsPlace, true, []state{filling, working, ended}},
	filling:   {"filling", admit.Working, holdsMemory | holdsPlace, false, []state{receiving, working, waiting, ended}},
	receiving: {"receiving", admit.Working, holdsMemory | holdsPlace, true, []state{filling, silent, ended}},
	silent:    {"silent", admit.Paused, holdsMemory | holdsPlace, true, []state{filling, ended}},
	working: {"working", admit.Working, holdsEarlyBody | holdsMemory | holdsKey | holdsPlace, false,
		[]state{waiting, queuing, parked, batched, replying, binding, ended}},
	queuing:  {"queuing", admit.Working, holdsEarlyBody | holdsMemory | holdsKey | holdsPlace, false, []state{parked, batched, ended}},
	parked:   {"parked", admit.Aside, 0, true, []state{waiting, ended}},
	batched:  {"batched", admit.Holding, holdsMemory | holdsKey, false, []state{waiting, binding, ended}},
	binding:  {"binding", admit.Aside, holdsKey, false, []state{ended}},
	replying: {"replying", admit.Holding, holdsMemory, false, []state{ended}},
	ended:    {"ended", admit.Out, 0, false, nil},
}

func (s state) String() string { return states[s].name }

func (s state) has(h holding) bool { return states[s].holds&h != 0 }

// A call is one decode, rows, insert or insertRows. The dispatcher's lock guards it, except that in
// the states filling, working and queuing its body and insertion belong to the goroutine that serves them.
type call struct {
	request request
	session *Session
	queue   *queue
	ticket  admit.Ticket
	state   state
	// timer belongs to the state, and ends with it.
	timer *time.Timer
	// interruption is why the call must fail as soon as it can.
	interruption *protocol.Error
	// unreadable means that this sidecar cannot get through its payload, for want of memory or by a panic.
	unreadable bool

	body body
	// tables are those that it was admitted with.
	tables *write.Tables
	insert insertion
}

// enter is the only place where a call's state changes. It gives back whatever the next state does
// not hold, and keeps admission, the batcher and the session in step.
func (c *call) enter(next state) {
	previous := c.state
	if !slices.Contains(states[previous].next, next) {
		panic(fmt.Sprintf("a call went from %s to %s", previous, next))
	}
	c.state = next
	c.stopTimer()

	// A call that starts over has used its body up, and has it sent again.
	if !next.has(holdsEarlyBody) || (previous == working && next == waiting) {
		c.body.dropEarly()
	}
	if !next.has(holdsMemory) {
		c.body.dropMemory()
	}
	if !next.has(holdsKey) {
		c.releaseKey()
	}
	if c.request.inserts() && next.has(holdsPlace) && !previous.has(holdsPlace) {
		c.queue.target.Batcher.Expect()
		c.watch((*watcher).onExpected)
	}
	if c.request.inserts() && previous.has(holdsPlace) && !next.has(holdsPlace) {
		c.queue.target.Batcher.Arrived()
		c.watch((*watcher).onArrived)
	}
	c.ticket.Move(states[next].phase)
	c.session.track(c, previous, next)
}

// after sets the state's timer.
func (c *call) after(wait time.Duration, event func()) {
	var timer *time.Timer
	timer = time.AfterFunc(wait, func() {
		c.session.dispatcher.lock()
		defer c.session.dispatcher.unlock()
		if c.timer == timer {
			event()
		}
	})
	c.timer = timer
}

func (c *call) stopTimer() {
	if c.timer != nil {
		c.timer.Stop()
		c.timer = nil
	}
}
