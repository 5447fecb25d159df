package doctor

import (
	"strings"
	"testing"

	"outrigger/protocol"
)

func TestTheQueueIsJudged(t *testing.T) {
	for name, c := range map[string]struct {
		queue              protocol.QueueStats
		failures, warnings int
		phrase             string
	}{
		"empty":       {protocol.QueueStats{MaxBytes: 100}, 0, 0, "ok The queue is empty."},
		"no limit":    {protocol.QueueStats{}, 0, 0, "ok The queue is empty."},
		"draining":    {protocol.QueueStats{Calls: 2, OldestMs: 4200, Bytes: 80, MaxBytes: 100, RefusedTotal: 1}, 0, 0, "2 calls in 80 B, and the oldest is 4s old"},
		"old":         {protocol.QueueStats{Calls: 1, OldestMs: 301_000, MaxBytes: 100}, 0, 1, "1 call, and the oldest is 5m1s old"},
		"nearly full": {protocol.QueueStats{Calls: 1, Bytes: 81, MaxBytes: 100}, 0, 1, "raise --max-spool-bytes"},
		"doubled":     {protocol.QueueStats{MaybeDuplicatedTotal: 3}, 0, 1, "stored twice since the start: 3"},
		"refused":     {protocol.QueueStats{Refused: 2, Bytes: 9, MaxBytes: 100}, 1, 0, "outrigger queue resend --all"},
	} {
		var out strings.Builder
		r := &report{out: &out}
		checkQueue(r, c.queue)
		flat := strings.Join(strings.Fields(out.String()), " ")
		if r.failures != c.failures || r.warnings != c.warnings || !strings.Contains(flat, c.phrase) {
			t.Errorf("%s:\n%s", name, out.String())
		}
	}
}
