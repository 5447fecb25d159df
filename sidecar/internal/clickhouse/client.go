// Package clickhouse talks to ClickHouse, over its native protocol or HTTP. It makes single attempts and
// says what each one means; retries belong to the caller.
package clickhouse

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
)

const (
	connectTimeout = 10 * time.Second
	queryTimeout   = 15 * time.Second
	// statementTimeout outlasts the 180 s for which a server waits for DDL on a cluster.
	statementTimeout = 200 * time.Second
)

// A Client reaches one destination. Its methods may be called concurrently.
type Client struct {
	dialer    *dialer
	pool      *Pool
	transport transport
	answers   *answers
	cursor    *cursor
	// silences counts the probes in a row that had no answer.
	silences *atomic.Int64
}

// New returns a Client. It connects on first use.
func New(options Options, pool *Pool) (*Client, error) {
	d, err := newDialer(options)
	if err != nil {
		return nil, err
	}
	c := &Client{dialer: d, pool: pool, answers: &answers{}, silences: &atomic.Int64{}, cursor: &cursor{addresses: d.endpoint.addresses}}
	if d.endpoint.http {
		c.transport = newHTTPTransport(d, &pool.idle)
	} else {
		c.transport = &nativeTransport{dialer: d, idle: &pool.idle}
	}
	return c, nil
}

// At returns a client that asks one of the addresses alone. It shares this one's connections, and needs no Close.
func (c *Client) At(address string) *Client {
	pinned := *c
	pinned.cursor = &cursor{addresses: []string{address}}
	return &pinned
}

// Close closes the client's idle connections, and the others as their calls end. It does not block.
func (c *Client) Close() {
	c.pool.idle.release(c.dialer)
}

// Addresses returns each host:port of the URL, in order.
func (c *Client) Addresses() []string { return slices.Clone(c.cursor.addresses) }

// AddressesInTurn returns them from the one that inserts and queries try first.
func (c *Client) AddressesInTurn() []string { return c.cursor.inTurn() }

// Avoid moves inserts and queries on from an address that has failed.
func (c *Client) Avoid(address string) { c.cursor.avoid(address) }

// Destination returns the URL without its password, in a form that New accepts.
func (c *Client) Destination() string { return c.dialer.endpoint.spell(false) }

// Database returns the URL's database, which is empty for the user's default.
func (c *Client) Database() string { return c.dialer.endpoint.database }

// User returns the name under which the client logs in.
func (c *Client) User() string { return c.dialer.endpoint.userName() }

// Version returns the server's version, such as "25.8.4.13".
func (c *Client) Version(ctx context.Context) (string, error) {
	return oneValue(c.query(ctx, &request{sql: "SELECT version()", noDatabase: true}))
}
