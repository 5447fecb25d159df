package e2e

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
)

func failedQueries(db *chtest.DB) int {
	db.Exec("SYSTEM FLUSH LOGS")
	return db.Count("system.query_log WHERE current_database = currentDatabase() AND query_kind = 'Insert' AND exception_code != 0")
}

func TestAValueThatClickHouseWouldChangeIsRefusedWithItsRowAndColumn(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		db.Exec("CREATE TABLE t (u UInt8, i Int32, d Date, at DateTime, f Float32, deep Map(String, Array(UInt8))) ENGINE = MergeTree ORDER BY u")
		s := serve(t, url)
		for _, member := range []string{`"u":300`, `"i":3e9`, `"d":"2026-02-30"`, `"at":"09:00"`, `"at":"03/01/2026 09:00"`, `"f":1e39`, `"deep":{"k":[1,-1]}`} {
			column, _, _ := strings.Cut(member, ":")
			if fault := s.rows("t", []byte("{}\n{"+member+"}"), plainRows).wantError(t, outrigger.Rejected, "column "+column); fault.Row != 2 || fault.Written != 0 {
				t.Errorf("%s: %+v", member, fault)
			}
		}
		s.rows("t", []byte(`{"u":1200e-1,"d":"2026-03-01T23:59:59.999Z","i":null}`), plainRows).want(t, 1)
		if got := db.Query("SELECT u, d, i FROM t"); got != "120\t2026-03-01\t0" {
			t.Fatal(got)
		}
	})
}

func TestBadRowsCostNoQueryAndShuffledDaysAPartEach(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		db.Exec("CREATE TABLE t (n UInt32, day Date) ENGINE = MergeTree PARTITION BY day ORDER BY n")
		var lines []byte
		for _, n := range rand.New(rand.NewPCG(1, 1)).Perm(7000) {
			value := fmt.Sprint(n)
			if n >= 4000 {
				value = `"x"`
			}
			lines = fmt.Appendf(lines, `{"n":%s,"day":%d}`+"\n", value, 20000+n%400)
		}
		if v := serve(t, url).rows("t", lines, outrigger.RowsOptions{SkipBadRows: true}); v.err != nil || v.Rows != 4000 || len(v.Rejected) != 3000 {
			t.Fatalf("%d rows, %d rejected, and error %v", v.Rows, len(v.Rejected), v.err)
		}
		wantOnce(t, db, "t", "n", 4000)
		if parts, failed := len(db.Parts("t")), failedQueries(db); parts != 400 || failed != 0 {
			t.Fatalf("%d parts and %d failed queries", parts, failed)
		}
	})
}

func TestRowsAreReadByTheTableAsItWasJustAltered(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		db.Exec("CREATE TABLE t (n UInt8, kind Enum8('a' = 1)) ENGINE = MergeTree ORDER BY tuple()")
		s := serve(t, url)
		for _, c := range []struct {
			row, change string
			options     outrigger.RowsOptions
		}{
			{`{"added":1}`, "ADD COLUMN added UInt8", outrigger.RowsOptions{SkipBadRows: true}},
			{`{"kind":"b"}`, "MODIFY COLUMN kind Enum8('a' = 1, 'b' = 2)", outrigger.RowsOptions{Ack: outrigger.Queued}},
			{`[1]`, "ADD COLUMN listed UInt8", outrigger.RowsOptions{Columns: []string{"listed"}}},
			{`{"n":300}`, "MODIFY COLUMN n UInt16", plainRows},
		} {
			if v := s.rows("t", []byte(c.row), c.options); v.Rows != 0 {
				t.Fatalf("%s is taken before the change", c.row)
			}
			db.Exec("ALTER TABLE t " + c.change)
			s.rows("t", []byte(c.row), c.options).want(t, 1)
		}
		// This row fits the old type too, so the server is the first to object.
		db.Exec("ALTER TABLE t MODIFY COLUMN n String")
		s.rows("t", []byte(`{"n":7}`), plainRows).want(t, 1)
		s.awaitDrain()
		if got := db.Query("SELECT count(), sum(added), sum(listed), countIf(kind = 'b'), sum(toUInt32OrZero(n)) FROM t"); got != "5\t1\t1\t1\t307" {
			t.Fatal(got)
		}
	})
}

