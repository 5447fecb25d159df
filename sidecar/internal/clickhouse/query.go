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
// refusal, for up to a minute.
func (c *Client) QueryCached(ctx context.Context, q Query) ([][]string, error) {
	if known, ok := c.answers.lookup(q.SQL); ok {
		return known.rows, known.err
	}
	rows, err := c.Query(ctx, q)
	if err == nil || IsRefusal(err) {
		c.answers.remember(q.SQL, answer{rows, err})
	}
	return rows, err
}
