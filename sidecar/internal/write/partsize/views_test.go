package partsize

import (
	"fmt"
	"strings"
	"testing"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/catalog"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/testkit/chclient"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/frozen"
)

func TestMeasureRunsTheViews(t *testing.T) {
	server := chtest.Start(t, chtest.Options{Users: []chtest.User{chtest.Writer}})
	server.Exec("CREATE TABLE names ENGINE MergeTree ORDER BY n AS SELECT 1 AS n, 'one' AS name")
	const (
		rowCount = 300
		ownBytes = rowCount * (8 + 8 + 3)
		target   = "CREATE TABLE #_target (n UInt64, s String, k LowCardinality(String), more String DEFAULT repeat(s, 2)) ENGINE MergeTree ORDER BY lower(s);"
		view     = "CREATE MATERIALIZED VIEW #_view TO #_target AS "
	)
	// In a statement, # is the table that takes the insert. A case without a size expects that of the target's part.
	for name, c := range map[string]struct {
		engine, statements string
		want               int
	}{
		"adds":      {statements: target + view + "SELECT n, repeat(s, 9) AS s, toString(n % 7) AS k FROM #"},
		"star":      {statements: target + view + "SELECT * FROM #"},
		"qualified": {statements: target + view + "WITH 5 AS times SELECT #.n AS n, repeat(otel.#.s, times) AS s FROM # WHERE n % 3 != 0"},
		"unnests":   {statements: target + view + "SELECT e.n AS n, s, 'own' AS more FROM # AS e ARRAY JOIN range(4) AS i"},
		"groups":    {statements: target + view + "SELECT n % 9 AS n, arrayStringConcat(groupArray(repeat(s, 20))) AS s FROM # GROUP BY n"},
		"ordinary":  {engine: "MergeTree ORDER BY n", statements: target + view + "SELECT n, repeat(s, 9) AS s FROM #"},
		"chain": {statements: target + "CREATE TABLE `# between` (n UInt64, long String, twice String MATERIALIZED repeat(long, 2)) ENGINE Null;" +
			"CREATE MATERIALIZED VIEW #_first TO `# between` AS SELECT n, repeat(s, 5) AS long FROM #;" + view + "SELECT n, twice AS s FROM `# between`"},
		"shrinks": {want: ownBytes, statements: target + view + "SELECT n FROM # WHERE n = 1"},
		"denied": {want: unmeasuredGrowth * rowCount * (8 + 8 + 1 + 8),
			statements: target + view + "SELECT #.n AS n, name AS s FROM # JOIN names ON #.n = names.n"},
		"halved": {want: 2 * rowCount * 8 * 9, engine: "MergeTree ORDER BY n SETTINGS min_bytes_for_wide_part = 2000000",
			statements: "CREATE TABLE #_target (a Array(UInt64)) ENGINE MergeTree ORDER BY () SETTINGS min_bytes_for_wide_part = 1000000;" +
				view + "SELECT range(8) AS a FROM #"},
	} {
		if c.engine == "" {
			c.engine = "Null"
		}
		server.Exec("CREATE TABLE " + name + " (n UInt64, s String) ENGINE " + c.engine)
		server.Exec(strings.Split(strings.ReplaceAll(c.statements, "#", name), ";")...)
		batch := frozen.JSON(name, frozen.Lines(rowCount, func(i int) string { return fmt.Sprintf(`{"n":%d,"s":"%03d"}`, i, i) })...)
		if _, err := chclient.Open(t, server.TCPURL()).Insert(t.Context(), server.TCPAddr(), batch); err != nil {
			t.Fatal(err)
		}
		if c.want == 0 {
			c.want = server.Parts(name + "_target")[0].BlockBytes
		}
		for protocol, url := range server.URLs() {
			client := chclient.Open(t, chtest.Writer.As(url))
			table, err := catalog.New(client).Describe(t.Context(), name)
			if err != nil {
				t.Fatal(err)
			}
			// The size is a share of a limit on its way, and so may be rounded down.
			if got, err := Measure(t.Context(), client, table, batch); got > c.want || got < c.want-1 || err != nil {
				t.Errorf("%s over %s: measured %d, want %d; %v", name, protocol, got, c.want, err)
			}
		}
	}
}

func TestPartTypesOfReplicatedTablesAreInferred(t *testing.T) {
	replicated := []schema.Site{{Replicated: make([]sqltext.TableName, 1)}}
	for name, c := range map[string]struct {
		table         schema.Schema
		report        clickhouse.Report
		predicted     int
		compact, wide int
	}{
		"just below":       {report: clickhouse.Report{Parts: 1, Bytes: 999}, compact: 1},
		"at the limit":     {report: clickhouse.Report{Parts: 1, Bytes: 1000}, wide: 1},
		"few rows":         {table: schema.Schema{WideRows: 5}, report: clickhouse.Report{Parts: 1, Bytes: 1000, Rows: 4}, compact: 1},
		"by its level":     {table: schema.Schema{AlwaysCompact: true}, report: clickhouse.Report{Parts: 1, Bytes: 5000}, compact: 1},
		"partitions":       {report: clickhouse.Report{Parts: 3, Bytes: 1200, Duplicates: 1}, compact: 2},
		"a repeat":         {report: clickhouse.Report{Parts: 1, Bytes: 2000, Duplicates: 1}},
		"an older server":  {report: clickhouse.Report{Parts: 1, Bytes: 2000, WideParts: 1}, wide: 1},
		"with a view":      {table: schema.Schema{HasViews: true}, report: clickhouse.Report{Parts: 2, Bytes: 1100, Rows: 2}, predicted: 980, compact: 2},
		"a huge row":       {table: schema.Schema{HasViews: true}, report: clickhouse.Report{Parts: 2, Bytes: 9100, Rows: 2}, predicted: 9000, compact: 1, wide: 1},
		"a view that adds": {table: schema.Schema{HasViews: true}, report: clickhouse.Report{Parts: 2, Bytes: 3000, Rows: 2}, predicted: 900, compact: 1, wide: 1},
	} {
		c.table.Sites = replicated
		c.table.WideBytes = 1000
		got := WithPartTypes(c.report, &c.table, Size{Rows: 1, counted: c.predicted, scale: 1})
		if got.CompactParts != c.compact || got.WideParts != c.wide {
			t.Errorf("%s: %d Compact and %d Wide, want %d and %d", name, got.CompactParts, got.WideParts, c.compact, c.wide)
		}
	}
}
