package outrigger

import (
	"cmp"
	"slices"
	"time"
)

// Breaker says when calls stop trying the sidecar and go straight to their fallback. A lost
// connection is one failure, and so is a call that finds the sidecar out of reach. Calls without a
// fallback ignore the breaker.
type Breaker struct {
	// Failures (5) within Window (30 s) open the breaker.
	Failures int
	Window   time.Duration
	// After Cooldown (60 s) one call is let through, and an answer to it closes the breaker.
	Cooldown time.Duration
}

type breaker struct {
	options  Breaker
	failures []time.Time
	// nextProbe is zero while the breaker is closed.
	nextProbe time.Time
}

func newBreaker(options Breaker) breaker {
	options.Failures = cmp.Or(options.Failures, 5)
	options.Window = cmp.Or(options.Window, 30*time.Second)
	options.Cooldown = cmp.Or(options.Cooldown, time.Minute)
	return breaker{options: options}
}

func (b *breaker) isOpen() bool { return !b.nextProbe.IsZero() }

// fail counts a failure, and reports whether it opened the breaker.
func (b *breaker) fail(now time.Time) bool {
	if b.isOpen() {
		return false
	}
	b.failures = slices.DeleteFunc(b.failures, func(at time.Time) bool { return now.Sub(at) > b.options.Window })
	b.failures = append(b.failures, now)
	if len(b.failures) >= b.options.Failures {
		b.failures = nil
		b.nextProbe = now.Add(b.options.Cooldown)
	}
	return b.isOpen()
}

// admit reports whether a call may try the sidecar, and whether it does so as the probe.
func (b *breaker) admit(now time.Time) (admitted, probe bool) {
	if !b.isOpen() || now.Before(b.nextProbe) {
		return !b.isOpen(), false
	}
	b.nextProbe = now.Add(b.options.Cooldown)
	return true, true
}

// heal closes the breaker, and reports whether it was open.
func (b *breaker) heal() bool {
	wasOpen := b.isOpen()
	b.nextProbe = time.Time{}
	return wasOpen
}
