// Package clickhouse talks to ClickHouse, over its native protocol or HTTP. It makes single attempts and
// says what each one means; retries belong to the caller.
package clickhouse

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/rows"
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
	answers   answers
	// preferred is the index of the address that queries try first.
	preferred atomic.Int64
}

// A transport is one of ClickHouse's two protocols.
type transport interface {
	// send makes one attempt. The reply's field delivered is valid beside an error too.
	send(ctx context.Context, address string, request *request) (reply, error)
}

// A request is one statement. It selects text.
type request struct {
	sql string
	id  string
	// settings that are not Important are left out for a server that lacks them.
	settings []proto.Setting
	timeout  time.Duration
	// noDatabase runs the statement even if the URL's database does not exist.
	noDatabase bool
	// batch holds the rows of an INSERT.
	batch *rows.Frozen
	// sample is what the statement reads as the table SampleTable.
	sample *Sample
}

type reply struct {
	rows   [][]string
	report Report
	// delivered means that the server may have got all of a batch.
	delivered bool
}

// New returns a Client. It connects on first use.
func New(options Options, pool *Pool) (*Client, error) {
	d, err := newDialer(options)
	if err != nil {
		return nil, err
	}
	if d.http {
		return &Client{dialer: d, pool: pool, transport: newHTTPTransport(d)}, nil
	}
	return &Client{dialer: d, pool: pool, transport: &nativeTransport{dialer: d, pool: pool}}, nil
}

// Close closes the client's idle connections, and the others as their calls end. It does not block.
func (c *Client) Close() {
	c.pool.release(c.dialer)
	if t, ok := c.transport.(*httpTransport); ok {
		go t.close()
	}
}

// Addresses returns each host:port of the URL, in order.
func (c *Client) Addresses() []string { return slices.Clone(c.dialer.addresses) }

// Destination returns the URL without its password, in a form that New accepts.
func (c *Client) Destination() string { return c.dialer.spell(false) }

// Database returns the URL's database, which is empty for the user's default.
func (c *Client) Database() string { return c.dialer.database }

// User returns the name under which the client logs in.
func (c *Client) User() string { return c.dialer.userName() }

// Exec runs a statement that is safe to repeat, at the first address that answers.
func (c *Client) Exec(ctx context.Context, sql string) error {
	_, err := c.query(ctx, &request{sql: sql, timeout: statementTimeout})
	return err
}

// CreateDatabase creates the URL's database if it is missing. Until it exists, every other call but
// Version fails with an error for which IsMissingDatabase holds.
func (c *Client) CreateDatabase(ctx context.Context) error {
	if c.Database() == "" {
		return nil
	}
	_, err := c.query(ctx, &request{
		sql: "CREATE DATABASE IF NOT EXISTS " + sqltext.QuoteName(c.Database()), timeout: statementTimeout, noDatabase: true,
	})
	return err
}

// Version returns the server's version, such as "25.8.4.13".
func (c *Client) Version(ctx context.Context) (string, error) {
	return oneValue(c.query(ctx, &request{sql: "SELECT version()", noDatabase: true}))
}

// query runs a request at one address after another, until one gives an answer that is its last word.
func (c *Client) query(ctx context.Context, r *request) (rows [][]string, err error) {
	addresses := c.dialer.addresses
	first := int(c.preferred.Load())
	for i := range addresses {
		at := (first + i) % len(addresses)
		if rows, err = c.queryAt(ctx, addresses[at], r); err == nil || IsRefusal(err) {
			break
		}
		// Also when ctx has ended: a caller with little patience must get past a stalled server too.
		c.preferred.CompareAndSwap(int64(at), int64((at+1)%len(addresses)))
		if ctx.Err() != nil {
			break
		}
	}
	return rows, err
}

func (c *Client) queryAt(ctx context.Context, address string, r *request) ([][]string, error) {
	answer, err := c.attempt(ctx, address, r)
	if err != nil {
		return nil, err
	}
	return answer.rows, nil
}

// attempt sends a request once, within its timeout.
func (c *Client) attempt(ctx context.Context, address string, r *request) (reply, *Error) {
	timeout := queryTimeout
	if r.timeout > 0 {
		timeout = r.timeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var answer reply
	var err error
	adapted := *r
	if adapted.settings, err = c.supported(ctx, address, r.settings); err == nil {
		answer, err = c.transport.send(ctx, address, &adapted)
	} else if failure, ok := errors.AsType[*Error](err); ok {
		return answer, failure
	}
	if err == nil {
		return answer, nil
	}
	failure := classify(ctx, err, address, r, answer.delivered)
	if failure.Code == codeUnknownSetting {
		c.answers.forget() // an older server may have taken the address
	}
	return answer, failure
}
