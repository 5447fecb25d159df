package delivery

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/write/ledger"
)

// A trip is the attempts at one batch.
type trip struct {
	*Courier
	Job
	attempt ledger.Attempt
	// failedAt is when an attempt first failed with the batch unsettled.
	failedAt time.Time
	// deduplicates means that the table and its views drop a repeat of this batch.
	deduplicates bool
	// viewFault is set once a view has refused the rows themselves, which no retry can mend.
	viewFault error
}

// unsettled reports whether an attempt under the current token may have been written.
func (t *trip) unsettled() bool { return t.attempt.Since != 0 }

// try makes one attempt, and reports whether its outcome is final.
func (t *trip) try(ctx context.Context) (Outcome, bool) {
	address := t.preferredAddress()
	if t.unsettled() && t.attempt.Address != "" && (t.failedAt.IsZero() || time.Since(t.failedAt) < loyalty) {
		address = t.attempt.Address
	}
	outcome, err := t.send(ctx, address)
	if err == nil {
		return outcome, true
	}
	if t.unsettled() && t.failedAt.IsZero() {
		t.failedAt = time.Now()
	}
	outcome = Outcome{Doubt: t.unsettled() || t.attempt.Doubt, Err: err}
	fault, ok := errors.AsType[*clickhouse.Error](err)
	if !ok {
		return outcome, !outcome.Doubt || errors.Is(err, errTokenSpent)
	}
	class := fault.Class
	if class == clickhouse.ViewFailed {
		if !t.deduplicates {
			// The table has most likely committed the rows, and each retry would add another copy.
			return outcome, true
		}
		if class = fault.Cause; class != clickhouse.Transient && class != clickhouse.Setup && t.viewFault == nil {
			t.viewFault = err
			return t.try(ctx)
		}
	}
	if class == clickhouse.Transient {
		t.avoid(address)
		return outcome, false
	}
	// Only this token can settle an open attempt, so the batch waits for a setup fault to be mended.
	return outcome, class != clickhouse.Setup || !outcome.Doubt
}

func (t *trip) send(ctx context.Context, address string) (Outcome, error) {
	schema, err := t.Schema(ctx)
	if err != nil {
		return Outcome{}, err
	}
	t.deduplicates = schema.DedupWindow > 0 && !schema.RandomSharding
	partsBefore, err := t.partsBefore(ctx, address, schema.Cluster)
	if err != nil {
		return Outcome{}, err
	}
	if t.unsettled() && schema.RandomSharding {
		// The rows would reach other shards than before, and a shard that knows the token would drop them.
		if err := t.changeToken(); err != nil {
			return Outcome{}, err
		}
	}
	repeat, next := t.unsettled(), t.attempt
	if !repeat {
		next.Since, next.PartsWritten = time.Now().UnixMilli(), partsBefore
	} else if !t.deduplicates || (address != next.Address && !schema.Replicated) {
		next.Doubt = true
	}
	next.Address, next.Sends = address, next.Sends+1
	if err := t.Batch.Note(next); err != nil {
		return Outcome{}, err
	}
	batch := t.Batch.Frozen
	batch.Token, batch.IgnoreViewErrors = next.Token, t.viewFault != nil
	report, err := t.client.Insert(ctx, address, &batch)
	if fault, ok := errors.AsType[*clickhouse.Error](err); ok && fault.AfterParsing && schema.Cluster != "" {
		fault.ShardFault, fault.MaybeWritten, fault.Row = true, true, 0
	}
	if fault, ok := errors.AsType[*clickhouse.Error](err); ok && !fault.MaybeWritten {
		// Were this note lost, a restarted sidecar would only be more careful than it need be.
		_ = t.Batch.Note(t.attempt)
		return Outcome{}, err
	}
	if t.attempt = next; err != nil {
		return Outcome{}, err
	}
	// A table can know the token even where the schema shows no deduplication.
	if repeat {
		if again, err := t.settle(ctx, schema, report); err != nil {
			return Outcome{}, err
		} else if again {
			return t.send(ctx, address)
		}
	}
	return Outcome{Landed: true, Doubt: t.attempt.Doubt, Duplicate: report.Deduplicated && !repeat, Report: report, Err: t.viewFault}, nil
}

var errTokenSpent = protocol.Errorf(protocol.UnknownOutcome,
	"ClickHouse may know this dedupToken without holding all of its rows, as it restarted or shards at random; look for the rows, and send the missing ones under a new token")

// changeToken prefers a second copy to a loss.
func (t *trip) changeToken() error {
	if t.Batch.CallersToken {
		return errTokenSpent
	}
	t.attempt, t.failedAt = ledger.Attempt{Token: rand.Text(), Doubt: true}, time.Time{}
	return nil
}

// settle judges a repeat that succeeded, and reports whether the rows must go once more. It asks
// afterwards, since a server that is asked first could still crash before the repeat.
func (t *trip) settle(ctx context.Context, schema *schema.Schema, report clickhouse.Report) (again bool, err error) {
	// Only a server that was sent every row itself can say what became of them all.
	trusted := report.Known && schema.Cluster == ""
	stored := trusted && !report.Deduplicated
	// After two open sends, the copy that the server knows could be the second.
	dropped := trusted && t.attempt.Sends == 2 && report.Deduplicated && report.CompactParts+report.WideParts == 0
	if schema.Replicated {
		// Token and part are committed together, but other replicas' inserts cannot be counted.
		t.attempt.Doubt = t.attempt.Doubt || !dropped
		return false, nil
	}
	if stored && t.attempt.Doubt {
		return false, nil
	}
	witness, err := t.witness(ctx, t.attempt.Address, schema.Cluster)
	if err != nil {
		return false, err
	}
	restarted := !witness.Complete || witness.Uptime <= time.Since(time.UnixMilli(t.attempt.Since))
	if restarted && !stored {
		// A server logs the token before it commits the part, so a crash can leave the one without the other.
		return true, t.changeToken()
	}
	since := witness.PartsWritten - t.attempt.PartsWritten
	windowHeld := !restarted && t.attempt.PartsWritten >= 0 && since >= 0 && since < int64(schema.DedupWindow)
	t.attempt.Doubt = t.attempt.Doubt || (!dropped && !windowHeld)
	return false, nil
}
