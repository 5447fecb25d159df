package e2e

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

var (
	plainRows = outrigger.RowsOptions{}
	plainOTLP = outrigger.InsertOptions{}
)

// together makes the calls, flushes once all are accepted or refused, and returns their verdicts.
func (s *sidecar) together(count int, call func(i int) (*outrigger.Pending, error)) []verdict {
	pendings, errs := make([]*outrigger.Pending, count), make([]error, count)
	var calls sync.WaitGroup
	for i := range count {
		calls.Go(func() { pendings[i], errs[i] = call(i) })
	}
	calls.Wait()
	if err := s.Flush(s.t.Context()); err != nil {
		s.t.Fatal(err)
	}
	verdicts := make([]verdict, count)
	for i := range verdicts {
		verdicts[i] = await(pendings[i], errs[i])
	}
	return verdicts
}

func TestEverySignalLands(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		s := serve(t, url)
		for _, signal := range otlpgen.Signals {
			s.otlp(realistic(signal, 300, 1), plainOTLP).want(t, 300)
			if rows := db.Int("SELECT sum(total_rows) FROM system.tables WHERE database = currentDatabase() AND name LIKE 'otel_" + signal + "%' AND name NOT LIKE '%_id_ts%'"); rows != 300 {
				t.Errorf("%s: %d rows", signal, rows)
			}
		}
	})
}

func TestBadPayloadsHurtOnlyThemselves(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	s := serve(t, db.TCPURL())
	good := realistic("traces", 100, 1)
	zipped := otlpgen.Gzip(good.Body)
	bad := []struct {
		body     []byte
		encoding string
		code     outrigger.Code
	}{
		{good.Body[:len(good.Body)-7], "", outrigger.BadPayload},
		{zipped[:len(zipped)/2], "gzip", outrigger.BadPayload},
		{realistic("logs", 100, 1).Body, "", outrigger.BadPayload},
		{realistic("metrics", 100, 1).Body, "", outrigger.BadPayload},
		{make([]byte, 64<<20+1), "", outrigger.TooLarge},
		{otlpgen.Gzip(make([]byte, 64<<20+1)), "gzip", outrigger.TooLarge},
	}
	verdicts := s.together(2*len(bad), func(i int) (*outrigger.Pending, error) {
		payload := good
		if i < len(bad) {
			payload.Body, payload.ContentEncoding = bad[i].body, bad[i].encoding
		}
		return s.Insert(t.Context(), payload, plainOTLP)
	})
	for i := range bad {
		verdicts[i].wantError(t, bad[i].code)
		verdicts[len(bad)+i].want(t, 100)
	}
	if rows := db.Count("otel_traces"); rows != 100*len(bad) {
		t.Fatalf("%d rows", rows)
	}
}

func TestAKeyWritesOnce(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec(numbersTable + deduplicated)
	s := serve(t, db.TCPURL(), "--max-wait", "300ms")
	keyed := outrigger.RowsOptions{Key: "job"}
	atOnce := s.together(3, func(int) (*outrigger.Pending, error) {
		return s.InsertRows(t.Context(), "numbers", outrigger.Lines(numbers(0, 10)), keyed)
	})
	s.restart()
	firsts := 0
	for _, v := range append(atOnce, s.rows("numbers", numbers(0, 10), keyed)) {
		if v.err != nil || v.Rows != 10 || v.MaybeDuplicated {
			t.Fatalf("%+v", v)
		} else if !v.Duplicate {
			firsts++
		}
	}
	if firsts != 1 {
		t.Fatalf("%d calls were not duplicates", firsts)
	}
	s.rows("numbers", numbers(5, 10), keyed).wantError(t, outrigger.KeyReused)
	wantOnce(t, db, "numbers", "n", 10)
}

func TestEqualContentIsStoredEachTimeUnlessItHasADedupToken(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec(numbersTable + deduplicated)
	one, other := serve(t, db.TCPURL()), serve(t, db.TCPURL(), "--batch-bytes", "64KiB")
	one.rows("numbers", numbers(0, 1), plainRows).want(t, 1)
	other.rows("numbers", numbers(0, 1), plainRows).want(t, 1)
	one.restart()
	one.rows("numbers", numbers(0, 1), plainRows).want(t, 1)

	token := outrigger.RowsOptions{DedupToken: "it's mine"}
	other.rows("numbers", numbers(1, 50_000), token).want(t, 50_000)
	if v := one.rows("numbers", numbers(1, 50_000), token); v.err != nil || !v.Duplicate {
		t.Fatalf("the token from another sidecar: %+v", v)
	}
	if rows, parts := db.Count("numbers"), len(db.Parts("numbers")); rows != 50_003 || parts != 4 {
		t.Fatalf("%d rows in %d parts", rows, parts)
	}
}

