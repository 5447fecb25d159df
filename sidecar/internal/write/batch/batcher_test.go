package batch

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/write/partsize"
)

const (
	maxWait = 5 * time.Second
	// 98 rows make a full batch.
	rowBytes, wideBytes = 100_000, 10_000_000
)

type testLayout struct{}

func (testLayout) Table() string                           { return "t" }
func (testLayout) Target([]rows.Range) rows.Target         { return rows.Target{Table: "t"} }
func (testLayout) NewSizer() rows.Sizer                    { return new(testSizer) }
func (testLayout) Exact() bool                             { return true }
func (testLayout) Encode(*rows.Writer, []rows.Range) error { return nil }

type testSizer int

func (s *testSizer) Bytes() int { return int(*s) * rowBytes }
func (s *testSizer) Add(r rows.Range, limit int) int {
	taken := min(r.To-r.From, limit/rowBytes-int(*s))
	*s += testSizer(taken)
	return taken
}

type testSegment struct{ rows, partition int }

func (s testSegment) Layout() rows.Layout { return testLayout{} }
func (s testSegment) Partition() int64    { return int64(s.partition) }
func (s testSegment) Rows() int           { return s.rows }
func (s testSegment) Item(row int) int    { return row }

// A testCall is a Caller with a name.
type testCall struct {
	*Call
	name    string
	settled chan struct{}
}

func (c *testCall) Overdue(*protocol.Error) {}
func (c *testCall) Settled()                { close(c.settled) }

func (c *testCall) code() protocol.Code {
	select {
	case <-c.settled:
	default:
		return "not settled"
	}
	if err := c.Outcome().Err; err != nil {
		return err.Code
	}
	return ""
}

// A rig is a batcher whose sealed batches stay with the test until it lands or fails them.
type rig struct {
	*Batcher
	t       *testing.T
	tables  map[string]*Table
	started chan *Batch
}

func withRig(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, started: make(chan *Batch, maxSending)}
		r.Batcher = New(func(sealed *Batch) { r.started <- sealed })
		r.tables = map[string]*Table{"t": {Model: partsize.NewModel(&schema.Schema{WideBytes: wideBytes}, wideBytes), MaxWait: maxWait}}
		test(r)
	})
}

func newCall(name string) *testCall {
	c := &testCall{name: name, settled: make(chan struct{})}
	c.Call = &Call{Caller: c, Deadline: time.Now().Add(30 * time.Second)}
	return c
}

// add brings a call with so many rows in each of its partitions.
func (r *rig) add(c *testCall, counts ...int) *testCall {
	var ranges Ranges
	for partition, count := range counts {
		ranges = c.appendRange(ranges, testSegment{count, partition}, 0, count)
	}
	r.Expect()
	defer r.Arrived()
	if err := r.Add(ranges, r.tables, false); err != nil {
		c.note(Outcome{Err: err})
		c.Settled()
	}
	return c
}

// next waits for a batch, and checks its trigger and its ranges, such as "size a0-98".
func (r *rig) next(want string) *Batch {
	r.t.Helper()
	sealed := <-r.started
	got := []string{string(sealed.Trigger)}
	for _, each := range sealed.Ranges {
		got = append(got, fmt.Sprintf("%s%d-%d", each.Call.Caller.(*testCall).name, each.Rows.From, each.Rows.To))
	}
	if strings.Join(got, " ") != want || sealed.Size.Rows != sealed.Ranges.Count() {
		r.t.Fatalf("got the batch %v, sized for %d rows; want %s", got, sealed.Size.Rows, want)
	}
	return sealed
}

func (r *rig) nothingFor(wait time.Duration) {
	r.t.Helper()
	select {
	case sealed := <-r.started:
		r.t.Fatalf("a batch of %d rows was sealed by %s", sealed.Ranges.Count(), sealed.Trigger)
	case <-time.After(wait):
	}
}

func finish(sealed *Batch) {
	sealed.Settle(sealed.Ranges, Outcome{})
	sealed.Finish()
}

func (r *rig) wantCodes(want string, calls ...*testCall) {
	r.t.Helper()
	var got []string
	for _, c := range calls {
		got = append(got, string(c.code()))
	}
	if strings.Join(got, ",") != want {
		r.t.Fatalf("got %q, want %q", got, want)
	}
}

func TestCallsShareABatchAndTheLastIsCutWhereItIsFull(t *testing.T) {
	withRig(t, func(r *rig) {
		a, b := r.add(newCall("a"), 60), r.add(newCall("b"), 60)
		finish(r.next("size a0-60 b0-38"))
		r.wantCodes(",not settled", a, b)
		finish(r.next("max_wait b38-60"))
		r.wantCodes(",", a, b)
	})
}

func TestLaterRowsOfACallWaitWhileOtherCallsGoOn(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(newCall("a"), 200)
		slow := r.next("size a0-98")
		r.add(newCall("b"), 99)
		r.next("size b0-98")
		r.nothingFor(10 * time.Second)
		finish(slow)
		finish(r.next("size a98-196"))
		r.next("max_wait a196-200")
	})
}

func TestRowsThatAreGivenBackStayInFront(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(newCall("a"), 50)
		r.add(newCall("b"), 60)
		sealed := r.next("size a0-50 b0-48")
		sealed.Shorten(40)
		r.Flush()
		r.next("flush b0-48 b48-60")
		finish(sealed)
		r.next("flush a40-50")
	})
}

