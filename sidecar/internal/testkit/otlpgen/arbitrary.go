package otlpgen

import (
	"math"
	"strings"
	"time"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	profilespb "go.opentelemetry.io/proto/otlp/profiles/v1development"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Arbitrary returns a small valid request of at least one item. Over a few
// seeds it uses every field and value type, with edge values. It leaves out
// what Outrigger and the Collector store differently (docs/tables.md), so its
// times lie within a day of Epoch, its ids have the right length, its keys are
// distinct and its indexes point into the dictionary.
func Arbitrary(signal string, seed uint64) proto.Message {
	return filler{random: newRandom(seed)}.request(signal)
}

// Wild is Arbitrary without those rules: any value that the field's type allows.
func Wild(signal string, seed uint64) proto.Message {
	return filler{random: newRandom(seed), wild: true}.request(signal)
}

const (
	dictionaryEntries = 6 // in each table of a profile's dictionary
	maxValueDepth     = 3
)

// A filler fills messages by their descriptors, so that a field added to OTLP
// is covered without a change here.
type filler struct {
	random
	wild       bool
	valueDepth int // how many AnyValues enclose the message being filled
}

func (f filler) request(signal string) proto.Message {
	for {
		request := New(signal)
		f.fill(request.ProtoReflect())
		if Items(request) > 0 {
			return request
		}
	}
}

func (f filler) fill(message protoreflect.Message) {
	descriptor := message.Descriptor()
	if descriptor.Name() == "AnyValue" {
		f.valueDepth++
	}
	for i := range descriptor.Fields().Len() {
		if field := descriptor.Fields().Get(i); field.ContainingOneof() == nil {
			f.set(message, field)
		}
	}
	for i := range descriptor.Oneofs().Len() {
		fields := descriptor.Oneofs().Get(i).Fields()
		f.set(message, fields.Get(f.IntN(fields.Len())))
	}
	if !f.wild {
		f.tame(message.Interface())
	}
}

func (f filler) set(message protoreflect.Message, field protoreflect.FieldDescriptor) {
	switch {
	case f.omits(field):
	case field.IsList():
		f.fillList(message.Mutable(field).List(), field)
	case field.Message() != nil:
		f.fill(message.Mutable(field).Message())
	default:
		message.Set(field, f.scalar(field))
	}
}

func (f filler) omits(field protoreflect.FieldDescriptor) bool {
	if field.Message() != nil && f.valueDepth > maxValueDepth {
		return true
	}
	if f.wild {
		return f.oneIn(6)
	}
	switch {
	case field.Name() == "dictionary", inDictionary(field):
		return false
	case isTime(field) && field.Name() != "start_time_unix_nano":
		return false
	case field.Parent().Name() == "Metric" && field.ContainingOneof() != nil:
		return false // the Collector refuses a whole request for one metric without data
	case isIndex(field) && field.ParentFile().Package().Parent().Name() == "common":
		return true // an attribute's text in the dictionary
	}
	return f.oneIn(8)
}

func (f filler) fillList(list protoreflect.List, field protoreflect.FieldDescriptor) {
	length := 1 + f.IntN(3)
	if inDictionary(field) {
		list.Append(list.NewElement()) // entry 0 means "none"
		length = dictionaryEntries - 1
	}
	keys := map[string]bool{}
	for range length {
		if field.Message() == nil {
			list.Append(f.scalar(field))
			continue
		}
		element := list.NewElement()
		f.fill(element.Message())
		if pair, ok := element.Message().Interface().(*commonpb.KeyValue); ok && !f.wild {
			if keys[pair.Key] {
				continue
			}
			keys[pair.Key] = true
		}
		list.Append(element)
	}
}

// tame applies the rules of Arbitrary that span several fields.
func (f filler) tame(message proto.Message) {
	switch m := message.(type) {
	case *tracepb.Span:
		m.StartTimeUnixNano = m.EndTimeUnixNano - pick(f.random, 0, 1, f.Uint64N(uint64(time.Minute)))
	case *profilespb.Line:
		m.Line = int64(int32(m.Line))
	case *profilespb.ProfilesDictionary:
		for i := 1; i < dictionaryEntries; i++ {
			m.StringTable[i] += string(rune('a' + i))
			m.AttributeTable[i].KeyStrindex = int32(i)
		}
	}
}

func inDictionary(field protoreflect.FieldDescriptor) bool {
	return field.Parent().Name() == "ProfilesDictionary"
}

func isTime(field protoreflect.FieldDescriptor) bool {
	return strings.HasSuffix(string(field.Name()), "unix_nano")
}

func isIndex(field protoreflect.FieldDescriptor) bool {
	name := string(field.Name())
	return strings.HasSuffix(name, "index") || strings.HasSuffix(name, "indices")
}

var idLengths = map[protoreflect.Name]int{"trace_id": 16, "span_id": 8, "parent_span_id": 8, "profile_id": 16}

func (f filler) scalar(field protoreflect.FieldDescriptor) protoreflect.Value {
	if !f.wild || f.oneIn(2) {
		switch {
		case isTime(field):
			return protoreflect.ValueOfUint64(Epoch + f.Uint64N(uint64(24*time.Hour)))
		case isIndex(field):
			return protoreflect.ValueOfInt32(f.Int32N(dictionaryEntries))
		case idLengths[field.Name()] > 0:
			id := f.bytes(idLengths[field.Name()])
			clear(id[:pick(f.random, 0, 0, 0, 0, 1, len(id))])
			return protoreflect.ValueOfBytes(id)
		case field.Enum() != nil:
			values := field.Enum().Values()
			return protoreflect.ValueOfEnum(values.Get(f.IntN(values.Len())).Number())
		}
	}
	switch field.Kind() {
	case protoreflect.StringKind:
		if field.Name() == "key" {
			return protoreflect.ValueOfString(f.key())
		}
		return protoreflect.ValueOfString(f.text())
	case protoreflect.BytesKind:
		return protoreflect.ValueOfBytes(f.bytes(f.IntN(20)))
	case protoreflect.BoolKind:
		return protoreflect.ValueOfBool(f.oneIn(2))
	case protoreflect.DoubleKind:
		return protoreflect.ValueOfFloat64(f.double())
	case protoreflect.EnumKind:
		return protoreflect.ValueOfEnum(protoreflect.EnumNumber(f.integer()))
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		return protoreflect.ValueOfInt32(int32(f.integer()))
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return protoreflect.ValueOfUint32(uint32(f.integer()))
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return protoreflect.ValueOfUint64(uint64(f.integer()))
	default:
		return protoreflect.ValueOfInt64(f.integer())
	}
}

func (f filler) key() string {
	if f.oneIn(4) {
		return f.text()
	}
	return pick(f.random, "service.name", "service.name", "k8s.pod.name", "deployment.environment.name", "http.method",
		"a", "B", "z", "é", "10", "2", "__proto__", "constructor", "traceId", "key "+f.hex(4))
}

func (f filler) text() string {
	if f.oneIn(3) {
		return f.hex(2 * f.IntN(12))
	}
	return pick(f.random, "", " ", "GET /cart", "null", "42", `"quoted" \ back/slash 'single'`, "<a href='x'>&amp;</a>",
		"line\nbreak\r\ttab", "nul\x00 bell\a \b\f del\x7f", "\u2028\u2029\ufeff\ufffd", "naïve café", "日本語のログ", "🙂 𝒳",
		`{"json":[1]}`, strings.Repeat("x", 127+f.IntN(3)), strings.Repeat("längre ", 40))
}

func (f filler) integer() int64 {
	return pick(f.random, 0, 1, -1, 127, 128, 255, 256, math.MaxInt32, math.MinInt32, math.MaxUint32, 1<<53+1,
		math.MaxInt64, math.MinInt64, f.Int64N(1000), f.Int64N(1000), int64(f.Uint64()))
}

func (f filler) double() float64 {
	// The Collector drops a whole map or array that holds one of these.
	if f.oneIn(8) && (f.wild || f.valueDepth <= 1) {
		return pick(f.random, math.NaN(), math.Inf(1), math.Inf(-1))
	}
	return pick(f.random, 0, math.Copysign(0, -1), 1, -1.5, 0.1, 1e-6, 1e-7, 9.999999e-7, 1e20, 1e21, 123456789012345680000,
		math.MaxFloat64, math.SmallestNonzeroFloat64, f.Float64(), f.NormFloat64()*math.Pow(10, float64(f.IntN(60)-30)))
}
