package lines

import (
	"encoding/hex"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/testkit/chtest"
)

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// A place is a column with a value somewhere in it. In each pattern, @ stands for the type or the value.
type place struct{ column, json, read string }

var places = []place{
	{"plain @", `"plain":@`, "plain"},
	{"maybe Nullable(@)", `"maybe": @ `, "assumeNotNull(maybe)"},
	{"few LowCardinality(Nullable(@))", `"few":@`, "assumeNotNull(few)"},
	{"list Array(Array(Nullable(@)))", `"list":[[],[null,@]]`, "assumeNotNull(list[2][2])"},
	{"byName Map(LowCardinality(String), Array(@))", `"byName":{"k":[@]}`, "byName['k'][1]"},
	{"asKey Map(@, UInt8)", `"asKey":{@:1}`, "mapKeys(asKey)[1]"},
	{"pair Tuple(UInt8, @)", `"pair":[1,@]`, "pair.2"},
	{"named Array(Tuple(a String, b @))", `"named":[{"b":@}]`, "named[1].b"},
	{"events Nested(at @, note String)", `"events":[{"note":"x"},{"at":@}]`, "events.at[2]"},
	{"links Nested(to @, note String)", `"links.to":[@]`, "links.to[1]"},
}

func placesFor(typ string) []place {
	return slices.DeleteFunc(slices.Clone(places), func(p place) bool {
		return strings.HasPrefix(p.column, "few") && (strings.HasPrefix(typ, "Decimal") || strings.HasPrefix(typ, "Enum") || strings.HasPrefix(typ, "DateTime64"))
	})
}

// shown is the expression whose text a sample has.
func shown(typ, read string) string {
	switch {
	case strings.HasPrefix(typ, "Float"):
		read = "reinterpretAsUInt64(toFloat64(" + read + ") + 0.0)"
	case strings.HasPrefix(typ, "DateTime"):
		read = "reinterpretAsInt64(" + read + ")"
	}
	return "hex(toString(" + read + "))"
}

func TestEveryValueIsStoredExactlyOrRefused(t *testing.T) {
	seed, _ := strconv.ParseUint(os.Getenv("SEED"), 10, 64)
	for number, typ := range sortedKeys(generators) {
		t.Run(typ, func(t *testing.T) {
			random, places := rand.New(rand.NewPCG(seed, uint64(number))), placesFor(typ)
			columns, reads := []string{"id UInt32", "other Dynamic"}, []string{}
			for i, p := range places {
				columns = append(columns, strings.ReplaceAll(p.column, "@", typ))
				reads = append(reads, fmt.Sprintf("SELECT id, %s FROM t WHERE id %% %d = %d", shown(typ, p.read), len(places), i))
			}
			table := create(t, strings.Join(columns, ", "), "ORDER BY id", nil)
			var samples []sample
			for other, want := range map[string]rows.Format{"": rows.Native, `"other":1,`: rows.JSONEachRow} {
				first := len(samples)
				var text strings.Builder
				for id := first; id < first+400; id++ {
					samples = append(samples, generators[typ](random))
					fmt.Fprintf(&text, `{%s"id":%d,%s}`+"\n", other, id, strings.ReplaceAll(places[id%len(places)].json, "@", samples[id].json))
				}
				got := read(t, table.layout, text.String())
				for i, s := range samples[first:] {
					if fault, refused := got.faults[i]; refused != s.refused {
						t.Fatalf("%s in %s: refused is %v; %s", s.json, places[(first+i)%len(places)].column, refused, fault.Message)
					}
				}
				if format, _ := table.send(got.ranges); format != want {
					t.Fatalf("sent as %s", format)
				}
			}
			stored := 0
			for line := range strings.Lines(table.Query(strings.Join(reads, " UNION ALL "))) {
				fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
				id := must(strconv.Atoi(fields[0]))
				if got := string(must(hex.DecodeString(fields[1]))); got != samples[id].stored {
					t.Errorf("row %d: %s in %s is stored as %q, want %q", id, samples[id].json, places[id%len(places)].column, got, samples[id].stored)
				}
				stored++
			}
			refused := slices.DeleteFunc(slices.Clone(samples), func(s sample) bool { return !s.refused })
			if stored+len(refused) != len(samples) || stored == 0 || len(refused) == 0 {
				t.Errorf("%d stored and %d refused of %d", stored, len(refused), len(samples))
			}
			checkTheServerWouldChange(t, table.DB, typ, refused[:min(len(refused), 10)])
		})
	}
}

