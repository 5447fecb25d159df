package mapping_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/otlp"
	"outrigger/sidecar/internal/rows/builtin"
	"outrigger/sidecar/internal/rows/mapping"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

const year2200 = 7258118400e9

var skipping = mapping.Input{ReceivedAt: exampleInput.ReceivedAt, SkipBadItems: true}

func mapSkipping(t *testing.T, plan *mapping.Plan, wire []byte) mapping.Output {
	t.Helper()
	out, err := tryMap(t, plan, wire, skipping)
	check(t, err)
	return out
}

// logTables makes a table t0, t1 and so on of each column, which is written as "type <- source".
func logTables(t *testing.T, columns ...string) *mapping.Plan {
	var tables []mapping.Table
	for i, column := range columns {
		typ, source, _ := strings.Cut(column, " <- ")
		tables = append(tables, mapping.Table{
			Mapping: mapping.Mapping{Table: fmt.Sprint("t", i), Signal: protocol.Logs, Columns: []mapping.Pair{{Column: "c", Source: source}}},
			Schema:  &schema.Schema{TimeZone: "UTC", Columns: []schema.Column{{Name: "c", Type: typ}}},
		})
	}
	plan, err := mapping.Compile(protocol.Logs, tables)
	check(t, err)
	return plan
}

// itemsByTable prints the Item of every row.
func itemsByTable(out mapping.Output) string {
	tables := map[string][]int{}
	for _, s := range out.Segments {
		table := s.Layout().Table()
		for row := range s.Rows() {
			tables[table] = append(tables[table], s.Item(row))
		}
		slices.Sort(tables[table])
	}
	return fmt.Sprint(tables)
}

func wantRejection(t *testing.T, got protocol.Rejection, index int, path, words string) {
	t.Helper()
	if got.Index != index || got.Path != path || !strings.Contains(got.Message, words) {
		t.Errorf("got %+v, want item %d at %s with %q", got, index, path, words)
	}
}

func TestBadItemsAreLeftOutAndTheOthersAreUnchanged(t *testing.T) {
	first, second := span(attrs(9, "a", 1), msg(11, str(2, "event"))), span(str(5, "other"))
	plan := builtinPlan(t, "traces")
	out := mapSkipping(t, plan, items(
		span(fixed(7, year2200)), first, span(str(4, "7 bytes")), span(msg(13), msg(13, str(2, "abc"))), span(msg(11, fixed(1, 1<<63))), second))
	equal(t, itemsByTable(out), "map[otel_traces:[1 5]]")
	equal(t, fmt.Sprintf("%s", rowsOf(t, out)), rowsText(t, "traces", items(first, second)))
	equal(t, out.RejectedItems, 4)
	const spans = "resourceSpans[0].scopeSpans[0].spans"
	wantRejection(t, out.Rejected[0], 0, spans+"[0]", "the time is outside")
	wantRejection(t, out.Rejected[1], 2, spans+"[2]", "parentSpanId: an id of 7 bytes, not 8")
	wantRejection(t, out.Rejected[2], 3, spans+"[3]", "links[1].spanId: an id of 3 bytes, not 8")
	wantRejection(t, out.Rejected[3], 4, spans+"[4]", "events[0]: span.events.time")

	_, err := tryMap(t, plan, items(span(str(4, "7 bytes"))), exampleInput)
	wantError(t, err, protocol.BadPayload, "7 bytes")
}

func TestAnItemThatOneTableRefusesIsInNone(t *testing.T) {
	plan := logTables(t, "String <- log.body", "Map(String, Int8) <- log.attributes.m")
	record := func(body string, value any) []byte { return logRecord(body, attrs(6, "m", pairs{"n", value})) }
	out := mapSkipping(t, plan, items(record("a", 1), record("b", "secret"), record("c", 3)))
	equal(t, fmt.Sprintf("%s", rowsOf(t, out)), `map[t0:[{"c":"a"} {"c":"c"}] t1:[{"c":{"n":1}} {"c":{"n":3}}]]`)
	equal(t, out.Rejected[0].Message, "log.attributes.m does not fit column c (Map(String, Int8)) of table t1: it is not a whole number")
}

