package catalog

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"sync"
	"testing"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/testkit/chclient"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/frozen"
)

func TestDescribeForAUserWhoMayOnlyInsert(t *testing.T) {
	port := chtest.FreePort(t)
	server := chtest.Start(t, chtest.Options{
		Users: []chtest.User{chtest.Writer}, TimeZone: "Asia/Kolkata", TCPPort: port, Clusters: map[string][]int{"one": {port}},
		MergeTree: map[string]string{wideBytesSetting: "2000000", plainWindowSetting: "50"},
	})
	server.Exec(`CREATE TABLE rich (ts DateTime, TTL LowCardinality(String), m Map(LowCardinality(String), String), n Nested(a UInt8),
			twice String MATERIALIZED repeat(TTL, 2), loud String ALIAS upper(twice), e String EPHEMERAL 'a, INDEX b',
			INDEX keys mapKeys(m) TYPE bloom_filter, INDEX `+"`two of`"+` (lower(TTL), ts, length(n.a)) TYPE minmax,
			INDEX bare twice TYPE set(9), INDEX aliased loud TYPE set(9))
		ENGINE MergeTree PARTITION BY toDate(ts) ORDER BY (TTL, lower(TTL), toStartOfHour(ts))
		TTL ts + INTERVAL 1 DAY RECOMPRESS CODEC(ZSTD), ts + INTERVAL 3 DAY
		SETTINGS min_bytes_for_wide_part = '1Mi', min_rows_for_wide_part = 7 COMMENT 'SETTINGS min_rows_for_wide_part = 1'`,
		"CREATE TABLE spread AS rich ENGINE Distributed(one, otel, rich, cityHash64(ts))",
		"CREATE TABLE plain (n UInt8) ENGINE MergeTree ORDER BY n",
		"CREATE TABLE scattered AS plain ENGINE Distributed(one, otel, plain, rand())",
		"CREATE TABLE stamped (n UInt8, at DateTime DEFAULT now()) ENGINE MergeTree PARTITION BY toDate(at) ORDER BY n",
		"CREATE TABLE memory AS plain ENGINE Memory", "CREATE TABLE nowhere AS plain ENGINE Null",
		"CREATE TABLE viewed AS plain", "CREATE TABLE `the target` AS plain", "CREATE TABLE funnel AS nowhere",
		"CREATE MATERIALIZED VIEW first TO `the target` AS SELECT n FROM viewed",
		"CREATE MATERIALIZED VIEW second ENGINE MergeTree ORDER BY n SETTINGS non_replicated_deduplication_window = 9 AS SELECT n FROM `the target`",
		"CREATE MATERIALIZED VIEW third TO plain AS SELECT n FROM funnel",
		"CREATE DATABASE other", "CREATE TABLE other.hidden AS plain", "CREATE TABLE watched AS plain",
		"CREATE MATERIALIZED VIEW fourth TO other.hidden AS SELECT n FROM watched")

	rich := schema.Schema{
		Columns: []schema.Column{
			{Name: "ts", Type: "DateTime"},
			{Name: "TTL", Type: "LowCardinality(String)"},
			{Name: "m", Type: "Map(LowCardinality(String), String)"},
			{Name: "n.a", Type: "Array(UInt8)"},
			{Name: "twice", Type: "String", DefaultKind: "MATERIALIZED", DefaultExpression: "repeat(TTL, 2)"},
			{Name: "loud", Type: "String", DefaultKind: "ALIAS", DefaultExpression: "upper(twice)"},
			{Name: "e", Type: "String", DefaultKind: "EPHEMERAL", DefaultExpression: "'a, INDEX b'"},
		},
		Computed: []schema.Expression{
			{SQL: "lower(TTL)", Type: "LowCardinality(String)"},
			{SQL: "toStartOfHour(ts)", Type: "DateTime"},
			{SQL: "mapKeys(m)", Type: "Array(String)"},
			{SQL: "length(n.a)", Type: "UInt64"},
			{SQL: "upper(twice)", Type: "String"},
		},
		PartitionKey: "toDate(ts)", TTL: "ts + toIntervalDay(3)", WideBytes: 1 << 20, WideRows: 7, DedupWindow: 50,
	}
	spread := rich
	spread.Cluster = "one"
	here, shards := []schema.Site{{HasPlain: true}}, []schema.Site{{Cluster: "one", HasPlain: true}}
	n := []schema.Column{{Name: "n", Type: "UInt8"}}
	through := func(sources ...string) schema.ViewTarget {
		target := schema.ViewTarget{WideBytes: 2_000_000}
		for _, source := range sources {
			target.Views = append(target.Views, schema.View{Select: "SELECT n FROM `" + source + "`", Source: source, Columns: n})
		}
		return target
	}
	targets := map[string][]schema.ViewTarget{"viewed": {through("viewed"), through("viewed", "the target")}, "funnel": {through("funnel")}}
	at := schema.Column{Name: "at", Type: "DateTime", DefaultKind: "DEFAULT", DefaultExpression: "now()"}
	for protocol, url := range server.URLs() {
		client := chclient.Open(t, chtest.Writer.As(url))
		for name, want := range map[string]schema.Schema{
			"rich": rich, "spread": spread,
			"otel.plain": {Columns: n, DedupWindow: 50},
			"scattered":  {Columns: n, DedupWindow: 50, Cluster: "one", RandomSharding: true},
			"stamped":    {Columns: append(n, at), PartitionKey: "toDate(at)", CanCommitEachPart: true},
			"memory":     {Columns: n},
			"nowhere":    {Columns: n, DedupWindow: math.MaxInt32, KeepsNoRows: true},
			"viewed":     {Columns: n, DedupWindow: 9, HasViews: true, ViewsTakeSubsets: true},
			"funnel":     {Columns: n, DedupWindow: 50, HasViews: true, ViewsTakeSubsets: true, KeepsNoRows: true, SoleView: true},
			"watched":    {Columns: n, HasViews: true, ViewsTakeSubsets: true},
		} {
			want.Name, want.TimeZone = name, "Asia/Kolkata"
			want.ViewTargets = targets[name]
			if want.Cluster != "" {
				want.Sites = shards
			} else if name != "nowhere" {
				want.Sites = here
			}
			if want.WideBytes == 0 {
				want.WideBytes = 2_000_000
			}
			if got, err := New(client).Describe(t.Context(), name); err != nil || !reflect.DeepEqual(*got, want) {
				t.Errorf("%s: %v\ngot  %+v\nwant %+v", protocol, err, got, want)
			}
		}
		_, err := New(client).Describe(t.Context(), "other.hidden")
		if !clickhouse.IsDenied(err) || !strings.Contains(err.Error(), "other.hidden") {
			t.Errorf("%s: a hidden table gives %v", protocol, err)
		}
	}
}

