package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/rows"
)

// A transport is one of ClickHouse's two protocols.
type transport interface {
	// send uses one connection at a time. The reply's field delivered is valid beside an error too.
	send(ctx context.Context, address string, request *request) (reply, error)
}

// A request is one statement. It selects text.
type request struct {
	sql string
	id  string
	// settings that are not Important are left out for a server that lacks them.
	settings []proto.Setting
	// timeout is queryTimeout by default.
	timeout time.Duration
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

// attempt sends a request once, within its timeout. It waits for no turn: a query's caller has one,
// and an insert needs none. Any error is an *Error.
func (c *Client) attempt(ctx context.Context, address string, r *request) (reply, error) {
	ctx, stop := c.untilSilent(ctx, address)
	defer stop()
	answer, err := c.exchange(ctx, address, r)
	if failure := asError(err); failure != nil && failure.Code == 0 && errors.Is(context.Cause(ctx), ErrSilent) {
		failure.Message = "ClickHouse at " + address + ": " + ErrSilent.Error()
		failure.cause = ErrSilent
	}
	return answer, err
}

func (c *Client) exchange(ctx context.Context, address string, r *request) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(r.timeout, queryTimeout))
	defer cancel()
	settings, err := c.supported(ctx, address, r.settings)
	if err != nil {
		return reply{}, err
	}
	adapted := *r
	adapted.settings = settings
	answer, err := c.transport.send(ctx, address, &adapted)
	if err == nil {
		return answer, nil
	}
	failure := classify(ctx, err, address, r, answer.delivered)
	if failure.is(proto.ErrUnknownSetting) {
		c.answers.forget() // an older server may have taken the address
	}
	return reply{}, failure
}

// supported drops the optional settings that the server lacks. Over HTTP each would be an error, and
// over TCP a warning in the server's log. Its query is a part of the attempt that needs it.
func (c *Client) supported(ctx context.Context, address string, settings []proto.Setting) ([]proto.Setting, error) {
	if len(settings) == 0 {
		return nil, nil
	}
	names := sqltext.Each(settings, func(s proto.Setting) string { return sqltext.QuoteText(s.Key) })
	sql := "SELECT name FROM system.settings WHERE name IN (" + strings.Join(names, ",") + ")"
	ask := func() ([][]string, error) {
		answer, err := c.attempt(ctx, address, &request{sql: sql, noDatabase: true})
		return answer.rows, err
	}
	known, err := c.recall(ctx, address, question{key: address + sql, ask: ask})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(settings), func(s proto.Setting) bool {
		return !s.Important && !slices.ContainsFunc(known, func(row []string) bool { return row[0] == s.Key })
	}), nil
}

// recall is answers.recall with an *Error for any error.
func (c *Client) recall(ctx context.Context, address string, q question) ([][]string, error) {
	rows, err := c.answers.recall(ctx, q)
	if err != nil && asError(err) == nil {
		return nil, wayError(ctx, err, address)
	}
	return rows, err
}