// checkTheServerWouldChange wants the server's own parser to refuse each value too, or to give back another.
func checkTheServerWouldChange(t *testing.T, db *chtest.DB, typ string, refused []sample) {
	for _, s := range refused {
		back, err := db.Try(fmt.Sprintf("SELECT toString(x) FROM format(JSONEachRow, %s, %s) FORMAT TSVRaw", chtest.Quote("x "+typ), chtest.Quote(`{"x":`+s.json+`}`)))
		if err == nil && strings.TrimSpace(back) == strings.Trim(s.json, `"`) {
			t.Errorf("%s is refused, but the server keeps it", s.json)
		}
	}
}

func TestRowsAreStoredAsTheyAreMeant(t *testing.T) {
	for name, c := range map[string]struct {
		columns, lines, want string
		names                []string
		settings             map[string]string
		asText               bool
	}{
		"null and an omitted key take the default": {
			columns: "a UInt8 DEFAULT 7, b Nullable(String) DEFAULT 'x', c Enum8('p' = 3, 'q' = 4), d LowCardinality(String) DEFAULT 'info'",
			lines:   `{"id":1,"a":null,"b":null,"c":null}` + "\n" + `{"id":2}` + "\n" + `{"id":3,"a":1,"b":"y","c":"q","d":"warn"}`,
			want:    "(1,7,NULL,'p','info') (2,7,'x','p','info') (3,1,'y','q','warn')",
		},
		"a computed default of all rows": {columns: "a UInt32 DEFAULT id * 2", lines: `{"id":1}` + "\n" + `{"id":2,"a":null}`, want: "(1,2) (2,4)"},
		"a computed default of some":     {columns: "a UInt32 DEFAULT id * 2", lines: `{"id":1}` + "\n" + `{"id":2,"a":0}`, want: "(1,2) (2,0)", asText: true},
		"rows without any key":           {columns: "a UInt8 DEFAULT 7", lines: "{}", want: "(0,7)", asText: true},
		"an ephemeral column":            {columns: "e String EPHEMERAL, a UInt8 DEFAULT length(e)", lines: `{"id":1,"e":"four"}`, want: "(1,4)"},
		"an ephemeral one by position":   {columns: "e String EPHEMERAL, a UInt8 DEFAULT length(e)", lines: `["four", 1]`, names: []string{"e", "id"}, want: "(1,4)"},
		"a materialized one on request": {
			columns: "a UInt8 MATERIALIZED 9", lines: `{"id":1,"a":2}`, want: "(1,2)", settings: map[string]string{"insert_allow_materialized_columns": "1"},
		},
		"a Nested in each form": {
			columns: "n Nested(a UInt8, b String)",
			lines:   `{"id":1,"n":[{"a":1,"b":"x"},{"a":2}]}` + "\n" + `{"id":2,"n":{"a":[3],"b":["y"]}}` + "\n" + `{"id":3,"n.a":[4]}` + "\n" + `{"id":4,"n":null}`,
			want:    "(1,[1,2],['x','']) (2,[3],['y']) (3,[4],['']) (4,[],[])",
		},
		"a Nested by position": {columns: "n Nested(a UInt8, b String)", lines: `[1,[{"b":"x"}]]`, names: []string{"id", "n"}, want: "(1,[0],['x'])"},
		"keys in another case, with escapes and spaces": {
			columns: "userName String, `a\"b` UInt8", lines: "\ufeff { \"ID\" : 1 , \"username\":\"x\", \"a\\\"b\":2, } ,\r\n\r\n", want: "(1,'x',2)",
		},
		"bytes that are no text": {columns: "a String", lines: "{\"id\":1,\"a\":\"\xff\"}", want: "(1,'\xff')"},
		"a map as pairs":         {columns: "m Map(String, UInt8)", lines: `{"id":1,"m":[["a",1],{"key":"b","value":2}]}`, want: "(1,{'a':1,'b':2})"},
		"text stays text in JSON": {
			columns: "j JSON", lines: `{"id":1,"j":{"v":"1.5"}}` + "\n" + `{"id":2,"j":{"v":"2026-02-30"}}` + "\n" + `{"id":3,"j":{"v":"2026-01-01T10:00:00+02:00"}}`,
			want: `(1,'{"v":"1.5"}') (2,'{"v":"2026-02-30"}') (3,'{"v":"2026-01-01T10:00:00+02:00"}')`,
		},
		"any finite number in JSON": {
			columns: "j JSON", lines: `{"id":1,"j":{"a":100000000000000000000,"b":[-9300000000000000000],"c":18446744073709551615,"d":"\ud800",}}`,
			want: `(1,'{"a":100000000000000000000,"b":[-9300000000000000000],"c":18446744073709551615,"d":"` + "\ufffd" + `"}')`,
		},
		"booleans stay so in JSON": {
			columns: "j JSON", lines: `{"id":1,"j":{"a":["x",true],"b":[[1],[true]],"c":[true,2]}}`, want: `(1,'{"a":["x",true],"b":[[1],[true]],"c":[true,2]}')`,
		},
		"typed paths in JSON": {
			columns: "j JSON(max_dynamic_paths = 8, a.n UInt8, day Date, SKIP x)", lines: `{"id":1,"j":{"a":{"n":12.0},"day":"2026-03-01T10:00:00.000Z"}}`,
			want: `(1,'{"a":{"n":12},"day":"2026-03-01"}')`,
		},
		"a typed path's name in an array": {
			columns: "j JSON(a.day Date)", lines: `{"id":1,"j":{"a":[{"day":"2026-03-01T10:00:00Z"},{"day":"soon"}]}}`,
			want: `(1,'{"a":[{"day":"2026-03-01T10:00:00Z"},{"day":"soon"}],"a":{"day":"1970-01-01"}}')`,
		},
		"a zone that is a fixed offset": {
			columns: "at DateTime('Fixed/UTC-05:30:00')", lines: `{"id":1,"at":"2026-01-01 09:00:00"}`, want: "(1,'2026-01-01 09:00:00')",
		},
		"types that only the server reads": {
			columns: "p Point, v Tuple(UInt8, Variant(String, UInt64)), j JSON", lines: `{"id":1,"p":[1.5,2],"v":[1,"x"],"j":{"v":"2026-02-30"}}` + "\n" + `{"id":2}`,
			want: `(1,(1.5,2),(1,'x'),'{"v":"2026-02-30"}') (2,(0,0),(0,NULL),'{}')`, asText: true,
		},
		"the month first": {
			columns: "at DateTime", lines: `{"id":1,"at":"03/01/2026 09:00"}`, want: "(1,'2026-03-01 09:00:00')", settings: map[string]string{"date_time_input_format": "best_effort_us"},
		},
		"the day first": {
			columns: "at DateTime", lines: `{"id":1,"at":"03/01/2026 09:00"}`, want: "(1,'2026-01-03 09:00:00')", settings: map[string]string{"date_time_input_format": "best_effort"},
		},
		"the caller's zone": {
			columns: "at DateTime", lines: `{"id":1,"at":"2026-01-01 09:00:00"}`, want: "(1,'2026-01-01 00:00:00')", settings: map[string]string{"session_timezone": "Asia/Tokyo"},
		},
		"the caller's leniency": {
			columns: "a UInt8 DEFAULT 7, t Tuple(x UInt8)", lines: `{"id":1,"a":"","t":{"x":1,"y":2},"stray":{"k":[1]}}`, want: "(1,7,(1))",
			settings: map[string]string{"input_format_skip_unknown_fields": "true", "input_format_json_empty_as_default": "1", "input_format_json_ignore_unknown_keys_in_named_tuple": "1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			table := create(t, "id UInt32, "+c.columns, "ORDER BY id", c.settings)
			got := read(t, table.layout, c.lines, c.names...)
			if got.err != nil || len(got.faults) > 0 {
				t.Fatal(got.err, got.faults)
			}
			format, _ := table.send(got.ranges)
			stored := table.Query("SELECT toString(tuple(*)) FROM t ORDER BY id SETTINGS asterisk_include_materialized_columns = 1 FORMAT TSVRaw")
			if stored = strings.ReplaceAll(stored, "\n", " "); stored != c.want || (format != rows.Native) != c.asText {
				t.Errorf("sent as %s, and stored as %s", format, stored)
			}
		})
	}
}

