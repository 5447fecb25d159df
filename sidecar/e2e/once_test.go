package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
)

// cutAfterCommit starts a call whose rows are committed but whose reply is lost, and keeps the
// sidecar from ClickHouse until the proxy is resumed.
func cutAfterCommit(s *sidecar, proxy *faultproxy.Proxy, db *chtest.DB, options outrigger.RowsOptions) func() verdict {
	cut := proxy.CutNextInsert(faultproxy.AfterCommit)
	result := later(func() verdict { return s.rows("numbers", numbers(0, 100), options) })
	<-cut
	proxy.Refuse()
	wantOnce(s.t, db, "numbers", "n", 100)
	return result
}

func (v verdict) wantDoubt(t *testing.T) {
	t.Helper()
	if v.err != nil || !v.MaybeDuplicated {
		t.Fatalf("got %+v and error %v, want maybeDuplicated", v.Receipt, v.err)
	}
}

func TestACutConnectionEndsInExactlyOnce(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, address string) {
		db.Exec(numbersTable + deduplicated)
		proxy := faultproxy.Start(t, address)
		s := serve(t, proxy.URL(url), "--max-wait", "20ms")
		for i, moment := range faultproxy.Moments {
			cut := proxy.CutNextInsert(moment)
			s.rows("numbers", numbers(100*i, 100), plainRows).want(t, 100)
			<-cut
			cut = proxy.CutNextInsert(moment)
			s.otlp(numberedLogs(100*i, 100, 1), plainOTLP).want(t, 100)
			<-cut
		}
		wantOnce(t, db, "numbers", "n", 100*len(faultproxy.Moments))
		wantOnce(t, db, "otel_logs", "Body", 100*len(faultproxy.Moments))
	})
}

func TestARestartedSidecarFinishesItsBatchWhereItBeganIt(t *testing.T) {
	for name, restartWith := range map[string]func(elsewhere string) []string{
		"as it was":          func(string) []string { return nil },
		"switched off":       func(string) []string { return []string{"--threads", "0"} },
		"pointing elsewhere": func(elsewhere string) []string { return []string{"--clickhouse", elsewhere} },
	} {
		t.Run(name, func(t *testing.T) {
			overBoth(t, func(t *testing.T, db *chtest.DB, url, address string) {
				elsewhere := chtest.Shared(t)
				db.Exec(numbersTable + deduplicated)
				elsewhere.Exec(numbersTable)
				proxy := faultproxy.Start(t, address)
				s := serve(t, proxy.URL(url))
				result := cutAfterCommit(s, proxy, db, plainRows)
				s.process.Kill()
				proxy.Resume()
				s.start(restartWith(elsewhere.HTTPURL())...)
				result().want(t, 100)
				wantOnce(t, db, "numbers", "n", 100)
				wantOnce(t, elsewhere, "numbers", "n", 0)
			})
		})
	}
}

func TestAPartlyWrittenCallIsCompleted(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	proxy := faultproxy.Start(t, db.TCPAddr())
	s := serve(t, proxy.URL(db.TCPURL()), "--batch-bytes", "64KiB", "--max-inserts", "1")
	result := later(func() verdict { return s.otlp(numberedLogs(0, 30_000, 3), plainOTLP) })
	eventually(t, "some batches", func() bool { return proxy.Inserts() > 3 })
	s.process.Kill()
	if rows := db.Count("otel_logs"); rows == 0 || rows == 30_000 {
		t.Fatalf("%d rows at the kill", rows)
	}
	s.start("--batch-bytes", "1MiB")
	result().want(t, 30_000)
	wantOnce(t, db, "otel_logs", "Body", 30_000)
}

func TestWhatClickHouseCannotSettleIsMaybeDuplicated(t *testing.T) {
	for name, settings := range map[string]string{"no deduplication": "", "the window has passed": " SETTINGS non_replicated_deduplication_window = 3"} {
		t.Run(name, func(t *testing.T) {
			overBoth(t, func(t *testing.T, db *chtest.DB, url, address string) {
				db.Exec(numbersTable + settings)
				proxy := faultproxy.Start(t, address)
				result := cutAfterCommit(serve(t, proxy.URL(url)), proxy, db, plainRows)
				for i := range 5 {
					db.Exec("INSERT INTO numbers FORMAT JSONEachRow " + string(numbers(1000+i, 1)))
				}
				proxy.Resume()
				result().wantDoubt(t)
				if rows := db.Count("numbers WHERE n < 100"); rows != 200 {
					t.Fatalf("%d rows", rows)
				}
			})
		})
	}
}

