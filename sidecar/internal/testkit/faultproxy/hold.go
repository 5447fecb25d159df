package faultproxy

import (
	"bytes"
	"math"
	"slices"
)

// A Hold keeps inserts from the server, as if they hung there, while all else passes. An insert
// whose connection the proxy cuts meanwhile never arrives.
type Hold struct {
	proxy *Proxy
	text  []byte
	most  int

	caught   int
	released bool
}

// HoldInserts holds each insert whose statement has this text, such as a table's name.
func (p *Proxy) HoldInserts(text string) *Hold { return p.addHold(text, math.MaxInt) }

// HoldNextInsert holds one insert, and lets later ones overtake it.
func (p *Proxy) HoldNextInsert() *Hold { return p.addHold("", 1) }

func (p *Proxy) addHold(text string, most int) *Hold {
	hold := &Hold{proxy: p, text: []byte(text), most: most}
	p.change(func() { p.holds = append(p.holds, hold) })
	return hold
}

// Caught returns how many inserts have been held.
func (h *Hold) Caught() (count int) {
	h.proxy.change(func() { count = h.caught })
	return count
}

// Release lets the held inserts go on, and holds no more.
func (h *Hold) Release() { h.proxy.change(func() { h.released = true }) }

func (h *Hold) catches(statement []byte) bool {
	return !h.released && h.caught < h.most && bytes.Contains(statement, h.text)
}

// waitWhileHeld is given the first bytes of an insert.
func (l *link) waitWhileHeld(statement []byte) {
	p := l.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	at := slices.IndexFunc(p.holds, func(h *Hold) bool { return h.catches(statement) })
	if at < 0 {
		return
	}
	hold := p.holds[at]
	hold.caught++
	for !hold.released && !l.hungUp.Load() {
		p.resumed.Wait()
	}
}
