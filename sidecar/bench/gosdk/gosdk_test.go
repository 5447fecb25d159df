package gosdk

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/metric"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"outrigger/sidecar/bench/rig"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/proc"
)

var (
	start   = time.Unix(1700000000, 123456789)
	service = resource.NewSchemaless(attribute.String("service.name", "checkout"))
	// caller stands for the span of another service.
	caller = trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{0xAB, 15: 1}, SpanID: trace.SpanID{0xCD, 7: 2}, TraceFlags: trace.FlagsSampled,
	})
	callerIDs = caller.TraceID().String() + " | " + caller.SpanID().String()
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// wantRows compares a query's rows, whose values are set apart by " | ".
func wantRows(t *testing.T, db *chtest.DB, query string, rows ...string) {
	t.Helper()
	if got, want := strings.ReplaceAll(db.Query(query+" FORMAT TSVRaw"), "\t", " | "), strings.Join(rows, "\n"); got != want {
		t.Errorf("%s gives\n%s\nwant\n%s", query, got, want)
	}
}

// startHost runs the example host in front of a sidecar, and returns its URL.
func startHost(t *testing.T, sidecar *rig.Sidecar) string {
	cmd := exec.Command("node", filepath.Join(must(proc.Root()), "clients", "node", "example", "otlp-endpoint.mjs"))
	cmd.Env = append(os.Environ(), "HOST=127.0.0.1", "PORT=0", "OUTRIGGER_SOCKET="+sidecar.Socket)
	host, listening := rig.Start(t, cmd), regexp.MustCompile(`listening on (\S+)\n`)
	rig.Check(t, host.WaitUntil(func() bool { return listening.MatchString(host.Output()) }))
	return listening.FindStringSubmatch(host.Output())[1]
}

func TestExportsLandAsTheyWereRecorded(t *testing.T) {
	db := chtest.Shared(t)
	sidecar := rig.StartSidecar(t, db, rig.SidecarOptions{Config: "max-wait: 50ms"})
	url := startHost(t, sidecar)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { t.Error(err) }))
	for name, test := range map[string]func(*testing.T, *chtest.DB, *rig.Sidecar, string){"traces": testTraces, "metrics": testMetrics, "logs": testLogs} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, db, sidecar, url+"/v1/"+name)
		})
	}
}

func testTraces(t *testing.T, db *chtest.DB, sidecar *rig.Sidecar, url string) {
	exporter := must(otlptracehttp.New(t.Context(), otlptracehttp.WithEndpointURL(url), otlptracehttp.WithCompression(otlptracehttp.GzipCompression)))
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithBatcher(exporter))
	tracer := provider.Tracer("shop", trace.WithInstrumentationVersion("1.2"))
	ctx, order := tracer.Start(t.Context(), "order", trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(start), trace.WithAttributes(
		attribute.String("city", "Zürich 🏔"), attribute.Int64("big", math.MinInt64), attribute.Float64("share", 0.1),
		attribute.Bool("gift", false), attribute.StringSlice("tags", []string{"a", "<b>"})))
	_, payment := tracer.Start(ctx, "payment", trace.WithTimestamp(start.Add(1)),
		trace.WithLinks(trace.Link{SpanContext: caller, Attributes: []attribute.KeyValue{attribute.Int("attempt", 2)}}))
	payment.RecordError(errors.New("no funds"), trace.WithTimestamp(start.Add(2)))
	payment.SetStatus(codes.Error, "declined")
	payment.End(trace.WithTimestamp(start.Add(8)))
	order.SetStatus(codes.Ok, "")
	order.End(trace.WithTimestamp(start.Add(time.Second)))
	rig.Check(t, provider.Shutdown(t.Context()))
	rig.Check(t, sidecar.Drain())

	traceID, orderID := order.SpanContext().TraceID(), order.SpanContext().SpanID()
	wantRows(t, db, "SELECT SpanName, TraceId, SpanId, ParentSpanId, SpanKind, toUnixTimestamp64Nano(Timestamp), Duration, StatusCode, StatusMessage "+
		"FROM otel_traces ORDER BY Timestamp",
		fmt.Sprintf("order | %s | %s |  | Server | 1700000000123456789 | 1000000000 | Ok | ", traceID, orderID),
		fmt.Sprintf("payment | %s | %s | %s | Internal | 1700000000123456790 | 7 | Error | declined", traceID, payment.SpanContext().SpanID(), orderID))
	wantRows(t, db, "SELECT ServiceName, ScopeName, ScopeVersion, SpanAttributes FROM otel_traces WHERE SpanName = 'order'",
		`checkout | shop | 1.2 | {'big':'-9223372036854775808','city':'Zürich 🏔','gift':'false','share':'0.1','tags':'["a","<b>"]'}`)
	wantRows(t, db, "SELECT Events.Name, toUnixTimestamp64Nano(Events.Timestamp[1]), Events.Attributes[1]['exception.message'], "+
		"Links.TraceId[1], Links.SpanId[1], Links.Attributes FROM otel_traces WHERE SpanName = 'payment'",
		"['exception'] | 1700000000123456791 | no funds | "+callerIDs+" | [{'attempt':'2'}]")
}

