package catalog

import (
	"fmt"
	"testing"

	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/testkit/chclient"
	"outrigger/sidecar/internal/testkit/chtest"
)

func TestOnlyATableThatRefusesNoParsedRowCanCommitEachPart(t *testing.T) {
	db := chtest.Shared(t)
	catalog := New(chclient.Open(t, db.TCPURL()))
	tables := 0
	f := func(elements, engine string, want bool) {
		t.Helper()
		tables++
		name := fmt.Sprint("t", tables)
		db.Exec("CREATE TABLE " + name + " (ts DateTime64(9), s String, n UInt8" + elements + ") ENGINE " + engine)
		schema, err := catalog.Describe(t.Context(), name)
		if err != nil || schema.CanCommitEachPart != want {
			t.Errorf("%s %s: %+v, %v", elements, engine, schema, err)
		}
	}
	const daily = " PARTITION BY toDate(ts) ORDER BY (s, toStartOfFiveMinutes(ts))"
	f("", "MergeTree"+daily+" TTL toDateTime(ts) + INTERVAL 3 DAY", true)
	f(", m Map(String, String), pod String MATERIALIZED m['k8s/pod'], INDEX k mapKeys(m) TYPE bloom_filter,"+
		" INDEX b lower(s) TYPE text(tokenizer = 'splitByNonAlpha'), CONSTRAINT c CHECK n < 9", "MergeTree"+daily, true)
	f("", "ReplacingMergeTree(ts)"+daily, true)

	f("", "MergeTree ORDER BY s", false)
	f("", "ReplacingMergeTree(ts, n)"+daily, false)
	f(", sign Int8", "CollapsingMergeTree(sign)"+daily, false)
	f("", "SummingMergeTree"+daily, false)
	f("", "MergeTree PARTITION BY toDate(s) ORDER BY s", false)
	f("", "MergeTree PARTITION BY n ORDER BY 1 % n", false)
	f("", "MergeTree"+daily+" TTL toDateTime(s)", false)
	f(", x UInt8 TTL toDate(s)", "MergeTree"+daily, false)
	f(", x UInt8 DEFAULT toUInt8(s)", "MergeTree"+daily, false)
	f(", INDEX i toUInt8(s) TYPE minmax", "MergeTree"+daily, false)
	f(", INDEX i s TYPE text(tokenizer = 'splitByNonAlpha', preprocessor = base58Decode(s))", "MergeTree"+daily, false)
	f(", v Array(Float32), INDEX i v TYPE vector_similarity('hnsw', 'L2Distance', 2)", "MergeTree"+daily, false)
	f(", PROJECTION p (SELECT s, sum(n) GROUP BY s)", "MergeTree"+daily, false)
}

func TestTheBuiltInTablesCanCommitEachPart(t *testing.T) {
	db := chtest.Shared(t)
	catalog := New(chclient.Open(t, db.TCPURL()))
	for _, m := range config.Default().Tenants[""].Mappings {
		db.Exec(m.DDL("")...)
		schema, err := catalog.Describe(t.Context(), m.Table)
		if err != nil || !schema.CanCommitEachPart {
			t.Errorf("%s: %+v, %v", m.Table, schema, err)
		}
	}
}