func TestOneBadRowFailsOneCall(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		s := serve(t, url)
		for table, bad := range map[string]string{"parsed": `{"n":"secret"}`, "unknown": `{"n":1,"m":2}`, "checked": `{"n":1000000}`, "computed": `{"n":777777}`} {
			db.Exec("CREATE TABLE " + table + " (n UInt64, d UInt8 MATERIALIZED throwIf(n = 777777), CONSTRAINT small CHECK n < 1000000) ENGINE = MergeTree ORDER BY n")
			verdicts := s.together(200, func(i int) (*outrigger.Pending, error) {
				lines := numbers(5*i, 5)
				if i == 77 {
					lines = append(numbers(5*i, 3), bad...)
				}
				return s.InsertRows(t.Context(), table, outrigger.Lines(lines), plainRows)
			})
			for i, v := range verdicts {
				if i != 77 {
					v.want(t, 5)
				} else if fault := v.wantError(t, outrigger.Rejected); fault.Written != 0 || strings.Contains(fault.Message, "secret") || (table != "computed" && fault.Row != 4) {
					t.Errorf("%s: %+v", table, fault)
				}
			}
			wantOnce(t, db, table, "n", 199*5)
			parts := len(db.Parts(table))
			if t.Logf("%s: %d parts", table, parts); parts > 12 {
				t.Errorf("%s: too many parts", table)
			}
		}
	})
}

func TestSkipBadRowsListsThemAndLandsTheRest(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		db.Exec(numbersTable + deduplicated)
		s := serve(t, url)
		lines := bytes.SplitAfter(numbers(0, 40_000), []byte("\n"))
		bad := []int{0, 1, 2, 50, 51, 700, 701, 702, 9000, 30_000, 39_999}
		for i, row := range bad {
			lines[row] = []byte([]string{"{\"n\":\"x\"}\n", "{\"n\":\n", "{\"other\":1}\n"}[i%3])
		}
		for attempt := range 2 {
			v := s.rows("numbers", bytes.Join(lines, nil), outrigger.RowsOptions{Key: "k", SkipBadRows: true})
			if v.err != nil || v.Rows != 40_000-len(bad) || !slices.Equal(v.skipped(), bad) || v.Duplicate != (attempt == 1) {
				t.Fatalf("attempt %d: %+v", attempt, v)
			}
			wantOnce(t, db, "numbers", "n", v.Rows)
		}
	})
}

func TestMendedRowsUnderTheOldKeyDoubleNothing(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec(numbersTable)
	s := serve(t, db.HTTPURL())
	for i, badRow := range []int{25_000, 50_000} { // in the second piece, and in a later one
		before, after := numbers(100_000*(i+1), badRow), numbers(100_000*(i+1)+badRow, 60_000-badRow)
		broken := slices.Concat(before, []byte(`{"n":"no number at all"}`+"\n"), after)
		keyed := outrigger.RowsOptions{Key: fmt.Sprint(i)}
		s.rows("numbers", broken, keyed).wantError(t, outrigger.Rejected)
		s.restart()
		s.rows("numbers", slices.Concat(before, after), keyed).wantError(t, outrigger.KeyReused)
		keyed.SkipBadRows = true
		if v := s.rows("numbers", broken, keyed); v.err != nil || v.Rows != 60_000 {
			t.Fatalf("%+v", v)
		}
		wantOnce(t, db, "numbers", "n", 60_000*(i+1))
	}
	early := outrigger.RowsOptions{Key: "a bad row in the first piece, so that nothing was written"}
	s.rows("numbers", slices.Concat([]byte(`{"n":"x"}`+"\n"), numbers(0, 60_000)), early).wantError(t, outrigger.Rejected)
	s.rows("numbers", numbers(0, 60_000), early).want(t, 60_000)
	wantOnce(t, db, "numbers", "n", 180_000)
}

