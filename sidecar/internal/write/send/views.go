package send

import (
	"errors"
	"slices"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/write/batch"
)

// maxSuspects bounds the sends that look for the call which a view refuses.
const maxSuspects = 16

// A viewRefusal is a view's final refusal of a batch that the table may already hold.
//
// First the whole batch is sent with the view's errors ignored. Then it is sent without one suspect after
// another, under the same token, which the table and the other views drop. The view stores only one batch
// under a token, so the search cannot halve: it ends with its first success.
type viewRefusal struct {
	err error
	// suspects are the groups of calls that are still to be left out, in turn.
	suspects [][]*batch.Call
	// searched means that the suspects have been drawn up.
	searched bool
}

// asSoleViews takes the refusal of a Null table's only view for the table's own, as nothing else has the rows.
func asSoleViews(err error, table *schema.Schema) error {
	refusal, refused := errors.AsType[*clickhouse.Error](err)
	if !refused || !table.SoleView || refusal.Class != clickhouse.ViewFailed || refusal.Cause == clickhouse.Transient {
		return err
	}
	own := *refusal
	own.Class = own.Cause
	own.MaybeWritten = table.HasShards() || own.Cause == clickhouse.TooLarge
	return &own
}

// isSearching reports whether the next attempt leaves a suspect out.
func (v *viewRefusal) isSearching() bool { return v != nil && len(v.suspects) > 0 }

// beginSearch follows the success of the whole batch, and reports whether there is anything to try.
func (v *viewRefusal) beginSearch(ranges batch.Ranges, table *schema.Schema) bool {
	if v == nil || v.searched || !table.ViewsTakeSubsets {
		return false
	}
	v.searched = true
	var calls []*batch.Call
	for _, r := range ranges {
		if !slices.Contains(calls, r.Call) {
			calls = append(calls, r.Call)
		}
	}
	if len(calls) > 1 {
		v.suspects = slices.Collect(slices.Chunk(calls, (len(calls)+maxSuspects-1)/maxSuspects))
	}
	return v.isSearching()
}

// sift parts the rows that the view lacks, if the attempt in hand succeeds, from the others.
func (v *viewRefusal) sift(ranges batch.Ranges) (refused, taken batch.Ranges) {
	if !v.isSearching() {
		return ranges, nil
	}
	return ranges.Sift(func(call *batch.Call) bool { return slices.Contains(v.suspects[0], call) })
}

// explain says where the refused rows are.
func (v *viewRefusal) explain(table *schema.Schema) *protocol.Error {
	where := table.Name
	if table.KeepsNoRows {
		where = "the targets of the other views of " + table.Name
	}
	explained := Explain(v.err, false)
	explained.Code = protocol.Rejected
	explained.Message = "the rows are in " + where + ", but a materialized view refused their batch, and lacks them: " + explained.Message
	return explained
}

// bodyOf returns what the next attempt at a job sends.
func (l *loop) bodyOf(j *job) (frozen rows.Frozen, err error) {
	frozen = j.frozen.Manifest.Frozen
	if !j.view.isSearching() {
		frozen.IgnoreViewErrors = j.view != nil
		return frozen, nil
	}
	_, others := j.view.sift(j.ranges)
	frozen.Target = l.sender.targetOf(others)
	frozen.Rows = others.Count()
	frozen.Body, err = rows.EncodeInMemory(l.sender.encoder(others.Rows()))
	return frozen, err
}
