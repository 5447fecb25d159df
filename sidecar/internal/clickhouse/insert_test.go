package clickhouse

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/frozen"
)

func TestABatchIsOnePartAndItsRetryIsDropped(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		const rows = 70_000 // past max_block_size, and several frames
		w.Exec(frozen.NumbersTable)
		for i, batch := range frozen.Numbers(rows) {
			client := openWith(t, Options{URL: w.url, StreamedInserts: i != 1})
			first, again := mustInsert(t, client, batch), mustInsert(t, client, batch)
			parts := w.Parts("numbers")
			equal(t, "parts", len(parts), i+1)
			equal(t, "good rows", w.Count("numbers WHERE s = concat('s', toString(n))"), rows*(i+1))
			var want, wantAgain Report
			if w.native {
				want = Report{Known: true, Bytes: parts[i].BlockBytes, Rows: rows, CompactParts: 1, Parts: 1}
				wantAgain = Report{Known: true, Bytes: want.Bytes, Rows: rows, Parts: 1, Duplicates: 2}
			}
			equal(t, "report", first, want)
			equal(t, "report of the retry", again, wantAgain)
		}
	})
}

func TestMoreRowsThanTheServersBlockAreStillAllOrNothing(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec("CREATE TABLE tiny (n UInt8) ENGINE MergeTree ORDER BY ()")
		rows, client := strings.Repeat("[1]\n", 1_100_000), open(t, w.url)
		_, err := insert(t, client, frozen.Compact("tiny", []string{"n"}, rows+"[secret]"))
		wantError(t, err, Error{Class: BadRow, Code: int(proto.ErrCannotParseInputAssertionFailed), Row: 1_100_001})
		equal(t, "rows", w.Count("tiny"), 0)
		mustInsert(t, client, frozen.Compact("tiny", []string{"n"}, rows))
		equal(t, "parts", len(w.Parts("tiny")), 1)
	})
}

func TestDatesAndLongIntegersArriveIntact(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec(`CREATE TABLE v (t DateTime('Asia/Kolkata'), t3 DateTime64(3), u UInt64, i Int64, big Int128) ENGINE Memory`)
		mustInsert(t, open(t, w.url), frozen.JSON("v",
			`{"t":"2024-02-29T23:59:58.123Z","t3":"2024-02-29T23:59:58.123Z","u":"18446744073709551615","i":"-9007199254740993","big":"18446744073709551616"}`,
			`{"t":"2024-03-01T01:59:58+02:00","t3":1709251198123,"u":18446744073709551615,"i":-9007199254740993,"big":18446744073709551616}`))
		equal(t, "values", w.Query("SELECT DISTINCT toUnixTimestamp(t), toUnixTimestamp64Milli(t3), u, i, big FROM v"),
			"1709251198\t1709251198123\t18446744073709551615\t-9007199254740993\t18446744073709551616")
	})
}

func TestNamesAndSettingsStayText(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		const column = "a`b\\ é') FORMAT x"
		client := open(t, w.url)
		for typed, name := range map[string]string{
			"FUNCTION": "FUNCTION", "it's `odd\\": "it's `odd\\", "`a.b`": "a.b", w.Name + ".c.d": "c.d", `"` + w.Name + `"."e f"`: "e f",
		} {
			w.Exec("CREATE TABLE " + sqltext.QuoteName(name) + " (" + sqltext.QuoteName(column) + " String) ENGINE MergeTree ORDER BY ()")
			batch := frozen.Compact(typed, []string{column}, `["x"]`)
			batch.Target.Settings = map[string]string{"log_comment": "'&query=x\n", "async_insert": "1", "send_logs_level": "trace"}
			mustInsert(t, client, batch)
			equal(t, "rows of "+name, w.Count(sqltext.QuoteName(name)), 1)
		}
		w.Exec("SYSTEM FLUSH LOGS")
		equal(t, "inserts with the setting", w.Count(`system.query_log WHERE current_database = currentDatabase()
			AND type = 'QueryFinish' AND log_comment = '\'&query=x\n' AND Settings['async_insert'] = '0'`), 5)
	})
}

