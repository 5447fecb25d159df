package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/catalog"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/rows/mapping"
)

func (d *destination) checkMappedTables(ctx context.Context) {
	var missing []mapping.Mapping
	var reason error
	// To a user without a grant on it, a table that is missing looks like one that is there.
	mayExist := func(s sighting) bool {
		return s.Schema != nil || (!clickhouse.IsMissingTable(s.err) && !clickhouse.IsDenied(s.err))
	}
	for _, m := range d.tenant.Mappings {
		sightings := d.survey(ctx, m.Table)
		if m.Schema() == nil || slices.ContainsFunc(sightings, mayExist) {
			d.checkTable(ctx, m, sightings)
			continue
		}
		missing = append(missing, m)
		if err := sightings[0].err; reason == nil || clickhouse.IsDenied(err) {
			reason = err
		}
	}
	if missing != nil {
		d.checkCreation(ctx, missing, reason)
	}
}

// checkTable checks a table that takes rows alone if the mapping has no columns.
func (d *destination) checkTable(ctx context.Context, m mapping.Mapping, sightings []sighting) {
	before := d.report.findings()
	d.checkRefusals(m.Table, sightings)
	seen := slices.DeleteFunc(sightings, func(s sighting) bool { return s.Schema == nil })
	if len(seen) == 0 {
		return
	}
	d.checkAlike(m.Table, seen)
	for _, s := range seen {
		d.checkDefinition(ctx, m, s)
	}
	for _, store := range seen[0].Stores {
		d.checkServersOf(ctx, m.Table, store, seen)
	}
	if d.report.findings() == before {
		d.report.pass("%s: %s.", m.Table, summarize(seen[0].Schema))
	}
	if slices.ContainsFunc(seen[0].Stores, keepsLog) {
		d.noteQuorum(m.Table)
	}
}

// checkDefinition judges a table by what one address says of it.
func (d *destination) checkDefinition(ctx context.Context, m mapping.Mapping, s sighting) {
	if s.Schema.Refusal != "" {
		d.report.fail(advise(s.Schema.Remedy+"."), "%s is refused: %s.", m.Table, s.Schema.Refusal)
	}
	if len(s.Stores) == 0 {
		d.report.warn(advise("create a materialized view that takes its rows to a MergeTree table."),
			"%s keeps no rows, and nor does any view of it, so all that it is sent is lost.", m.Table)
	}
	for _, grant := range s.ViewGrants {
		if d.client.At(s.address).Lacks(ctx, grant) {
			d.report.fail(advise("create the view with SQL SECURITY DEFINER, or run:", d.grant(grant)),
				"%s: a view runs with the inserter's rights, and the user may not read its source.", m.Table)
		}
	}
	d.checkSettings(ctx, s.address, m.Table)
	d.checkColumns(m, s.Schema)
	for _, store := range s.Stores {
		d.checkDeduplication(subjectOf(m.Table, store), store)
		d.checkPartLimit(subjectOf(m.Table, store), store)
	}
}

// checkServersOf judges the servers that hold one of a table's stores.
func (d *destination) checkServersOf(ctx context.Context, table string, store catalog.Store, seen []sighting) {
	switch {
	case store.Cluster != "":
		d.checkShards(ctx, table, store, d.clusterNamed(ctx, store.Cluster, seen))
	case keepsLog(store):
		d.checkOwnReplicas(ctx, table, store, seen)
	case store.IsReplicated():
		d.report.note("A SharedMergeTree keeps no log to judge a lost reply by, so over HTTP that is marked maybeDuplicated.")
	default:
		d.checkCounting()
		if len(d.client.Addresses()) > 1 && store.Engine != "" {
			d.report.warn(advise("use a replicated table, or one address."),
				"%s is not replicated, so each address has only some rows, and a retry at another can store them twice.", subjectOf(table, store))
		}
	}
}

func summarize(table *schema.Schema) string {
	window := humanize.Comma(int64(table.DedupWindow)) + " parts"
	if table.HasReplicated() {
		window += " for " + (time.Duration(table.DedupSeconds) * time.Second).String()
	}
	switch {
	case table.AlwaysCompact:
		return "remembers " + window + "; every inserted part is Compact"
	case len(table.ViewTargets) > 0:
		return "remembers " + window + "; batches are sized for its views' targets too"
	}
	return "remembers " + window + "; Compact below " + size(table.WideBytes)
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