func TestOnlyEqualColumnsAndSettingsShareABatch(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec("CREATE TABLE `a 'b'` (n UInt64, `x\\`y` String DEFAULT 'd') ENGINE = MergeTree ORDER BY n")
	s := serve(t, db.HTTPURL())
	kinds := []struct {
		line    string
		options outrigger.RowsOptions
	}{
		{`{"n":%d}`, plainRows},
		{`{"n":%d,"z":1}`, outrigger.RowsOptions{Settings: map[string]string{"input_format_skip_unknown_fields": "1"}}},
		{`[%d]`, outrigger.RowsOptions{Columns: []string{"n"}}},
		{`["v",%d]`, outrigger.RowsOptions{Columns: []string{"x`y", "n"}}},
	}
	for _, v := range s.together(40, func(i int) (*outrigger.Pending, error) {
		return s.InsertRows(t.Context(), "a 'b'", outrigger.Lines(fmt.Appendf(nil, kinds[i%4].line, i)), kinds[i%4].options)
	}) {
		v.want(t, 1)
	}
	if got := db.Query("SELECT uniqExact(n), countIf(`x\\`y` = 'v') FROM `a 'b'`"); got != "40\t10" {
		t.Fatal(got)
	}
	untrue := outrigger.RowsOptions{Settings: map[string]string{"insert_deduplicate": "0"}}
	s.rows("a 'b'", numbers(0, 1), untrue).wantError(t, outrigger.Misconfigured, "insert_deduplicate")
	s.rows("a 'b'", []byte("[1]"), outrigger.RowsOptions{Columns: []string{"nope"}}).wantError(t, outrigger.Misconfigured, "nope")
	s.rows("absent", numbers(0, 1), plainRows).wantError(t, outrigger.Misconfigured, "absent")
}

func TestRowsOfManyDaysAllLand(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		db.Exec("CREATE TABLE numbers (n UInt64) ENGINE = MergeTree PARTITION BY toDate(n) ORDER BY n" + deduplicated)
		s := serve(t, url)
		s.rows("numbers", numbers(0, 150), plainRows).want(t, 150)
		wantOnce(t, db, "numbers", "n", 150)
		s.otlp(numberedLogs(0, 150, 150), plainOTLP).want(t, 150)
		wantOnce(t, db, "otel_logs", "Body", 150)
	})
}

func TestTooManyPartsIsWaitedOut(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		db.Exec(numbersTable+deduplicated+", parts_to_throw_insert = 2", "SYSTEM STOP MERGES numbers",
			"INSERT INTO numbers VALUES (1000)", "INSERT INTO numbers VALUES (1001)")
		s := serve(t, url)
		s.rows("numbers", numbers(5000, 1), outrigger.RowsOptions{Timeout: 3 * time.Second}).wantError(t, outrigger.Unavailable, "Too many parts")
		retries := s.stats().Tables[0].Retries
		go func() {
			eventually(t, "a retry", func() bool { return s.stats().Tables[0].Retries > retries })
			db.Exec("ALTER TABLE numbers MODIFY SETTING parts_to_throw_insert = 3000")
		}()
		for _, v := range s.together(1000, func(i int) (*outrigger.Pending, error) {
			return s.InsertRows(t.Context(), "numbers", outrigger.Lines(numbers(i, 1)), plainRows)
		}) {
			v.want(t, 1)
		}
		wantOnce(t, db, "numbers", "n", 1002)
		if parts := len(db.Parts("numbers")); parts > 2+4 {
			t.Fatalf("%d parts", parts)
		}
	})
}

func TestTheSchemaMayChangeUnderALiveSidecar(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		s := serve(t, url, "--max-wait", "50ms")
		s.otlp(numberedLogs(0, 1, 1), plainOTLP).want(t, 1)
		for i, change := range []string{
			"ADD COLUMN Region String DEFAULT 'eu'", "DROP COLUMN EventName", "MODIFY COLUMN SeverityNumber Int32", "MODIFY COLUMN ScopeName LowCardinality(String)",
		} {
			db.Exec("ALTER TABLE otel_logs " + change)
			s.otlp(numberedLogs(1+i, 1, 1), plainOTLP).want(t, 1)
		}
		db.Exec("ALTER TABLE otel_logs DROP COLUMN SeverityText")
		s.otlp(numberedLogs(5, 1, 1), plainOTLP).wantError(t, outrigger.Misconfigured, "otel_logs", "SeverityText")
		db.Exec("ALTER TABLE otel_logs ADD COLUMN SeverityText LowCardinality(String)")
		s.otlp(numberedLogs(5, 1, 1), plainOTLP).want(t, 1)
		wantOnce(t, db, "otel_logs WHERE Region = 'eu'", "Body", 6)
		db.Exec("DROP TABLE otel_logs SYNC")
		s.otlp(numberedLogs(6, 1, 1), plainOTLP).want(t, 1)
	})
}

