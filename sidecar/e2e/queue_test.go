package e2e

import (
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/protocol"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
)

var queuedRows = outrigger.RowsOptions{Ack: outrigger.Queued}

func (v verdict) wantQueued(t *testing.T) {
	t.Helper()
	if v.err != nil || !v.Queued || v.Duplicate || len(v.Rejected) > 0 {
		t.Fatalf("got %+v and error %v, want a plain queued receipt", v.Receipt, v.err)
	}
}

// wantQueue checks that so many calls are waiting, and that none was refused.
func (s *sidecar) wantQueue(calls int) {
	s.t.Helper()
	if queue := s.stats().Queue; queue.Calls != int64(calls) || queue.Refused != 0 {
		s.t.Fatalf("the queue is %+v, want %d calls", queue, calls)
	}
}

// awaitDrain waits for as long as the queue keeps shrinking.
func (s *sidecar) awaitDrain() {
	s.t.Helper()
	for left := s.stats().Queue.Calls; left > 0; left = s.stats().Queue.Calls {
		eventually(s.t, "the queue to shrink", func() bool { return s.stats().Queue.Calls < left })
	}
}

// An outage is a sidecar that has never reached its ClickHouse, and will once the proxy is resumed.
type outage struct {
	*sidecar
	db    *chtest.DB
	proxy *faultproxy.Proxy
}

func startOutage(t *testing.T, args ...string) outage {
	db := chtest.Shared(t)
	db.Exec(fillerTable)
	proxy := faultproxy.Start(t, db.HTTPAddr())
	proxy.Refuse()
	return outage{serve(t, proxy.URL(db.HTTPURL()), append([]string{"--max-wait", "50ms"}, args...)...), db, proxy}
}

// wantDrained ends the outage, and wants the table to get just the rows that count up from 0.
func (o outage) wantDrained(rows int) {
	o.t.Helper()
	o.proxy.Resume()
	o.awaitDrain()
	o.wantQueue(0)
	wantOnce(o.t, o.db, "numbers", "n", rows)
	wantOnce(o.t, o.db, "numbers WHERE n < (SELECT count() FROM numbers)", "n", rows)
}

const (
	smallSpool = "16MiB"
	// fillingRows of noise are 100 KB.
	fillingRows = 100
)

// fillQueue queues rows until a smallSpool has no room for them, by this setting, and returns how many it took.
func (s *sidecar) fillQueue(setting string) (rows int) {
	s.t.Helper()
	for ; rows < 200*fillingRows; rows += fillingRows {
		v := s.rows("numbers", noise(rows, fillingRows), queuedRows)
		if v.err != nil && rows > 0 {
			v.wantError(s.t, outrigger.Busy, setting)
			return rows
		}
		v.wantQueued(s.t)
	}
	s.t.Fatal("the queue took more than max-spool-bytes")
	return 0
}

func TestAFullQueueIsBusyAndDropsNothing(t *testing.T) {
	t.Parallel()
	o := startOutage(t, "--max-spool-bytes", smallSpool)
	rows := o.fillQueue("max-spool-bytes")
	o.wantQueue(rows / fillingRows)
	o.wantDrained(rows)

	eventually(t, "the queue to give its disk back", func() bool { return o.stats().Queue.Bytes == 0 })
	o.rows("numbers", noise(rows, fillingRows), queuedRows).wantQueued(t)
	o.wantDrained(rows + fillingRows)
}

func TestEachTenantHasAShareOfTheQueue(t *testing.T) {
	t.Parallel()
	healthy := chtest.Shared(t)
	healthy.Exec(fillerTable)
	o := startOutage(t, "--max-spool-bytes", smallSpool)
	o.process.Kill()
	o.start("--config", o.writeConfig("tenants:\n  healthy:\n    clickhouse: "+healthy.TCPURL()))
	rows := o.fillQueue("memory-share")

	const more = 10 * fillingRows
	o.rows("numbers", noise(0, more), outrigger.RowsOptions{Ack: outrigger.Queued, Tenant: "healthy"}).wantQueued(t)
	eventually(t, "the healthy tenant's rows", func() bool { return healthy.Count("numbers") == more })
	o.wantDrained(rows)
	wantOnce(t, healthy, "numbers", "n", more)
}

// Small bodies come with their calls, into buffers that the next calls use again.
func TestSmallCallsThatAreQueuedTogetherKeepTheirOwnBodies(t *testing.T) {
	t.Parallel()
	const calls = 2000
	o := startOutage(t)
	for _, v := range o.together(calls, func(i int) (*outrigger.Pending, error) {
		return o.InsertRows(t.Context(), "numbers", outrigger.Lines(numbers(i, 1)), queuedRows)
	}) {
		v.wantQueued(t)
	}
	o.restart()
	o.wantDrained(calls)
}

