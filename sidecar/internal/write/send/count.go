package send

import (
	"context"
	"slices"
	"time"
)

// countTries is how often the servers of a cluster are asked, since a busy one can miss its turn.
const countTries = 2

// count gathers what the servers know about a repeat that has succeeded.
func (l *loop) count(ctx context.Context, a *attempt) error {
	if err := l.readCounters(ctx, a); err != nil || !a.needsParts() {
		return err
	}
	if !a.restarted() && !a.table.HasShards() && l.othersStayedUp(ctx, a) {
		a.hasParts = true
		return nil
	}
	var err error
	a.hasParts, err = l.sender.options.Server.AwaitParts(ctx, a.address, a.table.Sites)
	if err != nil {
		return err
	}
	// A part may have been given up meanwhile.
	return l.readCounters(ctx, a)
}

func (l *loop) readCounters(ctx context.Context, a *attempt) (err error) {
	for range countTries {
		a.counters, err = readCounters(ctx, l.sender.options.Server, a.address, a.table)
		a.countedAt = time.Now()
		replicas := a.counters.Replicas
		allAnswered := a.counters.Complete && !replicas.Absent && (replicas.Logs != 0 || !a.table.HasReplicated())
		if err != nil || allAnswered || !a.table.HasShards() {
			break
		}
	}
	return err
}

// othersStayedUp reports whether every other address has been running since the first attempt. Then whichever
// took the rows still has them, however far the others lag.
func (l *loop) othersStayedUp(ctx context.Context, a *attempt) bool {
	server := l.sender.options.Server
	wentDown := func(address string) bool {
		counters, err := server.Counters(ctx, address, nil)
		return err != nil || counters.Uptime <= time.Since(time.UnixMilli(a.after.Since))
	}
	others := slices.DeleteFunc(server.AddressesInTurn(), func(address string) bool { return address == a.address })
	return len(others) > 0 && !slices.ContainsFunc(others, wentDown)
}