func TestABadResourceOrScopeTakesAllOfItsItems(t *testing.T) {
	plan := logTables(t, "Int8 <- resource.attributes.n", "Int8 <- scope.attributes.n")
	scope := func(n any) []byte { return msg(2, msg(1, attrs(3, "n", n)), msg(2), msg(2)) }
	resource := func(n any, scopes ...[]byte) []byte { return msg(1, msg(1, attrs(1, "n", n)), join(scopes...)) }
	out := mapSkipping(t, plan, join(resource("x", scope(1)), resource(1, scope(300), scope(1), scope(300)), resource("x", scope(2)), resource(1, scope(2))))
	equal(t, itemsByTable(out), "map[t0:[4 5 10 11] t1:[4 5 10 11]]")
	equal(t, out.RejectedItems, 8)
	wantRejection(t, out.Rejected[1], 1, "resourceLogs[0].scopeLogs[0].logRecords[1]", "resource.attributes.n")
	wantRejection(t, out.Rejected[4], 6, "resourceLogs[1].scopeLogs[2].logRecords[0]", "scope.attributes.n")
}

func TestPointsAreNumberedByTableAndListedByPayload(t *testing.T) {
	good, bad := fixed(3, now), fixed(3, year2200)
	out := mapSkipping(t, builtinPlan(t, "metrics"), items(gauge("g", good, good), str(1, "empty"), msg(7, msg(1, bad), msg(1, good))))
	equal(t, itemsByTable(out), "map[otel_metrics_gauge:[0 1] otel_metrics_sum:[1]]")
	equal(t, out.Skipped[mapping.SkippedEmpty], 1)
	wantRejection(t, out.Rejected[0], 2, "resourceMetrics[0].scopeMetrics[0].metrics[2].sum.dataPoints[0]", "point.time")
}

func TestABadProfileIDTakesItsOwnSamples(t *testing.T) {
	badID := str(7, "short")
	out := mapSkipping(t, builtinPlan(t, "profiles"), items(join(badID, msg(2), msg(2)), msg(2), badID, msg(2)))
	equal(t, itemsByTable(out), "map[otel_profiles:[2 3]]")
	wantRejection(t, out.Rejected[1], 1, "resourceProfiles[0].scopeProfiles[0].profiles[0].samples[1]", "profileId: an id of 5 bytes")
}

func TestExpiredRowsAreCountedOnceBesideBadItems(t *testing.T) {
	m := builtins("logs", builtin.Options{TTL: time.Hour})[0]
	plan, err := mapping.Compile(protocol.Logs, []mapping.Table{{Mapping: m, Schema: m.Schema()}})
	check(t, err)
	for _, records := range [][][]byte{{fixed(1, year2200), fixed(1, 5), nil}, {fixed(1, 5), nil, fixed(1, year2200)}} {
		out := mapSkipping(t, plan, items(records...))
		equal(t, rowCount(out), 2)
		equal(t, out.Skipped[mapping.SkippedExpired], 1)
	}
}

func TestABadIDInJSONIsLikeOneInProtobuf(t *testing.T) {
	const cause = "traceId: expected an id of 16 bytes, as 32 hex digits or in base64"
	plan := builtinPlan(t, "traces")
	for _, id := range []string{
		`"xyz"`, `"11121314151617"`, `"0102030405060708090a0b"`, `"=="`, `"0102030405060708090a0b0c0d0e0f1g"`, `"0102030405060708090a0b0c0d0e0f1011"`, `[1]`,
	} {
		account := memory.Unlimited()
		t.Cleanup(account.Close)
		body := `{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":` + id + `},{"name":"good"}]}]}]}`
		wire, err := otlp.Payload{Signal: protocol.Traces, Body: []byte(body), LabelledJSON: true}.Wire(account, 1<<20)
		check(t, err)
		wantError(t, mapError(t, "traces", wire), protocol.BadPayload, "resourceSpans[0].scopeSpans[0].spans[0]."+cause)
		out := mapSkipping(t, plan, wire)
		equal(t, itemsByTable(out), "map[otel_traces:[1]]")
		equal(t, out.Rejected[0].Message, cause)
	}
}

