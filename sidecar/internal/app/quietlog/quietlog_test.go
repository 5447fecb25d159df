package quietlog

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

type lines struct {
	mu      sync.Mutex
	written []string
}

func (l *lines) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, afterTime, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
	l.written = append(l.written, afterTime)
	return len(line), nil
}

// after returns the lines that have come by the end of a wait.
func (l *lines) after(wait time.Duration) (taken []string) {
	time.Sleep(wait)
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	taken, l.written = l.written, nil
	return taken
}

func TestARepeatedFaultTakesOneLineAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := &lines{}
		log := slog.New(New(slog.NewTextHandler(out, nil)))
		fail := func(times int) {
			for i := range times {
				log.With("table", "spans").Warn("insert failed", "attempt", i)
			}
		}
		fail(1000)
		log.Error("disk full")
		if got := out.after(0); len(got) != burst+1 || got[burst] != `level=ERROR msg="disk full"` {
			t.Fatalf("at first: %q", got)
		}
		if got := out.after(window); !slices.Equal(got, []string{`level=WARN msg="insert failed" table=spans attempt=999 repeated=995`}) {
			t.Fatalf("after a minute: %q", got)
		}
		fail(30)
		if got := out.after(window); !slices.Equal(got, []string{`level=WARN msg="insert failed" table=spans attempt=29 repeated=30`}) {
			t.Fatalf("after two minutes: %q", got)
		}
		if got := out.after(window); len(got) != 0 {
			t.Fatalf("after the fault ended: %q", got)
		}
		fail(1)
		if got := out.after(0); len(got) != 1 {
			t.Fatalf("when it came back: %q", got)
		}
	})
}

func TestDistinctMessagesAreBoundedAndInfoIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := &lines{}
		log := slog.New(New(slog.NewTextHandler(out, nil)))
		for i := range 10_000 {
			log.Warn(fmt.Sprint("fault ", i))
		}
		if got := len(out.after(window)); got != maxMessages+burst+1 {
			t.Errorf("%d warnings", got)
		}
		for range 100 {
			log.Info("reloaded")
		}
		if got := len(out.after(0)); got != 100 {
			t.Errorf("%d of 100 lines at info", got)
		}
	})
}