func TestABadRowIsNamedWithoutItsValuesAndNothingIsWritten(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec(`CREATE TABLE picky (a UInt8, b UInt8 DEFAULT 1, d Date, u UUID, e Enum8('x' = 1), ip IPv4, s String, t Tuple(p UInt8),
			m UInt8 MATERIALIZED toUInt8(if(s = '', '1', s)), CONSTRAINT fine CHECK s != 'no secret' OR a = 0, CONSTRAINT small CHECK a < 9)
			ENGINE MergeTree PARTITION BY a ORDER BY intDiv(1, b)`)
		client := open(t, w.url)
		for row, want := range map[string]Error{
			`{"a":"secret"}`:                   {Code: int(proto.ErrCannotParseInputAssertionFailed), Row: 2, Message: `table picky: column "a" cannot take`},
			`{"a":"secret (at row 7)"}`:        {Code: int(proto.ErrCannotParseInputAssertionFailed), Row: 2},
			`{"a":"while pushing to view v"}`:  {Code: int(proto.ErrCannotParseInputAssertionFailed), Row: 2},
			`{"a":"Insertion status:"}`:        {Code: int(proto.ErrCannotParseInputAssertionFailed), Row: 2},
			`{"d":"2024-01-01T10:00:00.000Z"}`: {Code: int(proto.ErrCannotParseInputAssertionFailed), Row: 2, Message: "YYYY-MM-DD"},
			`{"u":"secret"}`:                   {Code: int(proto.ErrCannotParseUUID), Row: 2, Message: "UUID"},
			`{"e":"secret"}`:                   {Code: int(proto.ErrUnknownElementOfEnum), Row: 2, Message: `column "e"`},
			`{"ip":"secret"}`:                  {Code: int(proto.ErrCannotParseIpv4), Row: 2, Message: "IPv4"},
			`{"typo":"secret"}`:                {Code: int(proto.ErrIncorrectData), Row: 2, Message: `no column "typo"`},
			`{"a":1.0}`:                        {Code: int(proto.ErrCannotParseInputAssertionFailed), Row: 2, Message: "where an integer belongs"},
			`{"m":1}`:                          {Code: int(proto.ErrIncorrectData), Row: 2, Message: `no column "m"`},
			`{"a":1,"a":2}`:                    {Code: int(proto.ErrIncorrectData), Row: 2, Message: `"a" occurs twice`},
			`{"t":{"q":"secret"}}`:             {Code: int(proto.ErrNotFoundColumnInBlock), Message: `column "t" cannot take the key "q"`},
			`secret`:                           {Code: int(proto.ErrCannotParseInputAssertionFailed), Row: 2, Message: "malformed JSON"},
			`{"a":9}`:                          {Code: int(proto.ErrViolatedConstraint), Row: 2, AfterParsing: true, Message: "constraint `small`"},
			`{"s":"secret"}`:                   {Code: int(proto.ErrCannotParseText), AfterParsing: true, Message: "toUInt8"},
		} {
			_, err := insert(t, client, frozen.JSON("picky", `{"a":1}`, row))
			want.Class = BadRow
			wantError(t, err, want)
		}
		for row, want := range map[string]Error{
			`["secret"]`:       {Code: int(proto.ErrCannotParseInputAssertionFailed), Message: "fewer values than columns"},
			`["secret",1,2]`:   {Code: int(proto.ErrCannotParseInputAssertionFailed), Message: "more values than columns"},
			`["secret","bad"]`: {Code: int(proto.ErrCannotParseInputAssertionFailed), Message: `column "a"`},
		} {
			_, err := insert(t, client, frozen.Compact("picky", []string{"s", "a"}, `["1",1]`, row))
			want.Class, want.Row = BadRow, 2
			wantError(t, err, want)
		}
		equal(t, "rows", w.Count("picky"), 0)
	})
}

