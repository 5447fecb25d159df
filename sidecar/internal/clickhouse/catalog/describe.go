// Package catalog reads what a server has: its tables, and the shards and views behind them.
package catalog

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
)

// The table settings that a Schema depends on.
const (
	wideBytesSetting        = "min_bytes_for_wide_part"
	wideRowsSetting         = "min_rows_for_wide_part"
	plainWindowSetting      = "non_replicated_deduplication_window"
	replicatedWindowSetting = "replicated_deduplication_window"
)

// A Catalog reads the tables of one destination. Its methods may be called concurrently.
type Catalog struct {
	client *clickhouse.Client
}

// New returns a Catalog that asks through the client.
func New(client *clickhouse.Client) *Catalog { return &Catalog{client: client} }

// A Store is a table in which the rows of an insert end up, by way of views or shards or directly.
type Store struct {
	// Name is database.table, and SQL is the same with quotes.
	Name, SQL string
	// Engine is empty if the server does not show this table, or the view that leads to it.
	Engine string
	// WindowSetting is the setting that makes the table deduplicate, or empty if its engine cannot.
	WindowSetting string
	Window        int
	// VolatilePartition means that a default such as now() can move a repeated row to another partition.
	VolatilePartition bool
	// RandomSharding means that a repeated row can reach this table on another shard.
	RandomSharding bool
}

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
}

// Inspect is Describe with its reasons.
func (c *Catalog) Inspect(ctx context.Context, name string) (Inspection, error) {
	root, err := c.define(ctx, sqltext.ParseTableName(name))
	if err != nil {
		return Inspection{}, err
	}
	if root == nil {
		return Inspection{}, c.whyHidden(ctx, name)
	}
	server, err := c.serverSettings(ctx)
	if err != nil {
		return Inspection{}, err
	}
	w := walk{catalog: c, server: server, seen: map[sqltext.TableName]bool{root.name: true}}
	w.Schema = &schema.Schema{
		Name: name, Columns: root.columns, TimeZone: root.timeZone, Replicated: true, DedupWindow: math.MaxInt32,
		WideBytes: server[wideBytesSetting], WideRows: server[wideRowsSetting],
	}
	if err := w.visit(ctx, root, route{direct: true}); err != nil {
		return Inspection{}, err
	}
	w.Schema.Replicated = w.Schema.Replicated && len(w.Stores) > 0
	return w.Inspection, nil
}

// A walk follows the rows of an insert through shards and views, and fills in a schema.
type walk struct {
	Inspection
	catalog *Catalog
	server  map[string]int
	seen    map[sqltext.TableName]bool
}

// A route is how rows came to a table. They come directly unless a view's SELECT has made them.
type route struct {
	direct, random bool
	// source is the table that a view reads.
	source *definition
}

func (w *walk) follow(ctx context.Context, name sqltext.TableName, by route) error {
	if w.seen[name] {
		return nil
	}
	w.seen[name] = true
	d, err := w.catalog.define(ctx, name)
	if err != nil {
		return err
	}
	if d == nil {
		w.addStore(&definition{name: name}, by)
		return nil
	}
	return w.visit(ctx, d, by)
}

func (w *walk) visit(ctx context.Context, d *definition, by route) (err error) {
	switch d.engine {
	case "MaterializedView":
		if grant := d.inserterGrant(by.source); grant != "" && !slices.Contains(w.ViewGrants, grant) {
			w.ViewGrants = append(w.ViewGrants, grant)
		}
		err = w.follow(ctx, d.target(), route{direct: by.direct, random: by.random})
	case "Distributed":
		cluster, local, key := d.shards()
		random := d.isVolatile(key)
		if by.direct {
			w.Schema.Cluster, w.Schema.RandomSharding = cluster, random
		}
		err = w.follow(ctx, local, route{direct: by.direct, random: by.random || random})
	case "Null":
	default:
		w.addStore(d, by)
		if by.direct && d.isMergeTree() {
			err = w.describeParts(ctx, d)
		}
	}
	for _, view := range d.views {
		w.Schema.HasViews = true
		if err == nil {
			err = w.follow(ctx, view, route{random: by.random, source: d})
		}
	}
	return err
}

func (w *walk) addStore(d *definition, by route) {
	store := Store{
		Name: d.name.Database + "." + d.name.Table, SQL: d.name.String(), Engine: d.engine,
		VolatilePartition: d.isVolatile(d.partitionKey), RandomSharding: by.random,
	}
	if d.isMergeTree() {
		store.WindowSetting = plainWindowSetting
		if d.isReplicated() {
			store.WindowSetting = replicatedWindowSetting
		}
		store.Window = d.setting(store.WindowSetting, w.server)
	}
	w.Stores = append(w.Stores, store)
	w.Schema.Replicated = w.Schema.Replicated && d.isReplicated()
	w.Schema.DedupWindow = min(w.Schema.DedupWindow, store.Window)
	// The schema has a field for the random sharding of the table itself, but not of a view's target.
	if store.VolatilePartition || by.random && !w.Schema.RandomSharding {
		w.Schema.DedupWindow = 0
	}
}

func (w *walk) describeParts(ctx context.Context, d *definition) (err error) {
	w.Schema.PartitionKey, w.Schema.TTL = d.partitionKey, d.deletionRule()
	w.Schema.WideBytes, w.Schema.WideRows = d.setting(wideBytesSetting, w.server), d.setting(wideRowsSetting, w.server)
	w.Schema.Computed, err = w.catalog.typed(ctx, d.computed(), d.columns)
	return err
}

