package doctor

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
	"outrigger/sidecar/internal/testkit/proc"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func socketPath(t *testing.T) string {
	dir, remove, err := proc.TempDir()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(remove)
	return filepath.Join(dir, "s")
}

func startSidecar(t *testing.T, url string) (socket string) {
	socket = socketPath(t)
	sidecar := must(proc.Start(exec.Command(must(proc.Binary("outrigger")), "serve", "--socket", socket, "--clickhouse", url, "--threads", "1")))
	t.Cleanup(sidecar.Kill)
	must(0, sidecar.WaitForOutput("serving"))
	return socket
}

// examine runs the doctor, and checks that its output has each phrase, however the lines are broken.
func examine(t *testing.T, flags map[string]string, wantOK bool, phrases ...string) string {
	t.Helper()
	flags["threads"], flags["max-spool-bytes"] = "1", "64MiB"
	var out strings.Builder
	ok := Run(t.Context(), must(config.Load(flags)), &out)
	t.Log("\n" + out.String())
	if ok != wantOK {
		t.Errorf("Run = %v", ok)
	}
	flat := strings.Join(strings.Fields(out.String()), " ")
	for _, phrase := range phrases {
		if !strings.Contains(flat, phrase) {
			t.Errorf("the output lacks %q", phrase)
		}
	}
	for line := range strings.SplitSeq(out.String(), "\n") {
		if len(line) > width || strings.Contains(line, "secret") {
			t.Errorf("this line is too long, or has the password: %s", line)
		}
	}
	return out.String()
}

func configFile(t *testing.T, yaml string) string {
	path := filepath.Join(t.TempDir(), "config.yaml")
	must(0, os.WriteFile(path, []byte(yaml), 0o600))
	return path
}

func createBuiltin(db *chtest.DB) {
	for _, m := range must(config.Load(nil)).Tenants[""].Mappings {
		db.Exec(m.DDL("")...)
	}
}

func TestAHealthySetupPassesAndNothingIsWritten(t *testing.T) {
	db := chtest.Shared(t)
	flags := map[string]string{"socket": startSidecar(t, db.TCPURL()), "clickhouse": db.TCPURL()}
	examine(t, flags, true, "The first insert of its signal creates", "All is well.")
	createBuiltin(db)
	for _, url := range db.URLs() {
		flags["clickhouse"] = url
		examine(t, flags, true, "ok otel_traces: remembers 10,000 parts; Compact below 10 MiB.", "All is well.")
	}
	if rows := db.Int("SELECT sum(total_rows) FROM system.tables WHERE database = currentDatabase()"); rows != 0 {
		t.Errorf("%d rows are written", rows)
	}
}

func TestThePrintedStatementsMendTheFindings(t *testing.T) {
	db := chtest.Shared(t)
	createBuiltin(db)
	db.Exec("ALTER TABLE otel_logs DROP COLUMN SeverityText", "ALTER TABLE otel_traces_trace_id_ts MODIFY SETTING non_replicated_deduplication_window = 0",
		"CREATE TABLE events (n UInt8) ENGINE MergeTree ORDER BY n SETTINGS min_bytes_for_wide_part = 0, non_replicated_deduplication_window = 5")
	socket := startSidecar(t, db.TCPURL())
	host := outrigger.New(outrigger.Options{Socket: socket})
	must(must(host.InsertRows(t.Context(), "events", outrigger.Lines([]byte(`{"n":1}`)), outrigger.RowsOptions{})).Wait(t.Context()))
	must(0, host.Close(t.Context()))

	flags := map[string]string{"socket": socket, "clickhouse": db.HTTPURL()}
	output := examine(t, flags, false, "SeverityText", "otel_traces feeds "+db.Name+".otel_traces_trace_id_ts, which does not deduplicate",
		"events remembers only 5 parts", "events makes every part Wide", "1 failure, 3 warnings.")
	db.Exec(regexp.MustCompile(`ALTER TABLE[^;]*`).FindAllString(output, -1)...)
	examine(t, flags, true, "All is well.")
}

