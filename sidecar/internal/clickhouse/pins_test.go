package clickhouse

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/frozen"
)

// careless has the worst value of each pin.
var careless = userWith("careless",
	"async_insert=1", "wait_for_async_insert=0", "distributed_foreground_insert=0", "skip_unavailable_shards=1",
	"materialized_views_ignore_errors=1", "input_format_allow_errors_num=100", "input_format_allow_errors_ratio=1",
	"input_format_native_allow_types_conversion=1", "timeout_overflow_mode=break", "read_overflow_mode=break",
	delayedStreams+"=1", "insert_deduplicate=0", "deduplicate_insert=disable", "deduplicate_blocks_in_dependent_materialized_views=0",
	"insert_distributed_one_random_shard=1", "replace_running_query=1", "input_format_parallel_parsing=1", "use_strict_insert_block_limits=1",
	"max_insert_block_size=2", "max_insert_block_size_bytes=10", "min_insert_block_size_rows=1", "min_insert_block_size_bytes=1",
	"input_format_max_block_size_bytes=10", "input_format_max_block_wait_ms=1", "input_format_connection_handling=1",
	"date_time_input_format=basic", "input_format_skip_unknown_fields=1", "input_format_json_ignore_unknown_keys_in_named_tuple=1",
	"input_format_defaults_for_omitted_fields=0")

func TestPinsBeatAProfile(t *testing.T) {
	server := chtest.Start(t, chtest.Options{Users: []chtest.User{careless}})
	for protocol, w := range waysWithNarrow(t, server.DB) {
		t.Run(protocol, func(t *testing.T) {
			w.Exec("DROP TABLE IF EXISTS numbers", frozen.NumbersTable,
				"CREATE OR REPLACE TABLE v (t DateTime, d UInt8 DEFAULT 7, p Tuple(a UInt8), s String) ENGINE Memory",
				"CREATE OR REPLACE TABLE signs (day UInt8, sign Int8) ENGINE CollapsingMergeTree(sign) PARTITION BY day ORDER BY day")
			client, before := open(t, careless.As(w.url)), len(w.Parts("numbers"))
			for _, batch := range frozen.Numbers(100) {
				mustInsert(t, client, batch)
				mustInsert(t, client, batch)
			}
			equal(t, "rows", w.Count("numbers"), 300)
			equal(t, "parts", len(w.Parts("numbers"))-before, 3)

			mustInsert(t, client, frozen.JSON("v", `{"t":"2024-03-01T01:59:58+02:00"}`))
			for _, row := range []string{`{"d":"x"}`, `{"typo":1}`, `{"p":{"b":1}}`} {
				_, err := insert(t, client, frozen.JSON("v", "{}", "{}", "{}", row))
				equal(t, row+" is refused", err != nil && asError(err).Class == BadRow, true)
			}
			_, err := insert(t, client, frozen.Native("v", proto.InputColumn{Name: "d", Data: proto.ColUInt64{300}}))
			wantError(t, err, Error{Class: Setup, Code: int(proto.ErrTypeMismatch)})
			equal(t, "values", w.Query("SELECT t, d FROM v"), "2024-02-29 23:59:58\t7")

			_, err = insert(t, client, frozen.JSON("signs", `{"day":1,"sign":1}`, `{"day":2,"sign":1}`, `{"day":3,"sign":1}`, `{"day":4,"sign":0}`))
			equal(t, "rows beside a bad sign", fmt.Sprint(err != nil, w.Count("signs")), "true 0")

			w.Exec("CREATE MATERIALIZED VIEW picky ENGINE Null AS SELECT toUInt8(s) FROM v")
			_, err = insert(t, client, frozen.JSON("v", `{"s":"x"}`))
			equal(t, "a view's failure shows", err != nil && asError(err).Class == ViewFailed, true)
			w.Exec("DROP VIEW picky")
		})
	}
}

