package cli

import (
	"strings"
	"syscall"
	"testing"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
)

func TestPingAnswersWhileSwitchedOffAndWithABrokenFile(t *testing.T) {
	s := newShell(t, "OUTRIGGER_THREADS=0", "OUTRIGGER_DISABLED=1", "OUTRIGGER_PORT=tcp://127.0.0.1:1", "OUTRIGGER_MEMROY=1G", "OUTRIGGER_CONFIG=c.yaml")
	s.write("c.yaml")
	sidecar := s.serve()
	s.run("top").want(0, "SWITCHED OFF")
	s.write("c.yaml", []byte("max-wiat: 1s"))
	for _, text := range []string{`"nearest":"OUTRIGGER_MEMORY"`, `line 1: unknown key \"max-wiat\"`} {
		if err := sidecar.WaitForOutput(text); err != nil {
			t.Fatal(err)
		}
	}
	s.run("ping").want(0, "ok")
	sidecar.Stop()
	s.run("ping", "--timeout", "200ms").want(1, "no answer from the sidecar")
}

func TestASecondSignalHurriesTheShutdown(t *testing.T) {
	s := newShell(t)
	sidecar := s.serve("--grace", "1h")
	client := outrigger.New(outrigger.Options{Socket: s.socket()})
	defer client.Close(t.Context())
	if err := client.Ping(t.Context()); err != nil {
		t.Fatal(err)
	}
	sidecar.Signal(syscall.SIGTERM)
	if err := sidecar.WaitForOutput("stopping"); err != nil {
		t.Fatal(err)
	}
	if err := client.Ping(t.Context()); err != nil {
		t.Fatal("after the first signal:", err)
	}
	sidecar.Signal(syscall.SIGINT)
	if err := sidecar.Wait(); err != nil {
		t.Fatal(err)
	}
}

func TestSchemaMakesTablesThatDoctorAccepts(t *testing.T) {
	db := chtest.Shared(t)
	s := newShell(t, "OUTRIGGER_CLICKHOUSE="+db.TCPURL(), "OUTRIGGER_CREATE_TABLES=false")
	s.serve()
	s.run("doctor").want(1, "otel_logs")
	db.Exec(statements(s.run("schema", "logs").want(0).stdout)...)
	if got := db.Query("SHOW TABLES"); got != "otel_logs" {
		t.Errorf("the tables are %q", got)
	}
	db.Exec(statements(s.run("schema").want(0).stdout)...)
	s.run("doctor").want(0)
}

func statements(sql string) []string { return strings.Split(strings.TrimSuffix(sql, ";\n\n"), ";\n\n") }
