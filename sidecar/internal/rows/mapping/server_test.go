package mapping_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	profilespb "go.opentelemetry.io/proto/otlp/profiles/v1development"
	"google.golang.org/protobuf/proto"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse/catalog"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/rows/builtin"
	"outrigger/sidecar/internal/rows/mapping"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

// samples are generated payloads of every kind, and the corpus.
func samples(signal string) (payloads [][]byte) {
	requests := []proto.Message{otlpgen.Realistic(signal, 700, otlpgen.UniqueIDs, 1), otlpgen.Realistic(signal, 100, otlpgen.StackTraces, 2)}
	for seed := range uint64(6) {
		requests = append(requests, otlpgen.Arbitrary(signal, seed))
	}
	for _, request := range requests {
		otlpgen.Walk(request, func(message proto.Message) {
			if line, ok := message.(*profilespb.Line); ok {
				line.Line = int64(int32(line.Line)) // as wide as its column
			}
		})
		payloads = append(payloads, otlpgen.Protobuf(request))
	}
	for _, file := range otlpgen.Corpus() {
		if file.Signal == signal && strings.HasSuffix(file.Name, "01.pb") {
			payloads = append(payloads, file.Body)
		}
	}
	return payloads
}

func mapAll(t *testing.T, plan *mapping.Plan, payloads [][]byte) (segments []rows.Segment) {
	for _, wire := range payloads {
		segments = append(segments, mustMap(t, plan, wire).Segments...)
	}
	return segments
}

// checkParts inserts segments, and compares each batch with the one part that it must have become.
// A guess may be up to slack times the truth.
func checkParts(t *testing.T, db *chtest.DB, segments []rows.Segment, limit int, slack float64) {
	t.Helper()
	byTable := map[string][]*batch{}
	for _, b := range insert(t, db, segments, limit) {
		byTable[b.layout.Table()] = append(byTable[b.layout.Table()], b)
	}
	for name, batches := range byTable {
		parts := db.Parts(name)
		if len(parts) != len(batches) {
			t.Fatalf("%s: %d batches became %d parts", name, len(batches), len(parts))
		}
		for i, b := range batches {
			equal(t, b.layout.Exact(), slack == 1)
			if got, want := b.sizer.Bytes(), parts[i].BlockBytes; got < want || float64(got) > slack*float64(want) || got > limit {
				t.Errorf("%s: %d rows were sized at %d bytes, and the server counts %d", name, b.rows, got, want)
			}
		}
	}
}

// checkRows inserts the rows of each payload as JSON into copies of the tables, and compares.
func checkRows(t *testing.T, db *chtest.DB, plan *mapping.Plan, payloads [][]byte, columns string) {
	t.Helper()
	lines := map[string]string{}
	for _, wire := range payloads {
		for name, tableRows := range rowsOf(t, mustMap(t, plan, wire)) {
			lines[name] += strings.Trim(fmt.Sprintf("%s\n", tableRows), "[]\n") + "\n"
		}
	}
	for name, text := range lines {
		db.Exec("DROP TABLE IF EXISTS copy",
			"CREATE TABLE copy AS "+name+" ENGINE = Memory SETTINGS allow_suspicious_low_cardinality_types = 1",
			"INSERT INTO copy SETTINGS input_format_skip_unknown_fields = 0, async_insert = 0 FORMAT JSONEachRow "+text)
		dump := func(name string) []string {
			return slices.Sorted(strings.Lines(db.Query("SELECT "+columns+" FROM "+name) + "\n"))
		}
		got, want := dump("copy"), dump(name)
		equal(t, len(got), len(want))
		for i := range min(len(got), len(want)) {
			if got[i] != want[i] {
				t.Fatalf("%s: rows gave\n%.3000s\nand insert gave\n%.3000s", name, got[i], want[i])
			}
		}
	}
}

func TestBuiltinTablesAreSizedExactlyAndReadBack(t *testing.T) {
	for _, signal := range otlpgen.Signals {
		t.Run(signal, func(t *testing.T) {
			db := chtest.Shared(t)
			plan, payloads := livePlan(t, db, builtins(signal, builtin.Options{})...), samples(signal)
			checkParts(t, db, mapAll(t, plan, payloads), 1<<20, 1)
			checkRows(t, db, plan, payloads, "*")
		})
	}
}

