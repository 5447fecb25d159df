package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
)

func (s store) wantSkipped(t *testing.T, reason string, items int64) {
	t.Helper()
	if skipped := s.stats().Skipped; skipped[reason] != items {
		t.Errorf("skipped items are %v, want %d as %s", skipped, items, reason)
	}
}

func gaugeAt(name string, nanos int64) string {
	return fmt.Sprintf(`{"name":%q,"gauge":{"dataPoints":[{"timeUnixNano":"%d","asInt":1}]}}`, name, nanos)
}

func logAt(moment time.Time) string {
	return fmt.Sprintf(`{"timeUnixNano":"%d"}`, moment.UnixNano())
}

func TestMissingAndMistakenValuesOfSpansAndLogs(t *testing.T) {
	t.Parallel()
	s := openStore(t, "batch-bytes: 1MiB")
	t.Run("a log without a time has its observed time", func(t *testing.T) {
		s.wantSameRow(t, "otel_logs", "toUnixTimestamp64Nano(Timestamp)", "1700000000000000000",
			protobufItems(outrigger.Logs, fixed64(11, 1700000000000000000)),
			jsonItems(outrigger.Logs, `{"timeUnixNano":"0","observedTimeUnixNano":"1700000000000000000"}`))
	})
	t.Run("a service name is never inherited", func(t *testing.T) {
		resource := func(key, span string) string {
			return nest(1, nest(1, nest(1, nest(1, key), nest(2, nest(1, "shop")))), nest(2, nest(2, cleanSpan, nest(5, span))))
		}
		s.replace(t, "otel_traces", 4, asProtobuf(outrigger.Traces,
			resource("service.name", "a")+nest(1, nest(2, nest(2, cleanSpan, nest(5, "b"))))+resource("service.name", "c")+resource("host.name", "d")))
		s.wantRows(t, "SELECT SpanName, ServiceName, length(ResourceAttributes) FROM otel_traces ORDER BY SpanName",
			"a | shop | 1", "b |  | 0", "c | shop | 1", "d |  | 1")
	})
	t.Run("a span without both times has no duration", func(t *testing.T) {
		s.replace(t, "otel_traces", 4, protobufItems(outrigger.Traces,
			cleanSpan+fixed64(7, 0), cleanSpan+fixed64(8, 0), cleanSpan+fixed64(8, sentAt-1), cleanSpan+fixed64(8, 1<<64-1)))
		s.wantRows(t, "SELECT DISTINCT Duration FROM otel_traces", "0")
	})
	t.Run("a time that would wrap refuses its payload alone", func(t *testing.T) {
		s.db.Exec("TRUNCATE TABLE IF EXISTS otel_traces")
		verdicts := s.send(protobufItems(outrigger.Traces, cleanSpan, cleanSpan+fixed64(7, 1<<63)), protobufItems(outrigger.Traces, cleanSpan))
		verdicts[0].wantError(t, outrigger.Rejected, "spans[1]", "span.start_time", "Timestamp")
		verdicts[1].want(t, 1)
		s.wantRows(t, "SELECT count() FROM otel_traces", "1")
	})
	t.Run("a record larger than a batch goes alone", func(t *testing.T) {
		sized := func(bytes int) string { return nest(6, nest(1, "k"), nest(2, nest(1, strings.Repeat("x", bytes)))) }
		s.replace(t, "otel_logs", 3, protobufItems(outrigger.Logs, sized(1), sized(2<<20), sized(2)))
		s.wantRows(t, "SELECT countMatches(LogAttributes['k'], 'x') AS size FROM otel_logs ORDER BY size", "1", "2", "2097152")
		for _, part := range s.db.Parts("otel_logs") {
			if part.BlockBytes > 1<<20 && part.Rows != 1 {
				t.Errorf("the large record has company: %+v", part)
			}
		}
	})
}

