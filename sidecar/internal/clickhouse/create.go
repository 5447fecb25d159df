package clickhouse

import (
	"context"

	"github.com/ClickHouse/ch-go/proto"
)

// A Statement changes something, and is safe to repeat.
type Statement struct {
	SQL string
	// NoDatabase runs it outside the URL's database, which may not exist yet.
	NoDatabase bool
	// Spreads means that a cluster or a replicated database takes it to other servers.
	Spreads bool
}

// spreadSettings leave out the report of each server, and stop waiting for one that is away.
var spreadSettings = []proto.Setting{
	{Key: "distributed_ddl_output_mode", Value: "none"},
	{Key: "distributed_ddl_task_timeout", Value: "4"},
}

// Exec runs a statement at the first address that answers. One that spreads counts as done once it is in
// the cluster's queue, which each server works through in order, also after it has been away.
func (c *Client) Exec(ctx context.Context, statement Statement) error {
	r := &request{sql: statement.SQL, timeout: statementTimeout, noDatabase: statement.NoDatabase}
	if statement.Spreads {
		r.settings = spreadSettings
	}
	_, err := c.query(ctx, r)
	if statement.Spreads && asError(err).is(proto.ErrTimeoutExceeded) {
		return nil
	}
	return err
}

// QueryServer is Query outside the URL's database. Until that exists, other queries fail with an error
// for which IsMissingDatabase holds.
func (c *Client) QueryServer(ctx context.Context, q Query) ([][]string, error) {
	return c.query(ctx, &request{sql: q.SQL, settings: q.Settings, noDatabase: true})
}

// DatabaseOf returns the database that a URL names, or nothing.
func DatabaseOf(url string) string {
	e, _ := parseURL(url)
	return e.database
}

// MayNotCreate reports whether err says that a grant or the user's profile forbids a statement.
func MayNotCreate(err error) bool {
	return IsDenied(err) || isSetupFault(err, proto.ErrReadonly) || isSetupFault(err, proto.ErrQueryIsProhibited)
}
