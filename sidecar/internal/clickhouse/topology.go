package clickhouse

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"outrigger/sidecar/internal/clickhouse/sqltext"
)

// A Member is one server of a cluster, as the asked server's configuration has it.
type Member struct {
	Address string
	// Shard counts from 1. InternalReplication means that an insert goes to only one of the shard's members.
	Shard, Weight       int
	InternalReplication bool
}

var macro = regexp.MustCompile(`\{(\w+)\}`)

// Members returns the servers of a cluster in their order, each once. There are none if it is not known.
func (c *Client) Members(ctx context.Context, cluster string) ([]Member, error) {
	name := "concat('', " + macro.ReplaceAllString(sqltext.QuoteText(cluster), "', getMacro('$1'), '") + ")"
	rows, err := c.Query(ctx, Query{SQL: "SELECT concat(host_name, ':', toString(port)), toString(shard_num), toString(shard_weight), " +
		"toString(internal_replication) FROM system.clusters WHERE cluster = " + name + " ORDER BY shard_num, replica_num"})
	var members []Member
	for _, row := range rows {
		if !slices.ContainsFunc(members, func(m Member) bool { return m.Address == row[0] }) {
			members = append(members, Member{Address: row[0], Shard: int(number(row[1])), Weight: int(number(row[2])), InternalReplication: row[3] == "1"})
		}
	}
	return members, err
}

// askMembers selects at most one row on each server of a cluster, or without a cluster on the server itself.
// The keys are places among the Members, or 0 for the server itself. A server that does not answer is left out.
func (c *Client) askMembers(ctx context.Context, cluster, table, condition string, columns ...string) (map[int][]string, error) {
	// clusterAllReplicas makes a shard of each server.
	place := "toString(_shard_num - 1)"
	if cluster == "" {
		place = "'0'"
	}
	rows, err := c.Query(ctx, Query{SQL: "SELECT " + strings.Join(append([]string{place}, columns...), ", ") +
		" FROM " + everywhere(cluster, table) + " WHERE " + condition + clusterSettings(cluster, true)})
	byMember := map[int][]string{}
	for _, row := range rows {
		byMember[int(number(row[0]))] = row[1:]
	}
	return byMember, err
}

// Answering returns the places of the Members that answer the asked server.
func (c *Client) Answering(ctx context.Context, cluster string) (map[int]bool, error) {
	rows, err := c.askMembers(ctx, cluster, "system.one", "1")
	answering := map[int]bool{}
	for place := range rows {
		answering[place] = true
	}
	return answering, err
}

// Engines returns a table's engine with its clauses, by the places of the Members that have it.
func (c *Client) Engines(ctx context.Context, cluster string, table sqltext.TableName) (map[int]string, error) {
	rows, err := c.askMembers(ctx, cluster, "system.tables",
		"database = "+sqltext.QuoteText(table.Database)+" AND name = "+sqltext.QuoteText(table.Table), "engine_full")
	engines := map[int]string{}
	for place, row := range rows {
		engines[place] = row[0]
	}
	return engines, err
}

// A ReplicaState is what one server says of its replica of a table.
type ReplicaState struct {
	// Path is the table's in Keeper. Only tables with one path share their rows and tokens.
	Path     string
	ReadOnly bool
	// All counts the table's replicas, and Active those in touch with Keeper. A read-only one knows neither.
	All, Active int
}

// ReplicaStates returns a table's replicas by the places of their Members. Without a cluster, it returns the server's own at 0.
func (c *Client) ReplicaStates(ctx context.Context, cluster string, table sqltext.TableName) (map[int]ReplicaState, error) {
	rows, err := c.askMembers(ctx, cluster, "system.replicas",
		"database = "+sqltext.QuoteText(table.Database)+" AND table = "+sqltext.QuoteText(table.Table),
		"concat(if(zookeeper_name = 'default', '', concat(zookeeper_name, ':')), zookeeper_path)",
		"toString(is_readonly OR is_session_expired OR zookeeper_exception != '')", "toString(total_replicas)", "toString(active_replicas)")
	states := map[int]ReplicaState{}
	for place, row := range rows {
		states[place] = ReplicaState{Path: row[0], ReadOnly: row[1] == "1", All: int(number(row[2])), Active: int(number(row[3]))}
	}
	return states, err
}
