package send

import (
	"context"
	"errors"
	"slices"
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
	a := &attempt{confirms: j.succeeded}
	a.address, a.othersLeft = l.addressFor(j)
	if j.frozen == nil {
		a.err = l.freeze(j)
	}
	a.before = j.history
	a.hasOldSettings = l.sealed == nil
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
		a.err = l.count(ctx, a)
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

// addressFor chooses a server, and reports whether there are others that may have the table.
func (l *loop) addressFor(j *job) (address string, othersLeft bool) {
	all := l.sender.options.Server.AddressesInTurn()
	untried := slices.DeleteFunc(all, func(address string) bool { return slices.Contains(j.lacking, address) })
	stillHoping := j.hopeEnds.IsZero() || time.Now().Before(j.hopeEnds)
	if isOpen(j.history) && stillHoping && slices.Contains(untried, j.history.Address) {
		return j.history.Address, len(untried) > 1
	}
	return untried[0], len(untried) > 1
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
	before, err := l.sender.baselines.before(patience, a.address, a.table)
	if err != nil {
		return err
	}
	frozen, err := l.bodyOf(j)
	if err != nil {
		return err
	}

	a.after = withAttempt(a.before, a.table, a.address, before, time.Now())
	if err := j.frozen.Note(a.after); err != nil {
		return err
	}
	frozen.Token = a.after.Token
	frozen.IsFirstSend = !isOpen(a.before)
	frozen.CommitEachPart = a.table.CanCommitEachPart

	warning := time.AfterFunc(warnAfter, func() {
		l.warn("ClickHouse has not answered an insert", "address", a.address, "after", warnAfter.String())
	})
	defer warning.Stop()
	a.sent = true
	a.report, err = options.Server.Insert(ctx, a.address, &frozen)
	return asSoleViews(err, a.table)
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
