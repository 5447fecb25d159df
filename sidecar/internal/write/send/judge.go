package send

import (
	"errors"
	"time"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/write/ledger"
)

// A verdict is what is known of a frozen batch's rows after an attempt, earlier attempts included.
type verdict int

const (
	// notWritten is certain: the table has none of the rows, and never will from these attempts.
	notWritten verdict = iota
	// unknown means that the table may have the rows, or some of them.
	unknown
	// written means that the table has each row once.
	written
	// maybeTwice means that it has each row, and may have a second copy.
	maybeTwice
)

// An attempt is all the evidence of one try at a frozen batch.
type attempt struct {
	// before is the record of the earlier attempts, and after the same with this one, if it was sent.
	before, after ledger.Attempt
	address       string
	// table is nil if the attempt failed before it was known.
	table *schema.Schema
	// sent means that the insert was begun. Then it has either a report or err.
	sent   bool
	report clickhouse.Report
	// err ended the attempt: before the insert, in it, or in asking for counters.
	err error
	// counters are read after a repeat that needs them, at countedAt.
	counters  clickhouse.Counters
	countedAt time.Time
}

// isOpen reports whether an attempt under the record's token may have been written.
func isOpen(record ledger.Attempt) bool { return record.Since != 0 }

// deduplicates reports whether the table and its views drop a repeat of a batch.
func deduplicates(table *schema.Schema) bool { return table.DedupWindow > 0 && !table.RandomSharding }

// withAttempt returns the record as it must stand while an insert to this address is under way.
func withAttempt(record ledger.Attempt, table *schema.Schema, address string, partsBefore int64, now time.Time) ledger.Attempt {
	if !isOpen(record) {
		record.Since = now.UnixMilli()
		record.PartsWritten = partsBefore
	} else if !deduplicates(table) || (address != record.Address && !table.Replicated) {
		record.Doubt = true
	}
	record.Address = address
	record.Sends++
	return record
}

// judge is the one place that says what became of a batch. A lost reply is unknown here, and its
// repeat goes to judgeRepeat.
func judge(a *attempt) verdict {
	switch {
	case a.err != nil && (a.mayHaveWritten() || isOpen(a.before) || a.before.Doubt):
		return unknown
	case a.err != nil:
		return notWritten
	case isOpen(a.before):
		return judgeRepeat(a)
	case a.after.Doubt:
		return maybeTwice
	default:
		return written
	}
}

// judgeRepeat judges an insert that succeeded under the token of an open one.
func judgeRepeat(a *attempt) verdict {
	// After two open sends, the copy that the server knows could be the second.
	dropped := a.reportIsWhole() && a.after.Sends == 2 && a.report.Deduplicated && a.report.CompactParts+a.report.WideParts == 0
	once := dropped
	if a.needsCounters() {
		openFor := a.countedAt.Sub(time.UnixMilli(a.after.Since))
		restarted := !a.counters.Complete || a.counters.Uptime <= openFor
		if restarted && !a.storedAnew() {
			// A server logs the token before it commits the part, so a crash can leave the one without the other.
			return unknown
		}
		partsSince := a.counters.PartsWritten - a.after.PartsWritten
		windowHeld := !restarted && a.after.PartsWritten >= 0 && partsSince >= 0 && partsSince < int64(a.table.DedupWindow)
		once = dropped || windowHeld
	}
	if once && !a.after.Doubt {
		return written
	}
	return maybeTwice
}

// needsCounters reports whether a repeat that succeeded cannot be judged by its report alone. A
// replicated table commits token and part together, and other replicas' inserts cannot be counted.
func (a *attempt) needsCounters() bool {
	return isOpen(a.before) && !a.table.Replicated && (!a.storedAnew() || !a.after.Doubt)
}

// reportIsWhole holds for a server that was sent every row itself, and so can speak of them all.
func (a *attempt) reportIsWhole() bool { return a.report.Known && a.table.Cluster == "" }

func (a *attempt) storedAnew() bool { return a.reportIsWhole() && !a.report.Deduplicated }

// mayHaveWritten reports whether this attempt, by itself, can have committed rows.
func (a *attempt) mayHaveWritten() bool {
	if !a.sent {
		return false
	}
	refusal, refused := errors.AsType[*clickhouse.Error](a.err)
	return !refused || a.askedForCounters() || refusal.MaybeWritten || a.mayBeAShards(refusal)
}

func (a *attempt) askedForCounters() bool { return !a.countedAt.IsZero() }

// mayBeAShards reports whether a refusal can be one shard's, while the others have their rows.
func (a *attempt) mayBeAShards(refusal *clickhouse.Error) bool {
	return refusal.AfterParsing && a.table.Cluster != ""
}