func testMetrics(t *testing.T, db *chtest.DB, sidecar *rig.Sidecar, url string) {
	exporter := must(otlpmetrichttp.New(t.Context(), otlpmetrichttp.WithEndpointURL(url)))
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithResource(service), sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)),
		sdkmetric.WithView(sdkmetric.NewView(sdkmetric.Instrument{Name: "change"},
			sdkmetric.Stream{Aggregation: sdkmetric.AggregationBase2ExponentialHistogram{MaxSize: 20, MaxScale: 0}})))
	meter, ctx := provider.Meter("shop"), t.Context()
	orders := must(meter.Int64Counter("orders", metric.WithUnit("{order}"), metric.WithDescription("Orders taken")))
	orders.Add(ctx, 2, metric.WithAttributes(attribute.String("region", "eu")))
	orders.Add(ctx, 3, metric.WithAttributes(attribute.String("region", "eu")))
	must(meter.Int64UpDownCounter("stock")).Add(ctx, -4)
	must(meter.Float64Gauge("temperature")).Record(trace.ContextWithSpanContext(ctx, caller), -0.25)
	latency, change := must(meter.Float64Histogram("latency", metric.WithExplicitBucketBoundaries(1, 10))), must(meter.Float64Histogram("change"))
	for _, value := range []float64{0, 3, 7, 24} {
		latency.Record(ctx, value)
		change.Record(ctx, value)
	}
	change.Record(ctx, -0.375)
	rig.Check(t, provider.Shutdown(ctx))
	rig.Check(t, sidecar.Drain())

	wantRows(t, db, "SELECT ServiceName, MetricName, MetricUnit, MetricDescription, Attributes, Value, IsMonotonic, AggregationTemporality, "+
		"now() - 600 < StartTimeUnix AND StartTimeUnix <= TimeUnix AND TimeUnix <= now() FROM otel_metrics_sum ORDER BY MetricName",
		"checkout | orders | {order} | Orders taken | {'region':'eu'} | 5 | true | 2 | 1", "checkout | stock |  |  | {} | -4 | false | 2 | 1")
	wantRows(t, db, "SELECT MetricName, Value, Exemplars.Value, Exemplars.TraceId[1], Exemplars.SpanId[1] FROM otel_metrics_gauge",
		"temperature | -0.25 | [-0.25] | "+callerIDs)
	wantRows(t, db, "SELECT MetricName, Count, Sum, Min, Max, ExplicitBounds, BucketCounts FROM otel_metrics_histogram",
		"latency | 4 | 34 | 0 | 24 | [1,10] | [1,2,1]")
	wantRows(t, db, "SELECT MetricName, Count, Sum, Min, Max, Scale, ZeroCount, PositiveOffset, PositiveBucketCounts, NegativeOffset, NegativeBucketCounts "+
		"FROM otel_metrics_exponential_histogram", "change | 5 | 33.625 | -0.375 | 24 | 0 | 1 | 1 | [1,1,0,1] | -2 | [1]")
}

func testLogs(t *testing.T, db *chtest.DB, sidecar *rig.Sidecar, url string) {
	exporter := must(otlploghttp.New(t.Context(), otlploghttp.WithEndpointURL(url), otlploghttp.WithCompression(otlploghttp.GzipCompression)))
	provider := sdklog.NewLoggerProvider(sdklog.WithResource(service), sdklog.WithProcessor(sdklog.NewBatchProcessor(exporter)))
	logger := provider.Logger("shop")
	var warning, event log.Record
	warning.SetTimestamp(start)
	warning.SetSeverity(log.SeverityWarn)
	warning.SetSeverityText("WARN")
	warning.SetBody(attribute.StringValue("low stock"))
	warning.AddAttributes(attribute.Int("left", 3))
	logger.Emit(trace.ContextWithSpanContext(t.Context(), caller), warning)
	event.SetObservedTimestamp(start.Add(1))
	event.SetEventName("order.paid")
	event.SetBody(attribute.MapValue(attribute.Float64("total", 9.5), attribute.ByteSlice("receipt", []byte{1, 2})))
	logger.Emit(t.Context(), event)
	rig.Check(t, provider.Shutdown(t.Context()))
	rig.Check(t, sidecar.Drain())

	wantRows(t, db, "SELECT toUnixTimestamp64Nano(Timestamp), ServiceName, ScopeName, TraceId, SpanId, TraceFlags, SeverityNumber, SeverityText, "+
		"EventName, Body, LogAttributes FROM otel_logs ORDER BY Timestamp",
		"1700000000123456789 | checkout | shop | "+callerIDs+" | 1 | 13 | WARN |  | low stock | {'left':'3'}",
		`1700000000123456790 | checkout | shop |  |  | 0 | 0 |  | order.paid | {"receipt":"AQI=","total":9.5} | {}`)
}
