package e2e

import (
	"strings"
	"testing"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
)

const (
	traceLookup = "otel_traces_trace_id_ts"
	traceView   = traceLookup + "_mv"
	ownTables   = "system.tables WHERE database = currentDatabase()"
)

func serveWith(t *testing.T, url, config string) *sidecar {
	t.Helper()
	s := newSidecar(t, "--clickhouse", url)
	s.start("--config", s.writeConfig(config))
	return s
}

// tenSpans inserts spans that differ by their seed.
func (s *sidecar) tenSpans(seed uint64) verdict {
	return s.otlp(realistic("traces", 10, seed), outrigger.InsertOptions{})
}

func bothAddresses(first, second *chtest.DB, protocol string) string {
	url, address := reach(first, protocol)
	_, other := reach(second, protocol)
	return strings.Replace(url, address, address+","+other, 1)
}

func TestPlainTablesAreCreatedAtTwoAddressesOnlyOnRequest(t *testing.T) {
	t.Parallel()
	first, second := chtest.Start(t, chtest.Options{}), chtest.Start(t, chtest.Options{})
	for _, protocol := range []string{"tcp", "http"} {
		for _, config := range []string{"{}", "builtin: {cluster: main}"} {
			serveWith(t, bothAddresses(first.DB, second.DB, protocol), config).tenSpans(1).wantError(t, outrigger.Misconfigured, "builtin.engine", "builtin.cluster")
		}
	}
	if tables := first.Count(ownTables) + second.Count(ownTables); tables != 0 {
		t.Fatalf("%d tables were created", tables)
	}

	second.Exec("DROP DATABASE " + second.Name)
	serveWith(t, bothAddresses(first.DB, second.DB, "tcp"), "builtin: {engine: MergeTree}").tenSpans(1).want(t, 10)
	if here, there := first.Count(ownTables), second.Count(ownTables); here != 3 || there != 3 {
		t.Fatalf("the servers have %d and %d tables, want 3 each", here, there)
	}
}

// The server only claims to be Cloud, so its tables stay plain.
func TestCloudNeedsNoEngineAndGetsNoPlainWindow(t *testing.T) {
	t.Parallel()
	server := chtest.Start(t, chtest.Options{Profile: map[string]string{"cloud_mode": "1", "cloud_mode_engine": "2"}})
	url := strings.Replace(server.HTTPURL(), server.HTTPAddr(), server.HTTPAddr()+","+faultproxy.Start(t, server.HTTPAddr()).Addr(), 1)
	serve(t, url).tenSpans(1).want(t, 10)
	if got := server.Query("SELECT count(), countIf(engine_full LIKE '%non_replicated%') FROM " + ownTables); got != "3\t0" {
		t.Fatalf("got %q tables, and tables with the window", got)
	}
}

func TestHalfCreatedTablesAreFinishedBeforeTheFirstRows(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		serve(t, url).tenSpans(0).want(t, 10)
		for i, missing := range [][]string{{traceView}, {traceLookup}, {traceView, traceLookup}} {
			db.Exec("TRUNCATE " + traceLookup)
			for _, name := range missing {
				db.Exec("DROP TABLE " + name)
			}
			serve(t, url).tenSpans(uint64(1+i)).want(t, 10)
			if db.Count(traceLookup) == 0 {
				t.Fatalf("without %v, the view did not get the first spans", missing)
			}
		}
	})
}

func TestAnOperatorsSchemaMayLeaveTheViewOut(t *testing.T) {
	t.Parallel()
	server := chtest.Start(t, chtest.Options{Users: []chtest.User{chtest.Writer}})
	serve(t, server.TCPURL()).tenSpans(0).want(t, 10)
	server.Exec("DROP TABLE "+traceView, "DROP TABLE "+traceLookup)

	serve(t, chtest.Writer.As(server.TCPURL())).tenSpans(1).want(t, 10)
	serve(t, chtest.Writer.As(server.HTTPURL())).tenSpans(2).want(t, 10)
	serve(t, server.TCPURL(), "--create-tables=false").tenSpans(3).want(t, 10)
	serveWith(t, server.TCPURL(), "builtin: {engine: ReplacingMergeTree}").tenSpans(4).want(t, 10)
	server.Exec("ALTER TABLE otel_traces ADD COLUMN Team String")
	serve(t, server.TCPURL()).tenSpans(5).want(t, 10)
	if tables := server.Count(ownTables); tables != 1 {
		t.Fatalf("there are %d tables, want the operator's one", tables)
	}
}
