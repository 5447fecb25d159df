package batch

import (
	"maps"
	"slices"
	"time"

	"outrigger/protocol"
)

// expiryStep is how early a call may expire, so that calls expire together.
const expiryStep = 50 * time.Millisecond

var errExpired = protocol.Errorf(protocol.Unavailable, "ClickHouse has not answered earlier requests for this table in time, so these rows were not sent")

// Settle gives some rows of the batch their outcome. After a failure, the rows behind them in their
// sequences stay unwritten.
func (s *Batch) Settle(ranges Ranges, outcome Outcome) {
	b := s.batcher
	b.mu.Lock()
	var settled []*Call
	for _, r := range ranges {
		settled = settle(settled, r, outcome)
		if outcome.Err != nil {
			r.Call.stop(outcome.Err)
		}
	}
	if outcome.Err != nil {
		settled = append(settled, b.dropStopped()...)
		b.review(time.Now())
	}
	b.mu.Unlock()
	notify(settled)
}

// DropStopped settles those of the ranges that follow a failure in their sequence, and returns the others.
func (s *Batch) DropStopped(ranges Ranges) Ranges {
	s.batcher.mu.Lock()
	stopped, live := ranges.Sift((*Call).stopped)
	settled := settleStopped(stopped)
	s.batcher.mu.Unlock()
	notify(settled)
	return live
}

// settle appends the range's call to settled if these were its last rows.
func settle(settled []*Call, r Range, outcome Outcome) []*Call {
	r.Call.note(outcome)
	r.Call.pending -= r.count()
	if r.Call.pending == 0 {
		return append(settled, r.Call)
	}
	return settled
}

func settleStopped(stopped Ranges) (settled []*Call) {
	for _, r := range stopped {
		settled = settle(settled, r, Outcome{Err: r.Call.whyStopped()})
	}
	return settled
}

func notify(settled []*Call) {
	for _, call := range settled {
		call.Caller.Settled()
	}
}

// expireIfDue fails the calls whose time is up while no sender has had any of their rows. Their answer
// is definite, and their memory is free. Any other call is seen to its end.
func (b *Batcher) expireIfDue(now time.Time) (settled []*Call) {
	if b.expireAt.IsZero() || now.Before(b.expireAt) {
		return nil
	}
	b.expireAt = time.Time{}
	check := func(ranges Ranges) {
		for _, r := range ranges {
			switch call := r.Call; {
			case call.taken > 0:
			case call.Deadline.Before(now.Add(expiryStep)):
				call.stop(errExpired)
			default:
				b.expireAt = earlier(b.expireAt, call.Deadline)
			}
		}
	}
	for _, open := range b.open {
		check(open.ranges)
	}
	for _, sealed := range b.waiting {
		check(sealed.Ranges)
	}
	for sequence := range b.deferring {
		check(sequence.deferred)
	}
	return b.dropStopped()
}

// dropStopped takes the rows of stopped calls out of all places but senders' hands, and settles them.
func (b *Batcher) dropStopped() (settled []*Call) {
	var dropped, unsealed Ranges
	for _, sequence := range slices.Collect(maps.Keys(b.deferring)) {
		if sequence.deferred.Has((*Call).stopped) {
			stopped, live := b.takeDeferred(sequence).Sift((*Call).stopped)
			dropped = append(dropped, stopped...)
			b.arrange(live)
		}
	}
	for key, open := range b.open {
		stopped, live := open.ranges.Sift((*Call).stopped)
		dropped = append(dropped, stopped...)
		if len(live) == 0 {
			delete(b.open, key)
		} else if len(stopped) > 0 {
			open.ranges = live
			open.gauge = open.table.Model.NewGauge(key.layout, live.Rows())
		}
	}
	for _, sealed := range b.waiting {
		stopped, live := sealed.Ranges.Sift((*Call).stopped)
		unsealed = append(unsealed, stopped...)
		sealed.Ranges = live
		if len(live) == 0 {
			b.sealedBytes -= sealed.weight
		} else if len(stopped) > 0 {
			sealed.Size = sealed.Model.SizeOf(live.Rows())
		}
	}
	b.waiting = slices.DeleteFunc(b.waiting, func(sealed *Batch) bool { return len(sealed.Ranges) == 0 })
	b.unseal(unsealed)
	return settleStopped(append(dropped, unsealed...))
}
