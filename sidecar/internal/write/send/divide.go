package send

import (
	"errors"
	"slices"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/write/batch"
)

const (
	// singly is how many bad rows of a batch are taken out one by one, which makes no further parts.
	// Past that the batch is halved, so that the work does not grow with the square of their number.
	singly = 4
	// leastHalvedBytes is the size at which a batch waits for room on the disk rather than shrink.
	leastHalvedBytes = 32 << 10
)

// A division is what becomes of the rows of a batch that cannot go as it is.
type division struct {
	// jobs are sent anew, in this order.
	jobs []*job
	// badRow is the one row that ClickHouse refuses, if that is known.
	badRow batch.Ranges
	// refused are rows of one call that cannot, or need not, be divided further.
	refused batch.Ranges
}

// plan divides a job after an attempt. That is not possible if only a wait can help.
func plan(j *job, a *attempt) (d division, possible bool) {
	ranges, first := j.ranges, j.ranges[0].Call
	refusal, refused := errors.AsType[*clickhouse.Error](a.err)
	if !refused { // the disk is full
		possible = ranges.Count() > 1 && j.size.Bytes() > leastHalvedBytes && first.DedupToken == ""
		return j.into(ranges.Cut(ranges.Count() / 2)), possible
	}

	before, after := splitAtBadRow(ranges, refusal, a)
	switch {
	case ranges.Has(outside(first.Sequence)) && after != nil && j.divisions < singly:
		// The suspect goes alone, so that it is never blamed for a neighbour's row.
		suspect, others := ranges.Sift(inside(after[0].Call.Sequence))
		d = j.into(others)
		d.jobs = append(d.jobs, &job{ranges: suspect})
	case ranges.Has(outside(first.Sequence)):
		d = j.into(halveBy(ranges, func(call *batch.Call) *batch.Sequence { return call.Sequence }))
	case after != nil:
		d = j.withoutRow(before, after)
	case ranges.Has(func(call *batch.Call) bool { return call != first }):
		d = j.into(halveBy(ranges, func(call *batch.Call) *batch.Call { return call }))
	case ranges.Count() == 1 || first.DedupToken != "" || (refusal.Class == clickhouse.BadRow && !first.SkipBadRows):
		d.refused = ranges
	default:
		d = j.into(ranges.Cut(ranges.Count() / 2))
	}
	return d, true
}

// splitAtBadRow parts the ranges before the refused row. after is nil if that row is not known.
func splitAtBadRow(ranges batch.Ranges, refusal *clickhouse.Error, a *attempt) (before, after batch.Ranges) {
	switch {
	case refusal.Class != clickhouse.BadRow:
		return nil, nil
	case ranges.Count() == 1:
		return nil, ranges
	case refusal.Row < 1 || refusal.Row > ranges.Count() || a.mayBeAShards(refusal): // a shard numbers its own rows
		return nil, nil
	}
	return ranges.Cut(refusal.Row - 1)
}

// withoutRow takes out the first row of after.
func (j *job) withoutRow(before, after batch.Ranges) (d division) {
	bad, rest := after.Cut(1)
	if j.divisions < singly || bad[0].Call.DedupToken != "" {
		d = j.into(slices.Concat(before, rest))
	} else {
		first, second := rest.Cut(rest.Count() / 2)
		d = j.into(slices.Concat(before, first), second)
	}
	d.badRow = bad
	return d
}

func (j *job) into(parts ...batch.Ranges) (d division) {
	for _, ranges := range parts {
		if len(ranges) > 0 {
			d.jobs = append(d.jobs, &job{ranges: ranges, divisions: j.divisions + 1})
		}
	}
	return d
}

// halveBy parts ranges between two of their groups, which are counted in the order of their first rows.
func halveBy[Group comparable](ranges batch.Ranges, groupOf func(*batch.Call) Group) (first, second batch.Ranges) {
	place := map[Group]int{}
	for _, r := range ranges {
		if _, seen := place[groupOf(r.Call)]; !seen {
			place[groupOf(r.Call)] = len(place)
		}
	}
	return ranges.Sift(func(call *batch.Call) bool { return place[groupOf(call)] < len(place)/2 })
}

func inside(sequence *batch.Sequence) func(*batch.Call) bool {
	return func(call *batch.Call) bool { return call.Sequence == sequence }
}

func outside(sequence *batch.Sequence) func(*batch.Call) bool {
	return func(call *batch.Call) bool { return call.Sequence != sequence }
}
