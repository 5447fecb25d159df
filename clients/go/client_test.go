package outrigger

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os/exec"
	"slices"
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

func TestReturnsOnAcceptanceAndWaitsForTheReceipt(t *testing.T) {
	s := newStage(t, Options{}).listen()
	call := s.insert(InsertOptions{Tenant: "eu", Constants: map[string]string{"project": "7"}})
	peer := s.accept()
	sent := peer.expect(protocol.TypeInsert)
	if sent.Key == "" || sent.Tenant != "eu" || sent.Constants["project"] != "7" || string(sent.body) != "body" || sent.Size != 4 ||
		sent.TimeoutMs < 20_000 || sent.ResentAfterMs != 0 {
		t.Errorf("sent %+v", sent)
	}
	peer.tell(sent, protocol.TypeAccepted)
	pending := await(t, call.accepted)

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := pending.Wait(ended); CodeOf(err) != UnknownOutcome || !errors.Is(err, context.Canceled) || pending.Key() != sent.Key {
		t.Errorf("an impatient Wait gave %v", err)
	}
	peer.store(sent, Receipt{Rows: 3, MaybeDuplicated: true})
	if call.wantRows(t, 3); !call.receipt.MaybeDuplicated || call.receipt.Duplicate {
		t.Errorf("receipt %+v", call.receipt)
	}
}

func TestEachReadyGetsTheWholeBodyAgain(t *testing.T) {
	s := newStage(t, Options{}).listen()
	body := bytes.Repeat([]byte("0123456"), 100_000)
	call := start(func() (*Pending, error) { return s.client.Insert(t.Context(), Payload{Body: body}, InsertOptions{}) })
	peer := s.accept()
	sent := peer.expect(protocol.TypeInsert)
	for range 2 {
		peer.tell(sent, protocol.TypeReady)
		got := bytes.Clone(sent.body)
		for len(got) < sent.Size {
			got = append(got, peer.expect(protocol.TypeChunk).body...)
		}
		if !bytes.Equal(got, body) {
			t.Fatal("the chunks are not the body")
		}
		peer.tell(sent, protocol.TypeAccepted)
	}
	peer.store(sent, Receipt{Rows: 1})
	call.wantRows(t, 1)
}

func TestKeepsToTheSidecarsCallLimit(t *testing.T) {
	s := newStage(t, Options{}).listen()
	first := s.insert(InsertOptions{})
	peer := s.accept(func(h *protocol.Hello) { h.MaxCalls = 1 })
	sent := peer.expect(protocol.TypeInsert)
	s.insert(InsertOptions{Timeout: 20 * time.Millisecond}).wantCode(t, Timeout)
	third := s.insert(InsertOptions{Key: "third"})
	peer.store(sent, Receipt{Rows: 1})
	if sent = peer.expect(protocol.TypeInsert); sent.Key != "third" {
		t.Fatalf("the call that had timed out was sent: %+v", sent)
	}
	peer.store(sent, Receipt{Rows: 3})
	first.wantRows(t, 1)
	third.wantRows(t, 3)
}

func TestResendsAfterALostConnectionAndNeverFallsBack(t *testing.T) {
	s := newStage(t, Options{}).listen()
	stored := s.insert(InsertOptions{Key: "stored"})
	peer := s.accept()
	peer.store(peer.expect(protocol.TypeInsert), Receipt{Rows: 1})
	stored.wantRows(t, 1)
	call := s.insert(InsertOptions{Key: "unanswered"})
	first := peer.expect(protocol.TypeInsert)
	s.listener.Close()
	peer.Close()
	s.awaitState(Disconnected)

	s.insert(InsertOptions{Key: "new"}).wantFallback(t)
	for _, key := range []string{"stored", "unanswered"} {
		s.insert(InsertOptions{Key: key, Timeout: 50 * time.Millisecond}).wantCode(t, UnknownOutcome)
	}
	s.insert(InsertOptions{Key: "stored", Tenant: "another"}).wantFallback(t)

	peer = s.listen().accept()
	again := peer.expect(protocol.TypeInsert)
	if again.Key != first.Key || !bytes.Equal(again.body, first.body) || again.ResentAfterMs < 100 {
		t.Errorf("sent %+v, then %+v", first, again)
	}
	peer.refuse(again, protocol.Error{Code: Busy})
	if failure := call.wantCode(t, UnknownOutcome); failure.Key != "unanswered" || !failure.Retryable() || s.fallbacks.Load() != 2 {
		t.Errorf("got %+v after %d fallbacks", failure, s.fallbacks.Load())
	}
}

func TestASilentSidecarLeavesTheOutcomeUnknown(t *testing.T) {
	s := newStage(t, Options{Timeout: 500 * time.Millisecond}).listen()
	call := s.insert(InsertOptions{})
	peer := s.accept()
	key := peer.expect(protocol.TypeInsert).Key
	if failure := call.wantCode(t, UnknownOutcome); failure.Key != key {
		t.Errorf("the error has the key %q", failure.Key)
	}
	s.listener.Close()
	s.awaitState(Disconnected) // by itself, as its ping gets no answer
	s.insert(InsertOptions{Key: key, Timeout: 50 * time.Millisecond}).wantCode(t, UnknownOutcome)
}

func TestAKeyThatFailedAfterAcceptanceGetsNoFallback(t *testing.T) {
	s := newStage(t, Options{}).listen()
	call := s.insert(InsertOptions{Key: "k"})
	peer := s.accept()
	sent := peer.expect(protocol.TypeInsert)
	peer.tell(sent, protocol.TypeAccepted)
	peer.refuse(sent, protocol.Error{Code: Misconfigured})
	call.wantCode(t, Misconfigured)
	s.listener.Close()
	peer.Close()
	s.awaitState(Disconnected)
	s.insert(InsertOptions{Key: "k", Timeout: 50 * time.Millisecond}).wantCode(t, UnknownOutcome)
}

