package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"outrigger/sidecar/internal/rows/builtin"
	"outrigger/sidecar/internal/rows/mapping"
)

func loadMappings(t *testing.T, text string) ([]mapping.Mapping, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tables.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	config, err := Load(map[string]string{"config": path})
	return config.Tenants[""].Mappings, err
}

func TestBuiltinOptionsAreRead(t *testing.T) {
	got, err := loadMappings(t, "builtin:\n  json: true\n  ttl: 30d\n  drop: user.*\n  tables: {traces: spans, exponentialHistogram: db.exp}\n")
	want := builtin.Mappings(builtin.Options{
		JSON: true, TTL: 30 * 24 * time.Hour, Drop: []string{"user.*"},
		Names: map[string]string{"traces": "spans", "exponential_histogram": "db.exp"},
	})
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAMappingReplacesTheBuiltinTablesOfItsItems(t *testing.T) {
	const own = `
mappings:
  - table: numbers
    signal: metrics
    types: [gauge, sum]
    columns:
      time: [point.time, received_at]
      host: resource.attributes["host.name"]
  - {table: lines, signal: logs, columns: {body: log.body}}
`
	for text, want := range map[string]string{
		own: "traces metrics_histogram metrics_exponential_histogram metrics_summary profiles numbers lines",
		own + "builtin: {keep: true}": "traces logs metrics_gauge metrics_sum metrics_histogram metrics_exponential_histogram " +
			"metrics_summary profiles numbers lines",
	} {
		mappings, err := loadMappings(t, text)
		if err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, m := range mappings {
			names = append(names, strings.TrimPrefix(m.Table, "otel_"))
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("tables are %s, want %s", got, want)
		}
		columns := []mapping.Pair{{Column: "time", Source: "first(point.time, received_at)"}, {Column: "host", Source: `resource.attributes["host.name"]`}}
		if got := mappings[len(mappings)-2].Columns; !reflect.DeepEqual(got, columns) {
			t.Errorf("columns are %v", got)
		}
	}
}

func TestAWrongMappingIsNamed(t *testing.T) {
	const start = "mappings:\n  - table: t\n    signal: traces\n    columns:\n      ok: span.name\n"
	for text, want := range map[string]string{
		start + "      when: span.strat_time":                  `line 6: column when: unknown source "span.strat_time"; the nearest is "span.start_time"`,
		start + "      c:\n        - span.name\n        - nme": `line 8: column c: unknown source "nme"; the nearest is "span.name"`,
		start + "      c:":                                     "line 6: column c: a source is missing",
		start + "      c: {a: b}":                              "line 6: expected a single value for column c",
		start + "      ok: span.kind":                          `line 6: "ok" is already set on line 5`,
		start + "    types: [sum]":                             "line 2: types is for metrics only",
		start + "    drop: a, b":                               `line 6: drop: "a, b" is not one key`,
		start + "    drop: a b":                                `line 6: drop: "a b" is not one key`,
		start + "    drop: [span.attributes.a]":                `line 6: drop: "span.attributes.a" is a source`,
		start + `      c: [span.attributes["a"], span.name]`:   `line 5: did not find expected ',' or ']'; on line 6, a source with ["key"] needs`,
		"builtin: {tables: {logs: '`a-b`.c'}}":                 "line 1: logs: write ",
		start + "    colums: {}":                               `line 6: unknown key "colums"; the nearest is "columns"`,
		start + start[len("mappings:\n"):]:                     `line 6: table "t" is already filled from traces`,
		"mappings: [{table: t, signal: span}]":                 `line 1: unknown signal "span"`,
		"mappings: [{table: t., signal: logs}]":                `line 1: table: "t." is neither`,
		"mappings: [{table: t, columns: {a: log.body}}]":       "line 1: a mapping needs table, signal and columns",
		"builtin: {tables: {gauge: m, sum: m}}":                `line 1: table "m" is already filled from metrics`,
		"builtin: {ttl: soon}":                                 "line 1: ttl: ",
	} {
		if _, err := loadMappings(t, text); !strings.Contains(fmt.Sprint(err), "tables.yaml: "+want) {
			t.Errorf("%s\ngave %v\nwant %s", text, err, want)
		}
	}
}
