package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
	"outrigger/sidecar/internal/testkit/frozen"
)

// withSettings makes the client ask first which settings the server knows.
var withSettings = Query{SQL: "SELECT 'x'", Settings: []proto.Setting{{Key: "max_threads", Value: "1"}}}

func (p *Pool) queriesAt(address string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if queue := p.queues[address]; queue != nil {
		return queue.queries
	}
	return 0
}

// startAtOnce has each client ask a stalled server, and checks the connections before and after it answers.
func startAtOnce(t *testing.T, proxy *faultproxy.Proxy, clients []*Client, q Query) {
	t.Helper()
	proxy.Stall()
	var running sync.WaitGroup
	defer running.Wait()
	defer proxy.Resume()
	for _, client := range clients {
		running.Go(func() {
			_, err := client.Query(t.Context(), q)
			equal(t, "error of a query", err, nil)
		})
	}
	eventually(t, "all queries have begun", func() bool {
		return clients[0].pool.queriesAt(proxy.Addr()) == len(clients) && proxy.Connections() >= 8
	})
	equal(t, "connections of the queries", proxy.Connections(), 8)
	running.Go(func() {
		_, err := insert(t, clients[0], frozen.Numbers(1)[0])
		equal(t, "error of the insert", err, nil)
	})
	eventually(t, "an insert passes the queries", func() bool { return proxy.Connections() == 9 })
	proxy.Resume()
	running.Wait()
	eventually(t, "few connections stay open", func() bool { return proxy.Connections() <= 8 })
	clients[0].pool.Close()
	eventually(t, "no connection stays open", func() bool { return proxy.Connections() == 0 })
}

func TestManyTablesShareFewConnections(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec(frozen.NumbersTable)
		proxy := faultproxy.Start(t, w.address)
		client := open(t, proxy.URL(w.url))
		// Until the profile is known, a client's queries wait for one that asks for it.
		_, err := client.Version(t.Context())
		equal(t, "error", err, nil)
		proxy.CutAll()
		eventually(t, "no connection is open", func() bool { return proxy.Connections() == 0 })
		startAtOnce(t, proxy, slices.Repeat([]*Client{client}, 300), Query{SQL: "SELECT 'x'"})
	})
}

func TestManyClientsShareFewConnections(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec(frozen.NumbersTable)
		proxy := faultproxy.Start(t, w.address)
		pool := NewPool()
		var clients []*Client
		for range 500 {
			client, err := New(Options{URL: proxy.URL(w.url)}, pool)
			if err != nil {
				t.Fatal(err)
			}
			clients = append(clients, client)
		}
		startAtOnce(t, proxy, clients, withSettings)
	})
}

func TestAConnectionServesOnlyTheClientThatLoggedIn(t *testing.T) {
	server := chtest.Start(t, chtest.Options{Users: []chtest.User{chtest.Writer}})
	pool := NewPool()
	defer pool.Close()
	for _, url := range server.URLs() {
		for user, url := range map[string]string{"default": url, "writer": chtest.Writer.As(url)} {
			client, _ := New(Options{URL: url}, pool)
			got, err := client.QueryValue(t.Context(), Query{SQL: "SELECT currentUser()"})
			equal(t, "error", err, nil)
			equal(t, "user", got, user)
		}
	}
}

type closeRecorder struct{ closed bool }

func (c *closeRecorder) close() { c.closed = true }

func TestTheOldestIdleConnectionMakesRoom(t *testing.T) {
	pool := NewPool()
	defer pool.Close()
	elsewhere := &closeRecorder{}
	pool.idle.keep(&dialer{}, "other:1", elsewhere)
	conns := make([]closeRecorder, 10)
	for i := range conns {
		pool.idle.keep(&dialer{}, "host:1", &conns[i])
	}
	for i, conn := range conns {
		equal(t, fmt.Sprint("connection ", i, " is closed"), conn.closed, i < 2)
	}
	equal(t, "another address's is closed", elsewhere.closed, false)
}