func TestMissingAndMistakenValuesOfMetrics(t *testing.T) {
	t.Parallel()
	s := openStore(t, `
builtin: {keep: true}
mappings:
  - {table: latency, signal: metrics, types: [histogram], columns: {n: point.count, sum: point.sum, min: point.min, max: point.max}}`,
		"CREATE TABLE latency (n UInt64, sum Nullable(Float64), min Nullable(Float64), max Nullable(Float64)) ENGINE = MergeTree ORDER BY n")
	t.Run("no unit of time is guessed", func(t *testing.T) {
		s.replace(t, "otel_metrics_gauge", 2, jsonItems(outrigger.Metrics, gaugeAt("a", 1700000000000), gaugeAt("b", sentAt)))
		s.wantRows(t, "SELECT toString(TimeUnix, 'UTC') FROM otel_metrics_gauge ORDER BY MetricName", "1970-01-01 00:28:20", "2023-11-14 22:13:20")
	})
	t.Run("a metric without data is counted", func(t *testing.T) {
		s.replace(t, "otel_metrics_gauge", 2, jsonItems(outrigger.Metrics, gaugeAt("a", sentAt), `{"name":"empty"}`, gaugeAt("b", sentAt)))
		s.wantRows(t, "SELECT MetricName FROM otel_metrics_gauge ORDER BY MetricName", "a", "b")
		s.wantSkipped(t, "no_data", 1)
		for _, table := range s.stats().Tables {
			if table.Retries > 0 {
				t.Errorf("retries: %+v", table)
			}
		}
	})
	t.Run("absent statistics are NULL where a column has that", func(t *testing.T) {
		s.replace(t, "latency", 2, jsonItems(outrigger.Metrics, `{"histogram":{"dataPoints":[{"count":3,"bucketCounts":[1,2],"explicitBounds":[0.5]}]}}`))
		s.wantRows(t, "SELECT Count, BucketCounts, ExplicitBounds, Sum, Min, Max FROM otel_metrics_histogram", "3 | [1,2] | [0.5] | 0 | 0 | 0")
		s.wantRows(t, "SELECT * FROM latency", `3 | \N | \N | \N`)
	})
}

