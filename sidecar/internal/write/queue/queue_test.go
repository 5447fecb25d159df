package queue

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"outrigger/protocol"
	"outrigger/sidecar/internal/write/ledger"
)

var events = Address{Tenant: "eu", Table: "events"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t testing.TB, dir string) *Queue {
	t.Helper()
	return must(Open(Options{Dir: dir, MaxBytes: 1 << 20, MaxCalls: 100, Log: slog.New(slog.DiscardHandler)}))
}

func keyOf(name string) ledger.Key { return ledger.NewKey("eu", "/events", name, 0) }

func callOf(tenant, name string) Call {
	header := protocol.Header{Type: protocol.TypeInsertRows, Tenant: tenant, Table: "events", Key: name, Columns: []string{"a"}, Ack: protocol.Queued}
	return Call{Header: header, Key: keyOf(name), Digest: 7, ReceivedAt: 1_800_000_000e9}
}

// fill leaves one call done, one refused, and two waiting.
func fill(q *Queue) {
	for _, name := range []string{"done", "refused", "first", "second"} {
		must(q.Append(callOf("eu", name), []byte("rows of "+name), 1))
	}
	q.Done(must(q.Next(events)))
	refused := must(q.Next(events))
	must(q.Refuse(refused, protocol.Errorf(protocol.Rejected, "a bad row"), false))
}

// drain returns the bodies that are left in the line, and takes them out.
func drain(q *Queue) (bodies []string) {
	for q.HasNext(events) {
		e := must(q.Next(events))
		body := make([]byte, e.Call.BodyBytes)
		if err := e.ReadBody(body); err != nil {
			body = []byte(err.Error())
		}
		bodies = append(bodies, strings.TrimPrefix(string(body), "rows of "))
		q.Done(e)
	}
	return bodies
}

func checkFilled(t *testing.T, dir string) {
	t.Helper()
	q := open(t, dir)
	listed := must(q.Apply(protocol.List, nil))
	if len(listed) != 1 || listed[0].Key != "refused" || listed[0].Error.Message != "a bad row" || !q.IsRefused(keyOf("refused")) {
		t.Fatalf("%+v", listed)
	}
	if digest, _, waiting := q.Waiting(keyOf("first")); !waiting || digest != 7 || q.Has(keyOf("done")) {
		t.Fatal("the keys are not as they were")
	}
	must(q.Apply(protocol.Resend, nil))
	if got := drain(q); !slices.Equal(got, []string{"first", "second", "refused"}) {
		t.Fatal(got)
	}
	if err := q.Close(); err != nil || q.Stats() != (protocol.QueueStats{MaxBytes: 1 << 20}) || len(must(os.ReadDir(dir))) != 0 {
		t.Fatalf("%v, and %+v is left", err, q.Stats())
	}
	if len(q.keys)+len(q.lines)+len(q.tenants) != 0 {
		t.Fatal("memory is left")
	}
}

func filled(t *testing.T) (dir, linePath string) {
	t.Helper()
	dir = t.TempDir()
	q := open(t, dir)
	fill(q)
	if err := q.Close(); err != nil {
		t.Fatal(err)
	}
	return dir, must(filepath.Glob(filepath.Join(dir, filePrefix+"*")))[0]
}

func TestCallsSurviveARestart(t *testing.T) {
	dir, _ := filled(t)
	checkFilled(t, dir)
}

// The sample is what fill left with the release that brought version 2.
func TestFormatVersion2StillOpens(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/version-2")); err != nil {
		t.Fatal(err)
	}
	checkFilled(t, dir)
}

func TestEveryTornTailLeavesTheWholeCallsBeforeIt(t *testing.T) {
	_, path := filled(t)
	whole := must(os.ReadFile(path))
	for length := range whole {
		dir := t.TempDir()
		_ = os.WriteFile(filepath.Join(dir, filepath.Base(path)), whole[:length], 0o600)
		q := open(t, dir)
		must(q.Append(callOf("eu", "later"), []byte("later"), 1))
		want := []string{"later"}
		if strings.Contains(string(whole[:length]), "rows of first") {
			want = []string{"first", "later"}
		}
		if got := drain(q); !slices.Equal(got, want) {
			t.Fatalf("cut at %d: %v", length, got)
		}
		_ = q.Close()
	}
}

