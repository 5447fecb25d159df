package otlpgen

import (
	"fmt"
	"strings"
	"time"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	"google.golang.org/protobuf/proto"
)

// A Variant bends realistic data in a way that defeats one kind of shortcut.
type Variant string

// The variants.
const (
	Typical        Variant = "typical"
	SmallResources Variant = "small-resources" // a resource of its own for every item
	UniqueIDs      Variant = "unique-ids"      // no two string attributes of items are alike
	StackTraces    Variant = "stack-traces"    // kilobytes of stack in every fourth item
	NonASCII       Variant = "non-ascii"       // text in other scripts
)

// Variants lists every variant.
var Variants = []Variant{Typical, SmallResources, UniqueIDs, StackTraces, NonASCII}

// Realistic returns a request of exactly so many items, like those of a web
// shop's services. Typical data follows captures of the OpenTelemetry demo in
// bytes and attributes per item and in items per resource, and compresses no
// better. All its times lie in the hour after Epoch.
func Realistic(signal string, items int, variant Variant, seed uint64) proto.Message {
	s := &shop{random: newRandom(seed), variant: variant}
	s.now = Epoch + s.Uint64N(uint64(30*time.Minute))
	switch signal {
	case Traces:
		return s.traces(items)
	case Logs:
		return s.logs(items)
	case Metrics:
		return s.metrics(items)
	case Profiles:
		return s.profiles(items)
	}
	return New(signal)
}

// A shop is the imaginary system whose telemetry Realistic reports.
type shop struct {
	random
	variant Variant
	now     uint64
}

const schemaURL = "https://opentelemetry.io/schemas/1.37.0"

type attributes = []*commonpb.KeyValue

var (
	services = []string{"frontend", "frontend-proxy", "cart", "checkout", "currency", "payment", "shipping", "email",
		"product-catalog", "recommendation", "ad", "quote", "fraud-detection", "accounting", "load-generator", "image-provider"}
	nouns = []string{"cart", "order", "product", "price", "session", "invoice", "address", "review", "coupon", "stock",
		"parcel", "account", "banner", "refund", "token", "catalog"}
	verbs   = []string{"get", "list", "add", "update", "remove", "convert", "charge", "reserve", "validate", "send"}
	foreign = []string{"注文を確認しました", "Größe geändert", "корзина пуста", "결제 완료 🙂", "تم الشحن", "ชำระเงินแล้ว", "livraison prévue"}
)

// groups splits items into runs that share a resource, of the given mean length.
func (s *shop) groups(items int, mean float64) (lengths []int) {
	for items > 0 {
		length := min(items, 1+int(s.ExpFloat64()*(mean-0.5)))
		if s.variant == SmallResources {
			length = 1
		}
		lengths = append(lengths, length)
		items -= length
	}
	return lengths
}

// tick moves the clock on by up to step, and returns it.
func (s *shop) tick(step time.Duration) uint64 {
	s.now += s.Uint64N(uint64(step))
	return s.now
}

// resource returns one service's resource, with its first n attributes.
func (s *shop) resource(n int) *resourcepb.Resource {
	index := s.IntN(len(services))
	service, pod := services[index], newRandom(uint64(index))
	if s.variant == SmallResources {
		pod = s.random
	}
	return &resourcepb.Resource{Attributes: attributes{
		text("service.name", service),
		text("k8s.pod.name", service+"-"+pod.hex(10)+"-"+pod.hex(4)),
		text("telemetry.sdk.language", pick(pod, "go", "nodejs", "java", "python", "dotnet", "rust")),
		text("service.version", fmt.Sprintf("2.%d.%d", pod.IntN(4), pod.IntN(12))),
		text("k8s.namespace.name", "shop"),
		number("process.pid", pod.IntN(4000)),
		text("service.instance.id", pod.uuid()),
		text("host.arch", "amd64"),
	}[:n]}
}

func (s *shop) scope() *commonpb.InstrumentationScope {
	return &commonpb.InstrumentationScope{
		Name:    "go.opentelemetry.io/contrib/instrumentation/" + pick(s.random, "http", "grpc", "redis", "kafka", "runtime", "jdbc"),
		Version: pick(s.random, "0.57.1", "1.32.0", ""),
	}
}

// item bends an item's attributes to the variant.
func (s *shop) item(pairs attributes) attributes {
	for _, pair := range pairs {
		if value, ok := pair.Value.Value.(*commonpb.AnyValue_StringValue); ok {
			value.StringValue = s.bend(value.StringValue)
		}
	}
	if s.variant == StackTraces && s.oneIn(4) {
		pairs = append(pairs, text("exception.stacktrace", s.stackTrace()))
	}
	return pairs
}

func (s *shop) bend(value string) string {
	switch s.variant {
	case UniqueIDs:
		return s.uuid()
	case NonASCII:
		return value + " " + pick(s.random, foreign...)
	default:
		return value
	}
}

func (s *shop) operation() string { return pick(s.random, verbs...) + "_" + pick(s.random, nouns...) }

func (s *shop) address() string { return fmt.Sprintf("10.42.%d.%d", s.IntN(3), 10+s.IntN(20)) }

func (s *shop) productID() string { return strings.ToUpper(newRandom(s.Uint64N(40)).hex(10)) }

func (s *shop) stackTrace() string {
	var stack strings.Builder
	fmt.Fprintf(&stack, "Error: could not %s: \"deadline exceeded\"", s.operation())
	for range 20 + s.IntN(60) {
		fmt.Fprintf(&stack, "\n\tat %s (/app/node_modules/@shop/%s/lib/%s.js:%d:%d)",
			s.operation(), pick(s.random, services...), pick(s.random, nouns...), s.IntN(900), s.IntN(60))
	}
	return stack.String()
}

func stringValue(value string) *commonpb.AnyValue {
	return &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: value}}
}

func text(key, value string) *commonpb.KeyValue {
	return &commonpb.KeyValue{Key: key, Value: stringValue(value)}
}

func number(key string, value int) *commonpb.KeyValue {
	return &commonpb.KeyValue{Key: key, Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_IntValue{IntValue: int64(value)}}}
}

func fraction(key string, value float64) *commonpb.KeyValue {
	return &commonpb.KeyValue{Key: key, Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_DoubleValue{DoubleValue: value}}}
}

func list(key string, values ...*commonpb.AnyValue) *commonpb.KeyValue {
	array := &commonpb.AnyValue_ArrayValue{ArrayValue: &commonpb.ArrayValue{Values: values}}
	return &commonpb.KeyValue{Key: key, Value: &commonpb.AnyValue{Value: array}}
}
