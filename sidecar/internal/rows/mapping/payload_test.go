package mapping_test

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/rows/mapping"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

func rowsText(t *testing.T, signal string, wire []byte) string {
	t.Helper()
	return fmt.Sprintf("%s", rowsOf(t, mustMap(t, builtinPlan(t, signal), wire)))
}

func mapError(t *testing.T, signal string, wire []byte) error {
	_, err := tryMap(t, builtinPlan(t, signal), wire, exampleInput)
	return err
}

func TestInvalidUTF8IsReplaced(t *testing.T) {
	padding := attrs(6, "padding", strings.Repeat(" ", 300))
	for _, before := range []string{"a", strings.Repeat("a", 31), strings.Repeat("a", 70), strings.Repeat("a", 200)} {
		wire := items(logRecord("one"), logRecord(before+"\xffb", padding), logRecord("três"))
		equal(t, cells(t, "logs", wire, "otel_logs", "Body"), `["one" "`+before+"\uFFFD"+`b" "três"]`)
	}
	wire := items(logRecord(pairs{"k\xff", []any{"\xc3"}}, str(3, "W\x80"), attrs(6, "a\xfe", "x", "a\xff", "y\xff")))
	equal(t, cells(t, "logs", wire, "otel_logs", "Body"), `["{\"k�\":[\"�\"]}"]`)
	equal(t, cells(t, "logs", wire, "otel_logs", "SeverityText"), `["W�"]`)
	equal(t, cells(t, "logs", wire, "otel_logs", "LogAttributes"), `[{"a�":"y�"}]`)
}

func TestOtherSpellingsGiveTheSameRows(t *testing.T) {
	resource, scope := msg(1, attrs(1, "service.name", "shop")), msg(1, str(1, "lib"))
	status := msg(15, str(2, "late"), varint(3, 2))
	item := span(attrs(9, "a", "1", "b", 2), status)
	decodedHex, _ := base64.StdEncoding.DecodeString(hex.EncodeToString(traceID))
	want := rowsText(t, "traces", items(item))
	for name, wire := range map[string][]byte{
		"instrumentation library":    msg(1, resource, msg(1000, scope, msg(2, item))),
		"library beside scopes":      msg(1, resource, msg(1000, scope, msg(2, span(), str(5, "old"))), msg(2, scope, msg(2, item))),
		"heads after their items":    msg(1, msg(2, msg(2, item), scope), resource),
		"resource that occurs twice": msg(1, msg(1), msg(2, scope, msg(2, item)), resource),
		"unknown fields":             join(items(join(item, msg(99, str(1, "x")), varint(98, 1), fixed(97, 1))), varint(50, 1)),
		"unknown group":              items(join(item, []byte{0x9b, 0x06, 0x08, 0x01, 0x9c, 0x06})),
		"status that occurs twice":   items(span(msg(15, varint(3, 2)), attrs(9, "a", "1", "b", 2), msg(15, str(2, "late")))),
		"unsorted, repeated keys":    items(span(attrs(9, "b", 1, "a", "1", "b", 2), status)),
		"value before key":           items(span(msg(9, msg(2, anyValue("1")), str(1, "a")), attrs(9, "b", 2), status)),
		"field given twice":          items(join(str(5, "other"), item)),
		"ids as hex digits":          items(join(item, str(1, hex.EncodeToString(traceID)), str(2, strings.ToUpper(hex.EncodeToString(spanID))))),
		"hex id decoded as base64":   items(join(item, msg(1, decodedHex))),
		"parent of zeros":            items(join(item, msg(4, make([]byte, 8)))),
		"long parent of zeros":       items(join(item, msg(4, make([]byte, 16)))),
	} {
		t.Run(name, func(t *testing.T) { equal(t, rowsText(t, "traces", wire), want) })
	}
	equal(t, cells(t, "traces", items(span(msg(1, spanID))), "otel_traces", "TraceId"), `["000000000000000011121314151617fe"]`)
}