// define reads a table's definition in one query. It returns nil if the server shows no such table.
func (c *Catalog) define(ctx context.Context, name sqltext.TableName) (*definition, error) {
	database := "currentDatabase()"
	if name.Database != "" {
		database = sqltext.QuoteText(name.Database)
	}
	sql := fmt.Sprintf(`SELECT '0', database, toString(uuid), engine, engine_full, create_table_query, partition_key, sorting_key,
	timezone(), arrayStringConcat(arrayMap((d, t) -> concat(d, '\0', t), dependencies_database, dependencies_table), '\0')
FROM system.tables WHERE database = %[1]s AND name = %[2]s
UNION ALL SELECT toString(position), name, type, default_kind, default_expression, '', '', '', '', ''
FROM system.columns WHERE database = %[1]s AND table = %[2]s`, database, sqltext.QuoteText(name.Table))
	rows, err := c.client.Query(ctx, clickhouse.Query{SQL: sql, Settings: plainAnswers})
	if err != nil {
		return nil, err
	}
	position := func(row []string) int { n, _ := strconv.Atoi(row[0]); return n }
	slices.SortFunc(rows, func(a, b []string) int { return position(a) - position(b) })
	if len(rows) < 2 || position(rows[0]) != 0 {
		return nil, nil
	}
	head := rows[0]
	d := &definition{
		name: name.In(head[1]), uuid: head[2], engine: head[3], engineFull: head[4], create: head[5],
		partitionKey: head[6], sortingKey: head[7], timeZone: head[8],
	}
	if d.partitionKey == "tuple()" {
		d.partitionKey = ""
	}
	for view := range slices.Chunk(strings.Split(head[9], "\x00"), 2) {
		if len(view) == 2 {
			d.views = append(d.views, sqltext.TableName{Database: view[0], Table: view[1]})
		}
	}
	slices.SortFunc(d.views, func(a, b sqltext.TableName) int { return strings.Compare(a.String(), b.String()) })
	for _, row := range rows[1:] {
		d.columns = append(d.columns, schema.Column{Name: row[1], Type: row[2], DefaultKind: row[3], DefaultExpression: row[4]})
	}
	return d, nil
}

// plainAnswers keeps a user's profile from changing what the server says about a table.
var plainAnswers = []proto.Setting{
	{Key: "session_timezone", Value: ""},
	{Key: "print_pretty_type_names", Value: "0"},
	{Key: "use_query_cache", Value: "0"},
}

// whyHidden has the server say whether the table, its database or a grant is missing.
func (c *Catalog) whyHidden(ctx context.Context, name string) error {
	if name != "" {
		if _, err := c.client.Query(ctx, clickhouse.Query{SQL: "DESCRIBE TABLE " + sqltext.ParseTableName(name).String()}); err != nil {
			return err
		}
	}
	missing := clickhouse.SetupError("the table %q does not exist", name)
	missing.Code = int(proto.ErrUnknownTable)
	return missing
}

// serverSettings returns the values that hold for a table which does not set its own.
func (c *Catalog) serverSettings(ctx context.Context) (map[string]int, error) {
	// The defaults of servers too old to tell a user without grants.
	values := map[string]int{wideBytesSetting: 10 << 20, replicatedWindowSetting: 100}
	names := sqltext.Each([]string{wideBytesSetting, wideRowsSetting, plainWindowSetting, replicatedWindowSetting}, sqltext.QuoteText)
	selects := sqltext.Each(names, func(name string) string {
		return "SELECT " + name + ", toString(getMergeTreeSetting(" + name + "))"
	})
	rows, err := c.client.QueryCached(ctx, clickhouse.Query{SQL: strings.Join(selects, " UNION ALL ")})
	if clickhouse.IsRefusal(err) {
		rows, err = c.client.QueryCached(ctx, clickhouse.Query{
			SQL: "SELECT name, value FROM system.merge_tree_settings WHERE name IN (" + strings.Join(names, ",") + ")",
		})
	}
	if clickhouse.IsRefusal(err) {
		return values, nil
	}
	for _, row := range rows {
		values[row[0]] = parseSize(row[1])
	}
	return values, err
}

// typed asks for the types of expressions, over made-up columns because the table may not be read.
func (c *Catalog) typed(ctx context.Context, expressions []string, columns []schema.Column) ([]schema.Expression, error) {
	if len(expressions) == 0 {
		return nil, nil
	}
	inputs := []string{"0 AS __unused"}
	used, _ := sqltext.Words(strings.Join(expressions, ", "))
	for _, column := range columns {
		if slices.Contains(used, column.Name) {
			inputs = append(inputs, "materialize("+sqltext.ZeroOf(column.Type)+") AS "+sqltext.QuoteName(column.Name))
		}
	}
	sql := "DESCRIBE (SELECT " + strings.Join(expressions, ", ") + " FROM (SELECT " + strings.Join(inputs, ", ") + "))"
	rows, err := c.client.QueryCached(ctx, clickhouse.Query{SQL: sql, Settings: plainAnswers})
	if err != nil && !clickhouse.IsRefusal(err) {
		return nil, err
	}
	result := make([]schema.Expression, len(expressions))
	for i, expression := range expressions {
		// An expression that this user may not analyse must not stop its inserts. Its size is then
		// found by measuring, as that of any text.
		result[i] = schema.Expression{SQL: expression, Type: "String"}
		if len(rows) == len(expressions) {
			result[i].Type = rows[i][1]
		}
	}
	return result, nil
}
