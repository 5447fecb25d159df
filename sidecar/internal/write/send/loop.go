package send

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/metrics"
	"outrigger/sidecar/internal/write/batch"
	"outrigger/sidecar/internal/write/ledger"
	"outrigger/sidecar/internal/write/partsize"
)

// A job is rows that are to be one insert.
type job struct {
	// ranges is empty for a batch of an earlier sidecar, whose calls are gone.
	ranges batch.Ranges
	size   partsize.Size
	// divisions counts the refusals that these rows have been through.
	divisions int

	// frozen is nil until the first attempt, and history is the record of its attempts.
	frozen  *ledger.Batch
	history ledger.Attempt
	// began is the time of the first attempt. Until hopeEnds, an open one is repeated at its own server.
	began, hopeEnds time.Time
	// succeeded means that a repeat has, and that no attempt has stayed open since.
	succeeded bool
	// lacking are the addresses found to lack the table since the last pause. They are never all.
	lacking []string
	// view is set once a view has refused the rows themselves, which no retry can mend.
	view *viewRefusal
}

// A loop takes the rows of one sealed or recovered batch to their outcomes.
type loop struct {
	sender *Sender
	// sealed is nil for a recovered batch.
	sealed         *batch.Batch
	table, trigger string
	// jobs are done first to last, which keeps each call's rows in order.
	jobs    []*job
	backoff Backoff
}

func (l *loop) run(ctx context.Context) {
	for len(l.jobs) > 0 && ctx.Err() == nil {
		j := l.jobs[0]
		if !l.hasRows(j) {
			l.jobs = l.jobs[1:]
			continue
		}
		a := l.attempt(ctx, j)
		v := judge(a)
		l.remember(j, a)
		next := nextStep(v, a, j.view != nil && !j.view.isSearching())
		if ctx.Err() != nil && next != land {
			break
		}

		switch next {
		case land:
			if j.view.beginSearch(j.ranges, a.table) {
				j.succeeded = false
			} else {
				l.land(j, a, v)
			}
		case confirm:
			j.succeeded = true
		case moveOn:
			j.lacking = append(j.lacking, a.address)
			l.sender.options.Server.Avoid(a.address)
		case retry:
			l.retry(ctx, j, a, v)
		case retryWithoutViews:
			j.afterViewRefusal(a.err)
		case changeToken:
			l.changeToken(j, a)
		case divide:
			l.divide(ctx, j, a, v)
		case fail:
			l.fail(j, a.err, v)
		}
	}
	if len(l.jobs) > 0 && l.jobs[0].frozen != nil {
		l.checkLedger(l.jobs[0].frozen.Leave())
	}
}

// hasRows first takes out the rows that must stay unwritten, because rows before them have failed.
func (l *loop) hasRows(j *job) bool {
	if j.frozen != nil {
		return true
	}
	j.ranges = l.sealed.DropStopped(j.ranges)
	if len(j.ranges) > 0 && j.ranges.Count() != j.size.Rows {
		j.size = l.sealed.Model.SizeOf(j.ranges.Rows())
	}
	return len(j.ranges) > 0
}

// remember adds an attempt to the job's history, unless it surely wrote nothing.
func (l *loop) remember(j *job, a *attempt) {
	if a.mayHaveWritten() && !a.droppedAsRepeat() {
		j.history = a.after
		j.succeeded = j.succeeded && a.err == nil
	} else if a.sent {
		// Were this note lost, a restarted sidecar would only be more careful than it need be.
		_ = j.frozen.Note(j.history)
	}
	switch {
	case !isOpen(j.history):
	case a.err != nil && a.table != nil && a.table.IsReplicated() && !a.lostItsReply():
		j.hopeEnds = time.Now() // any replica can settle it
	case j.hopeEnds.IsZero():
		j.hopeEnds = time.Now().Add(failoverDelay)
	}
}

func (j *job) afterViewRefusal(err error) {
	if j.view.isSearching() {
		j.view.suspects = j.view.suspects[1:]
	} else {
		j.view = &viewRefusal{err: err}
	}
}

func (l *loop) land(j *job, a *attempt, v verdict) {
	l.jobs = l.jobs[1:]
	j.frozen.Land(v == maybeTwice)
	a.report = partsize.WithPartTypes(a.report, a.table, j.size)
	stored := metrics.Batch{
		Tenant: l.sender.options.Destination.Tenant, Table: l.table, Trigger: l.trigger,
		Rows: j.frozen.Manifest.Frozen.Rows, Bytes: a.report.Bytes, Duration: time.Since(j.began),
		CompactParts: a.report.CompactParts, WideParts: a.report.WideParts, MaybeDuplicated: v == maybeTwice,
	}
	if l.sealed != nil {
		l.sealed.Model.Learn(j.size, a.report)
		stored.Bytes = j.size.Bytes()
		stored.Fill = l.sealed.Model.Fill(j.size)
	}
	l.sender.options.Metrics.Batch(stored)
	if v == maybeTwice {
		l.warn("a batch may be stored twice", "rows", stored.Rows)
	}

	if j.view == nil {
		l.settle(j.ranges, batch.Outcome{Duplicate: j.frozen.Manifest.CallersToken && a.report.Duplicates > 0 && !isOpen(a.before)})
		return
	}
	refused, taken := j.view.sift(j.ranges)
	l.settle(taken, batch.Outcome{})
	l.settle(refused, batch.Outcome{Err: j.view.explain(a.table)})
}

