package catalog

import (
	"context"
	"slices"

	"outrigger/sidecar/internal/clickhouse/sqltext"
)

// A walk follows the rows of an insert through shards and views, and fills in a schema.
type walk struct {
	found   Inspection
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
		if grant := d.inserterGrant(by.source); grant != "" && !slices.Contains(w.found.ViewGrants, grant) {
			w.found.ViewGrants = append(w.found.ViewGrants, grant)
		}
		err = w.follow(ctx, d.target(), route{direct: by.direct, random: by.random})
	case "Distributed":
		cluster, local, key := d.shards()
		random := d.isVolatile(key)
		if by.direct {
			w.found.Schema.Cluster = cluster
			w.found.Schema.RandomSharding = random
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
		w.found.Schema.HasViews = true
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
	w.found.Stores = append(w.found.Stores, store)
	w.found.Schema.Replicated = w.found.Schema.Replicated && d.isReplicated()
	w.found.Schema.DedupWindow = min(w.found.Schema.DedupWindow, store.Window)
	// The schema has a field for the random sharding of the table itself, but not of a view's target.
	if store.VolatilePartition || by.random && !w.found.Schema.RandomSharding {
		w.found.Schema.DedupWindow = 0
	}
}

func (w *walk) describeParts(ctx context.Context, d *definition) (err error) {
	w.found.Schema.PartitionKey = d.partitionKey
	w.found.Schema.CanCommitEachPart = d.partitionKey != "" && d.takesParsedRows()
	w.found.Schema.TTL = d.deletionRule()
	w.found.Schema.WideBytes = d.setting(wideBytesSetting, w.server)
	w.found.Schema.WideRows = d.setting(wideRowsSetting, w.server)
	w.found.Schema.Computed, err = w.catalog.typed(ctx, d.computed(), d.columns)
	return err
}
