package clickhouse

import (
	"context"
	"errors"
	"strconv"
	"time"

	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
)

// impatient makes a query of a cluster give up on a server that does not answer.
const impatient = "connect_timeout_with_failover_ms = 2000, connect_timeout_with_failover_secure_ms = 2000, handshake_timeout_ms = 2000, " +
	"connections_with_failover_max_tries = 1, receive_timeout = 5"

// Counters are what servers can say about the time since an attempt whose outcome is unknown.
type Counters struct {
	// Uptime is in whole seconds. It is the least of the server's own, and those of its clusters' servers.
	Uptime time.Duration
	// Complete is false if some server with a plain table may not or cannot be asked.
	Complete bool
	// PartsWritten counts the parts that inserts into any plain table have committed on those servers since
	// their start. It is -1 if that is not known.
	PartsWritten int64
	Replicas     Replicas
}

// Counters asks the server at an address, and the clusters behind it, about the tables of some sites.
func (c *Client) Counters(ctx context.Context, address string, sites []schema.Site) (Counters, error) {
	own, err := oneValue(c.queryAt(ctx, address, &request{sql: "SELECT toString(uptime())", noDatabase: true}))
	if err != nil {
		return Counters{}, err
	}
	result := Counters{Uptime: seconds(own), Complete: true}
	for _, site := range sites {
		if !site.HasPlain {
			continue
		}
		if err := c.countPlain(ctx, address, site.Cluster, &result); err != nil {
			return Counters{}, err
		}
	}
	err = c.countReplicas(ctx, address, sites, &result)
	return result, err
}

// countPlain adds what the servers of one site say. Each of them must answer.
func (c *Client) countPlain(ctx context.Context, address, cluster string, total *Counters) error {
	if cluster != "" {
		uptime, err := oneValue(c.queryIfAllowed(ctx, address, "SELECT toString(min(up)) FROM (SELECT uptime() AS up FROM "+
			everywhere(cluster, "system.one")+")"+clusterSettings(cluster, false)))
		if isCut(ctx, err) {
			return err
		}
		if err != nil {
			total.Complete = false
			total.PartsWritten = -1
			return nil //nolint:nilerr // Complete tells of it
		}
		total.Uptime = min(total.Uptime, seconds(uptime))
	}
	parts, err := oneValue(c.queryIfAllowed(ctx, address, "SELECT toString(sum(value)) FROM "+everywhere(cluster, "system.events")+
		" WHERE event IN ('InsertedCompactParts', 'InsertedWideParts')"+clusterSettings(cluster, false)))
	switch {
	case isCut(ctx, err):
		return err
	case err != nil:
		total.PartsWritten = -1
	case total.PartsWritten >= 0:
		total.PartsWritten += number(parts)
	}
	return nil
}

// everywhere names a system table on all servers of a cluster or, without one, on the server itself.
func everywhere(cluster, table string) string {
	if cluster == "" {
		return table
	}
	return "clusterAllReplicas(" + sqltext.QuoteText(cluster) + ", " + table + ")"
}

func clusterSettings(cluster string, skipUnavailable bool) string {
	if cluster == "" {
		return ""
	}
	return " SETTINGS skip_unavailable_shards = " + strconv.FormatBool(skipUnavailable) + ", " + impatient
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64) // the query has made it from an integer
	return n
}

func seconds(text string) time.Duration { return time.Duration(number(text)) * time.Second }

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
