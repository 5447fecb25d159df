package e2e

import (
	"fmt"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
)

// sendCrowd stores so many one-row calls in a table of their own, or a tenth of them under the race detector.
func (s *sidecar) sendCrowd(db *chtest.DB, calls int, key func(call int) string) {
	s.t.Helper()
	if raceDetector {
		calls /= 10
	}
	db.Exec("CREATE TABLE crowd AS numbers")
	const atOnce = 500
	for first := 0; first < calls; first += atOnce {
		for _, v := range s.together(atOnce, func(i int) (*outrigger.Pending, error) {
			return s.InsertRows(s.t.Context(), "crowd", outrigger.Lines(numbers(first+i, 1)), outrigger.RowsOptions{Key: key(first + i)})
		}) {
			v.want(s.t, 1)
		}
	}
	wantOnce(s.t, db, "crowd", "n", calls)
}

func TestACallersKeyOutlivesACrowdOfOthers(t *testing.T) {
	t.Parallel()
	wantDuplicate := func(t *testing.T, s *sidecar, db *chtest.DB) {
		t.Helper()
		if v := s.rows("numbers", numbers(0, 100), outrigger.RowsOptions{Key: "mine"}); v.err != nil || !v.Duplicate {
			t.Errorf("got %+v and error %v, want a duplicate's receipt", v.Receipt, v.err)
		}
		wantOnce(t, db, "numbers", "n", 100)
	}
	t.Run("a repeat after an unknown outcome and made-up keys", func(t *testing.T) {
		db := chtest.Shared(t)
		db.Exec(numbersTable + deduplicated)
		proxy := faultproxy.Start(t, db.HTTPAddr())
		s := serve(t, proxy.URL(db.HTTPURL()))
		cutAfterCommit(s, proxy, db, outrigger.RowsOptions{Key: "mine", Timeout: 4 * time.Second})().wantError(t, outrigger.UnknownOutcome)
		proxy.Resume()
		eventually(t, "the batch to land", func() bool { return s.stats().Tables[0].Rows == 100 })
		s.sendCrowd(db, 105_000, func(int) string { return "" })
		wantDuplicate(t, s, db)
	})
	t.Run("a redelivery after other callers' keys", func(t *testing.T) {
		db := chtest.Shared(t)
		db.Exec(numbersTable + deduplicated)
		s := serve(t, db.TCPURL())
		s.rows("numbers", numbers(0, 100), outrigger.RowsOptions{Key: "mine"}).want(t, 100)
		s.sendCrowd(db, 110_000, func(call int) string { return fmt.Sprint("job-", call) })
		wantDuplicate(t, s, db)
	})
}