func TestWhatIsNoItemsFaultStillFailsThePayload(t *testing.T) {
	plan, badID, truncated := builtinPlan(t, "traces"), str(4, "7 bytes"), []byte{0x12, 5}
	for _, wire := range [][]byte{
		items(span(badID), truncated), items(span(badID, truncated)), items(span(fixed(7, year2200), msg(13, truncated))),
	} {
		_, err := tryMap(t, plan, wire, skipping)
		wantError(t, err, protocol.BadPayload, "truncated")
	}
	_, err := tryMap(t, plan, items(gauge("a.metric", double(1))), skipping)
	wantError(t, err, protocol.BadPayload, "looks like metrics")
	_, err = tryMap(t, logTables(t, "Int8 <- constants.n"), items(logRecord("a")), skipping)
	wantError(t, err, protocol.Rejected, `no constant "n"`)
	_, err = tryMap(t, plan, items(span(badID), span(badID), span()), mapping.Input{SkipBadItems: true, MaxRows: 2})
	wantError(t, err, protocol.TooLarge, "max-rows")
}

func TestTheListOfBadItemsIsBounded(t *testing.T) {
	plan := logTables(t, "Enum8('"+strings.Repeat("é", 200)+"' = 1) <- log.body")
	out := mapSkipping(t, plan, items(slices.Repeat([][]byte{logRecord("other")}, 5000)...))
	equal(t, len(out.Segments), 0)
	equal(t, out.RejectedItems, 5000)
	equal(t, len(out.Rejected), 1000)
	message := out.Rejected[999].Message
	if len(message) > 220 || !utf8.ValidString(message) || !strings.HasPrefix(message, "log.body") || !strings.HasSuffix(message, "no member of the type") {
		t.Errorf("the message has %d bytes: %s", len(message), message)
	}
}

func TestBadItemsCannotReadALargeResourceWithoutEnd(t *testing.T) {
	wire := msg(1, msg(1, attrs(1, "k", strings.Repeat("x", 1<<20))), msg(2, bytes.Repeat(msg(2), 100_000)))
	in := mapping.Input{SkipBadItems: true, MaxOutputBytes: 64 << 20}
	out, err := tryMap(t, logTables(t, "FixedString(4) <- resource.attributes.k"), wire, in)
	check(t, err)
	equal(t, out.RejectedItems, 100_000)
	_, err = tryMap(t, logTables(t, "FixedString(4) <- first(log.body, resource.attributes.k)"), wire, in)
	wantError(t, err, protocol.TooLarge, "max-output-bytes")
}

func TestTheFirstWalksSegmentsAreGivenBack(t *testing.T) {
	good := otlpgen.Protobuf(otlpgen.Realistic("traces", 8000, otlpgen.Typical, 1))
	held := func(wire []byte) int {
		account := memory.Unlimited()
		defer account.Close()
		_, err := builtinPlan(t, "traces").Map(wire, account, skipping)
		check(t, err)
		return account.Trim()
	}
	equal(t, held(join(good, items(span(fixed(7, year2200))))), held(good))
}

func TestSkippingGetsPastEveryBadValueOfWildPayloads(t *testing.T) {
	rejected := 0
	for _, signal := range otlpgen.Signals {
		plan := builtinPlan(t, signal)
		for seed := range uint64(100) {
			wire := otlpgen.Protobuf(otlpgen.Wild(signal, seed))
			_, strictErr := tryMap(t, plan, wire, exampleInput)
			out, err := tryMap(t, plan, wire, skipping)
			if err != nil && (strictErr == nil || protocol.AsError(err, "").Code == protocol.Rejected) || strictErr == nil && out.RejectedItems > 0 {
				t.Errorf("%s %d: %v and %d bad items, and without skipping %v", signal, seed, err, out.RejectedItems, strictErr)
			}
			rejected += out.RejectedItems
		}
	}
	equal(t, rejected > 0, true)
}

func BenchmarkAllItemsBad(b *testing.B) {
	plan := builtinPlan(b, "logs")
	for _, count := range []int{10_000, 100_000} {
		wire := items(slices.Repeat([][]byte{fixed(1, year2200)}, count)...)
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				account := memory.Unlimited()
				_, err := plan.Map(wire, account, skipping)
				check(b, err)
				account.Close()
			}
		})
	}
}
