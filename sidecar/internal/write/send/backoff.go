package send

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = 2 * time.Second
)

// A Backoff spaces attempts ever further apart, with jitter. Its zero value is ready.
type Backoff struct{ pause time.Duration }

// Next returns when the next attempt is due.
func (b *Backoff) Next() time.Time {
	b.pause = min(max(2*b.pause, firstPause), longestPause)
	return time.Now().Add(b.pause/2 + rand.N(b.pause/2))
}

// SleepUntil returns at the given time, or sooner if ctx ends.
func SleepUntil(ctx context.Context, when time.Time) {
	select {
	case <-time.After(time.Until(when)):
	case <-ctx.Done():
	}
}
