package e2e

import (
	"fmt"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
)

func TestBatchesAreSizedByTheTargetsOfViews(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		s := newSidecar(t, "--clickhouse", url, "--max-wait", "2m")
		s.start("--config", s.writeConfig(`mappings: [{table: mapped, signal: logs, columns: {s: log.body}}]`))
		for table, engine := range map[string]string{"funnel": "Null", "mapped": "Null", "ordinary": "MergeTree ORDER BY n"} {
			db.Exec("CREATE TABLE "+table+" (n UInt64, s String) ENGINE = "+engine,
				"CREATE TABLE "+table+"_target (s String, long String, longer String MATERIALIZED repeat(long, 2)) ENGINE = MergeTree ORDER BY s",
				fmt.Sprintf("CREATE MATERIALIZED VIEW %s_view TO %[1]s_target AS SELECT s, leftPad(s, 150, '.') AS long FROM %[1]s", table))
			const rowCount = 80_000
			if table == "mapped" {
				s.otlp(numberedLogs(0, rowCount, 1), outrigger.InsertOptions{Timeout: 5 * time.Second}).want(t, rowCount)
			} else {
				s.rows(table, numbers(0, rowCount), plainRows).want(t, rowCount)
			}
			t.Log(table)
			wantCompact(t, db.Parts(table+"_target"), 10*mebibyte)
		}
	})
}

func TestABufferTableGetsNoRows(t *testing.T) {
	t.Parallel()
	port := chtest.FreePort(t)
	server := chtest.Start(t, chtest.Options{TCPPort: port, Clusters: map[string][]int{"one": {port}}})
	server.Exec(numbersTable,
		"CREATE TABLE buffer AS numbers ENGINE = Buffer(currentDatabase(), numbers, 1, 100, 100, 1e6, 1e6, 1e8, 1e8)",
		"CREATE TABLE spread AS numbers ENGINE = Distributed(one, otel, buffer, n)",
		"CREATE TABLE alias ENGINE = Alias(buffer) SETTINGS allow_experimental_alias_table_engine = 1",
		"CREATE TABLE viewed AS numbers", "CREATE MATERIALIZED VIEW copier TO buffer AS SELECT n FROM viewed")
	for _, url := range server.URLs() {
		s := newSidecar(t, "--clickhouse", url)
		s.start("--config", s.writeConfig(`mappings: [{table: buffer, signal: logs, columns: {n: log.severity_number}}]`))
		for table, remedy := range map[string]string{
			"buffer": "insert into otel.numbers", "alias": "insert into otel.numbers",
			"spread": "a Distributed table over otel.numbers", "viewed": "point the view otel.copier at otel.numbers",
		} {
			s.rows(table, numbers(0, 1), plainRows).wantError(t, outrigger.Misconfigured, "otel.buffer is a Buffer table", remedy)
		}
		s.otlp(numberedLogs(0, 1, 1), outrigger.InsertOptions{}).wantError(t, outrigger.Misconfigured, "insert into otel.numbers")
	}
	wantOnce(t, server.DB, "buffer", "n", 0)
	wantOnce(t, server.DB, "viewed", "n", 0)
}