func TestASwitchedOffSidecarDrainsItsQueue(t *testing.T) {
	t.Parallel()
	o := startOutage(t)
	o.rows("numbers", numbers(0, 100), queuedRows).wantQueued(t)
	o.process.Kill()
	o.start("--threads", "0")
	o.rows("numbers", numbers(100, 1), outrigger.RowsOptions{Ack: outrigger.Queued, Key: "new"}).wantError(t, outrigger.Disabled)
	o.wantDrained(100)
}

func TestAStoredResendOfAQueuedKeyWaitsForTheRows(t *testing.T) {
	t.Parallel()
	o := startOutage(t)
	o.rows("numbers", numbers(0, 100), outrigger.RowsOptions{Key: "k", Ack: outrigger.Queued}).wantQueued(t)
	// The rows will land, so this may not say that nothing was taken.
	o.rows("numbers", numbers(0, 100), outrigger.RowsOptions{Key: "k", Timeout: time.Second}).wantError(t, outrigger.UnknownOutcome)

	hold := o.proxy.HoldInserts("numbers")
	resent := later(func() verdict {
		v := o.rows("numbers", numbers(0, 100), outrigger.RowsOptions{Key: "k", Timeout: 2 * time.Minute})
		if rows, err := o.db.Try("SELECT count() FROM numbers"); rows != "100\n" {
			t.Errorf("answered while the table has %q rows (%v)", rows, err)
		}
		return v
	})
	o.proxy.Resume()
	eventually(t, "the insert", func() bool { return hold.Caught() > 0 })
	hold.Release()
	if v := resent(); v.err != nil || !v.Duplicate || v.Queued || v.Rows != 100 {
		t.Fatalf("got %+v and error %v, want a duplicate's receipt for 100 stored rows", v.Receipt, v.err)
	}
	o.wantDrained(100)
}

func TestFlushAndCloseDoNotWaitForTheDrain(t *testing.T) {
	t.Parallel()
	o := startOutage(t)
	host := o.newClient()
	first := must(host.InsertRows(t.Context(), "numbers", outrigger.Lines(numbers(0, 1)), queuedRows))
	must(0, host.Flush(t.Context()))
	second := must(host.InsertRows(t.Context(), "numbers", outrigger.Lines(numbers(1, 1)), queuedRows))
	must(0, host.Close(t.Context()))
	await(first, nil).wantQueued(t)
	await(second, nil).wantQueued(t)

	// The client does not wait for the sidecar's answer to a flush, but another may.
	conn, _ := o.dial()
	row := numbers(2, 1)
	conn.wantResult(t, protocol.Header{Type: protocol.TypeInsertRows, ID: 1, Table: "numbers", Key: "k", Ack: protocol.Queued, Last: true}, row)
	conn.wantResult(t, protocol.Header{Type: protocol.TypeFlush, ID: 2}, nil)
	o.wantQueue(3)
	o.wantDrained(3)
}

func TestRetryForAbandonsNoQueuedCall(t *testing.T) {
	t.Parallel()
	o := startOutage(t, "--retry-for", "1s")
	o.db.Exec("CREATE TABLE more AS numbers")
	o.proxy.Resume()
	hold := o.proxy.HoldInserts("")
	o.rows("numbers", numbers(0, 100), queuedRows).wantQueued(t)
	eventually(t, "the queued insert", func() bool { return hold.Caught() == 1 })
	// A stored call whose insert began later tells when retry-for has passed.
	stored := later(func() verdict { return o.rows("more", numbers(0, 1), outrigger.RowsOptions{Timeout: time.Hour}) })
	eventually(t, "the stored insert", func() bool { return hold.Caught() == 2 })
	o.proxy.Refuse()
	hold.Release()
	if v := stored(); !outrigger.CodeOf(v.err).Retryable() {
		t.Fatalf("got %+v and error %v, want the stored call abandoned", v.Receipt, v.err)
	}
	o.wantQueue(1)
	o.wantDrained(100)
}

var leftThreeCalls = regexp.MustCompile(`"level":"ERROR".*queue.*"calls":3\b`)

func TestAShutdownDrainsTheQueueOrSaysWhatItLeaves(t *testing.T) {
	t.Parallel()
	o := startOutage(t, "--max-wait", "1h", "--grace", "3s")
	shutDown := func() (log string) {
		o.process.Signal(syscall.SIGTERM)
		_ = o.process.Wait() // a sidecar that hangs has no last line
		return o.process.Output()
	}
	queueThree := func(first int) {
		host := o.newClient()
		for n := range 3 {
			await(host.InsertRows(t.Context(), "numbers", outrigger.Lines(numbers(first+n, 1)), queuedRows)).wantQueued(t)
		}
		must(0, host.Close(t.Context()))
	}

	queueThree(0)
	if log := shutDown(); !leftThreeCalls.MatchString(log) {
		t.Fatalf("no error says that three calls are left:\n%s", log)
	}

	o.proxy.Resume()
	o.start("--grace", "1m")
	queueThree(3)
	if log := shutDown(); strings.Contains(log, `"level":"ERROR"`) {
		t.Fatalf("an error, though ClickHouse is there:\n%s", log)
	}
	wantOnce(t, o.db, "numbers", "n", 6)
}
