// Package faultproxy stands on loopback between a client and ClickHouse, on either protocol, and
// cuts, stalls or refuses connections, or holds some inserts back.
//
// It never resets a connection to the server, whatever the client does, so it also shields the
// embedded server from a client that is killed.
package faultproxy

import (
	"crypto/tls"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// T is the part of testing.TB that this package needs. Fatalf must not return.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// A Moment is a point in an insert at which its connection can be cut.
type Moment int

const (
	// BeforeRequest lets nothing of the insert reach the server.
	BeforeRequest Moment = iota + 1
	// BeforeCommit lets all but the last bytes reach the server, which then commits nothing.
	BeforeCommit
	// DuringCommit cuts as soon as the whole insert is on its way. The server may commit it, even later.
	DuringCommit
	// AfterCommit waits for the server's reply and drops it.
	AfterCommit
)

// Moments lists every moment.
var Moments = []Moment{BeforeRequest, BeforeCommit, DuringCommit, AfterCommit}

func (m Moment) String() string {
	return [...]string{"never", "before the request", "before the commit", "during the commit", "after the commit"}[m]
}

// A Proxy forwards connections to one address until the test ends.
type Proxy struct {
	listener net.Listener
	target   string
	running  sync.WaitGroup

	mu       sync.Mutex
	resumed  *sync.Cond
	links    map[*link]bool
	planned  []*cut
	holds    []*Hold
	stalled  bool
	refusing bool

	inserts         int
	refusals        int
	peakConnections int
	recordings      []*Recording
}

type cut struct {
	moment Moment
	done   chan struct{}
}

// Start runs a proxy to a host:port.
func Start(t T, target string) *Proxy {
	t.Helper()
	return StartTLS(t, target, nil)
}

// StartTLS runs a proxy that terminates TLS, unless config is nil.
func StartTLS(t T, target string, config *tls.Config) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("fault proxy: %v", err)
	}
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	p := &Proxy{listener: listener, target: target, links: map[*link]bool{}}
	p.resumed = sync.NewCond(&p.mu)
	p.running.Go(p.accept)
	t.Cleanup(func() {
		_ = listener.Close()
		p.Refuse()
		p.running.Wait()
	})
	return p
}

// Addr returns the proxy's host:port.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// URL returns a URL of the target with the proxy's address in its place.
func (p *Proxy) URL(direct string) string { return strings.Replace(direct, p.target, p.Addr(), 1) }

// CutNextInsert plans a cut of the next insert that has none planned. Other queries pass. The channel
// is closed once the cut is made.
func (p *Proxy) CutNextInsert(moment Moment) <-chan struct{} {
	planned := &cut{moment, make(chan struct{})}
	p.change(func() { p.planned = append(p.planned, planned) })
	return planned.done
}

// CutAll closes every open connection, idle or not.
func (p *Proxy) CutAll() {
	p.change(func() {
		for l := range p.links {
			l.hangUp()
		}
	})
}

// Stall accepts connections but holds all bytes, in both directions, until Resume.
func (p *Proxy) Stall() { p.change(func() { p.stalled = true }) }

// Refuse closes every connection, and each new one at once, until Resume.
func (p *Proxy) Refuse() {
	p.change(func() { p.refusing = true })
	p.CutAll()
	p.change(func() { p.stalled = false })
}

// Resume undoes Stall and Refuse.
func (p *Proxy) Resume() { p.change(func() { p.stalled, p.refusing = false, false }) }

func (p *Proxy) change(apply func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	apply()
	p.resumed.Broadcast()
}

func (p *Proxy) waitWhileStalled() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.stalled {
		p.resumed.Wait()
	}
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		l := &link{proxy: p, client: client, replied: make(chan struct{}, 1)}
		p.change(func() {
			if p.refusing {
				p.refusals++
				l.hangUp()
				return
			}
			p.links[l] = true
			p.notePeak()
			p.running.Go(l.run)
		})
	}
}

// A link is one client's connection and the one made for it to the server.
type link struct {
	proxy  *Proxy
	client net.Conn
	// replied gets a value when the server seems to have finished a reply that is being dropped.
	replied chan struct{}
	hungUp  atomic.Bool

	mu       sync.Mutex
	dropping bool
}

const (
	// lastBytes of a request are what BeforeCommit withholds.
	lastBytes = 5
	// patience bounds the wait for a reply to drop, and for the server to close its side.
	patience = 5 * time.Second
)

// socket is the client's connection without its TLS.
func (l *link) socket() *net.TCPConn {
	if secure, ok := l.client.(*tls.Conn); ok {
		return secure.NetConn().(*net.TCPConn)
	}
	return l.client.(*net.TCPConn)
}

func (l *link) hangUp() {
	l.hungUp.Store(true)
	_ = l.socket().Close()
}

func (l *link) run() {
	defer l.proxy.change(func() { delete(l.proxy.links, l) })
	defer l.hangUp()
	conn, err := net.DialTimeout("tcp", l.proxy.target, patience)
	if err != nil {
		return
	}
	defer conn.Close()
	var replies sync.WaitGroup
	replies.Go(func() { l.forwardReplies(conn) })
	made := l.forwardRequests(conn)
	l.hangUp()
	_ = conn.(*net.TCPConn).CloseWrite()
	if made != nil {
		close(made.done)
	}
	_ = conn.SetDeadline(time.Now().Add(patience))
	replies.Wait()
}

// forwardRequests returns when the connection is to end, with the planned cut that it has used up.
func (l *link) forwardRequests(server io.Writer) (planned *cut) {
	var insert watcher
	for buffer := make([]byte, 64<<10); ; {
		n, err := l.client.Read(buffer)
		if n == 0 && err != nil {
			return planned
		}
		data := buffer[:n]
		l.proxy.record(data)
		l.proxy.waitWhileStalled()
		began, ended := insert.see(data)
		if began {
			planned = l.proxy.nextCut()
			l.waitWhileHeld(data)
		}
		if l.hungUp.Load() {
			return planned
		}
		var moment Moment
		if planned != nil && (ended || planned.moment == BeforeRequest) {
			moment = planned.moment
		}
		switch moment {
		case BeforeRequest:
			return planned
		case BeforeCommit:
			data = data[:max(n-lastBytes, 0)]
		case DuringCommit, AfterCommit:
			l.mu.Lock()
			l.dropping = true
			l.mu.Unlock()
		}
		_, err = server.Write(data)
		if moment == AfterCommit {
			select {
			case <-l.replied:
			case <-time.After(patience):
			}
		}
		if err != nil || moment != 0 {
			return planned
		}
	}
}

func (p *Proxy) nextCut() (next *cut) {
	p.change(func() {
		p.inserts++
		if len(p.planned) > 0 {
			next, p.planned = p.planned[0], p.planned[1:]
		}
	})
	return next
}

// forwardReplies reads until the server closes, also when the client has gone.
func (l *link) forwardReplies(server io.Reader) {
	defer close(l.replied)
	defer l.hangUp()
	for buffer := make([]byte, 64<<10); ; {
		n, err := server.Read(buffer)
		if err != nil {
			return
		}
		l.proxy.waitWhileStalled()
		l.mu.Lock()
		dropping := l.dropping
		l.mu.Unlock()
		if !dropping {
			_, _ = l.client.Write(buffer[:n])
		} else if endsReply(buffer[:n]) {
			select {
			case l.replied <- struct{}{}:
			default:
			}
		}
	}
}