func TestATokenThatOutlivedItsPartInACrashLosesNoRow(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"tcp", "http"} {
		server := chtest.Start(t, chtest.Options{})
		server.Exec(numbersTable + deduplicated)
		url, address := reach(server.DB, protocol)
		proxy := faultproxy.Start(t, address)
		result := cutAfterCommit(serve(t, proxy.URL(url)), proxy, server.DB, plainRows)
		crashBeforeCommit(t, server, "numbers")
		wantOnce(t, server.DB, "numbers", "n", 0)
		proxy.Resume()
		result().wantDoubt(t)
		wantOnce(t, server.DB, "numbers", "n", 100)
	}
}

func TestADedupTokenThatOutlivedItsPartNeverGetsAReceipt(t *testing.T) {
	t.Parallel()
	server := chtest.Start(t, chtest.Options{})
	server.Exec(numbersTable + deduplicated)
	proxy := faultproxy.Start(t, server.TCPAddr())
	s := serve(t, proxy.URL(server.TCPURL()))
	options := outrigger.RowsOptions{Key: "k", DedupToken: "mine"}
	result := cutAfterCommit(s, proxy, server.DB, options)
	crashBeforeCommit(t, server, "numbers")
	proxy.Resume()
	result().wantError(t, outrigger.UnknownOutcome, "new token")
	s.rows("numbers", numbers(0, 100), options).wantError(t, outrigger.UnknownOutcome, "new token")
	s.rows("numbers", numbers(0, 100), outrigger.RowsOptions{DedupToken: "new"}).want(t, 100)
	wantOnce(t, server.DB, "numbers", "n", 100)
}

// crashBeforeCommit leaves what a crash between logging a token and committing its part does.
func crashBeforeCommit(t *testing.T, server *chtest.Server, table string) {
	t.Helper()
	part := server.Query("SELECT path FROM system.parts WHERE table = " + chtest.Quote(table))
	server.Kill()
	if err := os.RemoveAll(part); err != nil {
		t.Fatal(err)
	}
	server.Restart()
}

func TestARepeatOfASecondCopyIsStillInDoubt(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec(numbersTable + " SETTINGS non_replicated_deduplication_window = 1")
	proxy := faultproxy.Start(t, db.TCPAddr())
	result := cutAfterCommit(serve(t, proxy.URL(db.TCPURL())), proxy, db, plainRows)
	db.Exec("INSERT INTO numbers VALUES (1000)", "INSERT INTO numbers VALUES (1001)")
	proxy.CutNextInsert(faultproxy.AfterCommit)
	proxy.Resume()
	result().wantDoubt(t)
}

func TestFailoverWaitsForTheServerThatMayHoldTheRows(t *testing.T) {
	t.Parallel()
	firstServer, secondServer := chtest.Start(t, chtest.Options{}), chtest.Start(t, chtest.Options{})
	for _, protocol := range []string{"tcp", "http"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			for _, server := range []*chtest.Server{firstServer, secondServer} {
				server.Exec("CREATE DATABASE "+protocol, strings.Replace(numbersTable, "numbers", protocol+".numbers", 1)+deduplicated)
			}
			url, address := reach(firstServer.DB, protocol)
			_, spare := reach(secondServer.DB, protocol)
			proxy := faultproxy.Start(t, address)
			s := serve(t, strings.Replace(url, address+"/otel", proxy.Addr()+","+spare+"/"+protocol, 1))
			s.rows("numbers", numbers(0, 1), plainRows).want(t, 1)

			hold := proxy.HoldNextInsert()
			proxy.CutNextInsert(faultproxy.AfterCommit)
			slow := later(func() verdict { return s.rows("numbers", numbers(1, 99), outrigger.RowsOptions{DedupToken: "slow"}) })
			// The warning comes after 5 s, which is also how long a batch waits for a server that has failed.
			eventually(t, "a warning of the slow insert", func() bool { return s.hasWarnedOf("numbers") })
			hold.Release()
			slow().want(t, 99)
			wantOnce(t, secondServer.DB, protocol+".numbers", "n", 0)

			s.restart()
			cut := proxy.CutNextInsert(faultproxy.AfterCommit)
			lost := later(func() verdict { return s.rows("numbers", numbers(100, 100), plainRows) })
			<-cut
			proxy.Refuse()
			lost().wantDoubt(t)
			s.rows("numbers", numbers(200, 1), plainRows).want(t, 1)
			wantOnce(t, secondServer.DB, protocol+".numbers", "n", 101)
		})
	}
}

