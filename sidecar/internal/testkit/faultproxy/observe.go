package faultproxy

import (
	"bytes"
	"errors"
	"syscall"
)

// Inserts returns how many inserts have begun, cut and held ones included.
func (p *Proxy) Inserts() (count int) {
	p.change(func() { count = p.inserts })
	return count
}

// Refusals returns how many new connections Refuse has closed.
func (p *Proxy) Refusals() (count int) {
	p.change(func() { count = p.refusals })
	return count
}

// Connections returns how many connections are open.
func (p *Proxy) Connections() (count int) {
	p.change(func() { count = len(p.links) })
	return count
}

// PeakConnections returns the most connections that clients have had open at once.
func (p *Proxy) PeakConnections() (count int) {
	p.change(func() { count = p.peakConnections })
	return count
}

// notePeak is called with the lock held.
func (p *Proxy) notePeak() {
	if len(p.links) <= p.peakConnections {
		return
	}
	open := 0
	for l := range p.links {
		if l.clientIsThere() {
			open++
		}
	}
	p.peakConnections = max(p.peakConnections, open)
}

// clientIsThere asks the kernel, as a link can be slow to learn that its client has closed. A client
// that replaces a connection would otherwise seem to have two.
func (l *link) clientIsThere() (there bool) {
	raw, err := l.socket().SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		waiting, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
		there = waiting > 0 || errors.Is(err, syscall.EAGAIN)
	})
	return there
}

// A Recording is what clients have sent since it began, whether or not it reached the server.
type Recording struct {
	proxy *Proxy
	sent  []byte
}

// Record begins a Recording.
func (p *Proxy) Record() *Recording {
	recording := &Recording{proxy: p}
	p.change(func() { p.recordings = append(p.recordings, recording) })
	return recording
}

// Contains reports whether a client has sent the text.
func (r *Recording) Contains(text string) (found bool) {
	r.proxy.change(func() { found = bytes.Contains(r.sent, []byte(text)) })
	return found
}

func (p *Proxy) record(data []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, recording := range p.recordings {
		recording.sent = append(recording.sent, data...)
	}
}
