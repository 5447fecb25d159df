package call

import (
	"slices"

	"outrigger/protocol"
	diskqueue "outrigger/sidecar/internal/write/queue"
)

var actions = []protocol.Action{protocol.List, protocol.Resend, protocol.Discard}

// Refused lists, resends or discards queued calls that were refused. One such action runs at a time.
func (s *Session) Refused(id uint32, action protocol.Action, ids []string) {
	d := s.dispatcher
	d.lock()
	defer d.unlock()
	switch {
	case !slices.Contains(actions, action):
		s.out.Send(protocol.Errorf(protocol.BadPayload, "the action is %.40q; it must be list, resend or discard", action).Header(id))
	case d.closing():
		s.out.Send(errClosing.Header(id))
	case d.applying:
		s.out.Send(protocol.Errorf(protocol.Busy, "another action on the refused calls is running").Header(id))
	default:
		d.applying = true
		d.spawn(func() { s.apply(id, action, ids) })
	}
}

func (s *Session) apply(id uint32, action protocol.Action, ids []string) {
	d := s.dispatcher
	applied, err := d.options.Queue.Apply(action, ids)
	d.lock()
	defer d.unlock()
	d.applying = false
	for _, each := range applied {
		if action == protocol.Resend {
			d.lineAt(diskqueue.Address{Tenant: each.Tenant, Signal: each.Signal, Table: each.Table}).startDraining()
		}
	}
	header := &protocol.Header{Type: protocol.TypeResult, ID: id, Refused: applied}
	var code protocol.Code
	if err != nil {
		header = protocol.AsError(err, protocol.Unavailable).Header(id)
		code = header.Error.Code
	}
	d.options.Metrics.Call(protocol.TypeRefused, 0, code)
	s.out.Send(header)
}