func TestNumbersMayBeUnpackedAndMetricsInPieces(t *testing.T) {
	packed := msg(6, fixed(1, 1)[1:], fixed(1, 2)[1:])
	wire := items(join(str(1, "h"), msg(9, msg(1, packed, fixed(6, 3))), str(3, "ms"), msg(9, varint(2, 2), msg(1, fixed(6, 4)))))
	equal(t, cells(t, "metrics", wire, "otel_metrics_histogram", "BucketCounts"), `[["1","2","3"] ["4"]]`)
	equal(t, cells(t, "metrics", wire, "otel_metrics_histogram", "AggregationTemporality"), `[2 2]`)
	displaced := items(join(gauge("g", double(1)), msg(7, msg(1, double(2), fixed(6, 7)))))
	equal(t, cells(t, "metrics", displaced, "otel_metrics_gauge", "Value"), `[]`)
	equal(t, cells(t, "metrics", displaced, "otel_metrics_sum", "Value"), `[7]`)
}

func TestEmptyPayloadsHaveNoRows(t *testing.T) {
	for _, signal := range otlpgen.Signals {
		for _, wire := range [][]byte{nil, msg(1), items()} {
			equal(t, len(mustMap(t, builtinPlan(t, signal), wire).Segments), 0)
			equal(t, rowsText(t, signal, wire), "map[]")
		}
	}
}

func TestDataNeverPassesAsNoRows(t *testing.T) {
	for _, wire := range [][]byte{msg(7, span()), msg(1, msg(9, msg(2, span()))), msg(1, msg(2, msg(7, span()))), []byte("hi")} {
		wantError(t, mapError(t, "traces", wire), protocol.BadPayload, "no items", "unknown field")
	}
	wantError(t, mapError(t, "metrics", items(join(str(1, "old"), msg(4, msg(1))))), protocol.BadPayload, "metrics[0].intGauge", "0.9")
	wantError(t, mapError(t, "metrics", items(gauge("old", msg(1, str(1, "k"), str(2, "v"))))), protocol.BadPayload, "labels")
}

func TestTheWrongSignalIsRefused(t *testing.T) {
	for _, sent := range otlpgen.Signals {
		payloads := [][]byte{otlpgen.Protobuf(otlpgen.Realistic(sent, 1, otlpgen.Typical, 1))}
		for seed := range uint64(20) {
			payloads = append(payloads, otlpgen.Protobuf(otlpgen.Arbitrary(sent, seed)))
		}
		for _, file := range otlpgen.Corpus() {
			if file.Signal == sent && file.Format == "protobuf" {
				payloads = append(payloads, file.Body)
			}
		}
		for _, called := range otlpgen.Signals {
			for _, wire := range payloads {
				if called != sent {
					wantError(t, mapError(t, called, wire), protocol.BadPayload, "looks like "+sent)
				}
			}
		}
	}
	for _, wire := range [][]byte{items(msg(5, anyValue("only a body"))), items(gauge("sixteen.letters.", double(1)))} {
		wantError(t, mapError(t, "traces", wire), protocol.BadPayload)
	}
}

func TestErrorsNameThePath(t *testing.T) {
	wantError(t, mapError(t, "traces", items(span(), span(msg(13), msg(13, str(2, "abc"))))), protocol.BadPayload,
		"resourceSpans[0].scopeSpans[0].spans[1].links[1].spanId: an id of 3 bytes, not 8")
	wantError(t, mapError(t, "metrics", items(gauge("g", nil, fixed(3, 1<<63)))), protocol.Rejected,
		"metrics[0].gauge.dataPoints[1]: first(point.time, received_at)", "TimeUnix", "otel_metrics_gauge", "1970-01-01 to 2106-02-07")
}

func TestEveryTruncationIsRefused(t *testing.T) {
	plan, wire := builtinPlan(t, "traces"), items(span(attrs(9, "a", pairs{"b", []any{1.5}}), msg(11, str(2, "event"))))
	for size := 1; size < len(wire); size++ {
		_, err := tryMap(t, plan, wire[:size], exampleInput)
		wantError(t, err, protocol.BadPayload, "truncated")
	}
	equal(t, rowCount(mustMap(t, plan, wire)), 1)
}

