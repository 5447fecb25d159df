package doctor

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
)

const window = " SETTINGS non_replicated_deduplication_window = 1000"

// flagsFor names a ClickHouse, and tables of it that take rows.
func flagsFor(t *testing.T, socket, url string, tables ...string) map[string]string {
	entries := sqltext.Each(tables, func(table string) string { return table + ": {max-wait: 1s}" })
	yaml := "tables: {" + strings.Join(entries, ", ") + "}"
	return map[string]string{"socket": socket, "clickhouse": url, "config": configFile(t, yaml)}
}

// withAddress adds an address to a URL, after the one that it has.
func withAddress(url, has, added string) string { return strings.Replace(url, has, has+","+added, 1) }

func TestTablesThatLoseOrDoubleRowsAreFound(t *testing.T) {
	db := chtest.Shared(t)
	db.Exec("CREATE TABLE numbers (n UInt8) ENGINE MergeTree ORDER BY n"+window,
		"CREATE TABLE buffer AS numbers ENGINE Buffer(currentDatabase(), numbers, 1, 9, 9, 9, 9, 9, 9)",
		"CREATE TABLE void AS numbers ENGINE Null", "CREATE TABLE clocked AS void", "CREATE TABLE funnel AS void",
		"CREATE TABLE days (n UInt8, at DateTime) ENGINE MergeTree PARTITION BY toDate(at) ORDER BY n"+window+", min_bytes_for_wide_part = 0",
		"CREATE MATERIALIZED VIEW stamper TO days AS SELECT n, now() AS at FROM clocked",
		"CREATE MATERIALIZED VIEW copier TO numbers AS SELECT n FROM funnel",
		"CREATE TABLE leveled (n UInt8) ENGINE MergeTree ORDER BY n"+window+", min_bytes_for_wide_part = 0, min_level_for_wide_part = 1")
	socket := startSidecar(t, db.TCPURL())
	examine(t, flagsFor(t, socket, db.TCPURL(), "buffer", "void", "clocked"), false,
		"FAIL buffer is refused", "Fix: insert into "+db.Name+".numbers instead", "void keeps no rows",
		"clocked feeds "+db.Name+".days, which is partitioned by a value that can change", ".days, which makes every part Wide", "1 failure, 3 warnings.")
	examine(t, flagsFor(t, socket, db.TCPURL(), "leveled", "funnel"), true,
		"leveled: remembers 1,000 parts; every inserted part is Compact", "funnel: remembers 1,000 parts; batches are sized for", "All is well.")
}

func TestEachAddressHasItsOwnTablesChecked(t *testing.T) {
	first, second := chtest.Start(t, chtest.Options{}), chtest.Start(t, chtest.Options{})
	const table = "CREATE TABLE %s (n %s) ENGINE MergeTree ORDER BY n"
	for _, name := range []string{"lacking", "retyped", "forgetful"} {
		first.Exec(fmt.Sprintf(table+window, name, "UInt8"))
	}
	second.Exec(fmt.Sprintf(table+window, "retyped", "String"), fmt.Sprintf(table, "forgetful", "UInt8"))
	silent := faultproxy.Start(t, first.TCPAddr())
	silent.Stall()
	url := withAddress(first.TCPURL(), first.TCPAddr(), second.TCPAddr()+","+silent.Addr())
	examine(t, flagsFor(t, socketPath(t), url, "lacking", "retyped", "forgetful"), false,
		"warn ClickHouse at "+silent.Addr(), "lacking is missing at "+second.TCPAddr(), "FAIL retyped has other columns at "+second.TCPAddr(),
		"differ in the definition of otel.forgetful", "forgetful does not deduplicate", "run on each server that has the table")
}

func TestTheCreationOfBuiltinTablesIsForeseen(t *testing.T) {
	db := chtest.Shared(t)
	socket := startSidecar(t, db.TCPURL())
	other := faultproxy.Start(t, db.TCPAddr())
	with := func(yaml string) map[string]string {
		return map[string]string{"socket": socket, "clickhouse": withAddress(db.TCPURL(), db.TCPAddr(), other.Addr()), "config": configFile(t, yaml)}
	}
	const replicated = "builtin: {engine: \"ReplicatedMergeTree('/{table}', '{replica}')\"}"
	examine(t, with("{}"), false, "will not be created, as each address would get only some", "engine: ReplicatedMergeTree")
	examine(t, with("builtin: {engine: MergeTree}"), true, "warn They will not be replicated")
	examine(t, with("builtin: {engine: ReplicatedMergeTree, cluster: typo}"), false, "does not know the cluster typo")
	examine(t, with(replicated), true, "note Without insert_quorum", "All is well.")
	if output := examine(t, with(replicated+"\nsettings: {insert_quorum: 2}"), true, "All is well."); strings.Contains(output, "note") {
		t.Error("a quorum is overlooked")
	}
	examine(t, with(replicated+"\nsettings: {insert_quorm: 2}"), false, "settings do not take effect", "insert_quorm")
	other.Refuse()
	examine(t, with(replicated), false, "are created only while every address answers")
}

