package catalog

import (
	"strings"
	"testing"

	"outrigger/sidecar/internal/rows/builtin"
	"outrigger/sidecar/internal/testkit/chclient"
	"outrigger/sidecar/internal/testkit/chtest"
)

func inspect(t *testing.T, db *chtest.DB, name string) Inspection {
	t.Helper()
	found, err := New(chclient.Open(t, db.TCPURL())).Inspect(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

// No older server can be run, so today's tables are judged as if one had them.
func TestOldServersMayNotFillOneTableThroughTwoViews(t *testing.T) {
	db := chtest.Shared(t)
	db.Exec("CREATE TABLE source (n UInt8) ENGINE Null", "CREATE TABLE target (n UInt8) ENGINE MergeTree ORDER BY n")
	isRefused := func(version string) bool {
		w := walk{found: inspect(t, db, "source")}
		equal(t, "today's refusal", w.found.Schema.Refusal, "")
		w.refuseSharedTargets(version)
		return strings.Contains(w.found.Schema.Refusal, db.Name+".target")
	}
	const window = "ALTER TABLE target MODIFY SETTING non_replicated_deduplication_window = "
	db.Exec(window+"100", "CREATE MATERIALIZED VIEW one TO target AS SELECT n FROM source")
	equal(t, "one view", isRefused("24.3.1.1"), false)
	db.Exec("CREATE MATERIALIZED VIEW two TO target AS SELECT n FROM source")
	for version, want := range map[string]bool{"23.12.2.59": true, "24.6.3.95": true, "24.7.1.2915": false, "24.10.1.1": false} {
		equal(t, version, isRefused(version), want)
	}
	db.Exec(window + "0")
	equal(t, "without a window", isRefused("24.3.1.1"), false)
}

func TestAlwaysCompactAgreesWithTheServer(t *testing.T) {
	db := chtest.Shared(t)
	for _, engine := range []string{"MergeTree", "ReplacingMergeTree"} {
		for _, level := range []string{"0", "1", "2"} {
			name := engine + level
			db.Exec("CREATE TABLE "+name+" (n UInt8) ENGINE "+engine+" ORDER BY n SETTINGS min_bytes_for_wide_part = 0, min_level_for_wide_part = "+level,
				"INSERT INTO "+name+" VALUES (1)")
			equal(t, name, inspect(t, db, name).Schema.AlwaysCompact, db.Parts(name)[0].Type == "Compact")
		}
	}
}

func TestTheBuiltinTablesNeedNoSample(t *testing.T) {
	db := chtest.Shared(t)
	for _, m := range builtin.Mappings(builtin.Options{}) {
		db.Exec(m.DDL("")...)
		equal(t, m.Table, len(inspect(t, db, m.Table).Schema.ViewTargets), 0)
	}
}
