package outrigger

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"outrigger/protocol"
)

// A killSwitch is the parsed value of OUTRIGGER_DISABLED.
type killSwitch struct {
	all   bool
	calls []protocol.Type
}

// parseKillSwitch takes any word that is not a call or a "no" to mean all calls: whoever set it
// wanted something off.
func parseKillSwitch(value string) (result killSwitch) {
	calls := []protocol.Type{protocol.TypeDecode, protocol.TypeRows, protocol.TypeInsert, protocol.TypeInsertRows}
	for word := range strings.FieldsSeq(strings.NewReplacer(",", " ", "_", "", "-", "").Replace(strings.ToLower(value))) {
		if i := slices.IndexFunc(calls, func(call protocol.Type) bool { return strings.EqualFold(string(call), word) }); i >= 0 {
			result.calls = append(result.calls, calls[i])
		} else if !slices.Contains([]string{"0", "false", "no", "off"}, word) {
			result.all = true
		}
	}
	return result
}

func (k killSwitch) covers(call protocol.Type) bool { return k.all || slices.Contains(k.calls, call) }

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
	Breaker
	failures []time.Time
	// nextProbe is zero while the breaker is closed.
	nextProbe time.Time
}

func newBreaker(b Breaker) breaker {
	return breaker{Breaker: Breaker{cmp.Or(b.Failures, 5), cmp.Or(b.Window, 30*time.Second), cmp.Or(b.Cooldown, time.Minute)}}
}

func (b *breaker) isOpen() bool { return !b.nextProbe.IsZero() }

// fail counts a failure, and reports whether it opened the breaker.
func (b *breaker) fail(now time.Time) bool {
	if b.isOpen() {
		return false
	}
	b.failures = append(slices.DeleteFunc(b.failures, func(at time.Time) bool { return now.Sub(at) > b.Window }), now)
	if len(b.failures) >= b.Failures {
		b.failures, b.nextProbe = nil, now.Add(b.Cooldown)
	}
	return b.isOpen()
}

// admit reports whether a call may try the sidecar, and whether it does so as the probe.
func (b *breaker) admit(now time.Time) (admitted, probe bool) {
	if !b.isOpen() || now.Before(b.nextProbe) {
		return !b.isOpen(), false
	}
	b.nextProbe = now.Add(b.Cooldown)
	return true, true
}

// heal closes the breaker, and reports whether it was open.
func (b *breaker) heal() bool {
	wasOpen := b.isOpen()
	b.nextProbe = time.Time{}
	return wasOpen
}

// maxTakenKeys matches the sidecar's default max-keys.
const maxTakenKeys = 100_000

// A keyName is a key with the tenant and table that it holds for.
type keyName struct {
	tenant, table, key string
	signal             Signal
}

// A keySet remembers at least the last maxTakenKeys keys, as hashes. A collision only denies a
// call its fallback.
type keySet struct {
	seed          maphash.Seed
	recent, older map[uint64]bool
}

func (s *keySet) add(name keyName) {
	if s.recent == nil {
		s.seed = maphash.MakeSeed()
	}
	if s.recent == nil || len(s.recent) >= maxTakenKeys {
		s.recent, s.older = map[uint64]bool{}, s.recent
	}
	s.recent[maphash.Comparable(s.seed, name)] = true
}

func (s *keySet) has(name keyName) bool {
	if s.recent == nil {
		return false
	}
	hash := maphash.Comparable(s.seed, name)
	return s.recent[hash] || s.older[hash]
}