func TestRefusalsHaveTheirClass(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec(frozen.NumbersTable, "CREATE TABLE days (n UInt64) ENGINE MergeTree PARTITION BY n ORDER BY ()",
			"CREATE TABLE full (n UInt64) ENGINE MergeTree ORDER BY () SETTINGS parts_to_throw_insert = 1", "INSERT INTO full VALUES (1)")
		client := open(t, w.url)
		refused := func(batch *rows.Frozen, want Error) {
			t.Helper()
			_, err := insert(t, client, batch)
			wantError(t, err, want)
		}
		withSetting := func(batch *rows.Frozen, name, value string) *rows.Frozen {
			batch.Target.Settings = map[string]string{name: value}
			return batch
		}
		one := proto.ColUInt64{1}
		big := strings.Repeat(`{"s":"secret`+strings.Repeat("x", 1000)+`"}`+"\n", 30_000)

		refused(frozen.JSON("absent", big), Error{Class: Setup, Code: int(proto.ErrUnknownTable), Message: "absent"})
		refused(frozen.JSON("", `{"s":"secret"}`), Error{Class: Setup, Code: int(proto.ErrSyntaxError)})
		refused(frozen.Native("absent", proto.InputColumn{Name: "n", Data: one}), Error{Class: Setup, Code: int(proto.ErrUnknownTable)})
		refused(frozen.Native("numbers", proto.InputColumn{Name: "gone", Data: one}), Error{Class: Setup, Code: int(proto.ErrNoSuchColumnInTable), Message: "gone"})
		refused(frozen.Compact("numbers", []string{"gone"}, `["secret"]`), Error{Class: Setup, Code: int(proto.ErrNoSuchColumnInTable), Message: "gone"})
		refused(frozen.Native("numbers", proto.InputColumn{Name: "n", Data: proto.ColUInt8{1}}), Error{Class: Setup, Code: int(proto.ErrTypeMismatch)})
		refused(withSetting(frozen.JSON("numbers", "{}"), "no_such", "1"), Error{Class: Setup, Code: int(proto.ErrUnknownSetting), Message: "no_such"})
		refused(withSetting(frozen.JSON("numbers", "{}"), "max_threads", "many"), Error{Class: Setup, Code: int(proto.ErrCannotParseInputAssertionFailed), Message: "max_threads"})
		refused(withSetting(frozen.JSON("numbers", big), "max_memory_usage", "9000000"), Error{Class: TooLarge, Code: int(proto.ErrMemoryLimitExceeded), Message: "memory limit"})
		refused(frozen.JSON("days", frozen.Lines(101, func(i int) string { return fmt.Sprintf(`{"n":%d}`, i) })...),
			Error{Class: TooLarge, Code: int(proto.ErrTooManyParts), AfterParsing: true, Message: "Too many partitions"})
		refused(frozen.JSON("full", "{}"), Error{Class: Transient, Code: int(proto.ErrTooManyParts), AfterParsing: true, Message: "Too many parts"})
		equal(t, "rows", w.Count("numbers")+w.Count("days")+w.Count("full"), 1)
	})
}

func TestAFailedViewMayLeaveTheRowsAndCanBeIgnored(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec(frozen.NumbersTable, "CREATE MATERIALIZED VIEW parsed ENGINE MergeTree ORDER BY () AS SELECT toUInt8(s) AS v FROM numbers")
		client, batch := open(t, w.url), frozen.JSON("numbers", `{"s":"secret (at row 1)"}`)
		_, err := insert(t, client, batch)
		wantError(t, err, Error{Class: ViewFailed, Cause: BadRow, Code: int(proto.ErrCannotParseText), AfterParsing: true, MaybeWritten: true, Message: "view " + w.Name + ".parsed failed"})
		batch.IgnoreViewErrors = true
		mustInsert(t, client, batch)
		equal(t, "rows", w.Count("numbers"), 1)

		w.Exec("CREATE TABLE source AS numbers",
			"CREATE TABLE target (n UInt64, CONSTRAINT c CHECK n < 9) ENGINE MergeTree ORDER BY n SETTINGS parts_to_throw_insert = 1",
			"CREATE MATERIALIZED VIEW copy TO target AS SELECT n FROM source")
		_, err = insert(t, client, frozen.JSON("source", `{"n":9}`))
		wantError(t, err, Error{Class: ViewFailed, Cause: BadRow, Code: int(proto.ErrViolatedConstraint), AfterParsing: true, MaybeWritten: true, Message: "copy"})
		w.Exec("INSERT INTO target VALUES (1)")
		_, err = insert(t, client, frozen.JSON("source", `{"n":1}`))
		wantError(t, err, Error{Class: ViewFailed, Cause: Transient, Code: int(proto.ErrTooManyParts), AfterParsing: true, MaybeWritten: true, Message: "copy"})
	})
}

func TestABodyThatLostItsTailIsNotStored(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec(frozen.NumbersTable)
		batch := frozen.JSON("numbers", `{"n":1}`)
		batch.Body.Bytes += 100
		batch.Body.RawBytes += 100
		_, err := insert(t, open(t, w.url), batch)
		wantError(t, err, Error{Class: Setup, Message: "cannot be read back"})
		equal(t, "rows", w.Count("numbers"), 0)
	})
}

func TestAMissingDatabaseCanBeCreated(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		client := open(t, w.url)
		w.Exec("DROP DATABASE " + w.Name)
		_, err := client.Query(t.Context(), Query{SQL: "DESCRIBE numbers"})
		equal(t, "missing database and table", IsMissingDatabase(err) && IsMissingTable(err), true)
		equal(t, "missing database for DDL", IsMissingDatabase(client.Exec(t.Context(), Statement{SQL: frozen.NumbersTable})), true)
		version, err := client.Version(t.Context())
		equal(t, "error of Version", err, nil)
		equal(t, "error of Create", client.Exec(t.Context(), Statement{SQL: "CREATE DATABASE `" + client.Database() + "`", NoDatabase: true}), nil)
		_, err = client.Query(t.Context(), Query{SQL: "DESCRIBE numbers"})
		equal(t, "missing table alone", !IsMissingDatabase(err) && IsMissingTable(err), true)
		equal(t, "error of Exec", client.Exec(t.Context(), Statement{SQL: frozen.NumbersTable}), nil)
		equal(t, "version", version, w.Query("SELECT version()"))
	})
}