func TestAnInsertThatADepartingSidecarTurnsDownGoesOn(t *testing.T) {
	s := newStage(t, Options{}).listen()
	patient := s.insertRows(t.Context(), oneRow, RowsOptions{})
	peer := s.accept()
	peer.refuse(peer.expect(protocol.TypeInsertRows), protocol.Error{Code: Closed})
	withFallback := s.insert(InsertOptions{})
	peer.refuse(peer.expect(protocol.TypeInsert), protocol.Error{Code: Closed})
	s.listener.Close()
	peer.Close()
	withFallback.wantFallback(t)

	peer = s.listen().accept()
	peer.store(peer.expect(protocol.TypeInsertRows), Receipt{Rows: 1})
	patient.wantRows(t, 1)
}

func TestWithoutASidecar(t *testing.T) {
	s := newStage(t, Options{})
	if err := s.client.Ping(t.Context()); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), s.socket) {
		t.Errorf("ping: %v", err)
	}
	s.insert(InsertOptions{}).wantFallback(t)
	s.insertRows(t.Context(), oneRow, RowsOptions{Timeout: 50 * time.Millisecond}).wantCode(t, Unavailable)

	patient := s.insertRows(t.Context(), oneRow, RowsOptions{})
	peer := s.listen().accept()
	peer.store(peer.expect(protocol.TypeInsertRows), Receipt{Rows: 1})
	patient.wantRows(t, 1)
}

func TestOnlyADisabledSidecarSendsCallsToTheFallback(t *testing.T) {
	s := newStage(t, Options{}).listen()
	call := s.insert(InsertOptions{})
	s.acceptWith(protocol.Header{Type: protocol.TypeError, Error: &protocol.Error{Code: Busy}})
	peer := s.accept(func(h *protocol.Hello) { h.Disabled = true })
	call.wantFallback(t) // a key of the client's own making is not even sent
	s.awaitState(SwitchedOff)

	for _, code := range slices.DeleteFunc(slices.Clone(protocol.Codes), func(code Code) bool { return code == Closed }) {
		call = s.insert(InsertOptions{Key: string(code)})
		peer.refuse(peer.expect(protocol.TypeInsert), protocol.Error{Code: code, ClickHouseCode: 252})
		if code == Disabled {
			call.wantFallback(t)
		} else if failure := call.wantCode(t, code); failure.ClickHouseCode != 252 || failure.Retryable() != code.Retryable() {
			t.Errorf("got %+v", failure)
		}
	}
	s.insertRows(t.Context(), oneRow, RowsOptions{}).wantCode(t, Disabled)
}

func TestASidecarThatLacksTheCallOrTheVersion(t *testing.T) {
	for _, change := range []func(*protocol.Hello){func(h *protocol.Hello) { h.Features = nil }, func(h *protocol.Hello) { h.Version = 2 }} {
		s := newStage(t, Options{}).listen()
		call := s.insert(InsertOptions{})
		s.accept(change)
		call.wantCode(t, Misconfigured)
	}
}

func TestKillSwitch(t *testing.T) {
	for value, want := range map[string][2]bool{
		"": {}, "0": {}, "False": {}, "decode": {}, "1": {true, true}, " true\n": {true, true}, "inserts": {true, true},
		"insert": {true, false}, "insert_rows": {false, true}, "insert, insertRows": {true, true},
	} {
		k := parseKillSwitch(value)
		if got := [2]bool{k.covers(protocol.TypeInsert), k.covers(protocol.TypeInsertRows)}; got != want {
			t.Errorf("%q covers %v", value, got)
		}
	}

	t.Setenv("OUTRIGGER_DISABLED", "1")
	s := newStage(t, Options{}).listen()
	s.insert(InsertOptions{}).wantFallback(t)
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
	s := newStage(t, Options{Breaker: Breaker{Cooldown: time.Hour}})
	for range 5 {
		s.insert(InsertOptions{}).wantFallback(t)
	}
	s.awaitState(BreakerOpen)
	s.listen().insert(InsertOptions{}).wantFallback(t)

	noFallback := s.insertRows(t.Context(), oneRow, RowsOptions{})
	peer := s.accept()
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

func TestCancellingBeforeAcceptance(t *testing.T) {
	s := newStage(t, Options{}).listen()
	var peer *sidecar
	cancelled := func() (*running, frame) {
		ctx, cancel := context.WithCancel(t.Context())
		call := s.insertRows(ctx, oneRow, RowsOptions{})
		if peer == nil {
			peer = s.accept()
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

	call, _ = cancelled()
	call.wantCode(t, UnknownOutcome)
}

func TestCloseFlushesAndSettlesEveryCall(t *testing.T) {
	s := newStage(t, Options{}).listen()
	answered := s.insert(InsertOptions{})
	peer := s.accept()
	sent := peer.expect(protocol.TypeInsert)
	unanswered := s.insert(InsertOptions{})
	peer.expect(protocol.TypeInsert)

	ctx, giveUp := context.WithCancel(t.Context())
	closed := make(chan error)
	go func() { closed <- s.client.Close(ctx) }()
	peer.expect(protocol.TypeFlush)
	s.insert(InsertOptions{}).wantCode(t, Closed)
	peer.store(sent, Receipt{Rows: 1})
	answered.wantRows(t, 1)
	giveUp()
	unanswered.wantCode(t, UnknownOutcome)
	if err := await(t, closed); CodeOf(err) != UnknownOutcome {
		t.Errorf("Close returned %v", err)
	}
}
