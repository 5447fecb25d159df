package partsize

import (
	"fmt"
	"strings"
	"testing"

	"outrigger/sidecar/internal/clickhouse/catalog"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/testkit/chclient"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
	"outrigger/sidecar/internal/testkit/frozen"
)

func TestMeasureEqualsTheSizeInThePartLog(t *testing.T) {
	server := chtest.Start(t, chtest.Options{Users: []chtest.User{chtest.Writer}})
	urls := server.URLs()
	urls["narrow"] = "http://" + faultproxy.StartNarrow(t, server.HTTPAddr()) + "/" + server.Name
	tables := 0
	check := func(columns, order string, batch *rows.Frozen) {
		t.Helper()
		tables++
		name := fmt.Sprint("t", tables)
		server.Exec("CREATE TABLE " + name + " (" + columns + ") ENGINE MergeTree ORDER BY " + order)
		batch.Target.Table = name
		if _, err := chclient.Open(t, server.TCPURL()).Insert(t.Context(), server.TCPAddr(), batch); err != nil {
			t.Fatal(err)
		}
		want := server.Parts(name)[0].BlockBytes
		for protocol, url := range urls {
			client := chclient.Open(t, chtest.Writer.As(url))
			schema, err := catalog.New(client).Describe(t.Context(), name)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := Measure(t.Context(), client, schema, batch); got != want || err != nil {
				t.Errorf("%s over %s: measured %d, want %d; %v", columns, protocol, got, want, err)
			}
		}
		if got := server.Count(name); got != batch.Rows {
			t.Errorf("%s has %d rows, want %d", name, got, batch.Rows)
		}
	}
	// In a row, # stands for its number, and ~ for one of 7 values.
	patterned := func(count int, patterns ...string) []string {
		return frozen.Lines(count, func(i int) string {
			return strings.NewReplacer("#", fmt.Sprint(i), "~", fmt.Sprint(i%7)).Replace(patterns[i%len(patterns)])
		})
	}
	objects := func(patterns ...string) *rows.Frozen { return frozen.JSON("", patterned(300, patterns...)...) }

	check("a UInt8, b Int128, c UUID, d DateTime64(3), e FixedString(5), f Decimal(20, 2), g Enum8('x, y)' = 1), h IPv6, i Bool, j Date", "tuple()",
		objects(`{"a":~,"b":170141183460469231731687303715884105727,"d":"2024-01-01T00:00:00.123Z","e":"ab","g":"x, y)"}`, `{}`))
	check("s String, n Nullable(String), line String, text String, fields String", "tuple()",
		objects(`{"s":"é\u00e9\n#","n":null,"line":"x"}`, `{"s":12#,"n":"#","fields":"yy"}`, `{"s":{"a":[#]}}`, "{\"s\":\"\xff#\"}", `{"S":"upper#"}`))
	check("a Array(Array(Nullable(UInt16))), m Map(String, Array(String)), k Map(UInt16, String), t Tuple(x String, `y z` UInt8), u Tuple(String, UInt8), p Point", "tuple()",
		objects(`{"a":[[1,null],[],[#]],"m":{"k#":["a","b"]},"k":{"#":"v"},"t":{"x":"#","y z":1},"u":["#",1],"p":[1,2]}`, `{"t":{"x":"abc"}}`))
	check("few LowCardinality(String), many LowCardinality(String), none LowCardinality(String), n LowCardinality(Nullable(String)), f LowCardinality(FixedString(3))", "tuple()",
		objects(`{"few":"v~","many":"v#","n":"~","f":"a~"}`, `{"many":"w#","n":null}`))
	check("m Map(LowCardinality(String), LowCardinality(String)), a Array(Array(LowCardinality(Nullable(String)))), t Array(Tuple(k LowCardinality(String), v UInt8))", "tuple()",
		objects(`{"m":{"a~":"#","b":""},"a":[["x~",null],[]],"t":[{"k":"k~","v":1}]}`))
	for _, distinct := range []int{254, 256} {
		check("s LowCardinality(String)", "tuple()", frozen.JSON("", patterned(distinct, `{"s":"#"}`)...))
	}
	check("big String MATERIALIZED repeat(d, 40), d String DEFAULT concat(s, e), s String, e String EPHEMERAL 'ee', al String ALIAS big, "+
		"n Nullable(String) DEFAULT 'none', c LowCardinality(String) MATERIALIZED 'constant', at DateTime DEFAULT now()", "tuple()",
		objects(`{"s":"#"}`, `{"s":"#","d":"own","n":null}`, `{"d":null,"n":"n"}`))
	check("ts DateTime, s LowCardinality(String), m Map(LowCardinality(String), String), n Nested(a UInt8, b String), "+
		"first String MATERIALIZED n.b[1], INDEX k mapKeys(m) TYPE bloom_filter, INDEX v mapValues(m) TYPE bloom_filter, "+
		"INDEX l (lower(s), length(n.a)) TYPE minmax, INDEX b first TYPE set(9)", "(s, toStartOfHour(ts), lower(s))",
		objects(`{"s":"S~","m":{"key~":"value#"},"n.a":[1,2],"n.b":["#","b"]}`))
	check("j JSON, typed JSON(a UInt8, b String), path String MATERIALIZED toString(j.k1)", "tuple()",
		objects(`{"j":{"k~":#,"deep":{"s":"v#"}},"typed":{"a":1,"b":"#","c":[1,2]}}`, `{"j":{"other":[1,2]}}`))
	check("t Time, b BFloat16, e Array(BFloat16), n UInt8, s String MATERIALIZED repeat('x', n), m Map(UUID, Enum8('a' = 1))", "tuple()",
		objects(`{"t":"10:00:00","b":1.5,"e":[1.5,#],"n":~,"m":{"61f0c404-5cb3-11e7-907b-a6006ad3dba0":"a"}}`))
	check("v Variant(String, UInt64, Array(UInt8)), d Dynamic, s SimpleAggregateFunction(max, String)", "tuple()",
		objects(`{"v":"s#","d":"s#","s":"#"}`, `{"v":#,"d":#}`, `{}`))
	check("s String, e String EPHEMERAL, d String DEFAULT repeat(e, 3), n Nested(a UInt8, b String), omitted Array(String)", "tuple()",
		frozen.Compact("", []string{"e", "n.a", "s"}, patterned(300, `["e#",[1,2,~],"s"]`)...))
	check("n UInt64, s LowCardinality(String), m String MATERIALIZED repeat(s, 9), o Map(String, String)", "(lower(s), n % 3)", frozen.Numbers(300)[0])
}

func TestMeasureCountsBadRowsWithoutFailing(t *testing.T) {
	db := chtest.Shared(t)
	db.Exec(frozen.NumbersTable)
	for protocol, url := range db.URLs() {
		client := chclient.Open(t, url)
		schema, err := catalog.New(client).Describe(t.Context(), "numbers")
		if err != nil {
			t.Fatal(err)
		}
		size, err := Measure(t.Context(), client, schema, frozen.JSON("numbers", `{"n":"x","s":"abc","typo":1}`, `{"s":"cut`, ``))
		if want := 2*16 + len("abc") + len(`{"s":"cut`) - len("{}"); size != want || err != nil {
			t.Errorf("over %s: measured %d, want %d; %v", protocol, size, want, err)
		}
	}
}