func TestThePrintedGrantsAreThoseThatAreMissing(t *testing.T) {
	weak := chtest.User{Name: "weak", Password: "secret", Grants: []string{"GRANT INSERT ON otel.viewed", "GRANT SELECT ON otel.readable"}}
	inserter := chtest.User{Name: "inserter", Password: "secret", Grants: []string{"GRANT INSERT ON otel.*"}}
	mended := chtest.User{Name: "mended", Password: "secret", Grants: []string{"GRANT INSERT ON otel.*", "GRANT SELECT(n) ON otel.viewed"}}
	creator := chtest.User{Name: "creator", Password: "secret", Grants: []string{"GRANT INSERT, CREATE TABLE ON otel.*"}}
	server := chtest.Start(t, chtest.Options{
		Users: []chtest.User{weak, inserter, mended, creator}, MergeTree: map[string]string{"non_replicated_deduplication_window": "1000"},
	})
	server.Exec("CREATE TABLE viewed (n UInt8, other UInt8) ENGINE MergeTree ORDER BY n", "CREATE TABLE readable AS viewed",
		"CREATE MATERIALIZED VIEW v TO readable AS SELECT n FROM viewed")
	flags := map[string]string{"socket": startSidecar(t, server.TCPURL()), "config": configFile(t, "tables: {viewed: {max-wait: 1s}, readable: {max-wait: 1s}}")}

	flags["clickhouse"] = weak.As(server.HTTPURL())
	examine(t, flags, false, "GRANT SELECT ON system.events TO `weak`;", "GRANT INSERT ON `otel`.* TO `weak`;",
		"GRANT INSERT ON `otel`.`readable` TO `weak`;", "viewed feeds otel.v, which the user cannot see")
	flags["clickhouse"] = inserter.As(server.TCPURL())
	examine(t, flags, false, "the user may not create them", "GRANT SELECT(`n`) ON `otel`.`viewed` TO `inserter`;")
	flags["clickhouse"] = creator.As(server.TCPURL()) // who lacks the engine
	examine(t, flags, false, "the user may not create them")
	createBuiltin(server.DB)
	flags["clickhouse"] = mended.As(server.TCPURL())
	examine(t, flags, true, "All is well.")
	flags["clickhouse"] = chtest.User{Name: "weak", Password: "secret2"}.As(server.HTTPURL())
	examine(t, flags, false, "correct the user and password")
}

func TestFaultsOfTheSurroundings(t *testing.T) {
	socket := socketPath(t)
	flags := map[string]string{"socket": socket}
	t.Setenv("OUTRIGGER_THREDS", "2")
	examine(t, flags, false, "There is no socket", "only decode and rows are served", "write OUTRIGGER_THREADS")

	stale := must(net.ListenUnix("unix", &net.UnixAddr{Name: socket}))
	stale.SetUnlinkOnClose(false)
	must(0, stale.Close())
	examine(t, flags, false, "No sidecar answers")

	must(0, os.Remove(socket))
	must(0, os.WriteFile(socket, nil, 0o600))
	flags["state-dir"] = filepath.Join(socket, "state")
	examine(t, flags, false, "is not a socket", "cannot be used")
}

func TestEachTenantAndAddressIsChecked(t *testing.T) {
	db := chtest.Shared(t)
	db.Exec("CREATE TABLE stamped (at DateTime DEFAULT now()) ENGINE MergeTree PARTITION BY toDate(at) ORDER BY at", "CREATE TABLE fleeting (n UInt8) ENGINE Memory")
	dead := faultproxy.Start(t, db.TCPAddr())
	dead.Refuse()
	secure := faultproxy.StartTLS(t, db.HTTPAddr(), faultproxy.NewCertificates(t, t.TempDir()).Server)
	examine(t, map[string]string{"socket": socketPath(t), "config": configFile(t, `
clickhouse: clickhouse://`+dead.Addr()+","+db.TCPAddr()+"/"+db.Name+`
tables: {stamped: {max-wait: 1s}, fleeting: {max-wait: 1s}, absent: {max-wait: 1s}}
tenants:
  down: {clickhouse: "clickhouse://u:secret@`+dead.Addr()+`"}
  untrusted: {clickhouse: "https://`+secure.Addr()+`"}
  empty: {clickhouse: "`+db.HTTPURL()+`_none", create-tables: false}
`)}, false, "Inserts go to another address", "stamped is partitioned by a value that can change", "stamped is not replicated",
		"fleeting is a Memory table", "FAIL absent:", "tenant down FAIL", "--ca-file", "CREATE DATABASE `"+db.Name+"_none`;")
}
