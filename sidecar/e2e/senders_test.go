package e2e

import (
	"bytes"
	"compress/flate"
	"compress/zlib"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

const (
	sentAt     = 1700000000123456789
	hexTraceID = "0102030405060708090a0b0c0d0e0f10"
	hexSpanID  = "1112131415161718"
)

// nest returns a protobuf field that holds the parts: text, or the fields of a message.
func nest(number protowire.Number, parts ...string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), strings.Join(parts, "")))
}

func fixed64(number protowire.Number, value uint64) string {
	return string(binary.LittleEndian.AppendUint64(protowire.AppendTag(nil, number, protowire.Fixed64Type), value))
}

func varint(number protowire.Number, value uint64) string {
	return string(protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), value))
}

func asProtobuf(signal outrigger.Signal, body string) outrigger.Payload {
	return outrigger.Payload{Signal: signal, Body: []byte(body)}
}

func asJSON(signal outrigger.Signal, body string) outrigger.Payload {
	return outrigger.Payload{Signal: signal, Body: []byte(body), ContentType: "application/json"}
}

// protobufItems and jsonItems return a request of spans, log records or metrics, without a resource.
func protobufItems(signal outrigger.Signal, items ...string) outrigger.Payload {
	var fields []string
	for _, item := range items {
		fields = append(fields, nest(2, item))
	}
	return asProtobuf(signal, nest(1, nest(2, fields...)))
}

func jsonItems(signal outrigger.Signal, items ...string) outrigger.Payload {
	return asJSON(signal, fmt.Sprintf(map[outrigger.Signal]string{
		outrigger.Traces:  `{"resourceSpans":[{"scopeSpans":[{"spans":[%s]}]}]}`,
		outrigger.Logs:    `{"resourceLogs":[{"scopeLogs":[{"logRecords":[%s]}]}]}`,
		outrigger.Metrics: `{"resourceMetrics":[{"scopeMetrics":[{"metrics":[%s]}]}]}`,
	}[signal], strings.Join(items, ",")))
}

// A store is a sidecar and its database, for cases that take turns.
type store struct {
	*sidecar
	db *chtest.DB
}

// openStore runs the statements, and then a sidecar with this configuration.
func openStore(t *testing.T, config string, statements ...string) store {
	t.Helper()
	s := store{newSidecar(t), chtest.Shared(t)}
	s.db.Exec(statements...)
	s.start("--clickhouse", s.db.TCPURL(), "--config", s.writeConfig(config))
	return s
}

// send hands the payloads over for one batch.
func (s store) send(payloads ...outrigger.Payload) []verdict {
	return s.together(len(payloads), func(i int) (*outrigger.Pending, error) { return s.Insert(s.t.Context(), payloads[i], plainOTLP) })
}

// replace empties a table and sends payloads that have so many rows each.
func (s store) replace(t *testing.T, table string, rows int, payloads ...outrigger.Payload) {
	t.Helper()
	s.db.Exec("TRUNCATE TABLE IF EXISTS " + table)
	for _, v := range s.send(payloads...) {
		v.want(t, rows)
	}
}

// wantRows compares a query's rows, whose values are set apart by " | ".
func (s store) wantRows(t *testing.T, query string, rows ...string) {
	t.Helper()
	if got, want := strings.ReplaceAll(s.db.Query(query+" FORMAT TSVRaw"), "\t", " | "), strings.Join(rows, "\n"); got != want {
		t.Errorf("%s gives\n%.2000s\nwant\n%.2000s", query, got, want)
	}
}

// wantSameRow checks that each payload stores one row, the same in every column, with these values.
func (s store) wantSameRow(t *testing.T, table, columns, values string, payloads ...outrigger.Payload) {
	t.Helper()
	s.replace(t, table, 1, payloads...)
	s.wantRows(t, "SELECT count(), uniqExact(toString(tuple(*))) FROM "+table, fmt.Sprint(len(payloads), " | 1"))
	s.wantRows(t, "SELECT DISTINCT "+columns+" FROM "+table, values)
}

