package pipeline

import (
	"errors"
	"runtime/debug"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/otlp/fromjson"
	"outrigger/sidecar/internal/otlp/inflate"
	"outrigger/sidecar/internal/otlp/tree"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/rows/mapping"
)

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
	plain, err := c.inflated()
	if err != nil {
		return nil, err
	}
	defer c.account.Free(plain)
	maxBytes := limits.MaxTreeBytes()
	if fromjson.BodyIsJSON(plain, c.labelledJSON) {
		return tree.FromJSON(plain, c.account, maxBytes)
	}
	return tree.FromProtobuf(c.Signal, plain, c.account, maxBytes)
}

// inflated returns the payload without its compression. Each stage frees its input, as a call that
// starts again has its body sent again.
func (c *call) inflated() ([]byte, error) {
	plain, err := inflate.Body(c.body, c.ContentEncoding, c.account, c.lane.Config.MaxPayloadBytes)
	if len(plain) > 0 && len(c.body) > 0 && &plain[0] != &c.body[0] {
		c.account.Free(c.body)
	}
	return plain, err
}

func (c *call) toSegments() ([]rows.Segment, error) {
	wire, err := c.inflated()
	if err == nil && fromjson.BodyIsJSON(wire, c.labelledJSON) {
		text := wire
		wire, err = fromjson.ToWire(c.Signal, text, c.account)
		c.account.Free(text)
	}
	if err != nil {
		return nil, err
	}
	defer c.account.Free(wire)
	limits := &c.lane.Config
	output, err := c.route.Plan.Map(wire, c.account, mapping.Input{
		Constants: c.Constants, ReceivedAt: c.arrived, MaxRows: limits.MaxRows, MaxOutputBytes: limits.MaxOutputBytes,
	})
	for reason, items := range output.Skipped {
		if c.inserts() && !c.remapped {
			c.lane.Metrics.Skipped(reason, items)
		}
	}
	return output.Segments, err
}
