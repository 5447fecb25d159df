package catalog

import (
	"fmt"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/sqltext"
)

// refuseBuffer is for a Buffer table. It answers before it writes, and drops the token when it does.
func (w *walk) refuseBuffer(buffer *definition, by route) {
	instead := "a MergeTree table"
	if behind := buffer.destination(); behind.Table != "" {
		instead = Spell(behind)
	}
	remedy := "insert into " + instead
	switch {
	case !by.direct:
		remedy = "point the view " + Spell(by.view) + " at " + instead
	case by.cluster != "":
		remedy = "insert into a Distributed table over " + instead
	}
	w.found.Schema.Refusal = Spell(buffer.name) + " is a Buffer table, which can lose rows after their receipt"
	w.found.Schema.Remedy = remedy + " instead, as Outrigger does the batching"
}

// refuseSharedTargets is for old servers, on which a table takes one view's rows for a repeat of another's.
func (w *walk) refuseSharedTargets(version string) {
	if !clickhouse.DropsSecondView(version) {
		return
	}
	feeds := map[sqltext.TableName]int{}
	for _, store := range w.found.Stores {
		feeds[store.Table] += store.Feeds
		if feeds[store.Table] > 1 && store.Window > 0 {
			w.found.Schema.Refusal = fmt.Sprintf("several views lead to %s, and ClickHouse %s would drop the rows of all but one as duplicates",
				Spell(store.Table), version)
			w.found.Schema.Remedy = "upgrade it to " + clickhouse.OldestVersion + " or later, or give each view a target of its own"
		}
	}
}

// Spell returns a table's name for a message.
func Spell(name sqltext.TableName) string { return name.Database + "." + name.Table }
