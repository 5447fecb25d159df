package clickhouse

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// probeAfter is how long a request waits for its answer before, and between, probes of its server.
	probeAfter = time.Second
	// probeTimeout is how long a server may take over a probe before it counts as silent.
	probeTimeout      = 3 * time.Second
	maxProbeDoublings = 4
	// probePause is the wait before a probe tries again, within that time, to reach the server.
	probePause = 100 * time.Millisecond
)

// ErrSilent is the cause of a request that was given up because its server answers nothing at all.
var ErrSilent = errors.New("the server shows no sign of life")

// A cursor is the one choice among a destination's addresses, for inserts and queries alike.
type cursor struct {
	addresses []string
	current   atomic.Int64
}

func (c *cursor) first() string { return c.addresses[c.current.Load()] }

func (c *cursor) inTurn() []string {
	current := c.current.Load()
	return slices.Concat(c.addresses[current:], c.addresses[:current])
}

func (c *cursor) avoid(address string) {
	at := slices.Index(c.addresses, address)
	c.current.CompareAndSwap(int64(at), int64((at+1)%len(c.addresses)))
}

// untilSilent returns a context that ends with ErrSilent once the server fails a probe. That tells a
// dead server from a slow insert within seconds. With one address there is nowhere else to go.
func (c *Client) untilSilent(ctx context.Context, address string) (watched context.Context, stop func()) {
	if len(c.dialer.endpoint.addresses) == 1 {
		return ctx, func() {}
	}
	watched, cancel := context.WithCancelCause(ctx)
	go func() {
		for {
			select {
			case <-watched.Done():
				return
			case <-time.After(probeAfter):
			}
			if c.isSilent(address) {
				cancel(ErrSilent)
			}
		}
	}()
	return watched, func() { cancel(nil) }
}

// isSilent takes any answer for a sign of life, and a refused connection too: a server that is
// stopping still finishes its inserts. All who ask at the same time share one probe.
func (c *Client) isSilent(address string) bool {
	_, err, _ := c.pool.probes.Do(address, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), c.probePatience())
		defer cancel()
		for {
			_, err := c.transport.send(ctx, address, &request{sql: "SELECT ''", noDatabase: true})
			if ctx.Err() != nil {
				c.silences.Add(1)
				return nil, ctx.Err()
			}
			if !isUnreachable(err) {
				c.silences.Store(0)
				return nil, nil
			}
			time.Sleep(probePause)
		}
	})
	return err != nil
}

// probePatience doubles each time that all addresses have been silent. They may only be slow, or behind a
// proxy that queues the probe, and then no insert would ever be let finish.
func (c *Client) probePatience() time.Duration {
	rounds := int(c.silences.Load()) / len(c.dialer.endpoint.addresses)
	return probeTimeout << min(rounds, maxProbeDoublings)
}

// isUnreachable reports whether a request has ended without a word from the server's machine, as by a short dial_timeout.
func isUnreachable(err error) bool {
	network, ok := errors.AsType[net.Error](err)
	return ok && network.Timeout() || errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENETUNREACH)
}
