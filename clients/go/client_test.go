package outrigger

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os/exec"
	"strings"
	"testing"
	"time"

	"outrigger/protocol"
)

var oneRow = Lines([]byte("{}"))

func TestImportsNoneOfTheSidecar(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".").Output()
	if err != nil || !bytes.Contains(out, []byte("outrigger/protocol")) {
		t.Fatal(err, string(out))
	}
	for path := range strings.FieldsSeq(string(out)) {
		if path != "outrigger/protocol" && path != "outrigger/clients/go" && !strings.HasPrefix(path, "github.com/vmihailenco/") {
			t.Errorf("the client imports %s", path)
		}
	}
}

func TestAnImpatientWaitLeavesTheInsertRunning(t *testing.T) {
	s := newStage(t, Options{}).listen()
	call := s.insert(InsertOptions{})
	peer := s.accept(nil)
	sent := peer.expect(protocol.TypeInsert)
	peer.tell(sent, protocol.TypeAccepted)
	pending := await(t, call.accepted)

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := pending.Wait(ended); CodeOf(err) != UnknownOutcome || !errors.Is(err, context.Canceled) || pending.Key() != sent.Key {
		t.Errorf("an impatient Wait gave %v", err)
	}
	peer.store(sent, Receipt{Rows: 3})
	call.wantRows(t, 3)
}

func TestPingNamesAMissingSocket(t *testing.T) {
	s := newStage(t, Options{})
	if err := s.client.Ping(t.Context()); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), s.socket) {
		t.Errorf("ping: %v", err)
	}
}

func TestASwitchedOffSidecarIsAnnounced(t *testing.T) {
	s := newStage(t, Options{}).listen()
	s.insert(InsertOptions{})
	s.accept(map[string]any{"disabled": true})
	s.awaitState(SwitchedOff)
}

func TestTheKillSwitchOpensNoSocket(t *testing.T) {
	t.Setenv("OUTRIGGER_DISABLED", "1")
	s := newStage(t, Options{}).listen()
	s.insertRows(t.Context(), oneRow, RowsOptions{}).wantCode(t, Disabled)
	if err := errors.Join(s.client.Flush(t.Context()), s.client.Ping(t.Context())); CodeOf(err) != Disabled {
		t.Error(err)
	}
	_ = s.listener.SetDeadline(time.Now().Add(20 * time.Millisecond))
	if _, err := s.listener.Accept(); err == nil {
		t.Error("the client connected")
	}
}

func TestBreakerOpensAndOneProbeHealsIt(t *testing.T) {
	s := newStage(t, Options{Fallback: Fallback{Insert: insertFallback}, Breaker: Breaker{Cooldown: time.Hour}})
	for range 5 {
		s.insert(InsertOptions{}).wantFallback(t)
	}
	s.awaitState(BreakerOpen)
	s.listen().insert(InsertOptions{}).wantFallback(t)

	noFallback := s.insertRows(t.Context(), oneRow, RowsOptions{})
	peer := s.accept(nil)
	peer.store(peer.expect(protocol.TypeInsertRows), Receipt{Rows: 1})
	noFallback.wantRows(t, 1)

	s.client.mu.Lock()
	s.client.breaker.nextProbe = time.Now()
	s.client.mu.Unlock()
	probe := s.insert(InsertOptions{Key: "probe"})
	sent := peer.expect(protocol.TypeInsert)
	s.insert(InsertOptions{Key: "probe"})
	peer.expect(protocol.TypeInsert)
	s.insert(InsertOptions{}).wantFallback(t)
	peer.refuse(sent, protocol.Error{Code: BadPayload})
	probe.wantCode(t, BadPayload)
	s.awaitState(BreakerClosed)
	s.insert(InsertOptions{})
	peer.expect(protocol.TypeInsert)
}

func TestBreakerForgetsOldFailures(t *testing.T) {
	b, now := newBreaker(Breaker{}), time.Now()
	for i := range 20 {
		if b.fail(now.Add(time.Duration(i) * 8 * time.Second)) {
			t.Fatal("four failures in 30 s opened the breaker")
		}
	}
}

func TestACancelledCallTakesTheSidecarsAnswer(t *testing.T) {
	s := newStage(t, Options{}).listen()
	var peer *sidecar
	cancelled := func() (*running, frame) {
		ctx, cancel := context.WithCancel(t.Context())
		call := s.insertRows(ctx, oneRow, RowsOptions{})
		if peer == nil {
			peer = s.accept(nil)
		}
		sent := peer.expect(protocol.TypeInsertRows)
		cancel()
		peer.expect(protocol.TypeCancel)
		return call, sent
	}

	call, sent := cancelled()
	peer.refuse(sent, protocol.Error{Code: Closed})
	if failure := call.wantCode(t, Closed); !errors.Is(&failure, context.Canceled) {
		t.Errorf("the cause is lost: %v", failure)
	}

	call, sent = cancelled()
	peer.tell(sent, protocol.TypeAccepted)
	peer.store(sent, Receipt{Rows: 1})
	call.wantRows(t, 1)
}

func TestACloseThatIsCutShortSaysSo(t *testing.T) {
	s := newStage(t, Options{}).listen()
	s.insert(InsertOptions{})
	s.accept(nil).expect(protocol.TypeInsert)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := s.client.Close(ended); CodeOf(err) != UnknownOutcome {
		t.Errorf("Close returned %v", err)
	}
}
