package mapping_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"outrigger/protocol"
	"outrigger/protocol/tape"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/catalog"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/rows/builtin"
	"outrigger/sidecar/internal/rows/mapping"
	"outrigger/sidecar/internal/testkit/chclient"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/proc"
)

var exampleInput = mapping.Input{
	Constants:  map[string]string{"projectId": "61f0c404-5cb3-11e7-907b-a6006ad3dba0", "retentionDate": "2090-01-31"},
	ReceivedAt: time.Unix(1700000000, 123456789),
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func builtins(signal string, options builtin.Options) []mapping.Mapping {
	return slices.DeleteFunc(builtin.Mappings(options), func(m mapping.Mapping) bool { return string(m.Signal) != signal })
}

// builtinPlan needs no server.
func builtinPlan(t testing.TB, signal string) *mapping.Plan {
	var tables []mapping.Table
	for _, m := range builtins(signal, builtin.Options{}) {
		tables = append(tables, mapping.Table{Mapping: m, Schema: m.Schema()})
	}
	plan, err := mapping.Compile(protocol.Signal(signal), tables)
	check(t, err)
	return plan
}

func connect(t testing.TB, db *chtest.DB) *clickhouse.Client {
	return chclient.Open(t, db.HTTPURL())
}

// compileLive creates missing built-in tables, and compiles against what the server describes.
func compileLive(t testing.TB, db *chtest.DB, mappings ...mapping.Mapping) (*mapping.Plan, error) {
	client := connect(t, db)
	var tables []mapping.Table
	for _, m := range mappings {
		db.Exec(m.DDL("")...)
		schema, err := catalog.New(client).Describe(t.Context(), m.Table)
		check(t, err)
		tables = append(tables, mapping.Table{Mapping: m, Schema: schema})
	}
	return mapping.Compile(mappings[0].Signal, tables)
}

func livePlan(t testing.TB, db *chtest.DB, mappings ...mapping.Mapping) *mapping.Plan {
	t.Helper()
	plan, err := compileLive(t, db, mappings...)
	check(t, err)
	return plan
}

func examplePlan(t testing.TB, db *chtest.DB) *mapping.Plan {
	root, err := proc.Root()
	check(t, err)
	example := filepath.Join(root, "docs", "examples", "multi-tenant")
	ddl, err := os.ReadFile(example + ".sql")
	check(t, err)
	db.Exec(string(ddl))
	settings, err := config.Load(map[string]string{"config": example + ".yaml"})
	check(t, err)
	mappings := settings.Tenants[""].Mappings
	return livePlan(t, db, slices.DeleteFunc(mappings, func(m mapping.Mapping) bool { return m.Signal != protocol.Traces })...)
}

// ownTable creates a table t of columns written as "name type <- source", and returns its mapping.
// A column without an arrow is left to the server.
func ownTable(db *chtest.DB, signal, clauses string, columns ...string) mapping.Mapping {
	m := mapping.Mapping{Table: "t", Signal: protocol.Signal(signal)}
	var definitions []string
	for _, column := range columns {
		definition, source, filled := strings.Cut(column, " <- ")
		if definitions = append(definitions, definition); filled {
			m.Columns = append(m.Columns, mapping.Pair{Column: strings.Trim(strings.Fields(definition)[0], "`"), Source: source})
		}
	}
	db.Exec("DROP TABLE IF EXISTS t", fmt.Sprintf("CREATE TABLE t (%s) ENGINE = %s SETTINGS index_granularity = 8192 SETTINGS allow_suspicious_low_cardinality_types = 1",
		strings.Join(definitions, ", "), clauses))
	return m
}

func tryMap(t testing.TB, plan *mapping.Plan, wire []byte, in mapping.Input) (mapping.Output, error) {
	account := memory.Unlimited()
	t.Cleanup(account.Close)
	wire = slices.Clone(wire)
	defer clear(wire) // segments must not refer to it
	return plan.Map(wire, account, in)
}

func mustMap(t testing.TB, plan *mapping.Plan, wire []byte) mapping.Output {
	t.Helper()
	out, err := tryMap(t, plan, wire, exampleInput)
	check(t, err)
	return out
}

func wantError(t testing.TB, err error, code protocol.Code, words ...string) {
	t.Helper()
	if err == nil || protocol.AsError(err, "").Code != code {
		t.Fatalf("got error %v, want %s", err, code)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("error %q lacks %q", err, word)
		}
	}
}

func rowCount(out mapping.Output) (count int) {
	for _, s := range out.Segments {
		count += s.Rows()
	}
	return count
}

type batch struct {
	layout rows.Layout
	sizer  rows.Sizer
	ranges []rows.Range
	rows   int
}

func (b *batch) encode(w *rows.Writer) error { return b.layout.Encode(w, b.ranges) }

// cut makes batches as the batcher does.
func cut(segments []rows.Segment, limit int) (batches []*batch) {
	type key struct {
		layout    rows.Layout
		partition int64
	}
	open := map[key]*batch{}
	for _, s := range segments {
		for k, from := (key{s.Layout(), s.Partition()}), 0; from < s.Rows(); {
			b := open[k]
			if b == nil {
				b = &batch{layout: k.layout, sizer: k.layout.NewSizer()}
				open[k], batches = b, append(batches, b)
			}
			taken := b.sizer.Add(rows.Range{Segment: s, From: from, To: s.Rows()}, limit)
			if taken > 0 {
				b.ranges, b.rows = append(b.ranges, rows.Range{Segment: s, From: from, To: from + taken}), b.rows+taken
			}
			if from += taken; from < s.Rows() {
				delete(open, k)
			}
		}
	}
	return batches
}

func insert(t testing.TB, db *chtest.DB, segments []rows.Segment, limit int) []*batch {
	t.Helper()
	client, batches := connect(t, db), cut(segments, limit)
	for i, b := range batches {
		body, err := rows.EncodeInMemory(b.encode)
		check(t, err)
		_, err = client.Insert(t.Context(), client.Addresses()[0], &rows.Frozen{
			Target: b.layout.Target(nil), Token: fmt.Sprint(time.Now().UnixNano(), i), Rows: b.rows, Body: body,
		})
		check(t, err)
	}
	return batches
}

// rowsOf returns the JSON text of each row, by table.
func rowsOf(t testing.TB, out mapping.Output) (tables map[string][]json.RawMessage) {
	t.Helper()
	account := memory.Unlimited()
	defer account.Close()
	chunks, err := mapping.Rows(out.Segments, account, 0)
	check(t, err)
	var text bytes.Buffer
	check(t, tape.WriteJSON(&text, bytes.Join(chunks, nil)))
	check(t, json.Unmarshal(text.Bytes(), &tables))
	return tables
}
