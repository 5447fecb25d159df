package ledger

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// withLedger runs a test on real files and a false clock, with a window of an hour.
func withLedger(t *testing.T, adjust func(*Options), test func(*testing.T, *Ledger)) {
	synctest.Test(t, func(t *testing.T) {
		o := options(t.TempDir())
		o.KeyWindow = time.Hour
		o.MaxMemoryBytes = 64 << 20
		if adjust != nil {
			adjust(&o)
		}
		l, _ := open(t, o)
		test(t, l)
	})
}

func claim(l *Ledger, name string) Claim { return must(l.Claim(key(name), 7, time.Time{}, nil)) }

func madeUp(l *Ledger, name string) Claim {
	c := claim(l, name)
	c.MadeUp()
	return c
}

// write logs a batch with some of the ten rows of each claim, or all, as Land does.
func write(l *Ledger, doubt bool, rows RowSet, claims ...Claim) {
	shares := make([]Share, len(claims))
	for i, c := range claims {
		c.Expect(10)
		shares[i] = Share{Claim: c, Rows: rows}
	}
	b := &Batch{ledger: l}
	b.enter(shares)
	if err := b.record(true, doubt); err != nil {
		panic(err)
	}
}

// flood finishes the keys prefix0, prefix1 and so on, at a steady rate. It counts those that began in doubt.
func flood(l *Ledger, take func(*Ledger, string) Claim, prefix string, count, perSecond int) (doubted int) {
	for from := 0; from < count; from += perSecond {
		var claims []Claim
		for i := from; i < min(from+perSecond, count); i++ {
			claims = append(claims, take(l, prefix+strconv.Itoa(i)))
		}
		write(l, false, nil, claims...)
		for _, c := range claims {
			if c.memo.Doubt {
				doubted++
			}
			c.Release()
		}
		pass(l, time.Second)
	}
	return doubted
}

func pass(l *Ledger, d time.Duration) {
	time.Sleep(d)
	l.Expire()
}

// acrossRestart checks a ledger, and then the next one on its directory.
func acrossRestart(t *testing.T, l *Ledger, check func(*Ledger)) *Ledger {
	check(l)
	l, _ = reopen(t, l)
	check(l)
	return l
}

