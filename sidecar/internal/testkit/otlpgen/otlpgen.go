// Package otlpgen makes seeded OTLP export requests for tests and benchmarks.
//
// A request is a *TracesData, *LogsData, *MetricsData or *ProfilesData. On the
// wire and as JSON these equal the Export…ServiceRequest messages, whose Go
// packages would bring in gRPC.
package otlpgen

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"

	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	profilespb "go.opentelemetry.io/proto/otlp/profiles/v1development"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// The signals, as the clients spell them.
const (
	Traces   = "traces"
	Logs     = "logs"
	Metrics  = "metrics"
	Profiles = "profiles"
)

// Signals lists every signal.
var Signals = []string{Traces, Logs, Metrics, Profiles}

// Epoch is near the time of all generated telemetry: 2026-01-15 12:00 UTC, in nanoseconds.
const Epoch uint64 = 1_768_478_400_000_000_000

// New returns a signal's empty request. It panics on an unknown signal.
func New(signal string) proto.Message {
	switch signal {
	case Traces:
		return &tracepb.TracesData{}
	case Logs:
		return &logspb.LogsData{}
	case Metrics:
		return &metricspb.MetricsData{}
	case Profiles:
		return &profilespb.ProfilesData{}
	}
	panic("otlpgen: unknown signal " + signal)
}

// Walk visits a message and every message within it, outermost first.
func Walk(message proto.Message, visit func(proto.Message)) {
	visit(message)
	message.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case field.IsList():
			for i := range value.List().Len() {
				Walk(value.List().Get(i).Message().Interface(), visit)
			}
		default:
			Walk(value.Message().Interface(), visit)
		}
		return true
	})
}

// Items counts a request's spans, log records, data points or samples.
func Items(request proto.Message) (items int) {
	Walk(request, func(message proto.Message) {
		switch message.(type) {
		case *tracepb.Span, *logspb.LogRecord, *profilespb.Sample, *metricspb.NumberDataPoint,
			*metricspb.HistogramDataPoint, *metricspb.ExponentialHistogramDataPoint, *metricspb.SummaryDataPoint:
			items++
		}
	})
	return items
}

// Protobuf encodes a request. Like JSON, it panics on text that is not UTF-8.
func Protobuf(request proto.Message) []byte {
	return must(proto.MarshalOptions{Deterministic: true}.Marshal(request))
}

var idField = regexp.MustCompile(`"(?:traceId|spanId|parentSpanId|profileId)":"[^"]*"`)

// JSON encodes a request as OTLP/JSON, which differs from protobuf's own JSON
// in its hex ids and numeric enums.
func JSON(request proto.Message) []byte {
	var compact bytes.Buffer // protojson varies its white space on purpose
	if err := json.Compact(&compact, must(protojson.MarshalOptions{UseEnumNumbers: true}.Marshal(request))); err != nil {
		panic(err)
	}
	return idField.ReplaceAllFunc(compact.Bytes(), func(field []byte) []byte {
		key, id, _ := bytes.Cut(field, []byte(":"))
		return fmt.Appendf(nil, `%s:"%x"`, key, must(base64.StdEncoding.AppendDecode(nil, bytes.Trim(id, `"`))))
	})
}

// Gzip compresses a body as an SDK's exporter does.
func Gzip(body []byte) []byte {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	must(writer.Write(body))
	if err := writer.Close(); err != nil {
		panic(err)
	}
	return compressed.Bytes()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