func TestNoPieceIsSentAfterOneThatFailed(t *testing.T) {
	withRig(t, func(r *rig) {
		sequence := &Sequence{}
		piece := func(number, count int) *testCall {
			c := newCall(fmt.Sprint("p", number, ":"))
			c.Sequence, c.Piece = sequence, number
			return r.add(c, count)
		}
		first, second, third := piece(0, 50), piece(1, 100), piece(2, 10)
		other := r.add(newCall("other"), 5)
		sealed := r.next("size p0:0-50 p1:0-48")
		sealed.Settle(sealed.Ranges[:1], Outcome{})
		sealed.Settle(sealed.Ranges[1:], Outcome{Err: protocol.Errorf(protocol.UnknownOutcome, "lost")})
		sealed.Finish()
		r.wantCodes(",unknown_outcome,unavailable,unavailable,not settled", first, second, third, piece(3, 1), other)
		r.next("max_wait other0-5")
		if backlog := r.Backlog(); backlog.Bytes != 5*rowBytes {
			t.Fatalf("%+v", backlog)
		}
	})
}

func TestACallThatNoSenderHasTakenExpiresWithADefiniteAnswer(t *testing.T) {
	withRig(t, func(r *rig) {
		var hung []*testCall
		for range maxSending {
			c := newCall("hung")
			c.DedupToken = "its own batch"
			hung = append(hung, r.add(c, 1))
		}
		hasty, patient := newCall("hasty"), newCall("patient")
		hasty.Deadline = time.Now().Add(3 * time.Second)
		r.add(hasty, 1)
		r.add(patient, 1)
		<-hasty.settled
		if late := time.Since(hasty.Deadline); late != 0 {
			t.Errorf("answered %s after its deadline", late)
		}
		r.wantCodes("unavailable,not settled,not settled", hasty, patient, hung[0])
		for range maxSending {
			finish(r.next("dedup_token hung0-1"))
		}
		r.next("max_wait patient0-1")
	})
}

func TestACallOfManyPartitionsTakesTurnsWithOthers(t *testing.T) {
	withRig(t, func(r *rig) {
		wide := r.add(newCall("wide"), slices.Repeat([]int{1}, 1000)...)
		r.Flush()
		finish(<-r.started)
		narrow := newCall("narrow")
		narrow.DedupToken = "its own batch"
		r.add(narrow, 1)
		batches := 0
		for ; narrow.code() != ""; batches++ {
			finish(<-r.started)
		}
		if batches > maxSending+2 {
			t.Errorf("the narrow call waited for %d batches", batches)
		}
		for wide.code() != "" {
			finish(<-r.started)
		}
		if backlog := r.Backlog(); backlog.Sending || backlog.Bytes != 0 {
			t.Errorf("%+v", backlog)
		}
	})
}

func TestAFlushWaitsForTheCallsOnTheirWay(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(newCall("a"), 1)
		r.Expect()
		r.Flush()
		r.nothingFor(time.Second)
		r.Arrived()
		r.next("flush a0-1")
	})
}

func TestRelievingSealsNothingWhileMemoryIsAboutToBeFree(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(newCall("a"), 1)
		r.Relieve()
		first := r.next("memory a0-1")
		r.add(newCall("b"), 1)
		r.Relieve()
		r.nothingFor(StallAfter + time.Millisecond)
		if !r.Backlog().Stalled {
			t.Error("the table has not stalled")
		}
		finish(first)
	})
}

func TestHurrySealsOnlyAHostsOwnBatchesAndNotWhileItHasOthersOut(t *testing.T) {
	withRig(t, func(r *rig) {
		of := func(host string) *testCall {
			c := newCall(host)
			c.Host = host
			return c
		}
		r.add(of("other"), 0, 1)
		r.add(of("a"), 1)
		r.Hurry("a")
		first := r.next("caller_waiting a0-1")
		if r.add(of("a"), 2); r.Hurry("a") {
			t.Fatal("hurried beside a batch that is out")
		}
		finish(first)
		r.Hurry("a")
		r.next("caller_waiting a0-2")
		r.nothingFor(time.Second)
	})
}

func TestAnUrgentCallLeavesSoonUnlessBatchesAreFillingFast(t *testing.T) {
	withRig(t, func(r *rig) {
		urgent := func(count int) {
			c := newCall("u")
			c.Urgent = true
			r.add(c, count)
		}
		began := time.Now()
		urgent(5)
		if finish(r.next("caller_waiting u0-5")); time.Since(began) != urgentWait {
			t.Fatalf("it left after %s", time.Since(began))
		}
		for range 3 {
			urgent(30)
			r.nothingFor(100 * time.Millisecond)
		}
		urgent(30)
		r.next("size u0-30 u0-30 u0-30 u0-8")
	})
}

func TestASecondPartitionGetsItsTurnAmongEndlessSingleBatches(t *testing.T) {
	withRig(t, func(r *rig) {
		single := func() {
			r.add(newCall("single"), 1)
			r.Flush()
		}
		for range 12 {
			single()
		}
		wide := r.add(newCall("wide"), 1, 1)
		r.Flush()
		for batches := 0; wide.code() != ""; batches++ {
			if batches == 40 {
				t.Fatal("the second partition still waits")
			}
			finish(<-r.started)
			single()
		}
	})
}

func TestAFlushPutsTheRestOfACutCallWithTheOtherRows(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(newCall("a"), 100)
		full := r.next("size a0-98")
		r.add(newCall("b"), 1)
		r.Flush()
		r.nothingFor(time.Second)
		finish(full)
		r.next("flush b0-1 a98-100")
	})
}
