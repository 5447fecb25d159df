package clickhouse

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
)

const (
	// catchUpTime is how long replicas get to fetch the parts that they lack.
	catchUpTime  = 5 * time.Second
	catchUpPause = 200 * time.Millisecond
)

// ErrReadOnly is the cause of an error about a replica that has lost its Keeper.
var ErrReadOnly = errors.New("the replica is read-only")

// Replicas is what Keeper holds about replicated tables. It is the same at each of their replicas, and outlives a restart.
type Replicas struct {
	// Logs is a digest of the tables' paths in Keeper. It is 0 if they may not or cannot be read, or keep no log.
	Logs uint64
	// Entries counts all that the logs ever held. Each inserted part is one, whichever replica took it.
	Entries int64
	// LostParts counts the parts that no replica had any longer.
	LostParts int64
	// Absent means that some replica behind a Distributed table has not answered.
	Absent bool
}

// A replica is one row of system.replicas.
type replica struct {
	path   string
	uptime time.Duration
	// all counts the table's replicas, entries is the length of its log, and pulled how much of that this one has read.
	all, entries, pulled, lostParts int64
	// now and oldestMissing are in the server's Unix seconds. The latter is 0 if it lacks no inserted part.
	now, oldestMissing int64
}

// readReplicas returns the writable replicas that answer. It returns none if they may not be asked.
func (c *Client) readReplicas(ctx context.Context, address string, site schema.Site) (replicas []replica, err error) {
	if len(site.Replicated) == 0 {
		return nil, nil
	}
	// The server asks Keeper about each table that passes a condition on these two columns.
	conditions := sqltext.Each(site.Replicated, func(name sqltext.TableName) string {
		return "(database = " + sqltext.QuoteText(name.Database) + " AND table = " + sqltext.QuoteText(name.Table) + ")"
	})
	rows, err := c.queryIfAllowed(ctx, address, `SELECT toString(is_readonly OR is_session_expired OR zookeeper_exception != ''),
	concat(zookeeper_name, ':', zookeeper_path), toString(uptime()), toString(total_replicas), toString(log_max_index), toString(log_pointer),
	toString(lost_part_count), toString(toUInt32(now())), toString(if(inserts_in_queue + parts_to_check = 0, 0, greatest(toUInt32(inserts_oldest_time), 1)))
FROM `+everywhere(site.Cluster, "system.replicas")+" WHERE engine LIKE 'Replicated%' AND ("+strings.Join(conditions, " OR ")+")"+
		clusterSettings(site.Cluster, true))
	if isCut(ctx, err) {
		return nil, err
	}
	for _, row := range rows {
		switch readOnly := row[0] == "1"; {
		case readOnly && site.Cluster == "":
			return nil, &Error{Message: "ClickHouse at " + address + ": " + ErrReadOnly.Error(), cause: ErrReadOnly}
		case !readOnly:
			replicas = append(replicas, replicaOf(row))
		}
	}
	return replicas, nil
}

func replicaOf(row []string) replica {
	r := replica{
		path: row[1], uptime: seconds(row[2]), all: number(row[3]), pulled: number(row[5]),
		lostParts: number(row[6]), now: number(row[7]), oldestMissing: number(row[8]),
	}
	// The last index is 0 both for an empty log and for one entry.
	r.entries = number(row[4])
	if r.entries > 0 || r.pulled > 0 {
		r.entries++
	}
	return r
}

// readAllReplicas groups them by their path. It returns none unless each site has some.
func (c *Client) readAllReplicas(ctx context.Context, address string, sites []schema.Site) (map[string][]replica, error) {
	byPath := map[string][]replica{}
	for _, site := range sites {
		replicas, err := c.readReplicas(ctx, address, site)
		if err != nil || len(replicas) < len(site.Replicated) {
			return nil, err
		}
		for _, r := range replicas {
			if site.Cluster == "" {
				r.all = 1 // the others took no part in the insert
			}
			byPath[r.path] = append(byPath[r.path], r)
		}
	}
	return byPath, nil
}

func (c *Client) countReplicas(ctx context.Context, address string, sites []schema.Site, total *Counters) error {
	byPath, err := c.readAllReplicas(ctx, address, sites)
	if len(byPath) == 0 {
		return err
	}
	total.Replicas.Logs = xxhash.Sum64String(strings.Join(slices.Sorted(maps.Keys(byPath)), "\n")) | 1
	for _, replicas := range byPath {
		var entries, lostParts int64
		for _, r := range replicas {
			entries = max(entries, r.entries)
			lostParts = max(lostParts, r.lostParts)
			total.Uptime = min(total.Uptime, r.uptime)
			total.Replicas.Absent = total.Replicas.Absent || int64(len(replicas)) < r.all
		}
		total.Replicas.Entries += entries
		total.Replicas.LostParts += lostParts
	}
	return nil
}

// AwaitParts reports whether, within a few seconds, each replicated table has a live replica that holds
// every part inserted so far, or has given it up as lost.
func (c *Client) AwaitParts(ctx context.Context, address string, sites []schema.Site) (bool, error) {
	first, err := c.readAllReplicas(ctx, address, sites)
	if len(first) == 0 {
		return false, err
	}
	// A replica's queue is read before its place in the log, so it could pull an entry in between. A
	// second look that agrees rules that out.
	deadline := time.Now().Add(catchUpTime)
	for caughtUp := haveCaughtUp(first, first); ; {
		if !caughtUp {
			time.Sleep(catchUpPause)
		}
		latest, err := c.readAllReplicas(ctx, address, sites)
		agrees := haveCaughtUp(latest, first)
		switch {
		case err != nil:
			return false, err
		case agrees && caughtUp:
			return true, nil
		case !agrees && time.Now().After(deadline):
			return false, nil
		}
		caughtUp = agrees
	}
}

// haveCaughtUp overlooks what was inserted after the first look, so that a busy table can pass too.
func haveCaughtUp(latest, first map[string][]replica) bool {
	for path, before := range first {
		caughtUp := func(r replica) bool {
			return r.pulled >= before[0].entries && (r.oldestMissing == 0 || r.oldestMissing > before[0].now)
		}
		if !slices.ContainsFunc(latest[path], caughtUp) {
			return false
		}
	}
	return true
}