func TestADamagedBodyIsNeverHandedOut(t *testing.T) {
	dir, path := filled(t)
	_ = os.WriteFile(path, []byte(strings.Replace(string(must(os.ReadFile(path))), "rows of first", "rows of fir5t", 1)), 0o600)
	q := open(t, dir)
	defer q.Close()
	if got := drain(q); !slices.Equal(got, []string{ErrDamaged.Message, "second"}) {
		t.Fatal(got)
	}
}

func TestAFileWithADamagedRecordIsKeptAndCounted(t *testing.T) {
	for damage, want := range map[string][]string{"\xa6second": {"first"}, "\xa6events": nil} {
		dir, path := filled(t)
		damaged := strings.Replace(string(must(os.ReadFile(path))), damage, "\xa6broken", 1)
		_ = os.WriteFile(path, []byte(damaged), 0o600)
		q := open(t, dir)
		if got := drain(q); !slices.Equal(got, want) || q.Stats().Refused != 2 {
			t.Errorf("%q: %v, %+v", damage, got, q.Stats())
		}
		_ = q.Close()
		if kept := must(os.ReadFile(filepath.Join(dir, damagedPrefix+filepath.Base(path)))); len(kept) != len(damaged) {
			t.Errorf("%q: %d of %d bytes are kept", damage, len(kept), len(damaged))
		}
	}
}

func TestACallThatIsResentAsSoonAsItIsRefusedIsNotLost(t *testing.T) {
	q := open(t, t.TempDir())
	defer q.Close()
	must(q.Append(callOf("eu", "k"), []byte("rows of k"), 1))
	e := must(q.Next(events))
	must(q.Refuse(e, protocol.Errorf(protocol.Rejected, "bad"), false))
	must(q.Apply(protocol.Resend, nil))
	q.Done(e)
	if _, _, waiting := q.Waiting(keyOf("k")); !waiting || !slices.Equal(drain(q), []string{"k"}) {
		t.Fatalf("%+v", q.Stats())
	}
}

func TestAFileOfAnUnknownVersionIsKept(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{filePrefix + "000000000001", refusedPrefix + "x"} {
		_ = os.WriteFile(filepath.Join(dir, name), []byte("OUTRIGGER\x7f whatever a later release writes"), 0o600)
	}
	q := open(t, dir)
	must(q.Append(callOf("eu", "k"), []byte("k"), 1))
	if drain(q); q.Close() != nil || len(must(os.ReadDir(dir))) != 2 {
		t.Fatal("they are gone")
	}
}

func TestAPowerCutIsAPossibleDouble(t *testing.T) {
	for bootTime, want := range map[uint64]int64{stoppedInGoodOrder: 0, bootTime(): 0, bootTime() - 3600: 1} {
		dir := t.TempDir()
		q := open(t, dir)
		fill(q)
		close(q.stop)
		<-q.stopped
		q.tidy(bootTime)
		_ = q.closeFiles()
		q = open(t, dir)
		if got := q.Stats().MaybeDuplicatedTotal; got != want {
			t.Errorf("boot time %d: %d", bootTime, got)
		}
		_ = q.Close()
	}
}

func TestEachLimitIsBusy(t *testing.T) {
	for words, c := range map[string]struct {
		bytes int
		share float64
	}{"max-spool-bytes": {100 << 10, 1}, "--memory": {1, 1}, "share": {100 << 10, 0.5}} {
		q := open(t, t.TempDir())
		var err error
		for i := 0; err == nil; i++ {
			_, err = q.Append(callOf("eu", fmt.Sprint(i)), make([]byte, c.bytes), c.share)
		}
		if refusal, _ := errors.AsType[*protocol.Error](err); refusal.Code != protocol.Busy || !strings.Contains(refusal.Message, words) {
			t.Errorf("%s: %v", words, err)
		}
		if _, err := q.Append(callOf("us", "k"), make([]byte, c.bytes), c.share); (err == nil) != (words == "share") {
			t.Errorf("%s: another tenant gets %v", words, err)
		}
		_ = q.Close()
	}
}

func FuzzOpen(f *testing.F) {
	for _, path := range must(filepath.Glob("testdata/version-2/*")) {
		f.Add(must(os.ReadFile(path)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		dir := t.TempDir()
		for _, name := range []string{filePrefix + "000000000001", refusedPrefix + "x"} {
			_ = os.WriteFile(filepath.Join(dir, name), data, 0o600)
		}
		q := open(t, dir)
		defer q.Close()
		must(q.Append(callOf("eu", "later"), []byte("later"), 1))
		if got := drain(q); got[len(got)-1] != "later" {
			t.Fatal(got)
		}
	})
}
