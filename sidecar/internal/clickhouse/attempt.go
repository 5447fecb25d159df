package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/rows"
)

// A transport is one of ClickHouse's two protocols.
type transport interface {
	// send uses one connection at a time. The reply's field delivered is valid beside an error too.
	send(ctx context.Context, address string, request *request) (reply, error)
}

// A request is one statement. It selects text.
type request struct {
	// sql has no FORMAT at its end, and for an insert no SETTINGS: statement adds them.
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
	// asInsert treats a query's settings as those of an insert.
	asInsert bool
	// packed has a SELECT give all its rows as one.
	packed bool
}

type reply struct {
	rows   [][]string
	report Report
	header header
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
	adapted, err := c.supported(ctx, address, r)
	if err != nil {
		return reply{}, err
	}
	answer, err := c.transport.send(ctx, address, adapted)
	if err == nil && adapted.packed {
		answer.rows, err = unpack(answer.rows)
	}
	if err == nil {
		return answer, nil
	}
	failure := classify(ctx, err, address, r, answer.delivered)
	if failure.is(proto.ErrUnknownSetting) || failure.is(proto.ErrSettingConstraintViolation) {
		c.answers.forget() // an older server may have taken the address, or the profile has changed
	}
	return reply{}, failure
}

// recall is answers.recall with an *Error for any error.
func (c *Client) recall(ctx context.Context, address string, q question) ([][]string, error) {
	rows, err := c.answers.recall(ctx, q)
	if err != nil && asError(err) == nil {
		return nil, wayError(ctx, err, address)
	}
	return rows, err
}
