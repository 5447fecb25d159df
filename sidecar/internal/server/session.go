package server

import (
	"fmt"

	"outrigger/protocol"
	"outrigger/sidecar/internal/server/call"
)

// features are the calls and optional keys that this sidecar knows.
var features = []string{
	string(protocol.TypeDecode), string(protocol.TypeRows), string(protocol.TypeInsert), string(protocol.TypeInsertRows),
	string(protocol.TypeFlush), string(protocol.TypeStats), string(protocol.TypePing), string(protocol.TypeRefused),
	protocol.FeatureLast, protocol.FeatureMadeUpKey, protocol.FeatureAck, protocol.FeatureOnKeyReuse,
}

// A session is the frames of one connection. It answers what needs no lock, and passes calls on.
type session struct {
	options *Options
	out     *outbox
	calls   *call.Session
}

func (s *session) greet(first *protocol.Frame) error {
	if first.Type != protocol.TypeHello || first.Hello == nil || first.Hello.Version < 1 {
		return fmt.Errorf("%w: the first frame must be a hello with a version", protocol.ErrBadFrame)
	}
	hello := s.options.Hello
	hello.Version = protocol.Version
	hello.Features = features
	hello.MaxCalls = call.MaxPerSession
	s.out.Send(&protocol.Header{Type: protocol.TypeHello, Hello: &hello})
	return nil
}

// handle takes one frame, whose body it may read. After an error the connection cannot go on.
func (s *session) handle(frame *protocol.Frame, readBody func([]byte) error) error {
	if frame.ID == 0 {
		return fmt.Errorf("%w: a %q frame without an id", protocol.ErrBadFrame, frame.Type)
	}
	// A call with a key that this sidecar lacks is refused like any other.
	known := frame.Unknown == nil
	switch {
	case frame.Type == protocol.TypeChunk:
		return s.calls.Chunk(frame, readBody)
	case frame.Type == protocol.TypeCancel:
		s.calls.Cancel(frame.ID)
	case frame.Type == protocol.TypePing && known:
		s.out.Send(&protocol.Header{Type: protocol.TypeResult, ID: frame.ID})
	case frame.Type == protocol.TypeStats && known:
		s.out.Send(&protocol.Header{Type: protocol.TypeResult, ID: frame.ID, Stats: s.options.Metrics.Stats()})
	case frame.Type == protocol.TypeFlush && known:
		s.calls.Flush(frame.ID)
	case frame.Type == protocol.TypeRefused && known:
		s.calls.Refused(frame.ID, frame.Action, frame.IDs)
	default:
		return s.calls.Begin(frame, readBody)
	}
	return nil
}