func TestObjectsAndArraysShareAPartAndTextStaysText(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		db.Exec("CREATE TABLE t (n UInt8, j JSON) ENGINE = MergeTree ORDER BY n")
		s := serve(t, url)
		first := must(s.InsertRows(t.Context(), "t", outrigger.Lines([]byte(`{"n":1,"j":{"v":"2026-01-01"}}`)), plainRows))
		second := must(s.InsertRows(t.Context(), "t", outrigger.Lines([]byte(`[{"v":"1.5"},2]`)), outrigger.RowsOptions{Columns: []string{"j", "n"}}))
		await(first, nil).want(t, 1)
		await(second, nil).want(t, 1)
		if got := db.Query("SELECT groupArray((toString(j.v), dynamicType(j.v))) FROM t"); got != "[('2026-01-01','String'),('1.5','String')]" || len(db.Parts("t")) != 1 {
			t.Fatalf("%s in %d parts", got, len(db.Parts("t")))
		}
	})
}

func TestTimesAreReadInTheZoneOfTheUsersProfile(t *testing.T) {
	t.Parallel()
	server := chtest.Start(t, chtest.Options{Profile: map[string]string{"session_timezone": "Asia/Tokyo"}})
	server.Exec("CREATE TABLE t (at DateTime) ENGINE = MergeTree ORDER BY at")
	serve(t, server.TCPURL()).rows("t", []byte(`{"at":"2026-01-01 09:00:00"}`), plainRows).want(t, 1)
	if got := server.Query("SELECT toString(at, 'UTC') FROM t"); got != "2026-01-01 00:00:00" {
		t.Fatal(got)
	}
}

func TestSendRefusesAFileThatIsNotUTF8AndNamesTheLine(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec("CREATE TABLE t (s String) ENGINE = MergeTree ORDER BY s")
	s := serve(t, db.TCPURL())
	file := s.writeFile("rows.json", strings.Join(slices.Concat(slices.Repeat([]string{`{"s":"café"}`}, 2), []string{"{\"s\":\"caf\xe9\"}"}), "\n"))
	output, err := exec.Command(sidecarBinary(), "send", "--socket", s.socket(), "--table", "t", file).CombinedOutput()
	if err == nil || !strings.Contains(string(output), "line 3 is not UTF-8") || db.Count("t") != 0 {
		t.Fatalf("%v: %s", err, output)
	}
}

func TestAStrayKeyIsItsRowsFaultUnlessTheTableMayBeChanging(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec("CREATE TABLE t (n UInt8, old UInt8) ENGINE = MergeTree ORDER BY n")
	s := serve(t, db.TCPURL())
	for lines, code := range map[string]outrigger.Code{
		`{"new":1}` + "\n" + `{"n":1}`:   outrigger.Rejected,
		`{"n":1}` + "\n" + `{"new":1}`:   outrigger.Rejected,
		`{"new":1}` + "\n" + `{"n":300}`: outrigger.Rejected,
		`{"new":1}` + "\n" + `{"new":2}`: outrigger.Misconfigured,
	} {
		s.rows("t", []byte(lines), plainRows).wantError(t, code, `no column "new"`)
	}
	db.Exec("ALTER TABLE t RENAME COLUMN old TO new")
	s.rows("t", []byte(`{"n":1}`+"\n"+`{"old":1}`), plainRows).wantError(t, outrigger.Misconfigured, `"old"`)
	wantOnce(t, db, "t", "n", 0)
}

func TestAValueKeepsItsMeaningThroughAnAlter(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		db.Exec("CREATE TABLE t (n UInt8, kind Enum8('x' = 1, 'y' = 2), at DateTime('UTC'), level String DEFAULT 'old') ENGINE = MergeTree ORDER BY n")
		s := serve(t, url)
		s.rows("t", []byte(`{"n":1,"kind":"y"}`), plainRows).want(t, 1)
		db.Exec("ALTER TABLE t MODIFY COLUMN kind Enum8('z' = 1, 'y' = 2, 'x' = 3)")
		// Only the native protocol shows the types with each insert.
		if strings.HasPrefix(url, "clickhouse:") {
			s.rows("t", []byte(`{"n":2,"kind":"x"}`), plainRows).want(t, 1)
		}
		db.Exec("ALTER TABLE t MODIFY COLUMN at DateTime('Asia/Tokyo')", "ALTER TABLE t MODIFY COLUMN level DEFAULT 'new'")
		time.Sleep(10500 * time.Millisecond)
		s.rows("t", []byte(`{"n":2,"kind":"x"}`), plainRows).want(t, 1)
		s.rows("t", []byte(`{"n":3,"at":"2026-01-01 10:00:00"}`+"\n"+`{"n":4,"level":"given"}`), plainRows).want(t, 2)
		if got := db.Query("SELECT groupUniqArrayIf(kind, n = 2), anyIf(toHour(at), n = 3), anyIf(level, n = 3) FROM t"); got != "['x']\t10\tnew" {
			t.Fatal(got)
		}
	})
}
