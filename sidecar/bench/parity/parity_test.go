// Package parity_test checks that the sidecar and the real Collector turn the
// same payloads into the same tables.
package parity_test

import (
	"fmt"
	"testing"

	"outrigger/sidecar/bench/rig"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

func TestTablesEqualTheCollectors(t *testing.T) {
	for _, signal := range otlpgen.Signals {
		t.Run(signal, func(t *testing.T) { checkParity(t, signal, false) })
	}
}

func TestTablesWithJSONColumnsEqualTheCollectors(t *testing.T) {
	for _, signal := range []string{otlpgen.Traces, otlpgen.Logs} {
		t.Run(signal, func(t *testing.T) { checkParity(t, signal, true) })
	}
}

func checkParity(t *testing.T, signal string, jsonColumns bool) {
	ours, theirs := chtest.Shared(t), chtest.Shared(t)
	var options rig.SidecarOptions
	if jsonColumns {
		options.Config = rig.JSONColumns
	}
	sidecar := rig.StartSidecar(t, ours, options)
	collector := rig.StartCollector(t, theirs, rig.CollectorOptions{Signal: signal, JSONColumns: jsonColumns, Unbatched: true})

	for _, source := range sources(signal, jsonColumns) {
		for name, service := range map[string]rig.Service{"the sidecar": sidecar, "the Collector": collector} {
			for i, payload := range source.payloads {
				if err := rig.Store(service, payload); err != nil {
					t.Fatalf("%s, payload %d, through %s: %v\n%s", source.name, i, name, err, service.Process().Output())
				}
			}
		}
		if got, want := rig.Rows(ours), rig.Rows(theirs); got != want || want == 0 {
			t.Errorf("%s: %d rows, and the Collector has %d", source.name, got, want)
		}
		for _, table := range rig.ItemTables(theirs) {
			if difference := differ(takeRows(ours, table), takeRows(theirs, table)); difference != "" {
				t.Errorf("%s, table %s: %s", source.name, table, difference)
			}
		}
	}
	for _, query := range []string{
		"SELECT table, position, name, type, default_kind, default_expression, compression_codec FROM system.columns",
		"SELECT name, engine, partition_key, sorting_key, primary_key FROM system.tables",
		"SELECT table, name, type_full, expr, granularity FROM system.data_skipping_indices",
	} {
		query += " WHERE database = currentDatabase()"
		if difference := differ(jsonRows(ours, query), jsonRows(theirs, query)); difference != "" {
			t.Errorf("%s: %s", query, difference)
		}
	}
}

// takeRows empties a table, and returns what it held in every column.
func takeRows(db *chtest.DB, table string) []string {
	// A JSON column prints 1 and 1.0 alike, so its paths' types are read too.
	types := db.Query(fmt.Sprintf(`SELECT arrayStringConcat(groupArray(', JSONAllPathsWithTypes(' || name || ')'))
		FROM system.columns WHERE database = currentDatabase() AND table = %s AND type LIKE 'JSON%%'`, chtest.Quote(table)))
	rows := jsonRows(db, "SELECT *"+types+" FROM "+table)
	db.Exec("TRUNCATE TABLE " + table)
	return rows
}
