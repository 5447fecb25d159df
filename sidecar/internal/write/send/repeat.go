package send

import "time"

// judgeRepeat judges an insert that succeeded under the token of an open one.
func judgeRepeat(a *attempt) verdict {
	switch {
	case a.needsConfirming():
		return unknown
	case !a.needsCounters():
		return maybeTwice
	case a.mayLackPlainRows() || a.mayLackReplicatedRows():
		return unknown
	case a.after.Doubt:
		return maybeTwice
	// After two open sends, the copy that the server knows could be the second.
	case a.droppedAsRepeat() && a.after.Sends == 2:
		return written
	case a.plainWindowHeld() && a.replicatedWindowHeld():
		return written
	default:
		return maybeTwice
	}
}

// needsConfirming holds for the first repeat that succeeds on a replicated table. It may have waited for the
// quorum of an earlier send, and gets its answer also when that quorum fails. The next send then finds the token free.
func (a *attempt) needsConfirming() bool {
	return isOpen(a.before) && a.table.HasReplicated() && deduplicates(a.table) && !a.confirms
}

// needsCounters reports whether a repeat that succeeded cannot be judged by its report alone.
func (a *attempt) needsCounters() bool {
	surelyInDoubt := a.after.Doubt && (a.storedAnew() || (a.table.IsReplicated() && a.table.DedupWindow == 0))
	return isOpen(a.before) && !a.needsConfirming() && !surelyInDoubt
}

// needsParts reports whether the only replica with the rows may have gone down, so that the others must be asked.
func (a *attempt) needsParts() bool {
	replicas := a.counters.Replicas
	// Behind a Distributed table all replicas have been asked, whichever server took the insert.
	movedBetweenReplicas := a.after.Moved && a.table.Cluster == ""
	return replicas.Logs != 0 && (a.restarted() || movedBetweenReplicas || replicas.Absent)
}

// mayLackPlainRows holds because a server logs the token before it commits the part, so a crash can leave
// the one without the other.
func (a *attempt) mayLackPlainRows() bool {
	return a.table.HasPlain() && (a.restarted() || !a.counters.Complete) && !a.storedAnew()
}

// mayLackReplicatedRows holds because the token lives in Keeper, and outlives the part.
func (a *attempt) mayLackReplicatedRows() bool {
	replicas := a.counters.Replicas
	switch {
	case !a.table.HasReplicated():
		return false
	case replicas.Logs == 0:
		return a.restarted()
	default:
		return a.needsParts() && (!a.hasParts || replicas.LostParts > a.after.LostParts)
	}
}

func (a *attempt) plainWindowHeld() bool {
	if !a.table.HasPlain() {
		return true
	}
	before := max(a.after.PartsWritten, 0)
	if a.counters.Uptime <= a.since(a.after.CountedAt) {
		before = 0 // the count has begun anew since
	}
	now := a.counters.PartsWritten
	return !a.restarted() && now >= before && now-before < int64(a.table.DedupWindow)
}

func (a *attempt) replicatedWindowHeld() bool {
	if !a.table.HasReplicated() {
		return true
	}
	// Without a baseline, every entry counts, provided that all sends went to one table. With a baseline of
	// other tables, as when a shard is down, nothing is known.
	replicas := a.counters.Replicas
	oneTable := !a.table.HasShards() && !a.after.Moved
	sameLogs := replicas.Logs != 0 && (replicas.Logs == a.after.Logs || (a.after.Logs == 0 && oneTable))
	entries := replicas.Entries - a.after.LogEntries
	inTime := a.since(a.after.Since) < time.Duration(a.table.DedupSeconds)*time.Second
	return sameLogs && inTime && entries >= 0 && entries < int64(a.table.DedupWindow)
}

// since is the time from a moment, in Unix milliseconds, to the reading of the counters.
func (a *attempt) since(moment int64) time.Duration { return a.countedAt.Sub(time.UnixMilli(moment)) }

func (a *attempt) restarted() bool { return a.counters.Uptime <= a.since(a.after.Since) }

// reportIsWhole holds for a server that was sent every row itself, and so can speak of them all.
func (a *attempt) reportIsWhole() bool { return a.report.Known && !a.table.HasShards() }

// storedAnew is never known of a replicated table, where older servers keep quiet about some duplicates.
func (a *attempt) storedAnew() bool {
	return a.reportIsWhole() && !a.table.HasReplicated() && a.report.Duplicates == 0
}

// droppedAsRepeat reports whether the server has said that it had every part of this send already.
func (a *attempt) droppedAsRepeat() bool {
	report := a.report
	switch {
	case a.err != nil || !isOpen(a.before) || !a.reportIsWhole() || report.Duplicates == 0:
		return false
	case !a.table.HasReplicated():
		return report.CompactParts+report.WideParts == 0
	default:
		return a.table.IsReplicated() && report.Duplicates == report.Parts
	}
}

// whyInDoubt is for the log, after a verdict that changes the token.
func (a *attempt) whyInDoubt() string {
	switch {
	case a.err != nil:
		return a.err.Error()
	case a.counters.Replicas.LostParts > a.after.LostParts:
		return "the replicas have lost a part"
	case a.restarted():
		return "a server has restarted"
	case a.needsParts():
		return "a replica is away, and no other has caught up with it"
	}
	return "a shard cannot be asked whether it has restarted"
}