func TestTablesOfOlderCollectors(t *testing.T) {
	t.Parallel()
	const labels = " Map(LowCardinality(String), String)"
	s := openStore(t, "",
		`CREATE TABLE otel_logs (Timestamp DateTime64(9), TimestampTime DateTime DEFAULT toDateTime(Timestamp), TraceId String, SpanId String,
			TraceFlags UInt32, SeverityText LowCardinality(String), SeverityNumber Int32, ServiceName LowCardinality(String), Body String,
			ResourceAttributes`+labels+`, LogAttributes`+labels+`, Team String DEFAULT 'core')
		ENGINE = MergeTree PARTITION BY toDate(TimestampTime) ORDER BY (ServiceName, TimestampTime)`,
		`CREATE TABLE otel_traces (Timestamp DateTime64(9), TraceId String, SpanId String, ParentSpanId String, TraceState String,
			SpanName LowCardinality(String), SpanKind LowCardinality(String), ServiceName LowCardinality(String),
			ResourceAttributes`+labels+`, SpanAttributes`+labels+`, Duration Int64, StatusCode LowCardinality(String), StatusMessage String,
			Events Nested(Timestamp DateTime64(9), Name LowCardinality(String), Attributes`+labels+`),
			Links Nested(TraceId String, SpanId String, TraceState String, Attributes`+labels+`))
		ENGINE = MergeTree PARTITION BY toDate(Timestamp) ORDER BY (ServiceName, SpanName, toUnixTimestamp(Timestamp), TraceId)`,
		`CREATE TABLE otel_metrics_sum (ResourceAttributes`+labels+`, ResourceSchemaUrl String, ScopeName String, ScopeVersion String,
			ScopeAttributes`+labels+`, ScopeDroppedAttrCount UInt32, ScopeSchemaUrl String, MetricName String, MetricDescription String,
			MetricUnit String, Attributes`+labels+`, StartTimeUnix DateTime64(9), TimeUnix DateTime64(9), Value Float64, Flags UInt32,
			Exemplars Nested(FilteredAttributes`+labels+`, TimeUnix DateTime64(9), Value Float64, SpanId String, TraceId String),
			AggTemp Int32, IsMonotonic Bool)
		ENGINE = MergeTree PARTITION BY toDate(TimeUnix) ORDER BY (MetricName, Attributes, toUnixTimestamp64Nano(TimeUnix))`)
	s.replace(t, "otel_logs", 1,
		jsonItems(outrigger.Logs, `{"timeUnixNano":"1700000000123456789","severityNumber":9,"eventName":"new","body":{"stringValue":"hello"}}`),
		protobufItems(outrigger.Traces, cleanSpan+nest(11, fixed64(1, sentAt+1), nest(2, "retry"))),
		jsonItems(outrigger.Metrics, `{"sum":{"aggregationTemporality":2,"dataPoints":[{"timeUnixNano":"1700000000123456789","asInt":7,`+
			`"exemplars":[{"timeUnixNano":"1700000000000000001","asDouble":0.5}]}]}}`))
	s.wantRows(t, "SELECT toUnixTimestamp(TimestampTime), SeverityNumber, Body, Team FROM otel_logs", "1700000000 | 9 | hello | core")
	s.wantRows(t, "SELECT TraceId, Duration, Events.Name, toUnixTimestamp64Nano(Events.Timestamp[1]) FROM otel_traces",
		hexTraceID+" | 5 | ['retry'] | 1700000000123456790")
	s.wantRows(t, "SELECT toUnixTimestamp64Nano(TimeUnix), Value, AggTemp, toUnixTimestamp64Nano(Exemplars.TimeUnix[1]) FROM otel_metrics_sum",
		"1700000000123456789 | 7 | 2 | 1700000000000000001")
}

func TestJSONColumnsUnderOtherTableNames(t *testing.T) {
	t.Parallel()
	s := openStore(t, "builtin: {json: true, drop: [user.*], tables: {traces: my-spans, logs: lines}}")
	const item = `{"traceId":"` + hexTraceID + `","attributes":[{"key":"http.status","value":{"intValue":200}},{"key":"ok","value":{"boolValue":true}},` +
		`{"key":"user.email","value":{"stringValue":"a@example.com"}}]}`
	s.replace(t, "lines", 1, jsonItems(outrigger.Traces, item), jsonItems(outrigger.Logs, item))
	const stored = `{"http":{"status":200},"ok":true} | Int64 | ['http.status','ok']`
	s.wantRows(t, "SELECT SpanAttributes, dynamicType(SpanAttributes.http.status), SpanAttributesKeys FROM `my-spans`", stored)
	s.wantRows(t, "SELECT LogAttributes, dynamicType(LogAttributes.http.status), LogAttributesKeys FROM lines", stored)
	s.wantRows(t, "SELECT TraceId FROM `my-spans_trace_id_ts`", hexTraceID)

	for _, text := range []string{"2030-02-30", "2030.01.02", "2030-01-31T12:00:00+02:00", "007"} {
		s.wantSameRow(t, "lines", "LogAttributes.k", text, protobufItems(outrigger.Logs, nest(6, nest(1, "k"), nest(2, nest(1, text)))))
	}

	// The live type decides, also for a sidecar that is not told about JSON.
	s.db.Exec("CREATE TABLE otel_logs AS lines", "ALTER TABLE otel_logs MODIFY COLUMN LogAttributes JSON(max_dynamic_paths = 8, `http.status` UInt16)")
	serve(t, s.db.HTTPURL()).otlp(jsonItems(outrigger.Logs, item), plainOTLP).want(t, 1)
	s.wantRows(t, "SELECT LogAttributes.http.status, LogAttributes.user.email FROM otel_logs", "200 | a@example.com")
}