func TestJSONColumnsAreSizedFromAbove(t *testing.T) {
	for _, signal := range otlpgen.Signals[:2] {
		t.Run(signal, func(t *testing.T) {
			db := chtest.Shared(t)
			plan, payloads := livePlan(t, db, builtins(signal, builtin.Options{JSON: true})...), samples(signal)
			payloads = slices.Delete(payloads, 2, 8) // arbitrary ones hold integers that JavaScript cannot
			checkParts(t, db, mapAll(t, plan, payloads), 2<<20, 1.15)
			checkRows(t, db, plan, payloads, "*")
		})
	}
}

func TestJSONColumnsTakeWhatClickHouseWouldRefuse(t *testing.T) {
	db := chtest.Shared(t)
	plan := livePlan(t, db, builtins("logs", builtin.Options{JSON: true})...)
	twice := pairs{"a.b", 1, "a", pairs{"b", 2}}
	insert(t, db, mustMap(t, plan, items(logRecord("", attrs(6, append(twice, "big", 1e20, "list", []any{twice})...)))).Segments, 1<<20)
	equal(t, db.Query("SELECT LogAttributes, LogAttributesKeys FROM otel_logs"),
		`{"a":{"b":1},"big":100000000000000000000,"list":[{"a":{"b":1}}]}`+"\t['a.b','big','list']")
}

func TestClickHouseTakesWhateverIsMapped(t *testing.T) {
	for _, signal := range otlpgen.Signals {
		for _, json := range []bool{false, true} {
			db := chtest.Shared(t)
			plan := livePlan(t, db, builtins(signal, builtin.Options{JSON: json})...)
			var segments []rows.Segment
			for seed := range uint64(40) {
				for _, request := range []proto.Message{otlpgen.Wild(signal, seed), otlpgen.Arbitrary(signal, seed)} {
					out, _ := tryMap(t, plan, otlpgen.Protobuf(request), exampleInput) // many wild ones are refused
					segments = append(segments, out.Segments...)
				}
			}
			sent, stored := 0, 0
			for _, b := range insert(t, db, segments, 10<<20) {
				sent += b.rows
			}
			for _, m := range builtins(signal, builtin.Options{}) {
				stored += db.Count(m.Table)
			}
			if equal(t, stored, sent); sent < 50 {
				t.Errorf("only %d rows of %s were mapped", sent, signal)
			}
		}
	}
}

func TestTheBuiltinSchemaIsWhatTheServerCreates(t *testing.T) {
	db := chtest.Shared(t)
	names := map[string]string{"traces": "my `spans`", "logs": db.Name + ".lines"}
	for _, options := range []builtin.Options{{Names: names, TTL: 90 * time.Minute}, {JSON: true, TTL: 72 * time.Hour}} {
		for _, m := range builtin.Mappings(options) {
			if options.JSON && m.Signal != protocol.Traces && m.Signal != protocol.Logs {
				continue
			}
			db.Exec(m.DDL("")...)
			live, err := catalog.New(connect(t, db)).Describe(t.Context(), m.Table)
			check(t, err)
			want := m.Schema()
			equal(t, fmt.Sprint(live.Columns, live.PartitionKey, live.TTL, live.DedupWindow, live.HasViews, len(live.Computed)),
				fmt.Sprint(want.Columns, want.PartitionKey, want.TTL, want.DedupWindow, want.HasViews, len(want.Computed)))
		}
	}
	older := chtest.Shared(t)
	for _, m := range builtin.Mappings(builtin.Options{}) {
		older.Exec(m.DDL("23.8.1.1")...)
	}
	equal(t, older.Int("SELECT count() FROM system.data_skipping_indices WHERE database = currentDatabase() AND type = 'text'"), 0)
}

