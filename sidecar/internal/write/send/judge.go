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
	// confirms means that a repeat has succeeded before this one, with no open attempt since.
	confirms bool
	// othersLeft means that some other address has not yet been found to lack the table.
	othersLeft bool
	// hasOldSettings means that an earlier sidecar froze the batch with its settings and URL, which nobody can mend any more.
	hasOldSettings bool
	// counters are read after a repeat that needs them, at countedAt.
	counters  clickhouse.Counters
	countedAt time.Time
	// hasParts is what the replicas said, if needsParts.
	hasParts bool
}

// isOpen reports whether an attempt under the record's token may have been written.
func isOpen(record ledger.Attempt) bool { return record.Since != 0 }

// deduplicates reports whether the table and its views drop a repeat of a batch.
func deduplicates(table *schema.Schema) bool { return table.DedupWindow > 0 && !table.RandomSharding }

// withAttempt returns the record as it must stand while an insert to this address is under way.
func withAttempt(record ledger.Attempt, table *schema.Schema, address string, before baseline, now time.Time) ledger.Attempt {
	if isOpen(record) {
		record.Moved = record.Moved || address != record.Address
		record.Doubt = record.Doubt || !deduplicates(table) || (record.Moved && !sharesTokens(record, table, before))
	} else {
		record = withBaseline(record, before)
		record.Since = now.UnixMilli()
	}
	record.Address = address
	record.Sends++
	return record
}

// sharesTokens reports whether another address, which has this baseline, can know the record's token.
// One that belongs to another shard has other logs in Keeper.
func sharesTokens(record ledger.Attempt, table *schema.Schema, there baseline) bool {
	logs := there.counters.Replicas.Logs
	return table.IsReplicated() && (logs == record.Logs || logs == 0 || record.Logs == 0)
}

func withBaseline(record ledger.Attempt, before baseline) ledger.Attempt {
	if before.at.IsZero() {
		return record
	}
	record.CountedAt = before.at.UnixMilli()
	record.PartsWritten = before.counters.PartsWritten
	record.Logs = before.counters.Replicas.Logs
	record.LogEntries = before.counters.Replicas.Entries
	record.LostParts = before.counters.Replicas.LostParts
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

// mayHaveWritten reports whether this attempt, by itself, can have committed rows.
func (a *attempt) mayHaveWritten() bool {
	if !a.sent {
		return false
	}
	refusal, refused := errors.AsType[*clickhouse.Error](a.err)
	return !refused || a.askedForCounters() || refusal.MaybeWritten || a.mayBeAShards(refusal)
}

// lostItsReply reports whether the connection broke under an insert, which says little about its server.
func (a *attempt) lostItsReply() bool {
	refusal, refused := errors.AsType[*clickhouse.Error](a.err)
	return refused && refusal.Code == 0 && refusal.MaybeWritten && !errors.Is(a.err, clickhouse.ErrSilent)
}

func (a *attempt) askedForCounters() bool { return !a.countedAt.IsZero() }

// mayBeAShards reports whether a refusal can be one shard's, while the others have their rows.
func (a *attempt) mayBeAShards(refusal *clickhouse.Error) bool {
	return refusal.AfterParsing && a.table.Cluster != ""
}
