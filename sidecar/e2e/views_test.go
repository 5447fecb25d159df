package e2e

import (
	"fmt"
	"strings"
	"testing"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
)

// sendTogether makes calls of ten rows each, which share a batch.
func sendTogether(s *sidecar, table string, calls int) (verdicts []verdict) {
	var pending []*outrigger.Pending
	for i := range calls {
		pending = append(pending, must(s.InsertRows(s.t.Context(), table, outrigger.Lines(numbers(10*i, 10)), plainRows)))
	}
	for _, each := range pending {
		verdicts = append(verdicts, await(each, nil))
	}
	return verdicts
}

func refusingView(source string, bad int) string {
	return fmt.Sprintf("CREATE MATERIALIZED VIEW picky TO picked AS SELECT n + throwIf(n = %d) AS n FROM %s", bad, source)
}

func TestTheOnlyViewOfANullTableRefusesOneCallAlone(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		db.Exec("CREATE TABLE funnel (n UInt64) ENGINE = Null", "CREATE TABLE picked (n UInt64) ENGINE = MergeTree ORDER BY n", refusingView("funnel", 27))
		s := serve(t, url)
		for i, v := range sendTogether(s, "funnel", 40) {
			if i != 2 {
				v.want(t, 10)
			} else if fault := v.wantError(t, outrigger.Rejected, "view"); fault.Written != 0 || strings.Contains(fault.Message, "rows are in") {
				t.Fatalf("%+v", fault)
			}
		}
		wantOnce(t, db, "picked", "n", 390)
		s.rows("funnel", numbers(20, 10), outrigger.RowsOptions{SkipBadRows: true}).wantSkipped(t, 9, 7)
		wantOnce(t, db, "picked", "n", 399)
	})
}

func TestTheNeighboursOfACallThatAViewRefusesReachItsTarget(t *testing.T) {
	for source, where := range map[string]string{"numbers": "rows are in numbers", "funnel": "targets of the other views"} {
		t.Run(source, func(t *testing.T) {
			overBoth(t, func(t *testing.T, db *chtest.DB, url, address string) {
				db.Exec(numbersTable+deduplicated, "CREATE TABLE funnel AS numbers ENGINE = Null", "CREATE TABLE picked AS numbers", "CREATE TABLE copy AS numbers",
					"CREATE MATERIALIZED VIEW copier TO copy AS SELECT n FROM "+source, refusingView(source, 27))
				proxy := faultproxy.Start(t, address)
				s := serve(t, proxy.URL(url))
				for i, v := range sendTogether(s, source, 5) {
					if i != 2 {
						v.want(t, 10)
					} else if fault := v.wantError(t, outrigger.Rejected, where, "lacks them"); fault.Written != 10 {
						t.Fatalf("%+v", fault)
					}
				}
				wantOnce(t, db, "picked", "n", 40)
				wantOnce(t, db, "copy", "n", 50)
				if source == "numbers" {
					wantOnce(t, db, "numbers", "n", 50)
				}
			})
		})
	}
}

func TestAViewThatRefusesTwoCallsTakesNoneAndSaysSo(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		db.Exec(numbersTable+deduplicated, "CREATE TABLE picked AS numbers", strings.Replace(refusingView("numbers", 7), "n = 7", "n IN (7, 27)", 1))
		for _, v := range sendTogether(serve(t, url), "numbers", 3) {
			v.wantError(t, outrigger.Rejected, "lacks them")
		}
		wantOnce(t, db, "numbers", "n", 30)
		wantOnce(t, db, "picked", "n", 0)
	})
}

func TestACopyInAPartitionOfTheClockIsMarked(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, address string) {
		db.Exec("CREATE TABLE numbers (n UInt64, at DateTime DEFAULT CURRENT_TIMESTAMP) ENGINE = MergeTree PARTITION BY at ORDER BY n" + deduplicated)
		proxy := faultproxy.Start(t, address)
		result := cutAfterCommit(serve(t, proxy.URL(url)), proxy, db, plainRows)
		eventually(t, "the next second", func() bool { return db.Count("numbers WHERE at < now()") > 0 })
		proxy.Resume()
		v := result()
		if rows := db.Count("numbers"); rows != 200 {
			t.Fatalf("%d rows", rows)
		}
		v.wantDoubt(t)
	})
}

func TestACopyInTheTargetOfAViewIsMarked(t *testing.T) {
	t.Parallel()
	shard := chtest.Start(t, chtest.Options{})
	server := chtest.Start(t, chtest.Options{Clusters: map[string][]int{"far": {shard.TCPPort}}})
	for name, statements := range map[string][]string{
		"shard": {"CREATE TABLE target AS copy ENGINE = Distributed(far, currentDatabase(), copy, n)", "CREATE MATERIALIZED VIEW v TO target AS SELECT n FROM numbers"},
		"clock": {
			"CREATE TABLE target (n UInt64, at DateTime64(6)) ENGINE = MergeTree PARTITION BY toUnixTimestamp64Milli(at) ORDER BY n" + deduplicated,
			"CREATE MATERIALIZED VIEW v TO target AS SELECT n, now64(6) AS at FROM numbers",
		},
	} {
		for _, protocol := range []string{"tcp", "http"} {
			t.Run(name+" over "+protocol, func(t *testing.T) {
				db := server.NewDatabase(t)
				remote := "CREATE TABLE " + db.Name + ".copy (n UInt64) ENGINE = MergeTree ORDER BY n SETTINGS non_replicated_deduplication_window = 3"
				shard.Exec("CREATE DATABASE "+db.Name, remote)
				db.Exec(numbersTable+deduplicated, remote)
				db.Exec(statements...)
				url, address := reach(db, protocol)
				proxy := faultproxy.Start(t, address)
				result := cutAfterCommit(serve(t, proxy.URL(url)), proxy, db, plainRows)
				for i := range 5 {
					shard.Exec(fmt.Sprintf("INSERT INTO %s.copy VALUES (%d)", db.Name, 1000+i))
				}
				proxy.Resume()
				result().wantDoubt(t)
				if rows := db.Count("target WHERE n < 100"); rows != 200 {
					t.Fatalf("%d rows", rows)
				}
			})
		}
	}
}