func TestAnOutageIsRetryableAndEnds(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, address string) {
		proxy := faultproxy.Start(t, address)
		s := serve(t, proxy.URL(url), "--max-wait", "50ms")
		for round := range 2 { // before and after the schema is known
			proxy.Refuse()
			eventually(t, "the connections to end", func() bool { return proxy.Connections() == 0 })
			s.otlp(numberedLogs(100, 1, 1), outrigger.InsertOptions{Timeout: 2 * time.Second}).wantError(t, outrigger.Unavailable)
			proxy.Resume()
			s.otlp(numberedLogs(round, 1, 1), plainOTLP).want(t, 1)
		}
		proxy.CutAll()
		s.otlp(numberedLogs(2, 1, 1), plainOTLP).want(t, 1)
		wantOnce(t, db, "otel_logs", "Body", 3)
	})
}

func TestTheFirstCallToATableWaitsOutAShortOutage(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, address string) {
		const outage = 500 * time.Millisecond
		db.Exec(numbersTable)
		proxy := faultproxy.Start(t, address)
		s := serve(t, proxy.URL(url))
		for table, call := range map[string]func() verdict{
			"numbers":   func() verdict { return s.rows("numbers", numbers(0, 10), plainRows) },
			"otel_logs": func() verdict { return s.otlp(numberedLogs(0, 10, 1), plainOTLP) },
		} {
			proxy.Refuse()
			refusals := proxy.Refusals()
			result := later(call)
			eventually(t, "the call to meet the outage", func() bool { return proxy.Refusals() > refusals })
			time.AfterFunc(outage, proxy.Resume)
			result().want(t, 10)
			if rows := db.Count(table); rows != 10 {
				t.Errorf("%s has %d rows", table, rows)
			}
		}
	})
}

func TestAMemoryLimitOfTheServerIsNeverAReceipt(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		db.Exec("CREATE TABLE numbers (n UInt64, wide UInt64 MATERIALIZED cityHash64(range(n % 2 + 20000))) ENGINE = MergeTree ORDER BY n" + deduplicated)
		s := serve(t, url)
		v := s.rows("numbers", numbers(0, 1000), outrigger.RowsOptions{Settings: map[string]string{"max_memory_usage": "40000000"}})
		if v.err != nil || v.Rows != 1000 || len(db.Parts("numbers")) < 2 {
			t.Fatalf("a batch that fits once it is halved: %+v", v)
		}
		wantOnce(t, db, "numbers", "n", 1000)
	})
}

func TestAUserWhoMayOnlyInsert(t *testing.T) {
	t.Parallel()
	writer := chtest.User{Name: "writer", Password: "s3cret!", Grants: []string{"GRANT INSERT ON otel.*"}}
	server := chtest.Start(t, chtest.Options{Users: []chtest.User{writer}})
	admin := serve(t, server.TCPURL())
	admin.otlp(realistic("traces", 1, 1), plainOTLP).want(t, 1)
	admin.otlp(realistic("logs", 1, 1), plainOTLP).want(t, 1)
	server.Exec(numbersTable, "CREATE TABLE copy AS numbers", "CREATE MATERIALIZED VIEW copier TO copy AS SELECT n FROM numbers")
	for _, url := range server.URLs() {
		s := serve(t, writer.As(url))
		s.otlp(realistic("logs", 10, 2), plainOTLP).want(t, 10)
		s.otlp(realistic("metrics", 10, 2), plainOTLP).wantError(t, outrigger.Misconfigured, "outrigger schema")
		s.rows("numbers", numbers(0, 1), plainRows).wantError(t, outrigger.Misconfigured, "SELECT")
		if log := s.process.Output(); strings.Contains(log, "s3cret") {
			t.Fatalf("the log has the password:\n%s", log)
		}
	}
	if rows := server.Count("numbers"); rows > 2 {
		t.Fatalf("two rows were stored as %d", rows)
	}
}