var cleanSpan = nest(1, string(must(hex.DecodeString(hexTraceID)))) + nest(2, string(must(hex.DecodeString(hexSpanID)))) +
	nest(5, "GET") + varint(6, 2) + fixed64(7, sentAt) + fixed64(8, sentAt+5) +
	nest(9, nest(1, "n"), nest(2, varint(3, 42))) + nest(15, varint(3, 2))

const cleanJSON = `{"resourceSpans":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"shop"}}]},` +
	`"scopeSpans":[{"scope":{"name":"http"},"spans":[{"traceId":"` + hexTraceID + `","spanId":"` + hexSpanID + `","name":"GET","kind":2,` +
	`"startTimeUnixNano":"1700000000123456789","endTimeUnixNano":"1700000000123456794",` +
	`"attributes":[{"key":"n","value":{"intValue":"42"}}],"status":{"code":2}}]}]}]}`

func compressed[W io.WriteCloser](body []byte, open func(io.Writer) W) []byte {
	var out bytes.Buffer
	w := open(&out)
	must(w.Write(body))
	must(0, w.Close())
	return out.Bytes()
}

func TestEverySpellingOfASpanStoresTheSameRow(t *testing.T) {
	t.Parallel()
	s := openStore(t, "")
	resource, scope := nest(1, nest(1, nest(1, "service.name"), nest(2, nest(1, "shop")))), nest(1, nest(1, "http"))+nest(2, cleanSpan)
	wire := func(fields ...string) outrigger.Payload {
		return asProtobuf(outrigger.Traces, nest(1, resource, strings.Join(fields, "")))
	}
	clean, text := wire(nest(2, scope)), []byte(cleanJSON)
	edited := func(replacements ...string) outrigger.Payload {
		body := strings.NewReplacer(replacements...).Replace(cleanJSON)
		if body == cleanJSON {
			t.Fatalf("%q changes nothing", replacements)
		}
		return asJSON(outrigger.Traces, body)
	}
	labelled := func(body []byte, contentType, contentEncoding string) outrigger.Payload {
		return outrigger.Payload{Signal: outrigger.Traces, Body: body, ContentType: contentType, ContentEncoding: contentEncoding}
	}
	for name, spellings := range map[string][]outrigger.Payload{
		"integers quoted or bare": {asJSON(outrigger.Traces, cleanJSON), edited(`"42"`, "42", `"1700000000123456789"`, "1700000000123456789")},
		"ids in base64 or upper case": {
			edited(hexTraceID, "AQIDBAUGBwgJCgsMDQ4PEA==", hexSpanID, "ERITFBUWFxg="), edited(hexTraceID, strings.ToUpper(hexTraceID)),
		},
		"enums by name": {
			edited(`"code":2`, `"code":"STATUS_CODE_ERROR"`, `"kind":2`, `"kind":"SPAN_KIND_SERVER"`), edited(`"code":2`, `"code":"ERROR"`),
		},
		"keys in snake case": {
			asJSON(outrigger.Traces, regexp.MustCompile(`[a-z][A-Z]`).ReplaceAllStringFunc(cleanJSON, func(pair string) string {
				return pair[:1] + "_" + strings.ToLower(pair[1:])
			})),
		},
		"gzip that is mislabelled": {
			labelled(otlpgen.Gzip(clean.Body), "", ""), labelled(clean.Body, "", "gzip"),
			labelled(otlpgen.Gzip(text), "application/json", ""), labelled(text, "application/json", "gzip"),
		},
		"content types with parameters": {labelled(text, "application/json; charset=utf-8", ""), labelled(text, "application/json;v=1", "")},
		"zstd and deflate": {
			labelled(compressed(clean.Body, func(w io.Writer) *zstd.Encoder { return must(zstd.NewWriter(w)) }), "", "zstd"),
			labelled(compressed(clean.Body, zlib.NewWriter), "", "deflate"),
			labelled(compressed(clean.Body, func(w io.Writer) *flate.Writer { return must(flate.NewWriter(w, 6)) }), "", "deflate"),
		},
		"instrumentation libraries": {
			wire(nest(1000, scope)), edited("scopeSpans", "instrumentationLibrarySpans", `"scope"`, `"instrumentationLibrary"`),
		},
		"instrumentation libraries beside scopes": {
			wire(nest(1000, nest(2, nest(5, "old"))), nest(2, scope)),
			edited(`"scopeSpans"`, `"instrumentationLibrarySpans":[{"spans":[{"name":"old"}]}],"scopeSpans"`),
		},
		"unknown fields": {
			wire(nest(2, nest(1, nest(1, "http")), nest(2, nest(99, "new"), cleanSpan, varint(99, 1)))),
			edited(`"kind"`, `"future":{"name":"other","list":[{}]},"kind"`),
		},
		"JSON as editors save it": {
			asJSON(outrigger.Traces, "\uFEFF"+strings.ReplaceAll(cleanJSON, ",", ",\r\n\t")+"\r\n"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			s.wantSameRow(t, "otel_traces",
				"toUnixTimestamp64Nano(Timestamp), Duration, TraceId, SpanId, ServiceName, ScopeName, SpanName, SpanKind, StatusCode, SpanAttributes",
				"1700000000123456789 | 5 | "+hexTraceID+" | "+hexSpanID+" | shop | http | GET | Server | Error | {'n':'42'}",
				append(spellings, clean)...)
		})
	}
	t.Run("what cannot be read is named", func(t *testing.T) {
		verdicts := s.send(edited(hexTraceID, "not an id"), edited(hexSpanID, "111213141516171z"), labelled(clean.Body, "", "br"))
		verdicts[0].wantError(t, outrigger.BadPayload, "resourceSpans[0].scopeSpans[0].spans[0].traceId")
		verdicts[1].wantError(t, outrigger.BadPayload, "spans[0].spanId")
		verdicts[2].wantError(t, outrigger.BadPayload, `encoding "br"`)
	})
}

