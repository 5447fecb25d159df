package clickhouse

import (
	"context"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/rows"
)

// SampleTable is the name under which a query reads its Sample.
const SampleTable = "__sample"

// A Query is a statement that changes nothing, and selects text.
type Query struct {
	SQL string
	// Settings that are not Important are left out for a server that lacks them.
	Settings []proto.Setting
	// Sample may be nil.
	Sample *Sample
}

// A Sample is one Native block that goes along with a query.
type Sample struct {
	// Structure lists the columns, as in "a UInt8, b String".
	Structure string
	Body      rows.Body
}

// Query returns the rows that the first address to answer gives. Any error is an *Error.
func (c *Client) Query(ctx context.Context, q Query) ([][]string, error) {
	return c.query(ctx, &request{sql: q.SQL, settings: q.Settings, sample: q.Sample})
}

// QueryValue is Query for a single value.
func (c *Client) QueryValue(ctx context.Context, q Query) (string, error) {
	return oneValue(c.Query(ctx, q))
}

func oneValue(rows [][]string, err error) (string, error) {
	if err != nil {
		return "", err
	}
	if len(rows) != 1 {
		return "", SetupError("ClickHouse answered with %d rows where one was expected", len(rows))
	}
	return rows[0][0], nil
}

// QueryCached is Query for an answer that seldom changes. It remembers the rows, or the server's
// refusal, for up to a minute. Callers who come at the same time share one query.
func (c *Client) QueryCached(ctx context.Context, q Query) ([][]string, error) {
	ask := func() ([][]string, error) { return c.Query(ctx, q) }
	address := c.cursor.first()
	return c.recall(ctx, address, question{key: address + q.SQL, ask: ask, keepRefusal: true})
}

// query runs a request at one address after another, until one gives an answer that is its last word.
func (c *Client) query(ctx context.Context, r *request) (rows [][]string, err error) {
	for i, address := range c.cursor.inTurn() {
		rows, err = c.queryOrMoveOn(ctx, r, address, i == 0)
		if err == nil || IsRefusal(err) || ctx.Err() != nil {
			break
		}
	}
	return rows, err
}

// queryOrMoveOn runs a request at an address, and avoids that address if it fails.
func (c *Client) queryOrMoveOn(ctx context.Context, r *request, address string, wasFirst bool) ([][]string, error) {
	endTurn, err := c.pool.awaitTurn(ctx, address)
	if err != nil {
		c.Avoid(address)
		return nil, err
	}
	defer endTurn()
	// Of the queries that wait for a stalled server, only the first need to find that out.
	if wasFirst && c.cursor.first() != address {
		return nil, &Error{Message: "ClickHouse at " + address + " has failed another query"}
	}
	answer, err := c.attempt(ctx, address, r)
	// Also when ctx has ended: a caller with little patience must get past a stalled server too.
	if err != nil && !IsRefusal(err) {
		c.Avoid(address)
	}
	return answer.rows, err
}

// queryAt runs a request at one address.
func (c *Client) queryAt(ctx context.Context, address string, r *request) ([][]string, error) {
	endTurn, err := c.pool.awaitTurn(ctx, address)
	if err != nil {
		return nil, err
	}
	defer endTurn()
	answer, err := c.attempt(ctx, address, r)
	return answer.rows, err
}

// GivenUp returns the error for a caller whose context has ended while it waited for another's query.
func (c *Client) GivenUp(ctx context.Context) error {
	return wayError(ctx, ctx.Err(), c.cursor.first())
}
