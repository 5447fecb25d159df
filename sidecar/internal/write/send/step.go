package send

import (
	"errors"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/write/ledger"
)

// A step is what the loop does after a verdict.
type step int

const (
	// land records the rows as written, and settles them.
	land step = iota
	// retry sends the same bytes under the same token, after a pause.
	retry
	// confirm sends them once more at once, since a replica can answer a repeat before it knows the outcome.
	confirm
	// moveOn tries an address that may have the table.
	moveOn
	// retryWithoutViews makes sure that the table itself has the rows that one of its views refuses, and
	// then looks for the calls that the view takes.
	retryWithoutViews
	// changeToken prefers a second copy to a loss.
	changeToken
	// divide makes smaller batches, to find a refused row or to get under a limit.
	divide
	// fail gives the rows up.
	fail
)

// nextStep chooses by the verdict, and by the kind of failure.
func nextStep(v verdict, a *attempt, viewsIgnored bool) step {
	if v == written || v == maybeTwice {
		return land
	}
	if a.err == nil && a.needsConfirming() {
		return confirm
	}
	if a.err == nil || errors.Is(a.err, errOtherShards) {
		return changeToken
	}
	if a.othersLeft && clickhouse.IsMissingTable(a.err) {
		return moveOn
	}
	if refusal, ok := errors.AsType[*clickhouse.Error](a.err); ok {
		return afterRefusal(v, a, refusal, viewsIgnored)
	}
	switch {
	case v == unknown || errors.Is(a.err, errNoSlot):
		return retry
	case errors.Is(a.err, ledger.ErrFull):
		return divide
	default:
		return fail
	}
}

func afterRefusal(v verdict, a *attempt, refusal *clickhouse.Error, viewsIgnored bool) step {
	inView := refusal.Class == clickhouse.ViewFailed
	switch {
	case inView && !deduplicates(a.table):
		// The table has most likely committed the rows, and each retry would add another copy.
		return fail
	case refusal.Cause == clickhouse.Transient:
		return retry
	case refusal.Cause == clickhouse.Setup && a.hasOldSettings && clickhouse.MayBlameSettings(refusal.Code):
		return fail
	case refusal.Cause == clickhouse.Setup && v == unknown:
		// Only this token can settle an open attempt, so the batch waits for the fault to be mended.
		return retry
	case refusal.Cause == clickhouse.Setup || (inView && viewsIgnored):
		return fail
	case inView:
		return retryWithoutViews
	default:
		return divide
	}
}
