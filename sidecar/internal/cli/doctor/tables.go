package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/catalog"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/rows/mapping"
)

const (
	// A window below leastWindow parts can pass during one backoff.
	leastWindow  = 100
	usualWindow  = 10_000
	leastPart    = 1 << 20
	usualPart    = 10 << 20
	schemaRecipe = "outrigger schema | clickhouse-client"
)

func (d *destination) checkMappedTables(ctx context.Context) {
	var missing []string
	var reason error
	for _, m := range d.tenant.Mappings {
		inspection, err := d.catalog.Inspect(ctx, m.Table)
		// To a user without a grant on it, a table that is missing looks like one that is there.
		if m.Schema() != nil && (clickhouse.IsMissingTable(err) || clickhouse.IsDenied(err)) {
			missing = append(missing, m.Table)
			if reason == nil || clickhouse.IsDenied(err) {
				reason = err
			}
			continue
		}
		d.judgeTable(ctx, m, inspection, err)
	}
	if missing != nil {
		d.checkCreation(ctx, missing, reason)
	}
}

// checkCreation judges the built-in tables that are not there.
func (d *destination) checkCreation(ctx context.Context, missing []string, reason error) {
	names, all := strings.Join(missing, ", "), "*"
	byHand := []string{schemaRecipe}
	if database := sqltext.QuoteName(d.client.Database()); d.client.Database() != "" {
		all = database + ".*"
		byHand = []string{schemaRecipe + " --database " + d.client.Database()}
		if clickhouse.IsMissingDatabase(reason) {
			byHand = slices.Insert(byHand, 0, "CREATE DATABASE "+database+";")
		}
	}
	// One who sends a single signal, or rows alone, has no use for the other tables.
	say := d.report.fail
	if len(missing) < len(d.tenant.Mappings) {
		say = d.report.warn
	}
	const unlessUnused = "unless these signals are never sent, "
	switch {
	case clickhouse.IsDenied(reason):
		say(advise(unlessUnused+"run:", d.grant("INSERT ON "+all)), "The user has no grant on %s.", names)
	case !d.tenant.CreateTables:
		say(advise(unlessUnused+"create them:", byHand...), "These tables are missing, and --create-tables is off: %s.", names)
	case d.client.Lacks(ctx, "CREATE TABLE ON "+d.client.QuoteTable(missing[0])), d.client.Lacks(ctx, "TABLE ENGINE ON MergeTree"),
		clickhouse.IsMissingDatabase(reason) && d.client.Lacks(ctx, "CREATE DATABASE ON "+all):
		say(advise(unlessUnused+"create them as a user who may:", byHand...), "These tables are missing, and the user may not create them: %s.", names)
	default:
		d.report.pass("The first insert of its signal creates each of these: %s.", names)
	}
}

// checkTable checks a table that takes rows alone if the mapping has no columns.
func (d *destination) checkTable(ctx context.Context, m mapping.Mapping) {
	inspection, err := d.catalog.Inspect(ctx, m.Table)
	d.judgeTable(ctx, m, inspection, err)
}

func (d *destination) judgeTable(ctx context.Context, m mapping.Mapping, inspection catalog.Inspection, err error) {
	if err == nil {
		err = d.client.InsertNothing(ctx, d.address, m.Table)
	}
	if err != nil {
		d.report.fail(d.tableFix(m.Table, err), "%s: %s", m.Table, strings.TrimPrefix(sentence(err), "table "+m.Table+": "))
		if inspection.Schema == nil {
			return
		}
	}
	before := d.report.findings()
	schema := inspection.Schema
	for _, grant := range inspection.ViewGrants {
		if d.client.Lacks(ctx, grant) {
			d.report.fail(advise("create the view with SQL SECURITY DEFINER, or run:", d.grant(grant)),
				"%s: a view runs with the inserter's rights, and the user may not read its source.", m.Table)
		}
	}
	d.checkColumns(m, schema)
	for _, store := range inspection.Stores {
		d.checkDeduplication(m.Table, store)
	}
	d.checkServersOf(ctx, schema)
	d.checkPartLimit(schema, inspection.Stores)
	if err == nil && d.report.findings() == before {
		d.report.pass("%s: %s.", m.Table, summarize(inspection))
	}
}

func summarize(inspection catalog.Inspection) string {
	if len(inspection.Stores) == 0 {
		return "takes inserts, and stores nothing"
	}
	return fmt.Sprintf("remembers %s parts; Compact below %s", humanize.Comma(int64(inspection.Schema.DedupWindow)), size(inspection.Schema.WideBytes))
}