func TestRowsPastTheTTLAreCounted(t *testing.T) {
	t.Parallel()
	s := openStore(t, "builtin: {ttl: 30d}")
	now := time.Now()
	s.replace(t, "otel_logs", 4, jsonItems(outrigger.Logs,
		logAt(now), logAt(now.AddDate(0, 0, -29)), logAt(now.AddDate(0, 0, -32)), fmt.Sprintf(`{"timeUnixNano":"%d"}`, now.UnixMilli())))
	s.wantSkipped(t, "expired", 2)
	s.db.Exec("OPTIMIZE TABLE otel_logs FINAL")
	s.wantRows(t, "SELECT count(), min(Timestamp) > now() - INTERVAL 30 DAY FROM otel_logs", "2 | 1")
}

func TestWhatIsCountedAsExpiredIsWhatTheServerDeletes(t *testing.T) {
	t.Parallel()
	now := time.Now()
	var records []string
	for _, hours := range []int{0, 1, 5, 30, 80, 24 * 10, 24 * 45, 24 * 400} {
		records = append(records, logAt(now.Add(-time.Duration(hours)*time.Hour)))
	}
	rules := []string{
		"toDateTime(at) + INTERVAL 90 MINUTE", "second + INTERVAL 1 WEEK", "toDate(at) + INTERVAL 3 DAY", "day + INTERVAL 1 MONTH DELETE",
		"second + INTERVAL 1 DAY RECOMPRESS CODEC(ZSTD), second + INTERVAL 1 YEAR", "second + INTERVAL 1 DAY DELETE WHERE second > 4000000000",
	}
	config, statements := "mappings:\n", []string{}
	for i, rule := range rules {
		config += fmt.Sprintf("  - {table: t%d, signal: logs, columns: {at: log.time, day: log.time}}\n", i)
		statements = append(statements, fmt.Sprintf("CREATE TABLE t%d (at DateTime64(9), day Date, second DateTime DEFAULT toDateTime(at)) "+
			"ENGINE = MergeTree ORDER BY at TTL %s", i, rule))
	}
	s := openStore(t, config, statements...)
	deleted := len(rules) * len(records)
	s.send(jsonItems(outrigger.Logs, records...))[0].want(t, deleted)
	for i := range rules {
		s.db.Exec(fmt.Sprintf("OPTIMIZE TABLE t%d FINAL", i))
		deleted -= s.db.Count(fmt.Sprint("t", i))
	}
	if deleted != 6+3+4+2+1 {
		t.Errorf("the server deleted %d rows", deleted)
	}
	s.wantSkipped(t, "expired", int64(deleted))
}

func TestTheMultiTenantExampleTakesConstants(t *testing.T) {
	t.Parallel()
	const example, project = "../../docs/examples/multi-tenant", "61f0c404-5cb3-11e7-907b-a6006ad3dba"
	s := openStore(t, string(must(os.ReadFile(example+".yaml"))), string(must(os.ReadFile(example+".sql"))))
	payload := asJSON(outrigger.Traces, strings.Replace(cleanJSON, `"attributes":[{"key":"n"`,
		`"events":[{"name":"retry"}],"attributes":[{"key":"http.request.header.cookie","value":{"stringValue":"secret"}},{"key":"n"`, 1))
	constants := []map[string]string{
		{"projectId": project + "0", "retentionDate": "2090-01-31"},
		{"projectId": project + "1", "retentionDate": "2091-02-28T12:00:00.000Z"},
		{"projectId": project + "2", "retentionDate": "2020-01-31"},
		{"retentionDate": "2090-01-31"},
		{"projectId": project + "3", "retentionDate": "01/02/2090"},
	}
	verdicts := s.together(len(constants), func(i int) (*outrigger.Pending, error) {
		return s.Insert(t.Context(), payload, outrigger.InsertOptions{Constants: constants[i]})
	})
	for _, v := range verdicts[:3] {
		v.want(t, 1)
	}
	verdicts[3].wantError(t, outrigger.Rejected, `no constant "projectId"`)
	verdicts[4].wantError(t, outrigger.Rejected, "column retentionDate")
	s.wantSkipped(t, "expired", 1)
	s.db.Exec("OPTIMIZE TABLE spans FINAL")
	s.wantRows(t, "SELECT projectId, retentionDate FROM spans ORDER BY retentionDate", project+"0 | 2090-01-31", project+"1 | 2091-02-28")
	s.wantRows(t, "SELECT uniqExact(id), min(createdAt > now() - 600) FROM spans", "2 | 1")
	s.wantRows(t, "SELECT DISTINCT * EXCEPT (id, createdAt, projectId, retentionDate, startTime) FROM spans",
		"shop | 1700000000123456789 | 1700000000123456794 | 5 | "+hexTraceID+" | "+hexSpanID+` | \N | GET | Server | 2 | \N | `+
			`{'resource.service.name':'shop'} | {'n':'42'} | ['n'] | [{"name":"retry","attributes":{}}] | []`)
}