func directoryBytes(dir string) (total int64) {
	for _, path := range files(dir, "") {
		total += must(os.Stat(path)).Size()
	}
	return total
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestFiveMinutesOfTenThousandKeysASecondFitAThirdOf192MiB(t *testing.T) {
	withLedger(t, func(o *Options) { o.MaxKeys = 3_200_000 }, func(t *testing.T, l *Ledger) {
		const count = 3_500_000
		before := liveHeap()
		if doubted := flood(l, claim, "", count, 10_000); doubted > 1 {
			t.Errorf("%d new keys were in doubt", doubted)
		}
		l = acrossRestart(t, l, func(opened *Ledger) {
			if opened != l {
				before += l.MemoryBytes()
			}
			heap, counted := liveHeap()-before, opened.MemoryBytes()
			t.Logf("%d keys and %d traces: %d bytes counted, %d of heap, %d on disk; window %s",
				opened.callers.keys(), opened.callers.traces.count, counted, heap, directoryBytes(l.options.Dir), opened.KeyWindow())
			if counted > 64<<20 || heap > counted+2<<20 || opened.KeyWindow() < 5*time.Minute || directoryBytes(l.options.Dir) > 100<<20 {
				t.Error("that is too much, or too short")
			}
			for i := count - 3_000_000; i < count; i += 101 {
				if got := status(opened, strconv.Itoa(i)); !got.Complete || got.Doubt || got.Written != 10 || got.Digest != 7 {
					t.Fatalf("key %d: %+v", i, got)
				}
			}
		})
		pass(l, 2*time.Hour)
		if l.MemoryBytes() != 0 || l.KeyWindow() != time.Hour || directoryBytes(l.options.Dir) > 1000 {
			t.Errorf("idle: %d bytes, %d on disk, window %s", l.MemoryBytes(), directoryBytes(l.options.Dir), l.KeyWindow())
		}
	})
}

func TestMadeUpKeysNeverPushOutACallers(t *testing.T) {
	for name, adjust := range map[string]func(*Options){
		"by count":  func(o *Options) { o.MaxKeys = 100_000 },
		"by memory": func(o *Options) { o.MaxKeys, o.MaxMemoryBytes = 100_000, 2<<20 },
	} {
		t.Run(name, func(t *testing.T) {
			withLedger(t, adjust, func(t *testing.T, l *Ledger) {
				land(l, "whole")
				land(l, "part", 0, 1)
				flood(l, madeUp, "", 105_000, 10_000)
				acrossRestart(t, l, func(l *Ledger) {
					if !status(l, "whole").Complete || status(l, "part").Written != 2 || l.KeyWindow() != time.Hour {
						t.Errorf("whole %+v, part %+v, window %s", status(l, "whole"), status(l, "part"), l.KeyWindow())
					}
					if status(l, "0").Known || !status(l, "104999").Complete || l.MemoryBytes() > l.options.MaxMemoryBytes {
						t.Errorf("first %+v, last %+v, %d bytes", status(l, "0"), status(l, "104999"), l.MemoryBytes())
					}
				})
			})
		})
	}
}

func TestAMadeUpKeyThatItsCallerMayRepeatIsACallers(t *testing.T) {
	withLedger(t, nil, func(t *testing.T, l *Ledger) {
		claims := map[string]Claim{}
		for _, name := range []string{"plain", "part", "doubt", "kept", "kept late", "repeated"} {
			claims[name] = madeUp(l, name)
		}
		write(l, false, nil, claims["plain"], claims["kept"], claims["kept late"], claims["repeated"])
		write(l, false, RowSet{1}, claims["part"])
		write(l, true, nil, claims["doubt"])
		claims["kept"].Keep()
		for _, c := range claims {
			c.Release()
		}
		claims["kept late"].Keep()
		claim(l, "repeated").Release()
		madeUp(l, "kept").Release()
		madeUp(l, "plain").Release()

		pass(l, 2*madeUpLife)
		if got := status(l, "plain"); got.Known || !got.Doubt {
			t.Errorf("after its short life: %+v", got)
		}
		flood(l, madeUp, "", 5000, 1000)
		acrossRestart(t, l, func(l *Ledger) {
			for name := range claims {
				if got := status(l, name); got.Known == (name == "plain") || !got.Taken {
					t.Errorf("%s: %+v", name, got)
				}
			}
		})
	})
}

func TestARepeatOfAKeyThatWasPushedOutIsInDoubt(t *testing.T) {
	var log bytes.Buffer
	withLedger(t, func(o *Options) { o.MaxKeys, o.Log = 100_000, slog.New(slog.NewTextHandler(&log, nil)) }, func(t *testing.T, l *Ledger) {
		land(l, "part", 0, 1)
		if doubted := flood(l, claim, "", 150_000, 10_000); doubted > 0 {
			t.Errorf("%d new keys were in doubt", doubted)
		}
		if warnings := strings.Count(log.String(), "--key-window has passed"); warnings != 1 {
			t.Errorf("%d warnings in %q", warnings, &log)
		}
		l = acrossRestart(t, l, func(l *Ledger) {
			for i := range 150_000 {
				if got := status(l, strconv.Itoa(i)); got.Complete == got.Doubt || (i < 45_000 && got.Known) {
					t.Fatalf("key %d: %+v", i, got)
				}
			}
			if window := l.KeyWindow(); window < 9*time.Second || window > 11*time.Second || len(l.callers.log.traceFiles) == 0 {
				t.Errorf("window %s, %d trace files", window, len(l.callers.log.traceFiles))
			}
		})
		if !claim(l, "part").Status().Doubt {
			t.Error("the repeat is not marked")
		}
		pass(l, 61*time.Minute)
		if got := status(l, "0"); got.Doubt || l.KeyWindow() != time.Hour {
			t.Errorf("past the window: %+v, window %s", got, l.KeyWindow())
		}
	})
}

func TestAClientsResendOfAnExpiredKeyIsInDoubt(t *testing.T) {
	withLedger(t, nil, func(t *testing.T, l *Ledger) {
		firstSent := time.Now()
		land(l, "a")
		pass(l, 59*time.Minute)
		if l.Status(key("a"), firstSent).Earlier || !l.Status(key("a"), firstSent.Add(2*time.Second)).Earlier {
			t.Error("a finished key does not know when it came")
		}
		land(l, "b")
		pass(l, 2*time.Minute)
		acrossRestart(t, l, func(l *Ledger) {
			if status(l, "a").Taken || !l.Status(key("a"), firstSent).Doubt || !status(l, "b").Complete || len(files(l.options.Dir, logPrefix+"000000000000")) != 0 {
				t.Errorf("a %+v, b %+v, in %q", status(l, "a"), status(l, "b"), files(l.options.Dir, ""))
			}
		})
	})
}

func TestAKeyOfVeryManyRowsKeepsItsCount(t *testing.T) {
	withLedger(t, nil, func(t *testing.T, l *Ledger) {
		counts := []int{lastBit - 1, lastBit, doubtBit, 2_000_000}
		for _, count := range counts {
			c := claim(l, strconv.Itoa(count))
			c.Expect(count)
			write(l, false, nil, c)
			c.Release()
		}
		acrossRestart(t, l, func(l *Ledger) {
			for _, count := range counts {
				if got := status(l, strconv.Itoa(count)); got.Written != count || !got.Complete || got.Doubt {
					t.Errorf("%d rows: %+v", count, got)
				}
			}
		})
	})
}

type fakeQueue map[Key]bool

func (fakeQueue) Bytes() int64       { return 0 }
func (q fakeQueue) Has(key Key) bool { return q[key] }

func TestQueuedAndOwnedKeysOutliveAnyWindow(t *testing.T) {
	queue := fakeQueue{key("whole"): true, key("part"): true, key("made up"): true}
	withLedger(t, func(o *Options) { o.Queue = queue }, func(t *testing.T, l *Ledger) {
		land(l, "whole")
		land(l, "part", 0, 1)
		land(l, "queued later", 0, 1)
		queue[key("queued later")] = true
		c := madeUp(l, "made up")
		write(l, false, nil, c)
		c.Release()
		land(l, "owned", 0, 1)
		_ = must(freeze(l, "owned", 2)).Leave()
		check := func(l *Ledger) {
			t.Helper()
			for name, written := range map[string]int{"whole": 10, "part": 2, "queued later": 2, "made up": 10, "owned": 2} {
				if got := status(l, name); got.Written != written || got.Doubt {
					t.Fatalf("%s: %+v", name, got)
				}
			}
		}
		for round := range 3 {
			flood(l, claim, "a"+strconv.Itoa(round), 5000, 1000)
			flood(l, madeUp, "b"+strconv.Itoa(round), 5000, 1000)
			pass(l, 2*time.Hour)
		}
		check(l)
		for range 2 {
			_ = l.Close()
			time.Sleep(1000 * time.Hour)
			l, _ = open(t, l.options)
			check(l)
		}

		clear(queue)
		pass(l, time.Second)
		pass(l, madeUpLife-time.Minute)
		l = acrossRestart(t, l, check)
		pass(l, time.Hour)
		if status(l, "whole").Known || status(l, "part").Known || !status(l, "owned").Known {
			t.Errorf("after the window: whole %+v, part %+v, owned %+v", status(l, "whole"), status(l, "part"), status(l, "owned"))
		}
	})
}

func TestTheLogKeepsToItsShareOfASmallDisk(t *testing.T) {
	withLedger(t, func(o *Options) { o.MaxKeys = 3_200_000 }, func(t *testing.T, l *Ledger) {
		l.limitLogs(2 << 20)
		owned := claim(l, "owned")
		write(l, false, RowSet{1}, owned)
		flood(l, claim, "", 150_000, 1000)
		if size := directoryBytes(l.options.Dir); size > 2<<20 || !status(l, "0").Complete {
			t.Fatalf("%d bytes, first key %+v", size, status(l, "0"))
		}
		l, _ = reopen(t, l)
		if !status(l, "0").Doubt || !status(l, "120000").Complete || status(l, "owned").Written != 1 {
			t.Errorf("old %+v, new %+v, owned %+v", status(l, "0"), status(l, "120000"), status(l, "owned"))
		}
	})
}

func TestOldLogFilesGiveWayOnAFullDisk(t *testing.T) {
	withLedger(t, func(o *Options) { o.MaxKeys = 200_000 }, func(t *testing.T, l *Ledger) {
		flood(l, claim, "", 100_000, 1000)
		fitIn := func(room int64) error {
			return l.withRoom(func() error {
				if directoryBytes(l.options.Dir) > room {
					return &os.PathError{Op: "write", Err: syscall.ENOSPC}
				}
				return nil
			})
		}
		if err := fitIn(2 << 20); err != nil {
			t.Fatal(err)
		}
		if err := fitIn(0); !errors.Is(diskFault(err), ErrFull) {
			t.Fatal(err)
		}
		if l, _ = reopen(t, l); !status(l, "85000").Complete || status(l, "0").Known {
			t.Errorf("new %+v, old %+v", status(l, "85000"), status(l, "0"))
		}
	})
}

func BenchmarkAKeyAmongMillions(b *testing.B) {
	o := options(b.TempDir())
	o.MaxKeys, o.MaxMemoryBytes = 3_200_000, 85<<20
	l, _ := open(b, o)
	var claims []Claim
	next := 0
	finish := func() {
		next++
		claims = append(claims, claim(l, strconv.Itoa(next)))
		if len(claims) == 1000 {
			write(l, false, nil, claims...)
			for _, c := range claims {
				c.Release()
			}
			claims = claims[:0]
			l.Expire()
		}
	}
	for range 4_000_000 {
		finish()
	}
	b.ReportAllocs()
	for b.Loop() {
		finish()
	}
}