func TestTheMembersOfAClusterAreChecked(t *testing.T) {
	far := chtest.Start(t, chtest.Options{})
	link := faultproxy.Start(t, far.TCPAddr())
	_, linkPort, _ := strings.Cut(link.Addr(), ":")
	port := chtest.FreePort(t)
	members := fmt.Sprintf("<replica><host>127.0.0.1</host><port>%d</port></replica><replica><host>127.0.0.1</host><port>%s</port></replica>", port, linkPort)
	near := chtest.Start(t, chtest.Options{
		TCPPort: port, Users: []chtest.User{chtest.Writer}, Config: "<macros><which>each</which></macros>",
		ClustersXML: "<each><shard>" + members + "</shard></each><one><shard><internal_replication>true</internal_replication>" + members + "</shard></one>",
	})
	const table = "CREATE TABLE %s (n UInt8, at DateTime) ENGINE MergeTree ORDER BY n"
	for _, name := range []string{"alike", "unlike", "lacking"} {
		near.Exec(fmt.Sprintf(table+window, name), fmt.Sprintf("CREATE TABLE all_%s AS %[1]s ENGINE Distributed('{which}', otel, %[1]s, n)", name))
	}
	far.Exec(fmt.Sprintf(table+window, "alike"), fmt.Sprintf(table, "unlike"))
	near.Exec("CREATE TABLE halved AS alike ENGINE Distributed(one, otel, alike, n)", "CREATE TABLE clocked (n UInt8) ENGINE Null",
		"CREATE TABLE by_time AS alike ENGINE Distributed(each, otel, alike, toUInt32(at))",
		"CREATE MATERIALIZED VIEW stamper TO by_time AS SELECT n, now() AS at FROM clocked")
	socket := startSidecar(t, near.TCPURL())

	examine(t, flagsFor(t, socket, near.TCPURL(), "all_alike"), true, "All is well.")
	examine(t, flagsFor(t, socket, near.HTTPURL(), "all_unlike", "all_lacking", "halved", "clocked"), false,
		"otel.unlike, which has another engine, key or setting at "+link.Addr(), "otel.lacking, which is missing at "+link.Addr(),
		"FAIL halved feeds otel.alike, which is not replicated, and the cluster one has internal_replication",
		"clocked feeds otel.alike, which is sharded at random or by the clock")
	examine(t, flagsFor(t, socket, chtest.Writer.As(near.TCPURL()), "all_alike"), false,
		"GRANT SELECT ON system.clusters TO `writer`;", "GRANT REMOTE ON *.* TO `writer`;")
	link.Stall()
	examine(t, flagsFor(t, socket, near.TCPURL(), "all_alike"), true, link.Addr()+" of the cluster {which} does not answer")
}

// startRewriter runs an HTTP proxy that changes each statement.
func startRewriter(t *testing.T, db *chtest.DB, pattern, replacement string) (proxyURL string) {
	rewrite := func(sql string) string { return regexp.MustCompile(pattern).ReplaceAllString(sql, replacement) }
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: db.HTTPAddr()})
		if parameters := r.Out.URL.Query(); parameters.Has("query") {
			parameters.Set("query", rewrite(parameters.Get("query")))
			r.Out.URL.RawQuery = parameters.Encode()
		} else if r.Out.Method == http.MethodPost {
			sql := rewrite(string(must(io.ReadAll(r.Out.Body))))
			r.Out.Body = io.NopCloser(strings.NewReader(sql))
			r.Out.ContentLength = int64(len(sql))
		}
	}})
	t.Cleanup(proxy.Close)
	return proxy.URL + "/" + db.Name
}

func TestProxiesAndOldServersAreJudged(t *testing.T) {
	db := chtest.Shared(t)
	socket := startSidecar(t, db.TCPURL())
	examine(t, flagsFor(t, socket, "http://"+faultproxy.StartNarrow(t, db.HTTPAddr())+"/"+db.Name), true, "All is well.")
	examine(t, flagsFor(t, socket, startRewriter(t, db, `insert_deduplication_token ?=`, "log_comment =")), false,
		"FAIL An insert's token and settings do not take effect")

	db.Exec("CREATE TABLE source (n UInt8) ENGINE Null", "CREATE TABLE target (n UInt8) ENGINE MergeTree ORDER BY n"+window,
		"CREATE MATERIALIZED VIEW one TO target AS SELECT n FROM source", "CREATE MATERIALIZED VIEW two TO target AS SELECT n FROM source")
	examine(t, flagsFor(t, socket, db.HTTPURL(), "source"), true, "All is well.")
	examine(t, flagsFor(t, socket, startRewriter(t, db, `\bversion\(\)`, "'24.3.5.46'"), "source"), false,
		"is older than 24.8", "FAIL source is refused: several views lead to "+db.Name+".target")
}