func TestNesting(t *testing.T) {
	nest := func(depth int) (value any) {
		for value = "x"; depth > 0; depth-- {
			value = pairs{"k", value}
		}
		return value
	}
	want := fmt.Sprintf("[%q]", strings.Repeat(`{"k":`, 32)+`"x"`+strings.Repeat("}", 32))
	equal(t, cells(t, "logs", items(logRecord(nest(32))), "otel_logs", "Body"), want)
	wantError(t, mapError(t, "logs", items(logRecord(nest(33)))), protocol.TooLarge, "depth", "100")
	// The traces table has no column for a scope's attributes.
	wantError(t, mapError(t, "traces", msg(1, msg(2, msg(1, attrs(3, "k", nest(33))), msg(2, span())))), protocol.TooLarge, "depth")
}

func TestAttributeText(t *testing.T) {
	for want, value := range map[string]any{
		``: nil, `true`: true, `-7`: -7, `1e-7`: 1e-7, `0.000001`: 1e-6, `1e+21`: 1e21, `NaN`: math.NaN(), `-Infinity`: math.Inf(-1),
		`AQI=`: []byte{1, 2}, `[]`: []any{}, `["NaN",null,1.5]`: []any{math.NaN(), nil, 1.5},
		`{"a":"<\"\n\u0001\u2028€>","b":{}}`: pairs{"b", pairs{}, "a", "<\"\n\x01\u2028€>"},
	} {
		equal(t, cells(t, "logs", items(logRecord(value)), "otel_logs", "Body"), fmt.Sprintf("[%q]", want))
	}
}

func TestTimes(t *testing.T) {
	observed := items(fixed(11, 1700000000000000000), join(fixed(1, uint64(time.Time{}.UnixNano())), fixed(11, 5)))
	equal(t, cells(t, "logs", observed, "otel_logs", "Timestamp"), `["1700000000.000000000" "0000000000.000000005"]`)
	milliseconds := items(gauge("g", fixed(3, 1700000000000), fixed(3, now)))
	equal(t, cells(t, "metrics", milliseconds, "otel_metrics_gauge", "TimeUnix"), `[1700 1700000000]`)
	equal(t, cells(t, "traces", items(span(), span(fixed(8, now-1)), span(fixed(8, 0))), "otel_traces", "Duration"), `["1000" "0" "0"]`)
	for _, far := range []uint64{1 << 32 * 1e9, 1 << 63, math.MaxUint64} {
		wantError(t, mapError(t, "traces", items(span(fixed(7, far)))), protocol.Rejected, "span.start_time", "2106")
	}
	wantError(t, mapError(t, "traces", items(span(msg(11, fixed(1, 1<<63))))), protocol.Rejected, "events[0]", "2262")
}

func TestAnItemWithoutATimeHasThatOfItsReceipt(t *testing.T) {
	const received = `"1700000000.123456789"`
	equal(t, cells(t, "logs", items(nil), "otel_logs", "Timestamp"), `[`+received+`]`)
	equal(t, cells(t, "traces", items(nil, fixed(8, 5)), "otel_traces", "Timestamp"), `[`+received+` "0000000000.000000005"]`)
	equal(t, cells(t, "metrics", items(gauge("g", double(1))), "otel_metrics_gauge", "TimeUnix"), `[1700000000]`)
	equal(t, cells(t, "metrics", items(gauge("g", double(1))), "otel_metrics_gauge", "StartTimeUnix"), `[0]`)
	equal(t, cells(t, "profiles", items(msg(2)), "otel_profiles", "Timestamp"), `[`+received+`]`)
}

