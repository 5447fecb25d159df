package mapping_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/otlp/reader"
	"outrigger/sidecar/internal/rows/mapping"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

const kinds = "Enum8('SPAN_KIND_UNSPECIFIED' = -1, 'SPAN_KIND_SERVER' = 7, 'it\\'s, =' = 9)"

var richSpan = items(span(varint(6, 2), msg(15, varint(3, 2)), msg(11, str(2, "a"), attrs(3, "n", 1)), msg(11, str(2, "b")), attrs(9,
	"int", -5, "big", math.MaxInt64, "text", " 42 ", "double", 2.5, "whole", 3.0, "bool", true, "empty", "", "nan", math.NaN(),
	"huge", "-170141183460469231731687303715884105728", "when", "2030-01-31 12:00:00.5+02:00", "day", "1925-03-04", "name", "it's, =",
	"list", []any{1, nil, 3}, "map", pairs{"b", 2, "a", 1}, "k8s.pod", "p", "k8s.node", "n", "secret", "s", "bytes", []byte{0xff})))

func TestEverySourceAndType(t *testing.T) {
	cases := [][3]string{
		{"String", "span.trace_id", "0102030405060708090a0b0c0d0e0f10"},
		{"FixedString(32)", "span.trace_id", "0102030405060708090a0b0c0d0e0f10"},
		{"FixedString(16)", "span.span_id", "11121314151617fe"},
		{"UUID", "span.trace_id", "01020304-0506-0708-090a-0b0c0d0e0f10"},
		{"UInt64", "span.span_id", "1230066625199609854"},
		{"UInt128", "span.trace_id", "1339673755198158349044581307228491536"},
		{"String", "hex(span.attributes.bytes)", "ff"},
		{"String", "span.attributes.bytes", "/w=="},
		{"Nullable(UUID)", "span.attributes.absent", `\N`},
		{"LowCardinality(Nullable(String))", "span.trace_state", `\N`},
		{"LowCardinality(Nullable(String))", "span.attributes.empty", ""},
		{"LowCardinality(FixedString(4))", "scope.name", `lib\0`},
		{"LowCardinality(UInt16)", "span.attributes.text", "42"},
		{"String", `first(span.attributes["absent"], span.trace_state, constants.absent, resource.attributes['service.name'])`, "shop"},
		{"String", `first(span.status.message, "none")`, "none"},
		{"Nullable(String)", "constants.absent", `\N`},
		{"UInt8", "span.kind", "2"},
		{"String", "number(span.status.code)", "2"},
		{kinds, "span.kind", "SPAN_KIND_SERVER"},
		{kinds, "span.attributes.name", `it\'s, =`},
		{"Nullable(" + kinds + ")", "span.attributes.absent", `\N`},
		{"Enum16('ok' = 1, 'error' = 1000)", "span.status.code", "error"},
		{"Enum8('x' = -5)", "span.attributes.int", "x"},
		{"Bool", "span.attributes.bool", "true"},
		{"Bool", `"false"`, "false"},
		{"Int8", "span.attributes.int", "-5"},
		{"Int16", "span.attributes.whole", "3"},
		{"Int64", "span.attributes.big", "9223372036854775807"},
		{"Int128", "span.attributes.huge", "-170141183460469231731687303715884105728"},
		{"Int256", "span.attributes.int", "-5"},
		{"UInt256", "span.start_time", "1700000000123456789"},
		{"UInt32", "7", "7"},
		{"Float32", "span.attributes.double", "2.5"},
		{"Float64", "span.attributes.nan", "nan"},
		{"Float64", "span.attributes.text", "42"},
		{"Date", "span.start_time", "2023-11-14"},
		{"Date32", "span.attributes.day", "1925-03-04"},
		{"DateTime('UTC')", "received_at", "2023-11-14 22:13:20"},
		{"DateTime('Asia/Tokyo')", "constants.retentionDate", "2090-01-31 00:00:00"},
		{"DateTime64(3, 'UTC')", "span.attributes.when", "2030-01-31 10:00:00.500"},
		{"DateTime64(6, 'Europe/Paris')", "span.end_time", "2023-11-14 23:13:20.123457"},
		{"String", "span.start_time", "2023-11-14T22:13:20.123456789Z"},
		{"Array(Nullable(UInt8))", "span.attributes.list", "[1,NULL,3]"},
		{"Array(String)", "span.attributes.absent", "[]"},
		{"Array(String)", "span.events.name", "['a','b']"},
		{"Array(Nullable(Int32))", "span.events.attributes.n", "[1,NULL]"},
		{"Array(Array(String))", "keys(span.events.attributes)", "[['n'],[]]"},
		{"Array(String)", "json(span.events.attributes)", `['{"n":1}','{}']`},
		{"Map(String, UInt8)", "span.attributes.map", "{'a':1,'b':2}"},
		{"JSON", "span.attributes.map", `{"a":1,"b":2}`},
		{"JSON", "resource.attributes", `{"service":{"name":"shop"}}`},
		{"String", "json(span.name)", `"GET /"`},
		{"Map(String, String)", `starting_with("k8s.", span.attributes)`, "{'k8s.node':'n','k8s.pod':'p'}"},
		{"Map(String, String)", `starting_with("sec", span.attributes)`, "{}"},
		{"String", "span.attributes.secret", "s"},
		{"Array(LowCardinality(String))", `paths(starting_with("map", span.attributes))`, "['map.a','map.b']"},
		{
			"Map(LowCardinality(String), LowCardinality(String))",
			`merge(prefix("r.", resource.attributes), prefix("s.", starting_with("k8s.p", span.attributes)))`, "{'r.service.name':'shop','s.k8s.pod':'p'}",
		},
	}
	var columns []string
	for i, c := range cases {
		columns = append(columns, fmt.Sprintf("c%d %s <- %s", i, c[0], c[1]))
	}
	db := chtest.Shared(t)
	m := ownTable(db, "traces", "MergeTree ORDER BY ()", columns...)
	m.Drop = []string{"secret"}
	plan, wire := livePlan(t, db, m), join(richSpan, richSpan)
	insert(t, db, mustMap(t, plan, wire).Segments, 1<<20)
	for i, got := range strings.Split(db.Query("SELECT * FROM t LIMIT 1, 1"), "\t") {
		if got != cases[i][2] {
			t.Errorf("%s from %s is %s, want %s", cases[i][0], cases[i][1], got, cases[i][2])
		}
	}
	checkRows(t, db, plan, [][]byte{wire}, "*")
}