func TestPinsAndTheTokenReachShardsAndViews(t *testing.T) {
	remote := chtest.Start(t, chtest.Options{})
	local := chtest.Start(t, chtest.Options{Clusters: map[string][]int{"far": {remote.TCPPort}}, Users: []chtest.User{careless}})
	remote.Exec(frozen.NumbersTable, "CREATE TABLE copy AS numbers",
		"CREATE MATERIALIZED VIEW v TO copy DEFINER = default SQL SECURITY DEFINER AS SELECT n, s FROM numbers")
	local.Exec(frozen.NumbersTable, "CREATE TABLE spread AS numbers ENGINE Distributed(far, otel, numbers, n)",
		"CREATE MATERIALIZED VIEW v TO spread AS SELECT n, s FROM numbers")
	sent := 0
	for protocol, w := range waysWithNarrow(t, local.DB) {
		client := open(t, careless.As(w.url)+"?log_comment="+protocol)
		for _, table := range []string{"spread", "numbers"} {
			for _, batch := range frozen.Numbers(10) {
				batch.Target.Table = table
				mustInsert(t, client, batch)
				sent += 10
				equal(t, protocol+": rows behind the shard's view", remote.Count("copy"), sent)
				mustInsert(t, client, batch)
				equal(t, protocol+": rows after a retry", remote.Count("copy")+remote.Count("numbers"), 2*sent)
			}
		}
		remote.Exec("SYSTEM FLUSH LOGS")
		for _, p := range pins {
			// The log leaves out a setting that has the server's own value.
			name := strings.Replace(p.name, "insert_distributed_sync", "distributed_foreground_insert", 1)
			got := remote.Query(fmt.Sprintf(`SELECT DISTINCT if(mapContains(Settings, '%[1]s'), Settings['%[1]s'], (SELECT value FROM system.settings WHERE name = '%[1]s'))
				FROM system.query_log WHERE query_kind = 'Insert' AND log_comment = '%s'`, name, protocol))
			equal(t, protocol+": the shard's "+p.name, got, p.value)
		}
	}
}

func TestABatchsSettingBeatsTheURLsWhichBeatsADefault(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec("CREATE TABLE t (n UInt8, retries UInt8 DEFAULT getSetting('insert_keeper_max_retries')) ENGINE Memory")
		tuned, own := open(t, w.url+"?insert_keeper_max_retries=5"), frozen.JSON("t", `{"n":3}`)
		own.Target.Settings = map[string]string{"insert_keeper_max_retries": "9"}
		mustInsert(t, open(t, w.url), frozen.JSON("t", `{"n":1}`))
		mustInsert(t, tuned, frozen.JSON("t", `{"n":2}`))
		mustInsert(t, tuned, own)
		equal(t, "retries", w.Query("SELECT retries FROM t ORDER BY n"), "2\n5\n9")

		err := open(t, w.url+"?ssl_mode=disable").ProbeSettings(t.Context(), w.address, nil)
		wantError(t, err, Error{Class: Setup, Code: int(proto.ErrUnknownSetting), Message: "ssl_mode"})
	})
}

func TestOlderDefaultsUndoNoPin(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec(frozen.NumbersTable, "CREATE TABLE copy AS numbers", "CREATE MATERIALIZED VIEW v TO copy AS SELECT n, s FROM numbers")
		client := open(t, w.url+"?compatibility=24.8")
		for _, batch := range frozen.Numbers(10) {
			mustInsert(t, client, batch)
			mustInsert(t, client, batch)
		}
		equal(t, "rows behind the view", w.Count("copy"), 30)
	})
}

func TestATokenStaysText(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec(frozen.NumbersTable)
		client := open(t, w.url)
		tokens := []string{`a' FORMAT CSV --`, `a\`, "a\n\x00é", "{a:String}", "a&query=x"}
		for _, token := range tokens {
			batch := frozen.JSON("numbers", `{"n":1}`)
			batch.Token = token
			mustInsert(t, client, batch)
			mustInsert(t, client, batch)
		}
		equal(t, "rows", w.Count("numbers"), len(tokens))
	})
}

func TestAPermanentlyReadOnlyTableHasWrittenNothing(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec("CREATE TABLE closed (n UInt8) ENGINE MergeTree ORDER BY () SETTINGS table_readonly = 1")
		_, err := insert(t, open(t, w.url), frozen.JSON("closed", "{}"))
		wantError(t, err, Error{Class: Setup, Code: 774, AfterParsing: true})
	})
}
