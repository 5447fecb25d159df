package admit

import (
	"testing"
	"testing/synctest"
	"time"

	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/write/batch"
)

const (
	mebibyte = 1 << 20
	capacity = 128 * mebibyte
)

type testBatcher struct {
	backlog  batch.Backlog
	relieved bool
}

func (b *testBatcher) Backlog() batch.Backlog { return b.backlog }
func (b *testBatcher) Relieve()               { b.relieved = true }

var (
	idle    = batch.Backlog{}
	sending = batch.Backlog{Sending: true, CreditBytes: 25 * mebibyte}
	stalled = batch.Backlog{Sending: true, Stalled: true, CreditBytes: 25 * mebibyte}
)

type testCall struct {
	Ticket
	obstacle Reason
	account  *memory.Account
}

func (c *testCall) Obstacle() Reason { return c.obstacle }

// A world is a controller, and a tenant without a limit of its own.
type world struct {
	*Controller
	tenant *Tenant
}

func newWorld() *world {
	limits := Limits{Budget: memory.NewBudget(capacity), Threads: 2, MaxWaitingBytes: mebibyte}
	return &world{New(limits), &Tenant{ShareBytes: capacity}}
}

func (w *world) replies() *Queue { return w.NewQueue(QueueOptions{}) }

// table returns a queue of inserts whose batched calls hold so many mebibytes.
func (w *world) table(tenant *Tenant, backlog batch.Backlog, held int) *Queue {
	q := w.NewQueue(QueueOptions{Tenant: tenant, Batcher: &testBatcher{backlog: backlog}})
	w.put(q, Holding, held)
	return q
}

// put adds a call that was admitted long ago.
func (w *world) put(q *Queue, phase Phase, mebibytes int) *testCall {
	c := newCall(q, mebibytes)
	c.account = w.limits.Budget.TryReserve(c.Need)
	c.Move(phase)
	return c
}

func newCall(q *Queue, mebibytes int) *testCall {
	c := &testCall{}
	c.Ticket = Ticket{Call: c, Queue: q, Overhead: 1024, Need: mebibytes * mebibyte, Held: mebibytes * mebibyte}
	return c
}

func (w *world) ask(q *Queue, mebibytes int) *testCall {
	c := newCall(q, mebibytes)
	c.Move(Queued)
	w.run()
	return c
}

func (w *world) run() {
	for ticket, account := w.Next(); ticket != nil; ticket, account = w.Next() {
		ticket.Call.(*testCall).account = account
		ticket.Move(Working)
	}
}

func (w *world) end(c *testCall) {
	if c.account != nil {
		c.account.Close()
	}
	c.Move(Out)
	w.run()
}

func (c *testCall) admitted() bool { return c.phase == Working }

func relieved(q *Queue) bool { return q.options.Batcher.(*testBatcher).relieved }