func TestThroughADistributedTable(t *testing.T) {
	port, remote := chtest.FreePort(t), chtest.Start(t, chtest.Options{})
	local := chtest.Start(t, chtest.Options{
		TCPPort: port, Clusters: map[string][]int{"two": {port, remote.TCPPort}}, Users: []chtest.User{chtest.Writer},
	})
	remote.Exec(frozen.NumbersTable, "ALTER TABLE numbers ADD CONSTRAINT c CHECK s != 'secret'")
	local.Exec(frozen.NumbersTable, "ALTER TABLE numbers ADD CONSTRAINT c CHECK s != 'secret'",
		"CREATE TABLE spread AS numbers ENGINE Distributed(two, otel, numbers, n)")
	sent := 0
	shards := []schema.Site{{Cluster: "two", HasPlain: true}}
	for _, w := range ways(local.DB) {
		client := open(t, chtest.Writer.As(w.url))
		before, err := open(t, w.url).Counters(t.Context(), w.address, shards)
		equal(t, "error of Counters", err, nil)
		for _, batch := range frozen.Numbers(10) {
			batch.Target.Table = "spread"
			mustInsert(t, client, batch)
			mustInsert(t, client, batch)
			sent += 5
			equal(t, "remote rows", remote.Count("numbers WHERE s != ''"), sent)
		}
		after, _ := open(t, w.url).Counters(t.Context(), w.address, shards)
		equal(t, "parts on both shards", after.PartsWritten-before.PartsWritten, 6)
		equal(t, "complete", after.Complete, true)
		denied, _ := client.Counters(t.Context(), w.address, shards)
		equal(t, "counters without grants", denied, Counters{Uptime: denied.Uptime, PartsWritten: -1})
		alone, _ := client.Counters(t.Context(), w.address, []schema.Site{{HasPlain: true}})
		equal(t, "counters of one server", alone, Counters{Uptime: alone.Uptime, PartsWritten: -1, Complete: true})

		for _, row := range []string{`{"n":0,"s":"secret"}`, `{"n":1,"s":"secret"}`} {
			_, err = insert(t, client, frozen.JSON("spread", `{"n":2}`, `{"n":3}`, row))
			if failure, _ := errors.AsType[*Error](err); failure == nil || failure.Class != BadRow || !failure.AfterParsing {
				t.Errorf("a shard's refusal of %s: %+v", row, failure)
			}
		}
		_, err = insert(t, client, frozen.JSON("spread", `{"n":0}`, `{"n":"secret"}`))
		wantError(t, err, Error{Class: BadRow, Code: int(proto.ErrCannotParseInputAssertionFailed), Row: 2})
	}

	eventually(t, "the first server is the older by far", func() bool { return local.Int("SELECT uptime()") >= 2 })
	client := open(t, local.TCPURL())
	remote.Kill()
	_, err := insert(t, client, frozen.JSON("spread", `{"n":0}`, `{"n":1}`))
	if failure, ok := err.(*Error); !ok || failure.Class != Transient || !failure.MaybeWritten { //nolint:errorlint // Insert wraps nothing
		t.Errorf("with a shard down: %+v", err)
	}
	remote.Restart()
	counters, _ := client.Counters(t.Context(), local.TCPAddr(), shards)
	if !counters.Complete || int(counters.Uptime.Seconds()) > remote.Int("SELECT uptime()") {
		t.Errorf("the restart of a shard does not show in %+v", counters)
	}
}

func TestAViewThatTheUserMayNotFeedIsNamed(t *testing.T) {
	server := chtest.Start(t, chtest.Options{Users: []chtest.User{chtest.Writer}})
	server.Exec(frozen.NumbersTable, "CREATE TABLE funnel AS numbers ENGINE Null", "CREATE MATERIALIZED VIEW copy TO numbers AS SELECT n FROM funnel")
	for _, url := range server.URLs() {
		_, err := insert(t, open(t, chtest.Writer.As(url)), frozen.JSON("funnel", "{}"))
		wantError(t, err, Error{Class: ViewFailed, Cause: Setup, Code: int(proto.ErrAccessDenied), MaybeWritten: true, Message: "grant SELECT(n) ON otel.funnel"})
	}
}