func TestOlderAndAlteredTables(t *testing.T) {
	db := chtest.Shared(t)
	db.Exec(`CREATE TABLE otel_logs (Timestamp DateTime64(9), TimestampTime DateTime DEFAULT toDateTime(Timestamp),
		TraceId String, SpanId String, TraceFlags UInt32, SeverityText LowCardinality(String), SeverityNumber Int32,
		ServiceName LowCardinality(String), Body String, ResourceAttributes Map(LowCardinality(String), String),
		LogAttributes Map(String, String), Team LowCardinality(String) DEFAULT 'core', Note String, Tags Array(String),
		Route String MATERIALIZED LogAttributes['http.route'], Size UInt64 MATERIALIZED length(Body), Loud String ALIAS upper(Body),
		Maybe Nullable(Float64), Unused LowCardinality(String), INDEX k mapKeys(LogAttributes) TYPE bloom_filter)
		ENGINE = MergeTree PARTITION BY toDate(TimestampTime) ORDER BY (ServiceName, TimestampTime)`)
	logs := builtins("logs", builtin.Options{})
	checkParts(t, db, mapAll(t, livePlan(t, db, logs...), samples("logs")), 1<<20, 1)
	equal(t, db.Query("SELECT DISTINCT Team FROM otel_logs"), "core")

	db.Exec("ALTER TABLE otel_logs ADD COLUMN ScopeName String")
	_, err := compileLive(t, db, logs...)
	wantError(t, err, protocol.Misconfigured, "otel_logs", "ResourceSchemaUrl is missing")
	db.Exec("ALTER TABLE otel_logs DROP COLUMN ScopeName, DROP COLUMN SpanId")
	_, err = compileLive(t, db, logs...)
	wantError(t, err, protocol.Misconfigured, "otel_logs", "SpanId is missing")

	sum := builtins("metrics", builtin.Options{})[1]
	db.Exec(strings.NewReplacer("DateTime", "DateTime64(9)", "AggregationTemporality", "AggTemp",
		"`Flags`", "`Exemplars.Note` Array(String), `Flags`").Replace(sum.DDL("")[0]))
	out := mustMap(t, livePlan(t, db, sum), items(gauge("g", nil), join(str(1, "s"), msg(7, msg(1, fixed(3, now), msg(5), msg(5)), varint(2, 2)))))
	checkParts(t, db, out.Segments, 1<<20, 1)
	equal(t, db.Query("SELECT toUnixTimestamp64Nano(TimeUnix), AggTemp FROM otel_metrics_sum"), fmt.Sprint(now, "\t2"))
	equal(t, out.Skipped[mapping.SkippedUnmapped], 1)
}

func TestATimeThatATTLWouldWrapIsRefused(t *testing.T) {
	db := chtest.Shared(t)
	plan := livePlan(t, db, builtins("logs", builtin.Options{TTL: 365 * 24 * time.Hour})...)
	_, err := tryMap(t, plan, items(fixed(1, (1<<32-1000)*1e9)), exampleInput)
	wantError(t, err, protocol.Rejected, "Timestamp", "2095-12-31")
}

func TestEachPartitionHasItsOwnSegments(t *testing.T) {
	server := chtest.Start(t, chtest.Options{TimeZone: "Asia/Kathmandu"})
	var records [][]byte
	for i := range uint64(60) {
		// Ten minutes either side of midnight on the server, in no order.
		midnight := time.Date(2023, 12, 30+int(i%3), 18, 15, 0, 0, time.UTC).Add(time.Duration(i%2*20-10) * time.Minute)
		records = append(records, join(fixed(1, uint64(midnight.UnixNano())), attrs(6, "team", int(i%5%2))))
	}
	for key, partitions := range map[string]int{
		"toDate(ts)": 4, "toYYYYMMDD(ts, 'UTC')": 3, "toDate(tokyo)": 3, "toYYYYMM(ts)": 2, "day": 4, "toMonday(toDateTime(ts))": 2,
		"derived": 4, "(team, toYear(day))": 4, "(project, toStartOfHour(ts))": 6, "tuple()": 1,
	} {
		t.Run(key, func(t *testing.T) {
			db := server.NewDatabase(t)
			m := ownTable(db, "logs", "MergeTree ORDER BY () PARTITION BY "+key, "ts DateTime64(3) <- log.time",
				"tokyo DateTime('Asia/Tokyo') <- log.time", "day Date <- log.time", "derived Date DEFAULT toDate(ts)",
				`team UInt8 <- log.attributes["team"]`, "project UUID <- constants.projectId")
			out := mustMap(t, livePlan(t, db, m), items(records...))
			equal(t, len(out.Segments), partitions)
			checkParts(t, db, out.Segments, 1<<20, 1)
		})
	}
}