func TestEachGateSaysWhyItHoldsACallBack(t *testing.T) {
	stall := func(w *world, tables, each int) {
		for range tables {
			w.table(w.tenant, stalled, each)
		}
	}
	other := func() *Tenant { return &Tenant{ShareBytes: capacity} }
	for name, c := range map[string]struct {
		queue func(*world) *Queue
		need  int
		want  Reason
	}{
		"nothing is in the way": {func(w *world) *Queue { return w.table(w.tenant, idle, 0) }, 1, None},
		"no schema":             {func(w *world) *Queue { return w.NewQueue(QueueOptions{HasSchema: func() bool { return false }}) }, 1, Schema},
		"every thread is busy": {func(w *world) *Queue {
			q := w.replies()
			for range 3 {
				w.put(q, Working, 2)
			}
			return q
		}, 1, Workers},
		"paused calls take no thread": {func(w *world) *Queue {
			q := w.replies()
			for range 3 {
				w.put(q, Paused, 2)
			}
			return q
		}, 1, None},
		"unread replies": {func(w *world) *Queue { return w.put(w.replies(), Holding, 16).Queue }, 1, UnreadReplies},
		"a full backlog": {func(w *world) *Queue {
			return w.table(w.tenant, batch.Backlog{Sending: true, Bytes: 9, CreditBytes: 9}, 1)
		}, 1, TableCredit},
		"a table that sends may hold much": {func(w *world) *Queue { return w.table(w.tenant, sending, 40) }, 1, None},
		"a stalled one may not":            {func(w *world) *Queue { return w.table(w.tenant, stalled, 25) }, 1, TableCredit},
		"a tenant's share":                 {func(w *world) *Queue { return w.table(&Tenant{ShareBytes: 8 * mebibyte}, sending, 8) }, 1, TenantShare},

		"a heavy table leaves three eighths": {func(w *world) *Queue { stall(w, 7, 10); return w.table(w.tenant, sending, 10) }, 1, Reserve},
		"so does a light one that stalls":    {func(w *world) *Queue { stall(w, 8, 10); return w.table(w.tenant, stalled, 0) }, 1, Reserve},
		"a light table has the first":        {func(w *world) *Queue { stall(w, 8, 10); return w.table(w.tenant, idle, 0) }, 16, None},
		"and no more":                        {func(w *world) *Queue { stall(w, 8, 10); return w.table(w.tenant, idle, 0) }, 17, Reserve},
		"a light tenant has the second":      {func(w *world) *Queue { stall(w, 8, 12); return w.table(other(), idle, 0) }, 16, None},
		"and not the third":                  {func(w *world) *Queue { stall(w, 8, 12); return w.table(other(), idle, 0) }, 17, Reserve},
		"which is for decode":                {func(w *world) *Queue { stall(w, 8, 14); return w.replies() }, 16, None},
		"the largest call takes everything":  {func(w *world) *Queue { return w.table(w.tenant, idle, 0) }, 128, None},
		"the budget is spent":                {func(w *world) *Queue { stall(w, 8, 14); return w.replies() }, 17, Memory},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			q := c.queue(w)
			if call := w.ask(q, c.need); q.Reason() != c.want || call.admitted() != (c.want == None) {
				t.Errorf("admitted: %v, because %s; want %s", call.admitted(), q.Reason(), c.want)
			}
		})
	}
}

func TestACallWithAnObstacleOfItsOwnIsPassed(t *testing.T) {
	w := newWorld()
	q := w.replies()
	held := newCall(q, 1)
	held.obstacle = EarlierPiece
	held.Move(Queued)
	if next := w.ask(q, 1); held.admitted() || !next.admitted() || q.Reason() != EarlierPiece {
		t.Fatalf("admitted: %v and %v, and then %s", held.admitted(), next.admitted(), q.Reason())
	}
}

func TestALargeCallHoldsItsTurnForASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		holder := w.put(w.replies(), Working, 100)
		large, small := w.ask(w.replies(), 64), w.ask(w.replies(), 1)
		if large.admitted() || small.admitted() || !w.Starved() {
			t.Fatal("the large call was passed at once")
		}
		<-time.After(turnHeld)
		w.Retry()
		if w.run(); large.admitted() || !small.admitted() {
			t.Fatal("the small call still waits")
		}
		if w.end(holder); !large.admitted() || w.Starved() {
			t.Fatal("free memory did not reach the large call")
		}
	})
}

func TestACallThatStalledTablesLeaveNoChanceHoldsNoTurnAndBreaksUpNoBatch(t *testing.T) {
	w := newWorld()
	w.table(w.tenant, stalled, 70)
	filling := w.table(w.tenant, idle, 2)
	if large, small := w.ask(w.replies(), 64), w.ask(w.replies(), 1); large.admitted() || !small.admitted() || relieved(filling) {
		t.Fatalf("admitted: %v and %v; relieved: %v", large.admitted(), small.admitted(), relieved(filling))
	}
}

func TestOpenBatchesAreSealedWhenThatMakesRoom(t *testing.T) {
	w := newWorld()
	filling := w.table(w.tenant, idle, 70)
	waiting := w.ask(w.replies(), 64)
	if !relieved(filling) {
		t.Fatal("the open batch stays")
	}
	if w.end(waiting); w.Starved() || w.waitingBytes != 0 {
		t.Fatal("a call that gave up is still counted")
	}
}

func TestNoQueueFillsTheRoomToWait(t *testing.T) {
	w := newWorld()
	w.put(w.replies(), Holding, 128)
	fill := func() (calls int) {
		for q := w.replies(); q.HasRoomToWait(1024); calls++ {
			w.ask(q, 1)
		}
		return calls
	}
	if first, second := fill(), fill(); first != 768 || second != 192 {
		t.Fatalf("%d and then %d calls of a kibibyte wait in a mebibyte", first, second)
	}
}