func (d *destination) tableFix(name string, err error) fix {
	failure, _ := errors.AsType[*clickhouse.Error](err)
	switch {
	case clickhouse.IsMissingTable(err):
		return advise("create the table, or correct its name or the URL's database.")
	case clickhouse.IsDenied(err):
		return advise("run:", d.grant("INSERT ON "+d.client.QuoteTable(name)))
	case clickhouse.IsTooManyParts(err):
		return advise("let merges catch up, and look for other writers that send small inserts, or a partition key that is too fine.")
	case failure != nil && failure.Cause == clickhouse.Setup:
		return advise("mend what the server names. The user's profile must not be read-only, nor constrain the settings that go with each insert.")
	}
	return advise("check the server's load and log, and run this again.")
}

func (d *destination) checkColumns(m mapping.Mapping, schema *schema.Schema) {
	if m.Columns == nil {
		return
	}
	_, err := mapping.Compile(m.Signal, []mapping.Table{{Mapping: m, Schema: schema}})
	if err == nil {
		return
	}
	remedy := advise("change the table, or its mapping in the config file.")
	if builtin := m.Schema(); builtin != nil {
		remedy = advise("give the column the type that `outrigger schema` prints.")
		for _, pair := range m.Columns {
			if wanted := builtin.Column(pair.Column); wanted != nil && m.Misses(pair, schema) {
				remedy = advise("run:", append(remedy.commands, fmt.Sprintf("ALTER TABLE %s\n  ADD COLUMN %s %s;",
					d.client.QuoteTable(m.Table), sqltext.QuoteName(pair.Column), wanted.Type))...)
			}
		}
	}
	d.report.fail(remedy, "%s", sentence(err))
}

func (d *destination) checkDeduplication(name string, store catalog.Store) {
	subject := name
	if store.SQL != d.client.QuoteTable(name) && !strings.HasSuffix(store.Name, "."+name) {
		subject += " feeds " + store.Name + ", which"
	}
	widen := advise("run:", modifySetting(store, store.WindowSetting, usualWindow))
	switch {
	case store.Engine == "":
		d.report.warn(advise("if it exists on this server, run:", d.grant("SHOW TABLES, SHOW COLUMNS ON "+store.SQL)),
			"%s the user cannot see, so its limits are guessed and a retry is marked maybeDuplicated.", subject)
	case store.Engine == "Buffer" || store.Engine == "Memory":
		d.report.warn(advise("insert into a MergeTree table; Outrigger does the batching."),
			"%s is a %s table: a restart of the server loses rows that have a receipt, and a retry can store them twice.", subject, store.Engine)
	case store.WindowSetting == "":
		d.report.warn(advise("use a table of the MergeTree family."), "%s is a %s table, so a retry can store rows twice.", subject, store.Engine)
	case store.Window == 0:
		d.report.warn(widen, "%s does not deduplicate, so a retry can store rows twice.", subject)
	case store.Window < leastWindow:
		d.report.warn(widen, "%s remembers only %d parts, so a late retry can store rows twice.", subject, store.Window)
	}
	if store.VolatilePartition {
		d.report.warn(advise("partition by a column that has no default such as now(), and send its value."),
			"%s is partitioned by a value that can change between attempts, so a retry can store rows twice.", subject)
	}
	if store.RandomSharding {
		d.report.warn(advise("shard by a function of the row, such as cityHash64 of an id."),
			"%s is sharded at random, so a retry can store rows twice.", subject)
	}
}

func (d *destination) checkServersOf(ctx context.Context, schema *schema.Schema) {
	if schema.Cluster == "" {
		if len(d.client.Addresses()) > 1 && !schema.IsReplicated() {
			d.report.warn(advise("use a replicated table, or one address."),
				"%s is not replicated, so a retry at another address can store rows twice.", schema.Name)
		}
		return
	}
	if counters, err := d.client.Counters(ctx, d.address, schema.Sites); !schema.IsReplicated() && (err != nil || counters.PartsWritten < 0) {
		d.report.warn(advise("check that each replica is up, and run:", d.grant("REMOTE ON *.*"), d.grant("SELECT ON system.events")),
			"%s: the servers of the cluster %s cannot all be asked about an attempt, so a lost reply can store rows twice.", schema.Name, schema.Cluster)
	}
}

func (d *destination) checkPartLimit(schema *schema.Schema, stores []catalog.Store) {
	if schema.WideBytes >= leastPart || schema.WideRows > 1 || len(stores) == 0 || stores[0].WindowSetting == "" {
		return
	}
	raise := advise("run:", modifySetting(stores[0], "min_bytes_for_wide_part", usualPart))
	if schema.WideBytes == 0 {
		d.report.warn(raise, "%s makes every part Wide, with files for each column.", schema.Name)
	} else {
		d.report.warn(raise, "%s makes parts Wide from %s, so its batches are small and many.", schema.Name, size(schema.WideBytes))
	}
}

func modifySetting(store catalog.Store, name string, value int) string {
	return fmt.Sprintf("ALTER TABLE %s\n  MODIFY SETTING %s = %d;", store.SQL, name, value)
}