func TestItemsKeepTheirPlacesOverManyPartitions(t *testing.T) {
	var records [][]byte
	for i := range 1500 {
		records = append(records, join(fixed(1, now+uint64(i%300)*86400e9), msg(5, anyValue(i))))
	}
	out := mustMap(t, builtinPlan(t, "logs"), items(records...))
	equal(t, len(cut(out.Segments, 1<<20)), 300)
	for i, row := range rowsOf(t, out)["otel_logs"] {
		equal(t, strings.Contains(string(row), fmt.Sprintf(`"Body":"%d"`, i)), true)
	}
}

func TestLargeDictionariesAndUnknownExpressions(t *testing.T) {
	var records [][]byte
	for i := range 66000 {
		records = append(records, msg(5, anyValue(i)))
	}
	for _, distinct := range []int{254, 255, 256, 65534, 65535, 66000} {
		db := chtest.Shared(t)
		m := ownTable(db, "logs", "MergeTree ORDER BY ()", "body LowCardinality(String) <- log.body")
		checkParts(t, db, mustMap(t, livePlan(t, db, m), items(records[:distinct]...)).Segments, 10<<20, 1)
		equal(t, db.Int("SELECT sum(toUInt64(body)) FROM t"), distinct*(distinct-1)/2)
	}
	db := chtest.Shared(t)
	m := ownTable(db, "logs", "MergeTree ORDER BY ()", "a LowCardinality(Nullable(String)) <- log.attributes.a",
		"b LowCardinality(FixedString(8)) <- log.body", "c Map(String, Nullable(String)) <- log.attributes")
	checkParts(t, db, mustMap(t, livePlan(t, db, m), items(append(records[:300:300], attrs(6, "a", "x"), attrs(6, "a", ""))...)).Segments, 1<<20, 1)

	db = chtest.Shared(t)
	m = ownTable(db, "logs", "MergeTree ORDER BY ()", "body String <- log.body", "head String MATERIALIZED substring(body, 1, 2)")
	checkParts(t, db, mustMap(t, livePlan(t, db, m), items(records[:1000]...)).Segments, 1<<20, 2)
}

func TestTheMultiTenantExample(t *testing.T) {
	db := chtest.Shared(t)
	plan := examplePlan(t, db)
	wire := items(span(varint(6, 2), attrs(9, "http.request.header.cookie", "secret", "n", 1), msg(11, fixed(1, now), str(2, "retry"), attrs(3, "try", 2))))
	insert(t, db, mustMap(t, plan, wire).Segments, 1<<20)
	equal(t, db.Query("SELECT * EXCEPT (id, createdAt, startTime), toUnixTimestamp(UUIDv7ToDateTime(id)) FROM spans"), strings.Join([]string{
		"61f0c404-5cb3-11e7-907b-a6006ad3dba0", "shop", "1700000000123456789", "1700000000123457789", "1000",
		"0102030405060708090a0b0c0d0e0f10", "11121314151617fe", `\N`, "GET /", "Server", "0", `\N`,
		"{'resource.service.name':'shop'}", "{'n':'1'}", "['n']",
		`[{"time":"2023-11-14T22:13:20.123456789Z","name":"retry","attributes":{"try":2}}]`, "[]",
		"2090-01-31", "1700000000",
	}, "\t"))
	_, err := tryMap(t, plan, wire, mapping.Input{ReceivedAt: time.Now()})
	wantError(t, err, protocol.Rejected, `no constant "projectId"`)

	db = chtest.Shared(t)
	plan = examplePlan(t, db)
	checkParts(t, db, mapAll(t, plan, samples("traces")), 1<<20, 1)
	checkRows(t, db, plan, samples("traces"), "* EXCEPT id")
	equal(t, db.Int("SELECT uniqExact(id) FROM spans"), db.Count("spans"))
}
