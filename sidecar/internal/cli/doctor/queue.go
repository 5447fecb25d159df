package doctor

import (
	"time"

	"github.com/dustin/go-humanize/english"

	"outrigger/protocol"
)

// The alerts in deploy/chart/monitoring have the same two limits.
const (
	oldQueue        = 5 * time.Minute
	nearlyFullShare = 0.8
)

func checkQueue(r *report, queue protocol.QueueStats) {
	before := r.findings()
	calls := func(n int64) string { return english.Plural(int(n), "call", "") }
	oldest := rounded(queue.OldestMs)
	if queue.Refused > 0 {
		r.fail(advise("read the errors, mend their cause, and resend the calls; or discard them.", "outrigger queue", "outrigger queue resend --all"),
			"The queue keeps %s that could not be stored.", calls(queue.Refused))
	}
	if oldest > oldQueue {
		r.warn(advise("mend what is found of ClickHouse below, and keep the state directory until the queue is empty. The sidecar's log says what it waits for."),
			"The queue is not draining: it has %s, and the oldest is %s old.", calls(queue.Calls), oldest)
	}
	if float64(queue.Bytes) > nearlyFullShare*float64(queue.MaxBytes) {
		r.warn(advise("let it drain into ClickHouse, discard refused calls, or raise --max-spool-bytes."),
			"The queue takes %s of its %s. When it is full, queued calls fail as busy.", size(queue.Bytes), size(queue.MaxBytes))
	}
	if queue.MaybeDuplicatedTotal > 0 {
		r.warn(advise("mend what is found of deduplication below. The sidecar's log names the tables."),
			"Queued calls that may have been stored twice since the start: %d.", queue.MaybeDuplicatedTotal)
	}
	switch {
	case r.findings() > before:
	case queue.Calls == 0:
		r.pass("The queue is empty.")
	default:
		r.pass("The queue has %s in %s, and the oldest is %s old.", calls(queue.Calls), size(queue.Bytes), oldest)
	}
}