func TestIDsAsBytes(t *testing.T) {
	db := chtest.Shared(t)
	out := mustMap(t, livePlan(t, db, ownTable(db, "traces", "MergeTree ORDER BY ()", "a FixedString(16) <- span.trace_id",
		"b FixedString(8) <- span.parent_span_id", "c String <- bytes(span.span_id)")), richSpan)
	insert(t, db, out.Segments, 1<<20)
	equal(t, db.Query("SELECT hex(a), hex(b), hex(c) FROM t"), "0102030405060708090A0B0C0D0E0F10\t0000000000000000\t11121314151617FE")
	equal(t, string(rowsOf(t, out)["t"][0]), `{"a":"0102030405060708090a0b0c0d0e0f10","b":"0000000000000000","c":"11121314151617fe"}`)
}

func oneColumn(typ, source string) (*mapping.Plan, error) {
	return mapping.Compile(protocol.Traces, []mapping.Table{{
		Mapping: mapping.Mapping{Table: "t", Signal: protocol.Traces, Columns: []mapping.Pair{{Column: "c", Source: source}}},
		Schema:  &schema.Schema{Columns: []schema.Column{{Name: "c", Type: typ}}},
	}})
}

func TestAValueThatDoesNotFitIsRejected(t *testing.T) {
	for _, c := range [][3]string{
		{"UInt64", "int", "range"}, {"UInt128", "int", "range"}, {"Int32", "big", "range"}, {"Int64", "huge", "range"},
		{"Int64", "double", "whole"}, {"Int64", "nan", "whole"}, {"Int8", "secret", "whole"}, {"Int8", "list", "an array"},
		{"Float64", "big", "digits"}, {"Float32", "secret", "not a number"}, {"Bool", "int", "0 nor 1"}, {"Bool", "text", "true nor false"},
		{"FixedString(2)", "text", "4 bytes"}, {"UUID", "text", "UUID"}, {kinds, "text", "no member"}, {kinds, "absent", "absent"},
		{"Date", "day", "outside"}, {"DateTime", "day", "outside"}, {"DateTime", "big", "an integer"}, {"Date", "text", "not a time"},
		{"Array(String)", "text", "text"}, {"Map(String, String)", "list", "not a map"}, {"JSON", "text", "not a map"},
		{"Array(Bool)", "list", "0 nor 1"},
	} {
		plan, err := oneColumn(c[0], "span.attributes."+c[1])
		check(t, err)
		_, err = tryMap(t, plan, richSpan, exampleInput)
		wantError(t, err, protocol.Rejected, "spans[0]: span.attributes."+c[1], "column c", "table t", c[2])
	}
}

