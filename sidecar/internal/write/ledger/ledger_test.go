package ledger

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/rows"
)

func options(dir string) Options {
	return Options{Dir: dir, KeyWindow: 100 * 365 * 24 * time.Hour, MaxKeys: 1000, MaxSpoolBytes: 1 << 20, Log: slog.New(slog.DiscardHandler)}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t testing.TB, o Options) (*Ledger, []*Batch) {
	t.Helper()
	l, unfinished, err := Open(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l, unfinished
}

func reopen(t *testing.T, l *Ledger) (*Ledger, []*Batch) {
	t.Helper()
	_ = l.Close()
	return open(t, l.options)
}

func key(name string) Key { return NewKey("", "t", name, 0) }

// freeze spools some of the ten rows of a call; none stands for all.
func freeze(l *Ledger, name string, written ...int) (*Batch, error) {
	share := Share{Claim: must(l.Claim(key(name), 7, time.Time{}, nil))}
	share.Claim.Expect(10)
	for _, row := range written {
		share.Rows.Add(row)
	}
	manifest := Manifest{Destination: Destination{URL: "http://writer@db/otel"}, Frozen: rows.Frozen{Target: rows.Target{Table: "t"}}}
	return l.Freeze(manifest, []Share{share}, func(w *rows.Writer) error {
		w.Append([]byte("rows of " + name))
		return nil
	})
}

func land(l *Ledger, name string, rows ...int) {
	b := must(freeze(l, name, rows...))
	b.Land(false)
	Claim{l, b.memos[0]}.Release()
}

func status(l *Ledger, name string) Status { return l.Status(key(name), time.Time{}) }

func files(dir, prefix string) []string { return must(filepath.Glob(filepath.Join(dir, prefix+"*"))) }

// fill leaves a whole key, a partial one and an unfinished batch, as testdata has them.
func fill(l *Ledger) {
	land(l, "whole")
	land(l, "part", 0, 9)
	b := must(freeze(l, "part", 1, 2))
	_ = errors.Join(b.Note(Attempt{Token: "token", Since: 5, Address: "db:8123"}), b.Leave())
}

func checkFilled(t *testing.T, l *Ledger, unfinished []*Batch) {
	t.Helper()
	if !status(l, "whole").Complete || status(l, "part").Written != 2 || len(unfinished) != 1 {
		t.Fatalf("whole %+v, part %+v, %d unfinished", status(l, "whole"), status(l, "part"), len(unfinished))
	}
	b := unfinished[0]
	if body := must(io.ReadAll(b.Manifest.Frozen.Body.Open())); !bytes.Contains(body, []byte("rows of part")) ||
		b.Attempt != (Attempt{Token: "token", Since: 5, Address: "db:8123"}) || b.Manifest.Destination.URL != "http://writer@db/otel" {
		t.Fatalf("recovered %+v with body %q", b, body)
	}
	released := false
	if _, err := l.Claim(key("part"), 7, time.Time{}, func() { released = true }); !errors.Is(err, ErrPending) {
		t.Fatalf("claim beside an unfinished batch: %v", err)
	}
	b.Land(false)
	written := must(l.Claim(key("part"), 7, time.Time{}, nil)).Expect(10)["t"]
	if !released || !bytes.Equal(written, RowSet{0b111, 0b10}) || l.SpoolBytes() != 0 {
		t.Fatalf("released %v, written %08b, spool %d", released, written, l.SpoolBytes())
	}
}

func TestKeysAndBatchesSurviveARestart(t *testing.T) {
	l, _ := open(t, options(t.TempDir()))
	fill(l)
	l, unfinished := reopen(t, l)
	checkFilled(t, l, unfinished)
	if _, err := l.Claim(key("whole"), 8, time.Time{}, nil); protocol.AsError(err, "").Code != protocol.KeyReused {
		t.Fatalf("other bytes under a used key: %v", err)
	}
	for _, path := range files(l.options.Dir, "") {
		if mode := must(os.Stat(path)).Mode(); mode&0o077 != 0 {
			t.Errorf("%s has mode %s", path, mode)
		}
	}
}

func TestEveryFormatVersionOpens(t *testing.T) {
	for _, version := range []string{"version-1", "version-2"} {
		dir := t.TempDir()
		if err := os.CopyFS(dir, os.DirFS("testdata/"+version)); err != nil {
			t.Fatal(err)
		}
		l, unfinished := open(t, options(dir))
		checkFilled(t, l, unfinished)
		if version == "version-1" {
			continue
		}
		if got := status(l, "pushed out"); got.Known || !got.Doubt {
			t.Errorf("a key in a trace file: %+v", got)
		}
		if got := status(l, "made up"); !got.Complete && !got.Doubt {
			t.Errorf("a made-up key: %+v", got)
		}
	}
}

func TestEveryTornTailIsCutOff(t *testing.T) {
	for _, prefix := range []string{logPrefix, spoolPrefix} {
		source, _ := open(t, options(t.TempDir()))
		fill(source)
		name := filepath.Base(files(source.options.Dir, prefix)[0])
		whole := must(os.ReadFile(filepath.Join(source.options.Dir, name)))
		for length := range whole {
			dir := t.TempDir()
			if err := errors.Join(os.CopyFS(dir, os.DirFS(source.options.Dir)), os.Truncate(filepath.Join(dir, name), int64(length))); err != nil {
				t.Fatal(err)
			}
			l, _ := open(t, options(dir))
			if written := status(l, "part").Written; (prefix == logPrefix) != (written == 0) {
				t.Fatalf("%s cut at %d: %d rows written", prefix, length, written)
			}
			land(l, "later")
			if l, _ = reopen(t, l); !status(l, "later").Complete {
				t.Fatalf("%s cut at %d: a later key is lost", prefix, length)
			}
		}
	}
}

func TestADamagedBodyIsNeverSent(t *testing.T) {
	l, _ := open(t, options(t.TempDir()))
	fill(l)
	path := files(l.options.Dir, spoolPrefix)[0]
	_ = os.WriteFile(path, bytes.Replace(must(os.ReadFile(path)), []byte("rows of"), []byte("rows 0f"), 1), 0o600)
	if l, unfinished := reopen(t, l); len(unfinished) != 0 || !status(l, "part").Doubt {
		t.Fatalf("%d unfinished, key %+v", len(unfinished), status(l, "part"))
	}
}

func TestFilesOfAnUnknownVersionAreKept(t *testing.T) {
	dir, future := t.TempDir(), []byte("OUTRIGGER\x7f whatever a later release writes")
	names := []string{logPrefix + "000000000000", spoolPrefix + "X"}
	for _, name := range names {
		_ = os.WriteFile(filepath.Join(dir, name), future, 0o600)
	}
	l, _ := open(t, options(dir))
	for i := range 3000 {
		land(l, strconv.Itoa(i))
	}
	for _, name := range names {
		if !bytes.Equal(must(os.ReadFile(filepath.Join(dir, name))), future) {
			t.Errorf("%s was changed", name)
		}
	}
}

func TestAKeyOfManyBatchesCountsOnce(t *testing.T) {
	o := options(t.TempDir())
	o.MaxKeys = 200
	l, _ := open(t, o)
	for i := range 199 {
		for row := range 10 {
			land(l, strconv.Itoa(i), row)
		}
	}
	if l, _ = reopen(t, l); !status(l, "0").Complete || l.callers.keys() != 199 {
		t.Fatalf("the first key is %+v, and there are %d", status(l, "0"), l.callers.keys())
	}
}

func TestABoundKeyStillKnowsItsMissingRowsAfterARestart(t *testing.T) {
	l, _ := open(t, options(t.TempDir()))
	refused := must(l.Claim(key("a"), 6, time.Time{}, nil))
	refused.Bind()
	refused.Release()
	l.Rebind(key("a"), 7)
	_ = must(freeze(l, "a", 0, 1)).Leave()
	l, unfinished := reopen(t, l)
	unfinished[0].Land(false)
	if got := status(l, "a"); got.Complete || got.Written != 2 || got.Digest != 7 {
		t.Fatalf("%+v", got)
	}
}

func TestAFullSpoolRefuses(t *testing.T) {
	o := options(t.TempDir())
	o.MaxSpoolBytes = 100
	l, _ := open(t, o)
	if _, err := freeze(l, "a"); protocol.AsError(err, "").Code != protocol.Busy || len(files(l.options.Dir, spoolPrefix)) != 0 || l.SpoolBytes() != 0 {
		t.Fatal(err)
	}
}

func TestALogThatCannotBeWrittenLosesNoKeyAndRefusesNewBatches(t *testing.T) {
	l, _ := open(t, options(t.TempDir()))
	b := must(freeze(l, "a"))
	_ = l.callers.log.current.Close()
	l.callers.log.current = must(os.Open(l.callers.log.files[0].path)) // read-only
	b.Land(false)
	if _, err := freeze(l, "b"); protocol.AsError(err, "").Code != protocol.Unavailable || !strings.Contains(err.Error(), "--state-dir") {
		t.Fatal(err)
	}
	if l, unfinished := reopen(t, l); len(unfinished) != 0 || !status(l, "a").Complete || len(files(l.options.Dir, spoolPrefix)) != 0 {
		t.Fatalf("%d unfinished, key %+v", len(unfinished), status(l, "a"))
	}
}

func FuzzStateDirectory(f *testing.F) {
	for _, sample := range files("testdata/version-*", logPrefix) {
		f.Add(must(os.ReadFile(sample)), must(os.ReadFile(files(filepath.Dir(sample), spoolPrefix)[0])))
	}
	f.Fuzz(func(t *testing.T, log, spool []byte) {
		dir := t.TempDir()
		_ = os.WriteFile(filepath.Join(dir, logPrefix+"000000000000"), log, 0o600)
		_ = os.WriteFile(filepath.Join(dir, spoolPrefix+"X"), spool, 0o600)
		l, unfinished := open(t, options(dir))
		for _, b := range unfinished {
			b.Land(false)
		}
		land(l, "later")
		if l, unfinished = reopen(t, l); len(unfinished) != 0 || !status(l, "later").Complete {
			t.Fatalf("%d unfinished, key %+v", len(unfinished), status(l, "later"))
		}
	})
}

func TestKeysAreServedWhileTheLogIsStalled(t *testing.T) {
	l, _ := open(t, options(t.TempDir()))
	b := must(freeze(l, "a"))
	l.logMu.Lock() // as a write that the disk holds up does
	landed := make(chan struct{})
	go func() {
		b.Land(false)
		close(landed)
	}()
	must(l.Claim(key("b"), 7, time.Time{}, nil)).Release()
	if got := status(l, "a"); !got.Taken || got.Complete || l.SpoolBytes() == 0 {
		t.Errorf("before the log has it: %+v", got)
	}
	l.logMu.Unlock()
	<-landed
}
