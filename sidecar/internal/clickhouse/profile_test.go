package clickhouse

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
	"outrigger/sidecar/internal/testkit/frozen"
)

// profileOf writes settings, given as name=value, as XML. The user may not change one that ends in "!".
func profileOf(settings ...string) string {
	var values, constraints string
	for _, setting := range settings {
		setting, fixed := strings.CutSuffix(setting, "!")
		name, value, _ := strings.Cut(setting, "=")
		values += fmt.Sprintf("<%s>%s</%[1]s>", name, value)
		if fixed {
			constraints += fmt.Sprintf("<%s><readonly/></%[1]s>", name)
		}
	}
	return values + "<constraints>" + constraints + "</constraints>"
}

func userWith(name string, settings ...string) chtest.User {
	return chtest.User{Name: name, Grants: []string{"GRANT ALL ON *.*"}, Profile: profileOf(settings...)}
}

// waysWithNarrow adds a proxy that drops settings from the URL.
func waysWithNarrow(t *testing.T, db *chtest.DB) map[string]way {
	all := ways(db)
	address := faultproxy.StartNarrow(t, db.HTTPAddr())
	all["narrow"] = way{db, "http://" + address + "/" + db.Name, address, false}
	return all
}

func TestQueriesDoNotDependOnTheProfile(t *testing.T) {
	users := []chtest.User{
		userWith("cache", "use_query_cache=1"),
		userWith("fixed_cache", "use_query_cache=1!", "limit=3"),
		userWith("limits", "limit=3", "offset=1", "max_rows_to_read=5", "read_overflow_mode=break", "extremes=1"),
		userWith("few_rows", "max_result_rows=3", "max_result_bytes=10"),
		userWith("fixed_limit", "limit=3!", "insert_keeper_max_retries=7!", "async_insert_max_data_size=1000!"),
		userWith("fixed_rows", "max_result_rows=3!"),
		userWith("types", "data_type_default_nullable=1", "flatten_nested=0", "aggregate_functions_null_for_empty=1", "session_timezone=Asia/Tokyo",
			"describe_compact_output=1", "describe_include_subcolumns=1"),
		{Name: "bounded", Grants: []string{"GRANT ALL ON *.*"}, Profile: "<max_result_rows>3</max_result_rows>" +
			"<constraints><max_result_rows><min>1</min></max_result_rows><insert_keeper_max_retries><min>5</min></insert_keeper_max_retries></constraints>"},
		userWith("old", "compatibility=24.8"),
	}
	reader := userWith("reader", "readonly=1", "limit=3", "max_result_rows=5")
	server := chtest.Start(t, chtest.Options{Users: append(users, reader)})
	server.Exec(frozen.NumbersTable)
	for protocol, w := range waysWithNarrow(t, server.DB) {
		wantTwentyRows := func(t *testing.T, client *Client) {
			t.Helper()
			rows, err := client.Query(t.Context(), Query{
				SQL: "SELECT toString(number), '', '-' FROM numbers(19) UNION ALL SELECT 'a\\0\"', '', timezone() FROM system.one",
			})
			if err != nil || len(rows) != 20 || !strings.Contains(fmt.Sprint(rows), "[a\x00\"  UTC]") {
				t.Errorf("got %q, %v", rows, err)
			}
		}
		t.Run(protocol+"/reader", func(t *testing.T) { wantTwentyRows(t, open(t, reader.As(w.url))) })
		for _, user := range users {
			t.Run(protocol+"/"+user.Name, func(t *testing.T) {
				client, table := open(t, user.As(w.url)), user.Name+"_"+protocol
				wantTwentyRows(t, client)
				equal(t, "error of CREATE", client.Exec(t.Context(), Statement{SQL: "CREATE TABLE " + table + " (j JSON, n Nested(a UInt8)) ENGINE MergeTree ORDER BY ()"}), nil)
				columns, err := client.Query(t.Context(), Query{SQL: "DESCRIBE " + table})
				equal(t, "columns", fmt.Sprint(columns, err), "[[j JSON     ] [n.a Array(UInt8)     ]] <nil>")
				for _, batch := range frozen.Numbers(10) {
					mustInsert(t, client, batch)
				}
				equal(t, "error of the probe", client.ProbeSettings(t.Context(), w.address, nil), nil)
			})
		}
	}
}

func TestAProfileThatLeavesNoWayIsNamed(t *testing.T) {
	cached, unsafe := userWith("cached", "readonly=1", "use_query_cache=1"), userWith("unsafe", "insert_deduplicate=0!")
	server := chtest.Start(t, chtest.Options{Users: []chtest.User{cached, unsafe}})
	server.Exec(frozen.NumbersTable)
	for _, w := range waysWithNarrow(t, server.DB) {
		_, err := open(t, cached.As(w.url)).Version(t.Context())
		if !IsRefusal(err) || !strings.Contains(err.Error(), "user's profile") {
			t.Errorf("with a cache that cannot be avoided: %v", err)
		}
		client := open(t, unsafe.As(w.url))
		refused := Error{Class: Setup, Code: int(proto.ErrSettingConstraintViolation), Message: "insert_deduplicate"}
		_, err = insert(t, client, frozen.Numbers(1)[0])
		wantError(t, err, refused)
		wantError(t, client.ProbeSettings(t.Context(), w.address, nil), refused)
	}
}

func TestOurSettingsDoNotStayInAView(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec(frozen.NumbersTable, "CREATE TABLE copy AS numbers")
		equal(t, "error", open(t, w.url).Exec(t.Context(), Statement{SQL: "CREATE MATERIALIZED VIEW v TO copy AS SELECT n FROM numbers GROUP BY n"}), nil)
		equal(t, "has settings", strings.Contains(w.Query("SHOW CREATE v"), "SETTINGS"), false)
	})
}

func TestThePlainSettingsAreSpeltRight(t *testing.T) {
	db := chtest.Shared(t)
	user, err := open(t, db.TCPURL()).profileAt(t.Context(), db.TCPAddr(), nil)
	equal(t, "error", err, nil)
	equal(t, "version", user.version, db.Query("SELECT version()"))
	for _, name := range usualNames {
		_, known := user.settings[name]
		equal(t, name+" is known", known, true)
	}
}

func TestIsBefore(t *testing.T) {
	for version, want := range map[string]bool{"23.12.1.1": true, "24.6.9.1": true, "24.7.1.1": false, "24.10.1": false, "25.1": false, "": false} {
		equal(t, version+" drops a second view's rows", DropsSecondView(version), want)
	}
}