func TestLogsAsTheyAreSent(t *testing.T) {
	t.Parallel()
	s := openStore(t, "")
	t.Run("invalid UTF-8 is replaced", func(t *testing.T) {
		var records []string
		for i, body := range []string{"first", "a\xFFb", "last"} {
			records = append(records, fixed64(1, sentAt+uint64(i))+nest(5, nest(1, body)))
		}
		s.replace(t, "otel_logs", 3, protobufItems(outrigger.Logs, records...))
		s.wantRows(t, "SELECT Body FROM otel_logs ORDER BY Timestamp", "first", "a\uFFFDb", "last")
	})
	t.Run("an id in upper case joins its span", func(t *testing.T) {
		s.replace(t, "otel_logs", 1, jsonItems(outrigger.Logs, `{"traceId":"`+strings.ToUpper(hexTraceID)+`"}`), protobufItems(outrigger.Traces, cleanSpan))
		s.wantRows(t, "SELECT TraceId, SpanName FROM otel_logs JOIN otel_traces USING TraceId", hexTraceID+" | GET")
	})
	t.Run("keys in snake case", func(t *testing.T) {
		s.wantSameRow(t, "otel_logs", "toUnixTimestamp64Nano(Timestamp), Body", "1700000000123456789 | hello",
			protobufItems(outrigger.Logs, fixed64(1, sentAt)+nest(5, nest(1, "hello"))),
			asJSON(outrigger.Logs, `{"resource_logs":[{"scope_logs":[{"log_records":[{"time_unix_nano":1700000000123456789,"body":{"string_value":"hello"}}]}]}]}`))
	})
	t.Run("nested maps are whole or refused", func(t *testing.T) {
		nested := func(depth int) []outrigger.Payload {
			wire, text := nest(1, "core"), `{"stringValue":"core"}`
			for range depth {
				wire, text = nest(6, nest(1, nest(1, "k"), nest(2, wire))), `{"kvlistValue":{"values":[{"key":"k","value":`+text+`}]}}`
			}
			return []outrigger.Payload{
				protobufItems(outrigger.Logs, nest(6, nest(1, "deep"), nest(2, wire))),
				jsonItems(outrigger.Logs, `{"attributes":[{"key":"deep","value":`+text+`}]}`),
			}
		}
		s.db.Exec("TRUNCATE TABLE IF EXISTS otel_logs")
		verdicts := s.send(slices.Concat(nested(20), nested(40))...)
		for format := range 2 {
			verdicts[format].want(t, 1)
			verdicts[2+format].wantError(t, outrigger.TooLarge, "depth", "100")
		}
		whole := strings.Repeat(`{"k":`, 20) + `"core"` + strings.Repeat("}", 20)
		s.wantRows(t, "SELECT LogAttributes['deep'] FROM otel_logs", whole, whole)
	})
}

