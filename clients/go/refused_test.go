package outrigger

import (
	"reflect"
	"testing"

	"outrigger/protocol"
)

func (s *stage) refused(got *[]protocol.RefusedCall, action protocol.Action, ids ...string) *running {
	return start(func() (_ *Pending, err error) {
		*got, err = s.client.Refused(s.t.Context(), action, ids...)
		return nil, err
	})
}

func TestRefusedReturnsTheCallsThatItAppliedTo(t *testing.T) {
	s := newStage(t, Options{}).listen()
	var got []protocol.RefusedCall
	call := s.refused(&got, protocol.Resend, "7", "9")
	peer := s.accept(nil)
	sent := peer.expect(protocol.TypeRefused)
	if sent.Action != protocol.Resend || !reflect.DeepEqual(sent.IDs, []string{"7", "9"}) {
		t.Fatalf("the client sent %+v", sent.Header)
	}
	want := []protocol.RefusedCall{{ID: "7", Table: "events", Key: "k", Bytes: 3, Error: protocol.Error{Code: Rejected, Message: "bad"}}}
	peer.send(protocol.Header{Type: protocol.TypeResult, ID: sent.ID, Refused: want})
	await(t, call.ended)
	if call.err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v", got, call.err)
	}
}

func TestOnlyAListIsRepeatedAfterALostConnection(t *testing.T) {
	s := newStage(t, Options{}).listen()
	var listed, discarded []protocol.RefusedCall
	discard := s.refused(&discarded, protocol.Discard)
	peer := s.accept(nil)
	peer.expect(protocol.TypeRefused)
	s.refused(&listed, protocol.List)
	peer.expect(protocol.TypeRefused)
	peer.conn.Close()

	discard.wantCode(t, UnknownOutcome)
	if again := s.accept(nil).expect(protocol.TypeRefused); again.Action != protocol.List {
		t.Errorf("the client repeated %q", again.Action)
	}
}
