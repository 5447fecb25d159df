package call

import (
	"runtime/debug"

	"outrigger/protocol"
	"outrigger/sidecar/internal/otlp"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/rows/mapping"
	"outrigger/sidecar/internal/write/batch"
)

const (
	// maxPartitions bounds the batches that one call opens in a table.
	maxPartitions = 1000
	// skippedAsBad is the reason under which the items that skipBadRows leaves out are counted.
	skippedAsBad = "rejected"
)

// work serves the state working: it runs the payload through its stages, without the lock.
func (c *call) work() {
	if c.request.inserts() {
		c.workOnInsert()
	} else {
		c.workOnTape()
	}
}

func (c *call) workOnTape() {
	tape, err := runStages(c, c.toTape)
	c.session.dispatcher.lock()
	defer c.session.dispatcher.unlock()
	if err != nil {
		c.onWorkFailed(err)
		return
	}
	c.ticket.Held = c.body.account.Trim()
	c.onTapeMade(tape)
}

func (c *call) workOnInsert() {
	d := c.session.dispatcher
	if c.insert.entry == nil {
		c.insert.digest = digestOf(&c.request.header, c.body.bytes)
	}
	d.lock()
	proceed := c.onDigested()
	d.unlock()
	if !proceed {
		return
	}

	stages := c.toSegments
	if c.request.header.Type == protocol.TypeInsertRows {
		stages = c.toLines
	}
	if c.isIntake() {
		c.body.account.Keep(c.body.bytes)
	}
	segments, err := runStages(c, stages)
	var held int
	var missing batch.Ranges
	if err == nil && c.isIntake() {
		c.prepareIntake(segments)
	} else if err == nil {
		held = c.body.account.Trim()
		missing = c.insert.rows.Missing(segments, c.insert.leftOut(), held)
	}

	d.lock()
	defer d.unlock()
	switch {
	case err != nil:
		c.onWorkFailed(err)
	case c.isIntake():
		c.onChecked()
	default:
		c.ticket.Held = held
		c.onRowsMade(missing)
	}
}

// runStages sees to it that a panic in them fails their call alone.
func runStages[T any](c *call, stages func() (T, error)) (result T, err error) {
	defer func() {
		if recover() != nil {
			// The panic's value could quote the payload.
			c.session.dispatcher.options.Log.Error("panic while reading a payload", "stack", string(debug.Stack()))
			c.unreadable = true
			err = protocol.Errorf(protocol.Unavailable, "the sidecar failed on this payload, through a fault of its own; its log has the details")
		}
	}()
	if err := c.body.account.Charge(c.ticket.Overhead); err != nil {
		return result, err
	}
	return stages()
}

func (c *call) payload() otlp.Payload {
	h := &c.request.header
	return otlp.Payload{Signal: h.Signal, Body: c.body.bytes, LabelledJSON: c.request.labelledJSON, ContentEncoding: h.ContentEncoding}
}

func (c *call) toTape() ([][]byte, error) {
	limits := &c.session.dispatcher.options.Config
	if c.request.header.Type == protocol.TypeDecode {
		return c.payload().Tree(c.body.account, limits.MaxPayloadBytes, limits.MaxTreeBytes())
	}
	segments, err := c.toSegments()
	if err != nil {
		return nil, err
	}
	return mapping.Rows(segments, c.body.account, limits.MaxOutputBytes)
}

func (c *call) toSegments() ([]rows.Segment, error) {
	options, account := &c.session.dispatcher.options, c.body.account
	wire, err := c.payload().Wire(account, options.Config.MaxPayloadBytes)
	if err != nil {
		return nil, err
	}
	defer account.Free(wire)
	in := mapping.Input{
		Constants: c.request.header.Constants, ReceivedAt: c.request.arrived, SkipBadItems: c.request.header.SkipBadRows,
		MaxRows: options.Config.MaxRows, MaxOutputBytes: options.Config.MaxOutputBytes,
	}
	if c.request.inserts() {
		in.MaxPartitions = maxPartitions
	}
	output, err := c.mapPayload(wire, in)
	if err != nil {
		return nil, err
	}
	// A payload that is mapped once more has been counted.
	if c.request.inserts() && !c.insert.remapped && c.insert.entry == nil {
		for reason, items := range output.Skipped {
			options.Metrics.Skipped(reason, items)
		}
		options.Metrics.Skipped(skippedAsBad, output.RejectedItems)
	}
	c.insert.mapped = mapped{Rejected: output.Rejected, RejectedItems: output.RejectedItems, Expired: output.Skipped[mapping.SkippedExpired]}
	return output.Segments, nil
}

// mapPayload checks a call for the queue as far as it can, if its tables have never been described.
func (c *call) mapPayload(wire []byte, in mapping.Input) (mapping.Output, error) {
	c.insert.uncheckedItems = 0
	if c.tables != nil {
		return c.tables.Plan.Map(wire, c.body.account, in)
	}
	assumed, err := c.queue.target.Assumed()
	if err != nil {
		return mapping.Output{}, err
	}
	if !assumed.StandIn {
		return assumed.Plan.Map(wire, c.body.account, in)
	}
	in.SkipBadItems = true
	in.MaxPartitions = 0
	output, err := assumed.Plan.Map(wire, c.body.account, in)
	c.insert.uncheckedItems = output.RejectedItems
	return mapping.Output{Segments: output.Segments}, err
}
