package outrigger

import (
	"context"

	"outrigger/protocol"
)

// Refused lists, resends or discards the queued calls that the sidecar keeps because they cannot be
// stored, and returns those that it applied to. Without ids it applies to the oldest, at most
// protocol.MaxRefusedListed. It fails at once if the sidecar is out of reach. After UnknownOutcome,
// list the calls to see what is left.
func (c *Client) Refused(ctx context.Context, action protocol.Action, ids ...string) ([]protocol.RefusedCall, error) {
	call, err := c.ask(ctx, protocol.Header{Type: protocol.TypeRefused, Action: action, IDs: ids})
	if err != nil {
		return nil, err
	}
	return call.refused, nil
}

// mayHaveActed reports whether a sidecar may have resent or discarded refused calls for this call.
// The client never repeats such a call: the oldest would then be others.
func (call *call) mayHaveActed() bool {
	return call.header.Type == protocol.TypeRefused && call.header.Action != protocol.List && !call.firstDelivered.IsZero()
}