// A slowTransport answers after a delay, but never at an address that begins with "stalled".
type slowTransport struct {
	// delay is above 0: under synctest, timers that are due when they are made crash the race detector.
	delay time.Duration
	sent  atomic.Int64
}

func (s *slowTransport) send(ctx context.Context, address string, r *request) (reply, error) {
	if strings.Contains(r.sql, "system.settings") {
		return reply{rows: [][]string{{"26.7", ""}}}, nil // the profile, which takes no time and is not counted
	}
	s.sent.Add(1)
	answered := make(chan struct{})
	if !strings.HasPrefix(address, "stalled") {
		time.AfterFunc(s.delay, func() { close(answered) })
	}
	select {
	case <-answered:
		return reply{rows: [][]string{{"x"}}}, nil
	case <-ctx.Done():
		return reply{}, ctx.Err()
	}
}

func openSlow(t *testing.T, hosts string, delay time.Duration) (*Client, *slowTransport) {
	client := open(t, "clickhouse://"+hosts)
	slow := &slowTransport{delay: delay}
	client.transport = slow
	return client, slow
}

// together makes calls at once, none of which may fail, and returns how long they took.
func together(t *testing.T, count int, call func() error) time.Duration {
	start := time.Now()
	var running sync.WaitGroup
	for range count {
		running.Go(func() { equal(t, "error", call(), nil) })
	}
	running.Wait()
	return time.Since(start)
}

func TestAQuerysTimeoutStartsWithItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := openSlow(t, "host", 10*time.Second)
		took := together(t, 80, func() error { return client.Exec(t.Context(), Statement{SQL: "x"}) })
		equal(t, "time of ten rounds", took, 100*time.Second)
		took = together(t, 80, func() error { _, err := client.Version(t.Context()); return err })
		equal(t, "time of ten rounds with a short timeout", took, 100*time.Second)
	})
}

func TestTheContextEndsTheWaitForATurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, slow := openSlow(t, "stalled", time.Second)
		for range 8 {
			go client.Version(t.Context()) //nolint:errcheck // they only hold the turns
		}
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := client.Version(ctx)
		wantError(t, err, Error{Class: Transient, Message: "no answer in time"})
		equal(t, "requests", slow.sent.Load(), 8)
	})
}

func TestWaitingQueriesLeaveAStalledServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := openSlow(t, "stalled,healthy", time.Millisecond)
		took := together(t, 300, func() error { _, err := client.Version(t.Context()); return err })
		equal(t, "time", took.Truncate(time.Second), probeAfter+probeTimeout)
	})
}

func TestACachedQuestionIsAskedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, slow := openSlow(t, "host", time.Second)
		together(t, 300, func() error { _, err := client.QueryCached(t.Context(), withSettings); return err })
		equal(t, "requests for the answer", slow.sent.Load(), 1)
		together(t, 300, func() error { _, err := insert(t, client, frozen.JSON("t")); return err })
		equal(t, "requests with the inserts", slow.sent.Load(), 1+300)
	})
}

func TestOneWhoGivesUpFailsNoOtherWithTheSameQuestion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := openSlow(t, "host", 2*time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		go func() {
			_, err := client.QueryCached(ctx, withSettings)
			equal(t, "gave up", errors.Is(err, context.DeadlineExceeded), true)
		}()
		synctest.Wait()
		_, err := client.QueryCached(t.Context(), withSettings)
		equal(t, "error", err, nil)
	})
}

func TestServersThatAreAllSlowGetMoreTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := openSlow(t, "one,two", 10*time.Second)
		for tries := 0; ; tries++ {
			if _, err := client.Version(t.Context()); err == nil {
				break
			} else if tries == 3 {
				t.Fatal(err)
			}
		}
		time.Sleep(time.Minute) // for the last probe to end
	})
}
