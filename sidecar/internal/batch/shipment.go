package batch

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/delivery"
	"outrigger/sidecar/internal/metrics"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/write/ledger"
)

// A shipment takes the rows of one batch to their verdicts, in as few inserts as it can.
type shipment struct {
	*Outlet
	why trigger
	// giveBack returns rows to the batcher.
	giveBack func(pieces)
	// replying is called when callers get their verdicts.
	replying func()
	backoff  delivery.Backoff
}

func (s *shipment) run(c *cut) {
	if s.why == byToken {
		s.send(c, 0)
		return
	}
	for {
		fitting, rest := s.fit(c)
		if s.why == bySize && len(rest) > 0 {
			s.giveBack(rest)
			rest = nil
		}
		if fitting != nil {
			s.send(fitting, 0)
		}
		if len(rest) == 0 {
			return
		}
		c = wholeCut(c.table, rest)
	}
}

// send settles every row of c. depth counts the refusals that these rows have been through.
func (s *shipment) send(c *cut, depth int) {
	began, name := time.Now(), c.table.Schema().Name
	spooled, err := s.freeze(c)
	if err != nil {
		s.fail(c.pieces, delivery.Explain(err, false), false)
		return
	}
	var giveUpBefore time.Time
	outcome := s.deliver(delivery.Job{
		Batch:   spooled,
		Backoff: &s.backoff,
		Schema:  func(context.Context) (*schema.Schema, error) { return c.table.Schema(), nil },
		Setback: func(err error, mayBeWritten bool, next time.Time) bool {
			cause := delivery.Explain(err, mayBeWritten)
			giveUpBefore = next.Add(verdictMargin)
			late, _ := c.pieces.sift(func(h *Handoff) bool {
				return h.Deadline.Before(giveUpBefore) || cause.Code == protocol.Misconfigured
			})
			if mayBeWritten {
				for _, p := range late {
					p.handoff.reportOverdue(cause)
				}
			}
			return len(late) == 0
		},
	})
	if s.Context.Err() != nil && !outcome.Landed {
		return
	}
	s.replying()
	if !outcome.Landed {
		s.recoverFrom(c, outcome, giveUpBefore, depth)
		return
	}
	c.table.learnReport(c, outcome.Report)
	s.Metrics.Batch(metrics.Batch{
		Tenant: s.Destination.Tenant, Table: name, Trigger: string(s.why), Rows: c.rows, Bytes: c.bytes(), Fill: c.fill(),
		Duration: time.Since(began), CompactParts: outcome.Report.CompactParts, WideParts: outcome.Report.WideParts,
		MaybeDuplicated: outcome.Doubt,
	})
	if outcome.Err != nil {
		refusal := delivery.Explain(outcome.Err, false)
		refusal.Code, refusal.Message = protocol.Rejected, "the rows are in "+name+", but a materialized view refused their batch: "+refusal.Message
		s.fail(c.pieces, refusal, false)
		return
	}
	if s.why == byToken {
		c.pieces[0].handoff.Duplicate = outcome.Duplicate
	}
	c.pieces.settle(nil, false)
}

// verdictMargin is the time that a verdict needs to reach a caller before its own timeout.
const verdictMargin = 150 * time.Millisecond

func (s *shipment) freeze(c *cut) (*ledger.Batch, error) {
	manifest := ledger.Manifest{
		Destination: s.Destination,
		Frozen:      rows.Frozen{Target: c.layout.Target(), Rows: c.rows, Token: c.pieces[0].handoff.DedupToken},
	}
	return s.Ledger.Freeze(manifest, c.pieces.shares(), s.encoder(c))
}

// encoder returns the function that writes c's body. A panic in it fails that batch alone.
func (s *shipment) encoder(c *cut) func(*rows.Writer) error {
	return func(w *rows.Writer) (err error) {
		defer func() {
			if recover() != nil {
				s.Log.Error("panic while encoding a batch", "stack", string(debug.Stack()))
				err = errors.New("the sidecar failed on this batch; its log has the details")
			}
		}()
		return c.layout.Encode(w, c.pieces.slices())
	}
}

// recoverFrom deals with a batch that did not land.
func (s *shipment) recoverFrom(c *cut, outcome delivery.Outcome, giveUpBefore time.Time, depth int) {
	fault, _ := errors.AsType[*clickhouse.Error](outcome.Err)
	if fault != nil && (fault.Class == clickhouse.BadRow || fault.Class == clickhouse.TooLarge) {
		// After an open attempt the ledger has marked these keys, so their receipts say maybeDuplicated.
		s.divide(c, fault, depth)
		return
	}
	cause := delivery.Explain(outcome.Err, outcome.Doubt)
	if stale := cause.Code == protocol.Misconfigured; stale || outcome.Doubt {
		if stale {
			c.table.Recheck()
		}
		s.fail(c.pieces, cause, stale && !outcome.Doubt)
		return
	}
	// Nothing is written, so those who cannot wait get a definite answer, and the others go on.
	late, patient := c.pieces.sift(func(h *Handoff) bool { return h.Deadline.Before(giveUpBefore) })
	if len(late) == 0 {
		late, patient = patient, nil
	}
	s.fail(late, cause, false)
	if len(patient) > 0 && s.backoff.Wait(s.Context) == nil {
		s.sendAll(c.table, depth, patient)
	}
}

func (s *shipment) sendAll(table *Table, depth int, groups ...pieces) {
	for _, ps := range groups {
		if len(ps) > 0 {
			s.send(wholeCut(table, ps), depth)
		}
	}
}

func (s *shipment) fail(ps pieces, err *protocol.Error, stale bool) {
	s.report(ps[0].Layout().Target().Table, err)
	ps.settle(err, stale)
}
