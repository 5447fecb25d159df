package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

func sample(signal string, items int) (protobuf, asJSON []byte) {
	request := otlpgen.Realistic(signal, items, otlpgen.Typical, uint64(items))
	return otlpgen.Protobuf(request), otlpgen.JSON(request)
}

func indented(t *testing.T, compact []byte) []byte {
	var out bytes.Buffer
	if err := json.Indent(&out, compact, "", "\t"); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestDecodePrintsTheSameRowsForEveryFormOfAFile(t *testing.T) {
	s := newShell(t)
	protobuf, asJSON := sample("traces", 3)
	s.write("traces.pb", protobuf)
	s.write("export.gz", otlpgen.Gzip(indented(t, asJSON)))
	s.write("twice.jsonl", asJSON, asJSON)

	rows := s.run("decode", "--rows", "traces.pb").want(0).stdout
	var tables map[string][]struct{ TraceID string }
	if err := json.Unmarshal([]byte(rows), &tables); err != nil || len(tables["otel_traces"]) != 3 || len(tables["otel_traces"][0].TraceID) != 32 {
		t.Fatal(err, rows)
	}
	if got := s.pipe(protobuf, "decode", "--rows", "--signal", "Traces", "export.gz", "-", "twice.jsonl").want(0).stdout; got != strings.Repeat(rows, 4) {
		t.Errorf("got %s\nwant four times %s", got, rows)
	}
	s.run("decode", "--pretty", "traces.pb", "twice.jsonl").want(0, "{\n  \"resourceSpans\": [\n")
	s.pipe(protobuf, "decode").want(1, "standard input: cannot tell the signal")
	s.write("cut.jsonl", asJSON, asJSON[:len(asJSON)-1])
	s.run("decode", "cut.jsonl").want(1, "cut.jsonl, request at line 2: ")
}

func TestDecodeFollowsAMappingAndItsLiveTable(t *testing.T) {
	db, s := chtest.Shared(t), newShell(t)
	db.Exec("CREATE TABLE spans (project UInt16, name String) ENGINE = MergeTree ORDER BY project")
	s.write("c.yaml", []byte("mappings: [{table: spans, signal: traces, columns: {project: constants.project, name: span.name}}]"))
	s.write("a.json", []byte(`{"resourceSpans":[{"scopeSpans":[{"spans":[{"name":"GET /"}]}]}]}`))
	args := []string{"decode", "--rows", "--config", "c.yaml", "--constant", "project=7", "a.json"}
	s.run(args...).want(1, "no server is set (--clickhouse)")
	s.run(append(args, "--clickhouse", db.HTTPURL())...).want(0, `{"spans":[{"project":7,"name":"GET /"}]}`)
}

func TestSendLandsEachGoodRequestOnce(t *testing.T) {
	db, s := chtest.Shared(t), newShell(t)
	s.serve("--clickhouse", db.TCPURL(), "--max-wait", "1h")
	spans, _ := sample("traces", 1200)
	_, spansJSON := sample("traces", 7)
	_, logsJSON := sample("logs", 5)
	s.write("traces.pb.gz", otlpgen.Gzip(spans))
	s.write("mixed.jsonl", spansJSON, []byte(`{"resourceLogs":7}`), logsJSON)

	args := []string{"send", "--key", "backfill", "traces.pb.gz", "missing.pb", "mixed.jsonl"}
	s.run(args...).want(1, "traces.pb.gz: 1,200 rows\n", "missing.pb: no such file", "mixed.jsonl, request at line 2: bad_payload", "mixed.jsonl: 12 rows, 1 error\n",
		": 1,212 rows, 2 errors\n")
	s.run(args...).want(1, "1,212 rows (1,212 of them by an earlier run)")
	s.pipe(logsJSON, "send").want(0, "standard input: 5 rows\n")
	if spans, logs := db.Count("otel_traces"), db.Count("otel_logs"); spans != 1207 || logs != 10 {
		t.Errorf("%d spans and %d logs", spans, logs)
	}
	s.run("send", "--tenant", "nobody", "traces.pb.gz", "mixed.jsonl").want(1, "misconfigured", "mixed.jsonl: not sent")
	s.run("top", "--count", "2", "--interval", "10ms").want(0, "otel_traces", " 1.2k ", "bad_payload 2")
}

func TestSendSkipsBadItemsAndNamesThem(t *testing.T) {
	db, s := chtest.Shared(t), newShell(t)
	s.serve("--clickhouse", db.TCPURL())
	const year2200 = "7258118400000000000"
	s.write("logs.json", []byte(`{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"timeUnixNano":"1700000000000000000"},{"timeUnixNano":"`+year2200+`"}]}]}]}`))
	s.run("send", "logs.json").want(1, "rejected: resourceLogs[0]")
	s.run("send", "--skip-bad-rows", "logs.json").want(0,
		"logs.json, request at line 1, resourceLogs[0].scopeLogs[0].logRecords[1]: skipped", "1 row, 1 bad row skipped")
	if rows := db.Count("otel_logs"); rows != 1 {
		t.Errorf("%d rows", rows)
	}
}

func TestSendJSONLines(t *testing.T) {
	db, s := chtest.Shared(t), newShell(t)
	db.Exec("CREATE TABLE events (id UInt64, note String) ENGINE = MergeTree ORDER BY id")
	s.serve("--clickhouse", db.HTTPURL(), "--max-wait", "1h")
	lines := make([][]byte, 20_000)
	for i := range lines {
		lines[i] = fmt.Appendf(nil, `{"id":%d,"note":"café %040d"}`+"\r", i+1, i)
	}
	lines[0] = append([]byte("\ufeff"), lines[0]...)
	lines[14_999] = []byte(`{"id":"many"}`)
	s.write("events.jsonl", lines...)

	if forgot := s.run("send", "events.jsonl").want(1, "need --table"); strings.Count(forgot.stderr, "\n") != 1 {
		t.Error("one mistake took more than one line")
	}
	s.run("send", "--table", "events", "--skip-bad-rows", "events.jsonl").want(0, "events.jsonl, row 15000: skipped", "19,999 rows, 1 bad row skipped")
	s.pipe([]byte(`["last", 15000]`), "send", "--table", "events", "--columns", "note, id").want(0, "1 row\n")
	if got := db.Query("SELECT count(), uniqExact(id), countIf(note LIKE 'café %') FROM events"); got != "20000\t20000\t19999" {
		t.Errorf("the table has %s", got)
	}

	db.Exec("TRUNCATE events")
	failed := s.run("send", "--table", "events", "events.jsonl").want(1, "rejected", "row 15000")
	failed.want(1, "events.jsonl: "+plural(db.Count("events"), "row")+", 1 error")
}