// retry waits for the next attempt. The calls that cannot wait so long are answered first.
func (l *loop) retry(ctx context.Context, j *job, a *attempt, v verdict) {
	l.sender.options.Metrics.Retry(l.sender.options.Destination.Tenant, l.table)
	l.warn("an insert failed and will be retried", "error", a.err)
	if refusal, ok := errors.AsType[*clickhouse.Error](a.err); ok && refusal.Cause == clickhouse.Transient {
		l.sender.options.Server.Avoid(a.address)
		l.sender.baselines.doubt()
	}
	j.lacking = nil // they may have the table by the next attempt
	next := l.backoff.Next()
	// Queued rows would only be sent again, under a new token, and perhaps be doubled.
	persists := v == unknown && j.frozen.Manifest.Queued && l.sender.options.Current()
	if next.Sub(j.began) > l.sender.options.RetryFor && !persists {
		l.fail(j, a.err, v)
		return
	}

	cause := Explain(a.err, v == unknown)
	late, patient := j.ranges.Sift(func(call *batch.Call) bool {
		return call.Deadline.Before(next) || cause.Code == protocol.Misconfigured
	})
	if v == unknown {
		// The batch must stay whole, as only its token can settle it.
		for _, r := range late {
			r.Call.Caller.Overdue(cause)
		}
	} else if len(late) > 0 {
		l.drop(j, v)
		l.settle(late, batch.Outcome{Err: cause})
		l.replace(&job{ranges: patient, divisions: j.divisions})
		if len(patient) == 0 {
			return
		}
	}
	SleepUntil(ctx, next)
}

func (l *loop) changeToken(j *job, a *attempt) {
	if j.frozen.Manifest.CallersToken {
		l.fail(j, errTokenSpent, unknown)
		return
	}
	l.warn("ClickHouse may know a batch's token without holding its rows, so they go again under a new one", "address", a.address, "why", a.whyInDoubt())
	j.history = ledger.Attempt{Token: rand.Text(), Doubt: true}
	j.hopeEnds = time.Time{}
	j.succeeded = false
	j.view = nil
}

func (l *loop) divide(ctx context.Context, j *job, a *attempt, v verdict) {
	if l.sealed == nil {
		// A recovered batch has no rows to take apart, and a full disk may yet make room for its note.
		if errors.Is(a.err, ledger.ErrFull) {
			l.retry(ctx, j, a, v)
		} else {
			l.fail(j, a.err, v)
		}
		return
	}
	d, possible := plan(j, a)
	if !possible {
		l.retry(ctx, j, a, v)
		return
	}
	// After an open attempt the ledger marks these keys, so their receipts say maybeDuplicated.
	l.drop(j, v)
	l.replace(d.jobs...)
	refusal := Explain(a.err, false)
	if len(d.badRow) > 0 {
		l.reject(d.badRow, refusal)
	}
	if len(d.refused) > 0 {
		l.settle(d.refused, batch.Outcome{Err: refusal})
	}
}

// reject leaves one row out, or fails its call if that skips none.
func (l *loop) reject(badRow batch.Ranges, refusal *protocol.Error) {
	bad := badRow[0]
	whole := bad.Call.Reject(bad.Rows.Item(bad.Rows.From), refusal.Message)
	if whole != nil {
		whole.ClickHouseCode = refusal.ClickHouseCode
	}
	l.settle(badRow, batch.Outcome{Err: whole})
}

func (l *loop) fail(j *job, err error, v verdict) {
	l.jobs = l.jobs[1:]
	mayBeWritten := l.drop(j, v)
	outcome := batch.Outcome{Err: Explain(err, mayBeWritten)}
	if outcome.Err.Code == protocol.Misconfigured && l.sealed != nil {
		l.sealed.Model.SetStale(true)
		outcome.Stale = !mayBeWritten
	}
	l.settle(j.ranges, outcome)
}

// drop gives a job's frozen batch up, and reports whether its rows may be written all the same.
func (l *loop) drop(j *job, v verdict) (mayBeWritten bool) {
	if j.frozen == nil {
		return false
	}
	err := j.frozen.Drop(v == unknown)
	l.checkLedger(err)
	return v == unknown || err != nil
}

// replace puts other jobs in the place of the first, which is the one in hand. Those of a single sequence let the jobs of other
// sequences pass, so that a call which needs many divisions holds no neighbour up.
func (l *loop) replace(jobs ...*job) {
	ranges, rest := l.jobs[0].ranges, l.jobs[1:]
	at := 0
	if sequence := ranges[0].Call.Sequence; !ranges.Has(outside(sequence)) {
		for at < len(rest) && !rest[at].ranges.Has(inside(sequence)) {
			at++
		}
	}
	l.jobs = slices.Insert(rest, at, jobs...)
}

func (l *loop) settle(ranges batch.Ranges, outcome batch.Outcome) {
	if outcome.Err != nil {
		l.sender.options.Metrics.BatchFailed(l.sender.options.Destination.Tenant, l.table, outcome.Err.Code)
		l.warn("an insert failed", "code", outcome.Err.Code, "error", outcome.Err)
	}
	if l.sealed != nil {
		l.sealed.Settle(ranges, outcome)
	}
}

func (l *loop) checkLedger(err error) {
	if err != nil {
		l.sender.options.Log.Error("cannot update the state directory", "error", err)
	}
}

func (l *loop) warn(message string, details ...any) {
	options := &l.sender.options
	options.Log.Warn(message, append([]any{"tenant", options.Destination.Tenant, "table", l.table}, details...)...)
}
