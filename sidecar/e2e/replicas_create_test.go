//go:build replicated

package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
)

const onCluster = "builtin: {cluster: main, engine: ReplicatedMergeTree}"

// wantSpansOnBoth checks that the replicas share both tables of traces, and that each has the view.
func wantSpansOnBoth(t *testing.T, r *chtest.Replicas, spans int) {
	t.Helper()
	r.Sync("otel_traces", traceLookup)
	for i, db := range r.DBs {
		wantOnce(t, db, "otel_traces", "SpanId", spans)
		if db.Count(traceLookup) == 0 || db.Count(ownTables) != 3 || db.Count(ownTables+" AND match(create_table_query, 'non_replicated|distributed_ddl')") > 0 {
			t.Fatalf("replica %d has:\n%s", i, db.Query("SELECT total_rows, create_table_query FROM "+ownTables))
		}
	}
}

func awaitTraceTables(t *testing.T, db *chtest.DB) {
	t.Helper()
	eventually(t, "the tables of traces", func() bool {
		count, _ := db.Try("SELECT count() FROM " + ownTables)
		return count == "3\n"
	})
}

// loseTraceTables leaves the second replica as if it were new.
func loseTraceTables(r *chtest.Replicas) {
	r.DBs[1].Exec("DROP TABLE "+traceView+" SYNC", "DROP TABLE "+traceLookup+" SYNC", "DROP TABLE otel_traces SYNC")
}

func TestReplicasGetTheBuiltinTablesOnTheirCluster(t *testing.T) {
	t.Parallel()
	r := chtest.StartReplicas(t, chtest.Options{})
	cluster := faultproxy.StartCluster(t, r.DBs[0].HTTPAddr(), r.DBs[1].HTTPAddr())
	urlOf := func(addresses ...string) string {
		return "http://" + strings.Join(addresses, ",") + "/" + r.DBs[0].Name
	}
	r.DBs[1].Exec("DROP DATABASE " + r.DBs[1].Name + " SYNC")

	serveWith(t, urlOf(cluster.Addrs...), onCluster).tenSpans(1).want(t, 10)
	wantSpansOnBoth(t, r, 10)

	s := newSidecar(t)
	printed := must(exec.Command(sidecarBinary(), "schema", "traces", "--clickhouse", urlOf(cluster.Addrs...), "--config", s.writeConfig(onCluster)).Output())
	var ran strings.Builder
	for _, statement := range cluster.Statements() {
		sql, _, _ := strings.Cut(statement, "\nFORMAT Native")
		ran.WriteString(sql + ";\n\n")
	}
	if ran.String() != string(printed) {
		t.Fatalf("the sidecar ran\n%s\nand schema prints\n%s", &ran, printed)
	}

	// The default path in Keeper has the table's UUID, so a new replica must be given that.
	loseTraceTables(r)
	serveWith(t, urlOf(cluster.Addrs...), onCluster).tenSpans(2).want(t, 10)
	awaitTraceTables(t, r.DBs[1])
	wantSpansOnBoth(t, r, 20)

	// Behind a load balancer, the URL does not show the replica that has the tables.
	loseTraceTables(r)
	serveWith(t, urlOf(cluster.Addrs[1]), onCluster).tenSpans(3).want(t, 10)
	wantSpansOnBoth(t, r, 30)

	for _, statement := range cluster.Statements() {
		if parsed := r.DBs[0].Query("SELECT formatQuery(" + chtest.Quote(statement) + ")"); !strings.Contains(parsed, " ON CLUSTER main") {
			t.Errorf("the server reads a statement as %s", parsed)
		}
	}
}

func TestReplicasGetTheBuiltinTablesAtEachAddress(t *testing.T) {
	t.Parallel()
	r := chtest.StartReplicas(t, chtest.Options{})
	config := "builtin:\n  engine: " + chtest.Engine("MergeTree")
	serveWith(t, bothAddresses(r.DBs[0], r.DBs[1], "tcp"), config).tenSpans(0).want(t, 10)
	wantSpansOnBoth(t, r, 10)
	for i, protocol := range protocols {
		r.DBs[1].Exec("DROP DATABASE " + r.DBs[1].Name + " SYNC")
		serveWith(t, bothAddresses(r.DBs[i], r.DBs[1-i], protocol), config).tenSpans(uint64(1+i)).want(t, 10)
		awaitTraceTables(t, r.DBs[1])
		wantSpansOnBoth(t, r, 20+10*i)
	}
}

func TestReplicasWaitForAQuorumFromTheFileOrTheCall(t *testing.T) {
	t.Parallel()
	r := chtest.StartReplicas(t, chtest.Options{})
	r.Create(replicatedNumbers("numbers", ""), replicatedNumbers("hasty", ""))
	config := "builtin:\n  engine: " + chtest.Engine("MergeTree") + "\n"
	plain := serveWith(t, bothAddresses(r.DBs[0], r.DBs[1], "tcp"), config)
	plain.tenSpans(0).want(t, 10)
	plain.otlp(numberedLogs(0, 1, 1), outrigger.InsertOptions{}).want(t, 1)
	r.Sync("otel_traces", "otel_logs")
	r.DBs[1].Exec("SYSTEM STOP FETCHES")

	s := serveWith(t, r.DBs[0].HTTPURL(), config+"settings: {insert_quorum: 2}\ntables: {hasty: {settings: {insert_quorum: 0}}}")
	s.rows("hasty", numbers(0, 1), plainRows).want(t, 1)
	s.rows("numbers", numbers(0, 1), outrigger.RowsOptions{Settings: map[string]string{"insert_quorum": "0"}}).want(t, 1)
	waiting := []*outrigger.Pending{
		must(s.InsertRows(t.Context(), "numbers", outrigger.Lines(numbers(1, 10)), outrigger.RowsOptions{Timeout: time.Minute})),
		must(s.Insert(t.Context(), numberedLogs(1, 10, 1), outrigger.InsertOptions{Timeout: time.Minute})),
		must(plain.Insert(t.Context(), realistic("traces", 10, 1), outrigger.InsertOptions{Timeout: time.Minute, Settings: quorum})),
	}
	eventually(t, "the first replica's commits", func() bool {
		return r.DBs[0].Count("numbers") == 11 && r.DBs[0].Count("otel_logs") == 11 && r.DBs[0].Count("system.processes WHERE query_kind = 'Insert' AND elapsed > 0.5") == 3
	})
	if slices.ContainsFunc(waiting, hasEnded) {
		t.Fatal("a call ended without its quorum")
	}
	r.DBs[1].Exec("SYSTEM START FETCHES")
	for _, pending := range waiting {
		await(pending, nil).want(t, 10)
	}
	wantOnce(t, r.DBs[1], "numbers WHERE n > 0", "n", 10)
	wantOnce(t, r.DBs[1], "otel_logs", "Body", 11)
	wantOnce(t, r.DBs[1], "otel_traces", "SpanId", 20)
}
