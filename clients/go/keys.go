package outrigger

import (
	"cmp"
	"hash/maphash"
	"slices"
)

// A keyMemory knows the keys that a sidecar may have. They get no fallback, which would store their
// rows again, and no error that promises that nothing was written.
type keyMemory struct {
	// open holds the inserts that have not ended.
	open  map[keyName][]*Pending
	taken recentKeys[bool]
	// fallbacks are the keys that the sidecar does not know, as the fallback had them.
	fallbacks recentKeys[*fallbackRun]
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
	return m.taken.get(p.name) || slices.ContainsFunc(m.open[p.name], func(other *Pending) bool {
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

// A recentKeys has a value for at least the last maxTakenKeys keys, which it knows by their hashes.
type recentKeys[Value comparable] struct {
	recent, older map[keyHash]Value
}

// A keyHash is wide enough that no call is ever taken for another's duplicate.
type keyHash [2]uint64

var keySeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func (name keyName) hash() keyHash {
	return keyHash{maphash.Comparable(keySeeds[0], name), maphash.Comparable(keySeeds[1], name)}
}

func (k *recentKeys[Value]) set(name keyName, value Value) {
	if k.recent == nil || len(k.recent) >= maxTakenKeys {
		k.older = k.recent
		k.recent = map[keyHash]Value{}
	}
	k.recent[name.hash()] = value
}

func (k *recentKeys[Value]) get(name keyName) (value Value) {
	if k.recent == nil {
		return value
	}
	hash := name.hash()
	return cmp.Or(k.recent[hash], k.older[hash])
}
