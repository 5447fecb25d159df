// Package catalog reads what a server has: its tables, and the shards and views behind them.
package catalog

import (
	"context"
	"math"
	"sync"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
)

// The table settings that a Schema depends on.
const (
	wideBytesSetting        = "min_bytes_for_wide_part"
	wideRowsSetting         = "min_rows_for_wide_part"
	wideLevelSetting        = "min_level_for_wide_part"
	plainWindowSetting      = "non_replicated_deduplication_window"
	replicatedWindowSetting = "replicated_deduplication_window"
	// SecondsSetting bounds the time for which a replicated table remembers a token.
	SecondsSetting = "replicated_deduplication_window_seconds"
)

// A Catalog reads the tables of one destination. Its methods may be called concurrently.
type Catalog struct {
	client *clickhouse.Client

	mu sync.Mutex
	// lookups has those that wait, for each database of which a query is running.
	lookups map[string][]*lookup
}

// New returns a Catalog that asks through the client.
func New(client *clickhouse.Client) *Catalog {
	return &Catalog{client: client, lookups: map[string][]*lookup{}}
}

// A Store is a table in which the rows of an insert end up, by way of views or shards or directly.
type Store struct {
	Table sqltext.TableName
	// Cluster is that of the last Distributed table on the way, or empty.
	Cluster string
	// Engine is empty if the server does not show this table, or the view that leads to it.
	Engine string
	// WindowSetting is the setting that makes the table deduplicate, or empty if its engine cannot.
	WindowSetting string
	Window        int
	// WindowSeconds is how long a replicated table remembers a token.
	WindowSeconds int
	// WideBytes, WideRows and AlwaysCompact are as in a Schema.
	WideBytes, WideRows int
	AlwaysCompact       bool
	// Feeds counts the ways by which an insert's rows reach it.
	Feeds int
	// VolatilePartition means that a default such as now() can move a repeated row to another partition.
	VolatilePartition bool
	// RandomSharding means that a repeated row can reach this table on another shard.
	RandomSharding bool
}

// IsReplicated reports whether the table's tokens are kept in Keeper.
func (s Store) IsReplicated() bool { return s.WindowSetting == replicatedWindowSetting }

// Describe returns a table's schema. It needs no grant beyond INSERT.
func (c *Catalog) Describe(ctx context.Context, name string) (*schema.Schema, error) {
	inspection, err := c.Inspect(ctx, name)
	return inspection.Schema, err
}

// An Inspection is a schema, and what lies behind it.
type Inspection struct {
	Schema *schema.Schema
	// Stores are the tables from which the schema's DedupWindow follows.
	Stores []Store
	// ViewGrants, such as "SELECT(a) ON db.t", are what the views that run with the inserter's rights need.
	ViewGrants []string

	// outlines has each table and view on the way.
	outlines map[sqltext.TableName]string
}

// Inspect is Describe with its reasons. A table is missing only if every address says so.
func (c *Catalog) Inspect(ctx context.Context, name string) (Inspection, error) {
	found, err := c.inspect(ctx, name)
	addresses := c.client.AddressesInTurn()
	if !clickhouse.IsMissingTable(err) || len(addresses) == 1 {
		return found, err
	}
	for _, address := range addresses {
		found, failure := New(c.client.At(address)).inspect(ctx, name)
		if failure == nil {
			return found, nil
		}
		if !clickhouse.IsMissingTable(failure) {
			err = failure
		}
	}
	return Inspection{}, err
}

func (c *Catalog) inspect(ctx context.Context, name string) (Inspection, error) {
	root, err := c.define(ctx, sqltext.ParseTableName(name))
	if err != nil {
		return Inspection{}, err
	}
	if root == nil {
		return Inspection{}, c.whyHidden(ctx, name)
	}
	server, err := c.serverSettings(ctx, root.version)
	if err != nil {
		return Inspection{}, err
	}
	sessionZone, err := c.client.SessionZone(ctx)
	if err != nil {
		return Inspection{}, err
	}
	w := walk{catalog: c, server: server, definitions: map[sqltext.TableName]*definition{}}
	w.found.outlines = map[sqltext.TableName]string{}
	w.found.Schema = &schema.Schema{
		Name: name, Columns: root.columns, TimeZone: root.timeZone, DedupWindow: math.MaxInt32, DedupSeconds: math.MaxInt32,
		WideBytes: server[wideBytesSetting], WideRows: server[wideRowsSetting], SessionZone: sessionZone,
	}
	if err := w.visit(ctx, root, route{direct: true, volatile: steady}); err != nil {
		return Inspection{}, err
	}
	w.describeViews()
	w.refuseSharedTargets(root.version)
	return w.found, nil
}