func TestATypeThatCannotHoldItsSourceIsMisconfigured(t *testing.T) {
	for _, c := range [][2]string{
		{"UInt32", "span.start_time"}, {"DateTime", "span.duration"}, {"Float64", "span.start_time"}, {"UUID", "span.span_id"},
		{"FixedString(8)", "span.trace_id"}, {"UInt64", "span.trace_id"}, {"String", "span.events.name"}, {"Array(String)", "span.name"},
		{"Map(String, String)", "span.name"}, {"JSON", "span.events"}, {"String", "keys(span.attributes)"}, {"Decimal(9, 2)", "span.duration"},
		{"Tuple(a String, b UInt8)", "span.attributes.map"}, {"Date", "first(span.start_time, span.kind)"}, {"Array(String)", "span.attributes"},
		{"UInt8", "span.attributes"}, {"Date", "span.events"}, {"UInt8", "300"}, {"Date", `first(span.end_time, "soon")`},
	} {
		_, err := oneColumn(c[0], c[1])
		t.Run(c[0]+" "+c[1], func(t *testing.T) { wantError(t, err, protocol.Misconfigured, "table t", "column c", c[0]) })
	}
}

func TestAbsentStatisticsAreNull(t *testing.T) {
	db := chtest.Shared(t)
	m := ownTable(db, "metrics", "MergeTree ORDER BY type", "type String <- metric.type", "count UInt64 <- point.count",
		"buckets Array(UInt32) <- point.bucket_counts", "sum Nullable(Float64) <- point.sum", "min Nullable(Float64) <- point.min",
		"value Nullable(Int64) <- point.value")
	wire := items(msg(9, msg(1, fixed(4, 3), fixed(6, 1), fixed(6, 2))), msg(11, msg(1)), gauge("g", fixed(6, math.MaxInt64)))
	insert(t, db, mustMap(t, livePlan(t, db, m), wire).Segments, 1<<20)
	equal(t, db.Query("SELECT * FROM t FORMAT CSV"),
		`"gauge",0,"[]",\N,\N,9223372036854775807`+"\n"+`"histogram",3,"[1,2]",\N,\N,\N`+"\n"+`"summary",0,"[]",0,\N,\N`)
}

func TestEveryFieldIsASource(t *testing.T) {
	for _, signal := range otlpgen.Signals {
		catalog := reader.CatalogOf(protocol.Signal(signal))
		var columns, empty []string
		for _, name := range catalog.Names() {
			typ, filled := "String", "`%s` NOT IN ('', '0', '[]', '{}', 'false')"
			if catalog.Field(name).Level == reader.Element {
				typ, filled = "Array(String)", "arrayExists(x -> x NOT IN ('', '0', '{}'), `%s`)"
			}
			column := strings.ReplaceAll(name, ".", "/")
			columns = append(columns, fmt.Sprintf("`%s` %s <- %s", column, typ, name))
			empty = append(empty, fmt.Sprintf("if(countIf("+filled+") = 0, '%[1]s ', '')", column))
		}
		db := chtest.Shared(t)
		plan := livePlan(t, db, ownTable(db, signal, "MergeTree ORDER BY ()", columns...))
		checkParts(t, db, mapAll(t, plan, samples(signal)[2:8]), 1<<20, 1)
		equal(t, db.Query("SELECT concat("+strings.Join(empty, ", ")+") FROM t"), "")
	}
}