func TestDescribeFollowsAnAlter(t *testing.T) {
	db := chtest.Shared(t)
	for _, url := range db.URLs() {
		db.Exec("DROP TABLE IF EXISTS numbers", frozen.NumbersTable)
		catalog := New(chclient.Open(t, url))
		before, err := catalog.Describe(t.Context(), "numbers")
		equal(t, "error", err, nil)
		db.Exec("ALTER TABLE numbers MODIFY SETTING min_bytes_for_wide_part = '2M'", "ALTER TABLE numbers DROP COLUMN s")
		after, err := catalog.Describe(t.Context(), "numbers")
		equal(t, "error", err, nil)
		equal(t, "limits", [2]int{before.WideBytes, after.WideBytes}, [2]int{10 << 20, 2_000_000})
		equal(t, "columns", len(after.Columns), 1)
	}
}

func TestDescribeSaysWhatIsMissing(t *testing.T) {
	db := chtest.Shared(t)
	for _, url := range db.URLs() {
		catalog := New(chclient.Open(t, url))
		_, err := catalog.Describe(t.Context(), "absent.numbers")
		equal(t, "missing database and table", clickhouse.IsMissingDatabase(err) && clickhouse.IsMissingTable(err), true)
		_, err = catalog.Describe(t.Context(), "numbers")
		equal(t, "missing table alone", !clickhouse.IsMissingDatabase(err) && clickhouse.IsMissingTable(err), true)
	}
}

func TestDescribeKeepsNamesAsText(t *testing.T) {
	const column = "a`b\\ é') FORMAT x"
	db := chtest.Shared(t)
	for typed, name := range map[string]string{
		"FUNCTION": "FUNCTION", "it's `odd\\": "it's `odd\\", "`a.b`": "a.b", db.Name + ".c.d": "c.d", `"` + db.Name + `"."e f"`: "e f",
	} {
		db.Exec("CREATE TABLE " + sqltext.QuoteName(name) + " (" + sqltext.QuoteName(column) + " String) ENGINE MergeTree ORDER BY ()")
		for _, url := range db.URLs() {
			schema, err := New(chclient.Open(t, url)).Describe(t.Context(), typed)
			if err != nil || schema.Columns[0].Name != column {
				t.Errorf("Describe(%q) = %+v, %v", typed, schema, err)
			}
		}
	}
}

// The embedded server cannot move parts, so these definitions are given as text.
func TestDefinitionsOfOtherServers(t *testing.T) {
	d := &definition{engine: "ReplicatedMergeTree", engineFull: "ReplicatedMergeTree('/a TTL b', '{replica}') ORDER BY TTL " +
		"TTL t + toIntervalDay(1) TO VOLUME 'cold', t + toIntervalDay(2) GROUP BY a, b SET c = max(c), t + toIntervalDay(3) WHERE a IN (1, 2) " +
		"SETTINGS replicated_deduplication_window = 5, min_bytes_for_wide_part = 18446744073709551615"}
	w := walk{found: Inspection{Schema: &schema.Schema{DedupWindow: math.MaxInt32}}}
	w.addStore(d, route{direct: true, volatile: steady})
	equal(t, "window", w.found.Schema.DedupWindow, 5)
	equal(t, "replicated", w.found.Schema.IsReplicated(), true)
	equal(t, "TTL", d.deletionRule(), "t + toIntervalDay(3) WHERE a IN (1, 2)")
	equal(t, "limit", d.setting(wideBytesSetting, nil), 1<<48)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func TestTablesThatAreAskedForTogetherShareQueries(t *testing.T) {
	db := chtest.Shared(t)
	const tables = 40
	for i := range tables {
		db.Exec(fmt.Sprintf("CREATE TABLE t%d (c%[1]d UInt8) ENGINE = MergeTree ORDER BY ()", i))
	}
	catalog := New(chclient.Open(t, db.TCPURL()))
	var callers sync.WaitGroup
	for i := range tables {
		callers.Go(func() {
			if got, err := catalog.Describe(t.Context(), fmt.Sprint("t", i)); err != nil || len(got.Columns) != 1 || got.Columns[0].Name != fmt.Sprint("c", i) {
				t.Errorf("table %d: %+v, %v", i, got, err)
			}
		})
	}
	callers.Wait()
	db.Exec("SYSTEM FLUSH LOGS")
	if queries := db.Count("system.query_log WHERE current_database = currentDatabase() AND type = 'QueryFinish' AND has(tables, 'system.columns')"); queries < 1 || queries > tables/2 {
		t.Errorf("%d queries", queries)
	}
}
