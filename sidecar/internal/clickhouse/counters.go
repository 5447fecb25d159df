package clickhouse

import (
	"context"
	"errors"
	"strconv"
	"time"

	"outrigger/sidecar/internal/clickhouse/sqltext"
)

// Counters are what a server can say about the time since an attempt whose outcome is unknown.
type Counters struct {
	// Uptime is in whole seconds. With a cluster it is the least of all its servers.
	Uptime time.Duration
	// PartsWritten counts the parts that inserts into any table have committed since the start, on
	// all servers of a cluster. It is -1 if the user may not read system.events.
	PartsWritten int64
	// Complete is false if the cluster's servers may not or cannot all be asked. Uptime is then this
	// server's, and PartsWritten is -1.
	Complete bool
}

// Counters asks the server at an address and, unless cluster is empty, all replicas of that cluster.
func (c *Client) Counters(ctx context.Context, address, cluster string) (Counters, error) {
	const uptime = "SELECT toString(uptime()) FROM "
	uptimes, err := c.queryAt(ctx, address, &request{sql: uptime + "system.one", noDatabase: true})
	if err != nil {
		return Counters{}, err
	}
	result := Counters{PartsWritten: -1, Complete: true}
	events := "system.events"
	if cluster != "" {
		everywhere := "clusterAllReplicas(" + sqltext.QuoteText(cluster) + ", "
		others, err := c.queryIfAllowed(ctx, address, uptime+everywhere+"system.one) SETTINGS skip_unavailable_shards = 0")
		if isCut(ctx, err) {
			return Counters{}, err
		}
		uptimes = append(uptimes, others...)
		events = everywhere + events + ")"
		result.Complete = err == nil
	}
	for i, row := range uptimes {
		seconds, _ := strconv.Atoi(row[0])
		if up := time.Duration(seconds) * time.Second; i == 0 || up < result.Uptime {
			result.Uptime = up
		}
	}
	if result.Complete {
		parts, err := oneValue(c.queryIfAllowed(ctx, address, "SELECT toString(sum(value)) FROM "+events+
			" WHERE event IN ('InsertedCompactParts', 'InsertedWideParts') SETTINGS skip_unavailable_shards = 0"))
		if isCut(ctx, err) {
			return Counters{}, err
		}
		if err == nil {
			result.PartsWritten, _ = strconv.ParseInt(parts, 10, 64)
		}
	}
	return result, nil
}

// isCut tells a failure on the way to the server, which is worth another try, from a denial or from a
// replica that is down or stalled.
func isCut(ctx context.Context, err error) bool {
	failure := asError(err)
	return failure != nil && failure.Code == 0 && (ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded))
}

// queryIfAllowed remembers a denial for a while, as each one is an error in the server's log.
func (c *Client) queryIfAllowed(ctx context.Context, address, sql string) ([][]string, error) {
	endTurn, err := c.pool.awaitTurn(ctx, address)
	if err != nil {
		return nil, err
	}
	defer endTurn()
	// Only now, as the denial may have come during the wait.
	if denial, ok := c.answers.lookup(address + sql); ok {
		return denial.unpack()
	}
	got, err := c.attempt(ctx, address, &request{sql: sql, noDatabase: true})
	if IsDenied(err) {
		c.answers.remember(address+sql, answer{err: err})
	}
	return got.rows, err
}
