package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"outrigger/protocol"
)

// A decision resends or discards refused calls.
type decision struct {
	client queueClient
	action protocol.Action
	// done holds the IDs of the calls that the action has applied to.
	done map[string]bool
}

func newDecision(client queueClient, action protocol.Action) *decision {
	return &decision{client: client, action: action, done: map[string]bool{}}
}

// apply never sends an empty list, which the sidecar would take for its oldest calls.
func (d *decision) apply(ctx context.Context, ids []string) error {
	for some := range slices.Chunk(ids, protocol.MaxRefusedListed) {
		calls, err := d.client.Refused(ctx, d.action, some...)
		if err != nil {
			return err
		}
		for _, call := range calls {
			d.done[call.ID] = true
		}
	}
	return nil
}

func (d *decision) applyToNamed(ctx context.Context, ids []string) error {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	if err := d.apply(ctx, ids); err != nil {
		return err
	}
	unknown := slices.DeleteFunc(ids, func(id string) bool { return d.done[id] })
	if len(unknown) > 0 {
		return fmt.Errorf("no refused call has the ID %s; 'outrigger queue' lists them", printable(strings.Join(unknown, " or ")))
	}
	return nil
}

// applyToAll takes each call once, and no more calls than were kept when it began. So it ends even
// if calls are refused as fast as it works, and a resent one can be.
func (d *decision) applyToAll(ctx context.Context) error {
	stats, err := d.client.Stats(ctx)
	if err != nil {
		return err
	}
	for left := int(stats.Queue.Refused); left > 0; {
		listed, err := d.client.Refused(ctx, protocol.List)
		if err != nil {
			return err
		}
		var ids []string
		for _, call := range listed {
			if !d.done[call.ID] && len(ids) < left {
				ids = append(ids, call.ID)
			}
		}
		if len(ids) == 0 && len(listed) == protocol.MaxRefusedListed {
			return fmt.Errorf("the oldest calls were refused again, and hide %s; mend the cause or discard them", plural(left, "later call"))
		}
		if len(ids) == 0 {
			return nil
		}
		if err := d.apply(ctx, ids); err != nil {
			return err
		}
		left -= len(ids)
	}
	return nil
}

func (d *decision) summary() string {
	if d.action == protocol.Discard {
		return "Discarded " + plural(len(d.done), "call") + "."
	}
	return "Put " + plural(len(d.done), "call") + " back in the queue."
}
