package catalog

import (
	"context"
	"slices"

	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
)

// A walk follows the rows of an insert through shards and views, and fills in a schema.
type walk struct {
	found   Inspection
	catalog *Catalog
	server  map[string]int
	// definitions has nil for a table that the server does not show.
	definitions map[sqltext.TableName]*definition
	views       []*definition
}

// A route is how rows came to a table. They come directly unless a view's SELECT has made them.
type route struct {
	direct, random bool
	// cluster is that of the last Distributed table on the way.
	cluster string
	// source is the table that a view reads.
	source   *definition
	volatile volatility
	// views are those on the way, view is the last, and aggregated means that one of them has a GROUP BY.
	views      []schema.View
	view       sqltext.TableName
	aggregated bool
	// passed are the tables on the way, which a cycle would meet again.
	passed []sqltext.TableName
}

func (w *walk) follow(ctx context.Context, name sqltext.TableName, by route) (err error) {
	if slices.Contains(by.passed, name) {
		return nil
	}
	d, known := w.definitions[name]
	if !known {
		d, err = w.catalog.define(ctx, name)
		if err != nil {
			return err
		}
		w.definitions[name] = d
	}
	if d == nil {
		w.addStore(&definition{name: name}, by)
		w.addHiddenTarget(by)
		return nil
	}
	return w.visit(ctx, d, by)
}

func (w *walk) visit(ctx context.Context, d *definition, by route) (err error) {
	by.passed = append(slices.Clip(by.passed), d.name)
	by = by.into(d)
	w.found.outlines[d.name] = d.outline()
	switch d.engine {
	case "MaterializedView":
		err = w.visitView(ctx, d, by)
	case "Distributed":
		err = w.visitDistributed(ctx, d, by)
	case "Null":
		w.found.Schema.KeepsNoRows = w.found.Schema.KeepsNoRows || by.direct
	case "Buffer":
		w.addStore(d, by)
		w.refuseBuffer(d, by)
	case "Alias":
		// It counts as a table without a window, since a token is not known to pass through it.
		w.addStore(d, by)
		err = w.follow(ctx, d.destination(), by)
	default:
		w.addStore(d, by)
		err = w.describeParts(ctx, d, by)
	}

	toViews := by
	toViews.direct = false
	toViews.source = d
	toViews.volatile = by.volatilityIn(d)
	for _, view := range d.views {
		w.found.Schema.HasViews = true
		if err == nil {
			err = w.follow(ctx, view, toViews)
		}
	}
	return err
}

// volatilityIn returns that of a table's columns, once its defaults are filled in.
func (by route) volatilityIn(d *definition) volatility {
	return func(column string) bool { return d.isVolatile(sqltext.QuoteName(column), by.volatile) }
}

func (w *walk) visitView(ctx context.Context, view *definition, by route) error {
	if grant := view.inserterGrant(by.source); grant != "" && !slices.Contains(w.found.ViewGrants, grant) {
		w.found.ViewGrants = append(w.found.ViewGrants, grant)
	}
	// An insert into a view itself goes to its target as it is.
	if !by.direct {
		w.views = append(w.views, view)
		by.volatile = view.selected(by.volatile)
		by = by.through(view)
	}
	return w.follow(ctx, view.target(), by)
}

func (w *walk) visitDistributed(ctx context.Context, d *definition, by route) error {
	cluster, local, key := d.shards()
	random := d.isVolatile(key, by.volatile)
	if by.direct {
		w.found.Schema.Cluster = cluster
		w.found.Schema.RandomSharding = random
	}
	by.volatile = by.volatilityIn(d)
	by.random = by.random || random
	by.cluster = cluster
	return w.follow(ctx, local, by)
}

func (w *walk) addStore(d *definition, by route) {
	store, table := w.storeOf(d, by.cluster), w.found.Schema
	store.Feeds++
	store.VolatilePartition = store.VolatilePartition || d.isVolatile(d.partitionKey, by.volatile)
	store.RandomSharding = store.RandomSharding || by.random

	table.DedupWindow = min(table.DedupWindow, store.Window)
	site := w.siteOf(by.cluster)
	switch {
	case !d.isReplicated():
		site.HasPlain = true
	case !slices.Contains(site.Replicated, d.name):
		site.Replicated = append(site.Replicated, d.name)
		table.DedupSeconds = min(table.DedupSeconds, store.WindowSeconds)
	}
	// The schema has a field for the random sharding of the table itself, but not of a view's target.
	if store.VolatilePartition || (by.random && !table.RandomSharding) {
		table.DedupWindow = 0
	}
}

// storeOf returns a table's entry among the stores, which it adds if need be.
func (w *walk) storeOf(d *definition, cluster string) *Store {
	stores := &w.found.Stores
	if at := slices.IndexFunc(*stores, func(s Store) bool { return s.Table == d.name && s.Cluster == cluster }); at >= 0 {
		return &(*stores)[at]
	}
	store := Store{Table: d.name, Cluster: cluster, Engine: d.engine}
	if d.isMergeTree() {
		store.WindowSetting = plainWindowSetting
		if d.isReplicated() {
			store.WindowSetting = replicatedWindowSetting
			store.WindowSeconds = d.setting(SecondsSetting, w.server)
		}
		store.Window = d.setting(store.WindowSetting, w.server)
		store.WideBytes, store.WideRows, store.AlwaysCompact = d.partLimits(w.server)
	}
	*stores = append(*stores, store)
	return &(*stores)[len(*stores)-1]
}

func (w *walk) siteOf(cluster string) *schema.Site {
	sites := &w.found.Schema.Sites
	at := slices.IndexFunc(*sites, func(site schema.Site) bool { return site.Cluster == cluster })
	if at < 0 {
		at = len(*sites)
		*sites = append(*sites, schema.Site{Cluster: cluster})
	}
	return &(*sites)[at]
}

func (w *walk) describeParts(ctx context.Context, d *definition, by route) (err error) {
	if !d.isMergeTree() {
		return nil
	}
	if !by.direct {
		return w.addViewTarget(ctx, d, by)
	}
	w.found.Schema.PartitionKey = d.partitionKey
	w.found.Schema.CanCommitEachPart = d.partitionKey != "" && d.takesParsedRows()
	w.found.Schema.TTL = d.deletionRule()
	w.found.Schema.WideBytes, w.found.Schema.WideRows, w.found.Schema.AlwaysCompact = d.partLimits(w.server)
	w.found.Schema.Computed, err = w.catalog.typed(ctx, d.computed(), d.columns)
	return err
}

// describeViews follows the walk.
func (w *walk) describeViews() {
	table := w.found.Schema
	table.SoleView = table.KeepsNoRows && len(w.views) == 1 && len(w.found.Stores) == 1
	chooses := func(view *definition) bool { return calls(view.query(), choosingFunction) }
	table.ViewsTakeSubsets = len(w.views) == 1 || (len(w.views) > 1 && !slices.ContainsFunc(w.views, chooses))
	if table.KeepsNoRows {
		w.takeLimitsOfTargets()
	}
	if !table.HasReplicated() {
		table.DedupSeconds = 0
	}
}
