package pipeline

import (
	"errors"
	"runtime/debug"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/otlp"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/rows/mapping"
)

// maxPartitions bounds the batches that one call opens in a table.
const maxPartitions = 1000

// work runs a call's payload through its stages, on a worker and without the lock.
func (c *call) work() {
	var err error
	if c.inserts() {
		err = c.insert()
	} else {
		err = c.decode()
	}
	if err == nil {
		return
	}
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	if errors.Is(err, memory.ErrNoRoom) {
		c.retryWithMore()
	} else {
		c.fail(protocol.AsError(err, protocol.BadPayload))
	}
	c.lane.advance()
}

// guarded runs the stages that read a payload, so that a panic in them fails its call alone.
func guarded[T any](p *Pipeline, stages func() (T, error)) (result T, err error) {
	defer func() {
		if recover() != nil {
			// The panic's value could quote the payload.
			p.Log.Error("panic while reading a payload", "stack", string(debug.Stack()))
			err = protocol.Errorf(protocol.BadPayload, "the sidecar failed on this payload; its log has the details")
		}
	}()
	return stages()
}

// decode serves the two calls whose result is a tape.
func (c *call) decode() error {
	result, err := guarded(c.lane.Pipeline, c.toTape)
	if err != nil {
		return err
	}
	header := &protocol.Header{Type: protocol.TypeResult, ID: c.ID}
	for _, chunk := range result {
		header.Size += len(chunk)
	}
	l := c.lane
	l.mu.Lock()
	defer l.mu.Unlock()
	c.stopWorking()
	c.stage, c.held, c.answered = replying, c.account.Trim(), true
	l.held += c.held
	l.Metrics.Call(c.Type, c.Size, "")
	c.session.leave(c)
	c.session.out.SendBody(header, result, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		c.end(nil)
		l.advance()
	})
	l.advance()
	return nil
}

func (c *call) toTape() ([][]byte, error) {
	limits := &c.lane.Config
	if c.Type == protocol.TypeRows {
		segments, err := c.toSegments()
		if err != nil {
			return nil, err
		}
		return mapping.Rows(segments, c.account, limits.MaxOutputBytes)
	}
	return c.payload().Tree(c.account, limits.MaxPayloadBytes, limits.MaxTreeBytes())
}

func (c *call) payload() otlp.Payload {
	return otlp.Payload{Signal: c.Signal, Body: c.body, LabelledJSON: c.labelledJSON, ContentEncoding: c.ContentEncoding}
}

func (c *call) toSegments() ([]rows.Segment, error) {
	limits := &c.lane.Config
	wire, err := c.payload().Wire(c.account, limits.MaxPayloadBytes)
	if err != nil {
		return nil, err
	}
	defer c.account.Free(wire)
	in := mapping.Input{Constants: c.Constants, ReceivedAt: c.arrived, MaxRows: limits.MaxRows, MaxOutputBytes: limits.MaxOutputBytes}
	if c.inserts() {
		in.MaxPartitions = maxPartitions
	}
	output, err := c.route.Plan.Map(wire, c.account, in)
	for reason, items := range output.Skipped {
		if c.inserts() && !c.remapped {
			c.lane.Metrics.Skipped(reason, items)
		}
	}
	return output.Segments, err
}
