//go:build replicated

package e2e

import (
	"bytes"
	"testing"

	"outrigger/sidecar/internal/testkit/chtest"
)

func TestReplicasHaveTheirPartsCountedByType(t *testing.T) {
	t.Parallel()
	r := chtest.StartReplicas(t, chtest.Options{})
	table := func(name, clauses string) string {
		return "CREATE TABLE " + name + " (n UInt64, s String) ENGINE = " + chtest.Engine("MergeTree") + " ORDER BY n " + clauses
	}
	const small = "SETTINGS min_bytes_for_wide_part = 100000"
	r.Create(table("limited", small), table("parted", "PARTITION BY n % 3 "+small), table("wide", "SETTINGS min_bytes_for_wide_part = 0"),
		table("leveled", "SETTINGS min_bytes_for_wide_part = 0, min_level_for_wide_part = 1"),
		table("viewed", small), table("viewed_copy", small), "CREATE MATERIALIZED VIEW copier TO viewed_copy AS SELECT n FROM viewed")
	s := serve(t, r.DBs[0].TCPURL())
	hugeRow := bytes.Join([][]byte{[]byte(`{"s":"`), bytes.Repeat([]byte("x"), 150_000), []byte(`"}`)}, nil)
	for _, name := range []string{"limited", "parted", "wide", "leveled", "viewed"} {
		s.rows(name, numbers(0, 20_000), plainRows).want(t, 20_000)
		s.rows(name, hugeRow, plainRows).want(t, 1)
	}
	for _, counted := range s.stats().Tables {
		made := map[string]int64{}
		for _, part := range append(r.DBs[0].Parts(counted.Table), r.DBs[0].Parts(counted.Table+"_copy")...) {
			made[part.Type]++
		}
		if len(made) == 0 || counted.CompactParts != made["Compact"] || counted.WideParts != made["Wide"] {
			t.Errorf("%s: counted %d Compact and %d Wide, and the server made %v", counted.Table, counted.CompactParts, counted.WideParts, made)
		}
	}
}