func TestAViewThatRefusesRowsEndsInAnErrorThatSaysWhatWasWritten(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		db.Exec(numbersTable+deduplicated, "CREATE TABLE copy AS numbers",
			"CREATE MATERIALIZED VIEW copier TO copy AS SELECT n + throwIf(n = 7) AS n FROM numbers")
		s := serve(t, url)
		keyed := outrigger.RowsOptions{Key: "k"}
		if fault := s.rows("numbers", numbers(0, 10), keyed).wantError(t, outrigger.Rejected, "view"); fault.Written != 10 {
			t.Fatalf("%+v", fault)
		}
		if v := s.rows("numbers", numbers(0, 10), keyed); !v.Duplicate {
			t.Fatalf("%+v", v)
		}
		wantOnce(t, db, "numbers", "n", 10)

		db.Exec("TRUNCATE numbers", "ALTER TABLE numbers MODIFY SETTING non_replicated_deduplication_window = 0")
		serve(t, url).rows("numbers", numbers(0, 10), plainRows).wantError(t, outrigger.Rejected, "view", "may have written")
		if rows := db.Count("numbers"); rows > 10 {
			t.Fatalf("a table that does not deduplicate got %d rows", rows)
		}
	})
}

func TestAnUnknownOutcomeIsSettledByAskingAgain(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec(numbersTable + deduplicated)
	proxy := faultproxy.Start(t, db.HTTPAddr())
	s := serve(t, proxy.URL(db.HTTPURL()))
	fault := cutAfterCommit(s, proxy, db, outrigger.RowsOptions{Timeout: 4 * time.Second})().wantError(t, outrigger.UnknownOutcome)
	s.rows("numbers", numbers(0, 100), outrigger.RowsOptions{Key: fault.Key, Timeout: time.Second}).wantError(t, outrigger.UnknownOutcome)
	proxy.Resume()
	if v := s.rows("numbers", numbers(0, 100), outrigger.RowsOptions{Key: fault.Key}); v.err != nil || v.Rows != 100 || v.MaybeDuplicated {
		t.Fatalf("%+v", v)
	}
	wantOnce(t, db, "numbers", "n", 100)
}

func TestNoBatchIsRetriedForEver(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec(numbersTable + deduplicated)
	proxy := faultproxy.Start(t, db.HTTPAddr())
	s := serve(t, proxy.URL(db.HTTPURL()), "--retry-for", "4s")
	keyed := outrigger.RowsOptions{Key: "k", Timeout: time.Hour}
	cutAfterCommit(s, proxy, db, keyed)().wantError(t, outrigger.UnknownOutcome)
	proxy.Resume()
	s.rows("numbers", numbers(0, 100), keyed).wantDoubt(t)
}

func TestTheSpoolHoldsNoPassword(t *testing.T) {
	t.Parallel()
	writer := chtest.User{Name: "writer", Password: "s3cret", Grants: []string{"GRANT INSERT ON otel.*", "GRANT SELECT ON system.events"}}
	server := chtest.Start(t, chtest.Options{Users: []chtest.User{writer}})
	server.Exec(numbersTable + deduplicated)
	proxy := faultproxy.Start(t, server.TCPAddr())
	s := serve(t, writer.As(proxy.URL(server.TCPURL())))
	result := cutAfterCommit(s, proxy, server.DB, plainRows)
	spooled := must(filepath.Glob(filepath.Join(s.stateDir(), "batch-*")))
	if len(spooled) != 1 || strings.Contains(string(must(os.ReadFile(spooled[0]))), "s3cret") {
		t.Fatalf("spool files %v", spooled)
	}
	s.process.Kill()
	proxy.Resume()
	s.start()
	result().want(t, 100)
	wantOnce(t, server.DB, "numbers", "n", 100)
}

func TestAStateDirectoryThatTakesNoFileIsARefusal(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec(numbersTable)
	s := serve(t, db.HTTPURL())
	if err := os.RemoveAll(s.stateDir()); err != nil {
		t.Fatal(err)
	}
	s.rows("numbers", numbers(0, 1), plainRows).wantError(t, outrigger.Unavailable, "--state-dir")
	wantOnce(t, db, "numbers", "n", 0)
}

func TestATokenThatOutlivedItsPartOnAShardLosesNoRow(t *testing.T) {
	t.Parallel()
	run := &faultRun{protocol: "http", distributed: true}
	run.setUp(t)
	initiator, shard := run.servers[0], run.servers[1]
	result := cutAfterCommit(run.sidecar, run.proxies[0], initiator.DB, plainRows)
	crashBeforeCommit(t, shard, "numbers_local")
	run.proxies[0].Resume()
	result().wantDoubt(t)
	if rows := initiator.Int("SELECT uniqExact(n) FROM numbers"); rows != 100 {
		t.Fatalf("%d distinct rows", rows)
	}
}