func TestNothingCarriesOverFromTheLastResourceOrItem(t *testing.T) {
	bare := msg(2, msg(2, span()))
	wire := join(items(span(varint(6, 2), attrs(9, "a", 1))), msg(1, bare), msg(1, msg(1, attrs(1, "host", "h")), bare), items(span()))
	equal(t, cells(t, "traces", wire, "otel_traces", "ServiceName"), `["shop" "" "" "shop"]`)
	equal(t, cells(t, "traces", wire, "otel_traces", "ScopeName"), `["lib" "" "" "lib"]`)
	equal(t, cells(t, "traces", wire, "otel_traces", "SpanKind"), `["Server" "Unspecified" "Unspecified" "Unspecified"]`)
	equal(t, cells(t, "traces", wire, "otel_traces", "SpanAttributes"), `[{"a":"1"} {} {} {}]`)
	severities := items(varint(2, 9), varint(2, 300), varint(2, -1))
	equal(t, cells(t, "logs", severities, "otel_logs", "SeverityNumber"), `[9 0 0]`)
}

func TestKeySetsThatLookAlikeAreToldApart(t *testing.T) {
	wire := items(span(attrs(9, "a.1.xy", 1, "a.2.xy", 2)), span(attrs(9, "a.3.xy", 3, "a.1.xy", 4)), span(attrs(9, "a.1.xy", 5, "a.2.xy", 6)))
	equal(t, cells(t, "traces", wire, "otel_traces", "SpanAttributes"),
		`[{"a.1.xy":"1","a.2.xy":"2"} {"a.1.xy":"4","a.3.xy":"3"} {"a.1.xy":"5","a.2.xy":"6"}]`)
}

func TestAMetricWithoutDataIsCounted(t *testing.T) {
	out := mustMap(t, builtinPlan(t, "metrics"), items(gauge("a", double(1)), str(1, "empty"), gauge("none"), gauge("b", double(2))))
	equal(t, rowCount(out), 2)
	equal(t, fmt.Sprint(out.Skipped), fmt.Sprint(map[string]int{mapping.SkippedEmpty: 2}))
}

func TestEveryLayoutOfProfiles(t *testing.T) {
	dictionary := msg(2, str(5, ""), str(5, "main"), str(5, "thread"), msg(3), msg(3, varint(1, 1)), msg(2),
		msg(2, varint(2, 64), msg(3, varint(1, 1), varint(2, 12))), msg(7), msg(7, msg(1, []byte{1})),
		msg(4), msg(4, msg(1, traceID), msg(2, spanID)), msg(6), msg(6, varint(1, 2), msg(2, varint(8, 1))))
	profile := func(fields ...[]byte) []byte { return join(items(join(fixed(3, now), join(fields...))), dictionary) }
	current := msg(2, varint(1, 1), msg(2, []byte{1}), varint(3, 1), msg(4, []byte{50}))
	older := msg(2, varint(1, 1), msg(2, []byte{50}), msg(3, []byte{1}), varint(4, 1))
	want := rowsText(t, "profiles", profile(current, msg(7, traceID), msg(11, []byte{1})))
	for _, part := range []string{`"FunctionNames":["main"]`, `"Values":["50"]`, `"SampleAttributes":{"thread":"main"}`, `"SpanId":"11121314151617fe"`} {
		equal(t, strings.Contains(want, part), true)
	}
	equal(t, rowsText(t, "profiles", profile(older, msg(7, traceID), msg(11, []byte{1}))), want)
	equal(t, rowsText(t, "profiles", profile(older, msg(8, traceID), msg(12, []byte{1}))), want)
	equal(t, cells(t, "profiles", profile(msg(2, msg(2, []byte{50}))), "otel_profiles", "Values"), `[["50"]]`)

	wantError(t, mapError(t, "profiles", profile(msg(3, []byte{1}))), protocol.BadPayload, "layout of OTLP 1.8 or later")
	wantError(t, mapError(t, "profiles", profile(msg(2, varint(1, 9)))), protocol.BadPayload, "samples[0]", "index 9", "stack table")
	wantError(t, mapError(t, "profiles", join(profile(current), profile(current))), protocol.BadPayload, "dictionary")
	for _, file := range otlpgen.Corpus() {
		if file.Signal == "profiles" && file.Irregular {
			got := rowsText(t, "profiles", file.Body)
			equal(t, strings.Count(got, `"thread.name":`), 49)
			equal(t, strings.Count(got, `"SampleType":"samples"`), 49)
		}
	}
}
