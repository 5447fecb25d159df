package outrigger

import (
	"hash/maphash"
	"slices"
)

// A keyMemory knows the keys that a sidecar may have. They get no fallback, which would store their
// rows again, and no error that promises that nothing was written.
type keyMemory struct {
	// open holds the inserts that have not ended.
	open  map[keyName][]*Pending
	taken keySet
}

func (m *keyMemory) begin(p *Pending) {
	m.open[p.name] = append(m.open[p.name], p)
}

func (m *keyMemory) end(p *Pending) {
	m.open[p.name] = slices.DeleteFunc(m.open[p.name], func(other *Pending) bool { return other == p })
	if len(m.open[p.name]) == 0 {
		delete(m.open, p.name)
	}
}

// mayBeKnown reports whether a sidecar may have rows under an insert's key from another insert.
func (m *keyMemory) mayBeKnown(p *Pending) bool {
	if p.ownKey {
		return false
	}
	return m.taken.has(p.name) || slices.ContainsFunc(m.open[p.name], func(other *Pending) bool {
		return other != p && other.mayBeTaken()
	})
}

// maxTakenKeys bounds what a client remembers. The sidecar's own window can be longer.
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
		s.older = s.recent
		s.recent = map[uint64]bool{}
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
