package send

import (
	"context"
	"errors"
	"time"

	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/write/batch"
)

const (
	// failoverDelay is how long a batch that may be written waits for the server that may have it.
	failoverDelay = 5 * time.Second
	// warnAfter is when an unanswered insert gets a line in the log.
	warnAfter = 5 * time.Second
)

// errOtherShards stops a repeat whose rows would reach other shards than before. One that knows the
// token would drop them.
var errOtherShards = errors.New("the table shards at random")

// attempt makes one try at a job's rows, and gathers the evidence. It decides nothing.
func (l *loop) attempt(ctx context.Context, j *job) *attempt {
	a := &attempt{address: l.addressFor(j)}
	if j.frozen == nil {
		a.err = l.freeze(j)
	}
	a.before = j.history
	if a.err == nil {
		a.table, a.err = l.schema(ctx)
	}
	if a.err == nil && isOpen(a.before) && a.table.RandomSharding {
		a.err = errOtherShards
	}
	if a.err == nil {
		a.err = l.insert(ctx, j, a)
	}
	// The server is asked afterwards, since one that is asked first could still crash before the repeat.
	if a.err == nil && a.needsCounters() {
		a.counters, a.err = l.sender.addresses.counters(ctx, a.address, a.table.Cluster)
		a.countedAt = time.Now()
	}
	return a
}

func (l *loop) freeze(j *job) (err error) {
	if j.began.IsZero() {
		j.began = time.Now()
	}
	j.frozen, err = l.sender.freeze(j.ranges)
	if err == nil {
		j.history = j.frozen.Attempt
	}
	return err
}

func (l *loop) schema(ctx context.Context) (*schema.Schema, error) {
	if l.sealed != nil {
		return l.sealed.Model.Schema(), nil
	}
	return l.sender.options.Server.Describe(ctx, l.table)
}

func (l *loop) addressFor(j *job) string {
	stillHoping := j.failedAt.IsZero() || time.Since(j.failedAt) < failoverDelay
	if isOpen(j.history) && stillHoping && l.sender.addresses.has(j.history.Address) {
		return j.history.Address
	}
	return l.sender.addresses.preferred()
}

// insert waits for a slot, notes the attempt in the spool, and sends the batch.
func (l *loop) insert(ctx context.Context, j *job, a *attempt) error {
	options := &l.sender.options
	// Until the rows are on their way, a call whose time runs out can have a definite answer.
	patience, cancel := context.WithTimeout(ctx, j.patience(options.RetryFor))
	defer cancel()
	slot, err := options.Slots.acquire(patience, a.address, options.Destination.URL+" "+l.table, options.MaxInserts)
	if err != nil {
		return err
	}
	defer slot.release()
	partsBefore, err := l.sender.addresses.partsBefore(patience, a.address, a.table.Cluster)
	if err != nil {
		return err
	}

	a.after = withAttempt(a.before, a.table, a.address, partsBefore, time.Now())
	if err := j.frozen.Note(a.after); err != nil {
		return err
	}
	frozen := j.frozen.Manifest.Frozen
	frozen.Token = a.after.Token
	frozen.IgnoreViewErrors = j.viewRefusal != nil
	frozen.CommitEachPart = a.table.CanCommitEachPart

	warning := time.AfterFunc(warnAfter, func() {
		l.warn("ClickHouse has not answered an insert", "address", a.address, "after", warnAfter.String())
	})
	defer warning.Stop()
	a.sent = true
	a.report, err = options.Server.Insert(ctx, a.address, &frozen)
	return err
}

// patience is how long a job may wait to be sent, before its late calls get their definite answer.
func (j *job) patience(longest time.Duration) time.Duration {
	if isOpen(j.history) {
		return longest
	}
	now := time.Now()
	if j.ranges.Has(func(call *batch.Call) bool { return !call.Deadline.After(now) }) {
		// Their callers have gone. The rows are written if that is possible soon.
		longest = batch.StallAfter
	}
	return untilNextDeadline(j.ranges, longest)
}

// untilNextDeadline is the time until the first of the calls that still wait will stop waiting.
func untilNextDeadline(ranges batch.Ranges, longest time.Duration) time.Duration {
	now := time.Now()
	for _, r := range ranges {
		if left := r.Call.Deadline.Sub(now); left > 0 {
			longest = min(longest, left)
		}
	}
	return longest
}
