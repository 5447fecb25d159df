package send

import (
	"context"
	"maps"
	"runtime/debug"

	"outrigger/protocol"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/write/batch"
	"outrigger/sidecar/internal/write/ledger"
	"outrigger/sidecar/internal/write/partsize"
)

// fit shortens a batch until it is surely one Compact part, and returns its size.
func (s *Sender) fit(ctx context.Context, sealed *batch.Batch) partsize.Size {
	model, size := sealed.Model, sealed.Size
	if sealed.Trigger == batch.ByToken {
		return size
	}
	ctx, cancel := context.WithTimeout(ctx, untilNextDeadline(sealed.Ranges, s.options.RetryFor))
	defer cancel()
	measure := func(sample []rows.Range, rowCount int) int { return s.measure(ctx, model, sample, rowCount) }
	for {
		size = model.Refine(size, sealed.Ranges.Rows(), measure)
		fitting := model.RowsThatFit(size, sealed.Trigger == batch.BySize)
		if ctx.Err() != nil {
			// A call's time ran out over the sample. The batcher answers it, and the others go on.
			fitting = 0
		}
		if fitting == size.Rows {
			return size
		}
		sealed.Shorten(fitting)
		if fitting == 0 {
			return partsize.Size{}
		}
		size = model.SizeOf(sealed.Ranges.Rows())
	}
}

// measure returns the size that the server finds for a sample, or 0.
func (s *Sender) measure(ctx context.Context, model *partsize.Model, sample []rows.Range, rowCount int) int {
	var measured int
	body, err := rows.EncodeInMemory(s.encoder(sample))
	if err == nil {
		frozen := &rows.Frozen{Target: sample[0].Layout().Target(sample), Rows: rowCount, Body: body}
		measured, err = s.options.Server.Measure(ctx, model.Schema(), frozen)
	}
	if err != nil {
		s.options.Log.Debug("cannot measure a sample of a batch", "table", model.Schema().Name, "error", err)
		return 0
	}
	return measured
}

// freeze writes rows to the spool, under a new token or their caller's.
func (s *Sender) freeze(ranges batch.Ranges) (*ledger.Batch, error) {
	first := ranges[0]
	manifest := ledger.Manifest{
		Destination: s.options.Destination,
		Frozen:      rows.Frozen{Target: s.targetOf(ranges), Rows: ranges.Count(), Token: first.Call.DedupToken},
		Queued:      ranges.Has(func(call *batch.Call) bool { return call.Queued }),
	}
	return s.options.Ledger.Freeze(manifest, ranges.Shares(), s.encoder(ranges.Rows()))
}

// targetOf puts the settings that a layout needs over those of the table and the calls.
func (s *Sender) targetOf(ranges batch.Ranges) rows.Target {
	first := ranges[0]
	target := first.Rows.Layout().Target(ranges.Rows())
	needed := target.Settings
	target.Settings = maps.Clone(s.options.Settings(target.Table, first.Call.Settings))
	if len(needed) > 0 && target.Settings == nil {
		target.Settings = map[string]string{}
	}
	maps.Copy(target.Settings, needed)
	return target
}

// encoder returns the function that writes a body. A panic in it fails that batch alone.
func (s *Sender) encoder(ranges []rows.Range) func(*rows.Writer) error {
	return func(w *rows.Writer) (err error) {
		defer func() {
			if recover() != nil {
				// The panic's value could quote the rows.
				s.options.Log.Error("panic while encoding a batch", "stack", string(debug.Stack()))
				err = protocol.Errorf(protocol.Unavailable, "the sidecar failed on this batch; its log has the details")
			}
		}()
		return ranges[0].Layout().Encode(w, ranges)
	}
}
