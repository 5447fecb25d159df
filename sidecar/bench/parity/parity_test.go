// Package parity_test checks that the sidecar and the real Collector turn the
// same payloads into the same tables.
package parity_test

import (
	"fmt"
	"math"
	"testing"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/protobuf/proto"

	"outrigger/sidecar/bench/rig"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

const seeds = 20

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

type source struct {
	name     string
	payloads []rig.Payload
}

// arbitrary returns a request that the Collector can store in its kind of table.
func arbitrary(signal string, seed uint64, jsonColumns bool) proto.Message {
	request := otlpgen.Arbitrary(signal, seed)
	otlpgen.Walk(request, func(message proto.Message) {
		// With JSON columns the Collector refuses a request that holds NaN, an
		// infinity, or a double that it spells as an integer of more than 64 bits.
		if value, ok := message.(*commonpb.AnyValue); ok && jsonColumns {
			if size := math.Abs(value.GetDoubleValue()); math.IsNaN(size) || math.IsInf(size, 0) || size >= 1<<63 && size < 1e21 {
				value.Value = nil
			}
		}
	})
	return request
}

func sources(signal string, jsonColumns bool) []source {
	protobuf, json, realistic := source{name: "arbitrary protobuf"}, source{name: "arbitrary JSON"}, source{name: "realistic"}
	for seed := range uint64(seeds) {
		protobuf.payloads = append(protobuf.payloads,
			rig.Payload{Signal: signal, Format: "protobuf", Body: otlpgen.Protobuf(arbitrary(signal, seed, jsonColumns))})
		json.payloads = append(json.payloads,
			rig.Payload{Signal: signal, Format: "json", Body: otlpgen.JSON(arbitrary(signal, seeds+seed, jsonColumns))})
	}
	for _, variant := range otlpgen.Variants {
		body := otlpgen.Gzip(otlpgen.Protobuf(otlpgen.Realistic(signal, 300, variant, 1)))
		realistic.payloads = append(realistic.payloads, rig.Payload{Signal: signal, Format: "protobuf", Encoding: "gzip", Body: body})
	}
	all := []source{protobuf, json, realistic}
	for _, file := range otlpgen.Corpus() {
		if file.Signal == signal && !file.Irregular {
			all = append(all, source{file.Name, []rig.Payload{{Signal: signal, Format: file.Format, Body: file.Body}}})
		}
	}
	return all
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
			if err := rig.Store(service, source.payloads...); err != nil {
				t.Fatalf("%s, through %s: %v\n%s", source.name, name, err, service.Process().Output())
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