func TestEachRowHasItsPartitionAndItsSize(t *testing.T) {
	for key, partitions := range map[string]int{
		"toDate(at)": 5, "toYYYYMM(at)": 2, "day": 5, "(level, toMonday(at))": 6, "toDate(seen)": 5, "toStartOfDay(at, 'UTC')": 5, "tuple()": 1,
	} {
		t.Run(key, func(t *testing.T) {
			table := create(t, `at DateTime64(3, 'Asia/Tokyo'), day Date DEFAULT toDate(at), seen DateTime DEFAULT now(), level LowCardinality(String) DEFAULT 'info',
				body String, tags Array(Nullable(String)), labels Map(LowCardinality(String), String), pair Tuple(UInt8, String), unused Array(UInt8),
				events Nested(n UInt16, note String), size UInt32 MATERIALIZED length(body), INDEX keys mapKeys(labels) TYPE bloom_filter`,
				"PARTITION BY "+key+" ORDER BY (lower(body), at)", nil)
			random := rand.New(rand.NewPCG(1, 2))
			var text strings.Builder
			for i := range 3000 {
				at := fmt.Sprintf("2026-%sT%02d:00:00Z", pick(random, "01-29", "01-30", "01-31", "02-01", "02-02"), random.IntN(15))
				fmt.Fprintf(&text, `{"at":%q,"seen":%[1]q,%s"body":%q,"tags":["a",null],"labels":{"k%d":"v"},"pair":[1,"x"],"events.n":[1,2]}`+"\n",
					at, pick(random, "", `"level":"warn",`, `"level":"error",`), strings.Repeat("x", random.IntN(300)), i%300)
				if i%100 == 0 {
					text.WriteString(`{"body":"taken back","tags":["b"],"labels":{"other":"v"},"pair":[300,"y"]}` + "\n")
				}
			}
			got := read(t, table.layout, text.String())
			byPartition := map[int64][]rows.Range{}
			for _, r := range got.ranges {
				byPartition[r.Partition()] = append(byPartition[r.Partition()], r)
			}
			if len(byPartition) != partitions || len(got.faults) != 30 || !table.layout.Exact() {
				t.Fatalf("%d partitions and %d faults; exact is %v", len(byPartition), len(got.faults), table.layout.Exact())
			}
			for _, ranges := range byPartition {
				sizer := table.layout.NewSizer()
				for _, r := range ranges {
					sizer.Add(r, 1<<30)
				}
				if _, report := table.send(ranges); report.Parts != 1 || report.Bytes != sizer.Bytes() {
					t.Errorf("%d bytes are foreseen, and the server reports %+v", sizer.Bytes(), report)
				}
			}
		})
	}
}
