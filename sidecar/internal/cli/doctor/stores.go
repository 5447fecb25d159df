package doctor

import (
	"fmt"
	"strings"
	"time"

	"outrigger/sidecar/internal/clickhouse/catalog"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
)

const (
	// A window below leastWindow parts can pass during one backoff.
	leastWindow = 100
	usualWindow = 10_000
	usualTime   = time.Hour
	leastPart   = 1 << 20
)

// subjectOf begins a sentence about a table in which the rows of an insert end up.
func subjectOf(table string, store catalog.Store) string {
	if sqltext.ParseTableName(table).In(store.Table.Database) == store.Table {
		return table
	}
	return table + " feeds " + catalog.Spell(store.Table) + ", which"
}

func (d *destination) checkDeduplication(subject string, store catalog.Store) {
	widen := d.modifySetting(store, store.WindowSetting, usualWindow)
	switch {
	case store.Engine == "":
		d.report.warn(advise("if it exists on this server, run:", d.grant("SHOW TABLES, SHOW COLUMNS ON "+store.Table.String())),
			"%s the user cannot see, so its limits are guessed and a retry is marked maybeDuplicated.", subject)
	case store.Engine == "Buffer":
		// The table's Refusal has said it.
	case store.Engine == "Memory":
		d.report.warn(advise("insert into a MergeTree table; Outrigger does the batching."),
			"%s is a Memory table: a restart of the server loses rows that have a receipt, and a retry can store them twice.", subject)
	case store.WindowSetting == "":
		d.report.warn(advise("use a table of the MergeTree family."),
			"%s is a %s table: a receipt means only that this engine took the rows, and a retry can store them twice.", subject, store.Engine)
	case store.Window == 0:
		d.report.warn(widen, "%s does not deduplicate, so a retry can store rows twice.", subject)
	case store.Window < leastWindow:
		d.report.warn(widen, "%s remembers only %d parts, so a late retry can store rows twice.", subject, store.Window)
	}
	if store.IsReplicated() && float64(store.WindowSeconds) < d.retryFor.Seconds() {
		d.report.warn(d.modifySetting(store, catalog.SecondsSetting, int(max(usualTime, 2*d.retryFor).Seconds())),
			"%s remembers a batch for only %s, and retries go on for %s, so a late one can store rows twice.",
			subject, time.Duration(store.WindowSeconds)*time.Second, d.retryFor)
	}
	const ofTheRow = "values that the rows bring, and not by a default or a view's column such as now() or rand()."
	if store.VolatilePartition {
		d.report.warn(advise("partition by "+ofTheRow),
			"%s is partitioned by a value that can change between attempts, so a retry can store rows twice.", subject)
	}
	if store.RandomSharding {
		d.report.warn(advise("shard by a hash of "+ofTheRow),
			"%s is sharded at random or by the clock, so a retry can store rows twice.", subject)
	}
}

func (d *destination) checkPartLimit(subject string, store catalog.Store) {
	if store.WindowSetting == "" || store.WideBytes >= leastPart || store.WideRows > 1 {
		return
	}
	raise := d.modifySetting(store, "min_bytes_for_wide_part", schema.UsualWideBytes)
	if store.WideBytes == 0 {
		d.report.warn(raise, "%s makes every part Wide, with files for each column.", subject)
	} else {
		d.report.warn(raise, "%s makes parts Wide from %s, so they are either Wide, or small and many.", subject, size(store.WideBytes))
	}
}

// modifySetting reckons with a table's settings being each replica's own.
func (d *destination) modifySetting(store catalog.Store, name string, value int) fix {
	advice := "run:"
	if store.IsReplicated() || store.Cluster != "" || len(d.client.Addresses()) > 1 {
		advice = "run on each server that has the table:"
	}
	return advise(advice, fmt.Sprintf("ALTER TABLE %s\n  MODIFY SETTING %s = %d;", store.Table, name, value))
}

// keepsLog tells a ReplicatedMergeTree from a SharedMergeTree, whose replicas share their storage instead.
func keepsLog(store catalog.Store) bool { return strings.HasPrefix(store.Engine, "Replicated") }