func TestNumbersAsTheyAreSent(t *testing.T) {
	t.Parallel()
	s := openStore(t, "")
	for text, number := range map[string]float64{"NaN": math.NaN(), "Infinity": math.Inf(1), "-Infinity": math.Inf(-1)} {
		double := fixed64(4, math.Float64bits(number))
		s.wantSameRow(t, "otel_metrics_gauge", "Value, Attributes['d']", strings.ToLower(strings.TrimSuffix(text, "inity"))+" | "+text,
			protobufItems(outrigger.Metrics, nest(5, nest(1, double, nest(7, nest(1, "d"), nest(2, double))))),
			jsonItems(outrigger.Metrics, fmt.Sprintf(`{"gauge":{"dataPoints":[{"asDouble":%q,"attributes":[{"key":"d","value":{"doubleValue":%[1]q}}]}]}}`, text)))
	}
	s.wantSameRow(t, "otel_metrics_gauge", "Value", "42", protobufItems(outrigger.Metrics, nest(5, nest(1, fixed64(6, 42)))),
		jsonItems(outrigger.Metrics, `{"gauge":{"dataPoints":[{"asInt":"42"}]}}`), jsonItems(outrigger.Metrics, `{"gauge":{"dataPoints":[{"asInt":42}]}}`))
}

func TestAnEmptyRequestSucceedsWithoutAnInsert(t *testing.T) {
	t.Parallel()
	s := openStore(t, "")
	s.replace(t, "otel_traces", 0, asProtobuf(outrigger.Traces, ""), protobufItems(outrigger.Traces),
		asJSON(outrigger.Traces, "{}"), asJSON(outrigger.Traces, `{"resourceSpans":[]}`), jsonItems(outrigger.Traces))
	s.db.Exec("SYSTEM FLUSH LOGS")
	s.wantRows(t, "SELECT count() FROM system.query_log WHERE query_kind = 'Insert' AND current_database = currentDatabase()", "0")
}

// The corpus's irregular files are JSON with ids in base64, and profiles in an older layout.
func TestFilesThatTheCollectorRefusesAreStored(t *testing.T) {
	t.Parallel()
	s := openStore(t, "")
	own := otlpgen.File{Name: "own", Signal: "traces", Format: "json", Irregular: true}
	own.Body = []byte(strings.Replace(cleanJSON, hexSpanID, "ERITFBUWFxg=", 1))
	for _, file := range append(otlpgen.Corpus(), own) {
		if !file.Irregular {
			continue
		}
		t.Run(file.Name, func(t *testing.T) {
			table := "otel_" + file.Signal
			s.db.Exec("TRUNCATE TABLE IF EXISTS " + table)
			v := s.send(outrigger.Payload{Signal: outrigger.Signal(file.Signal), Body: file.Body, ContentType: file.Format})[0]
			v.want(t, max(1, s.db.Count(table)))
			if file.Signal == otlpgen.Profiles {
				s.wantRows(t, "SELECT min(notEmpty(Addresses) AND SampleType != '' AND (notEmpty(Values) OR notEmpty(TimestampsUnixNano))), "+
					"max(arrayExists(name -> name != '', FunctionNames)), min(toYear(Timestamp) > 2020) FROM "+table, "1 | 1 | 1")
				return
			}
			var ids []string
			for _, match := range regexp.MustCompile(`"spanId":\s*"([^"]+)"`).FindAllSubmatch(file.Body, -1) {
				ids = append(ids, hex.EncodeToString(must(base64.StdEncoding.DecodeString(string(match[1]))))+" | 32")
			}
			slices.Sort(ids)
			s.wantRows(t, "SELECT SpanId, length(TraceId) FROM "+table+" ORDER BY SpanId", ids...)
		})
	}
}