func TestALiteralIsStoredAsItWasTyped(t *testing.T) {
	t.Parallel()
	s := openStore(t, `mappings: [{table: t, signal: logs, columns: {version: "1.10", agent: 007, share: 1.10, n: 007}}]`,
		"CREATE TABLE t (version String, agent String, share Float64, n UInt8) ENGINE = MergeTree ORDER BY n")
	s.wantSameRow(t, "t", "*", "1.10 | 007 | 1.1 | 7", jsonItems(outrigger.Logs, "{}"))
}

func TestAnEnumMatchesWholeNames(t *testing.T) {
	t.Parallel()
	s := openStore(t, `
mappings:
  - {table: spans, signal: traces, columns: {status: span.status.code}}
  - {table: points, signal: metrics, columns: {upper: metric.type, camel: metric.type}}`,
		"CREATE TABLE spans (status Enum('ok', 'not_ok', 'client_error')) ENGINE = MergeTree ORDER BY ()",
		"CREATE TABLE points (upper Enum('HISTOGRAM', 'EXPONENTIAL_HISTOGRAM'), camel Enum('Histogram', 'ExponentialHistogram')) ENGINE = MergeTree ORDER BY ()")
	s.replace(t, "points", 2, jsonItems(outrigger.Metrics, `{"histogram":{"dataPoints":[{}]}}`, `{"exponentialHistogram":{"dataPoints":[{}]}}`))
	s.wantRows(t, "SELECT * FROM points ORDER BY upper", "HISTOGRAM | Histogram", "EXPONENTIAL_HISTOGRAM | ExponentialHistogram")
	s.wantSameRow(t, "spans", "status", "ok", jsonItems(outrigger.Traces, `{"status":{"code":1}}`))
	s.send(protobufItems(outrigger.Traces, cleanSpan))[0].wantError(t, outrigger.Rejected, "no member")
}

func TestOtherTypesAreComputedFromAnEphemeralColumn(t *testing.T) {
	t.Parallel()
	s := openStore(t, "mappings: [{table: t, signal: logs, columns: {text: log.attributes.client.address}}]",
		"CREATE TABLE t (text String EPHEMERAL '0.0.0.0', address IPv4 DEFAULT toIPv4(text)) ENGINE = MergeTree ORDER BY address")
	from := func(address string) outrigger.Payload {
		return protobufItems(outrigger.Logs, nest(6, nest(1, "client.address"), nest(2, nest(1, address))))
	}
	verdicts := s.send(from("192.0.2.1"), from("nowhere"))
	verdicts[0].want(t, 1)
	verdicts[1].wantError(t, outrigger.Rejected)
	s.wantRows(t, "SELECT address FROM t", "192.0.2.1")
}
