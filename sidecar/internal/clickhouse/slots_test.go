package clickhouse

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
)

func TestSlotsAreBoundedPerServerAndNoTableTakesAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s slots
		ctx, cancel := context.WithCancel(t.Context())
		started, releases := make(chan string, 9), make(chan func(), 9)
		startedNow := func() (names string) {
			synctest.Wait()
			for len(started) > 0 {
				names += <-started + " "
			}
			return strings.TrimSpace(names)
		}
		ask := func(address, table string, limit int, want string) {
			go func() {
				if release, err := s.acquire(ctx, address, table, limit); err == nil {
					started <- table
					releases <- release
				}
			}()
			equal(t, "started", startedNow(), want)
		}
		ask("one", "a", 3, "a")
		ask("one", "a", 3, "a")
		ask("one", "a", 3, "")
		ask("one", "b", 3, "b")
		ask("one", "c", 3, "")
		ask("two", "d", 1, "d")
		ask("two", "e", 1, "")
		(<-releases)()
		equal(t, "started after a release", startedNow(), "a")

		cancel()
		synctest.Wait()
		for len(releases) > 0 {
			(<-releases)()
		}
		equal(t, "servers remembered", len(s.queues), 0)
	})
}
