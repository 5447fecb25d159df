package otlpgen

import (
	"bytes"
	"testing"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

func TestArbitraryUsesEveryField(t *testing.T) {
	used := map[protoreflect.FieldDescriptor]bool{}
	visit := func(message proto.Message) {
		for fields, i := message.ProtoReflect().Descriptor().Fields(), 0; i < fields.Len(); i++ {
			used[fields.Get(i)] = used[fields.Get(i)] || message.ProtoReflect().Has(fields.Get(i))
		}
	}
	for _, signal := range Signals {
		for seed := range uint64(20) {
			Walk(Arbitrary(signal, seed), visit)
		}
	}
	for field, isUsed := range used {
		// Only Wild refers to the dictionary from an attribute.
		if !isUsed && field.Name() != "string_value_strindex" && field.Name() != "key_strindex" {
			t.Errorf("%s is never set", field.FullName())
		}
	}
}

func TestASeedGivesTheSameBytes(t *testing.T) {
	for _, signal := range Signals {
		if !bytes.Equal(JSON(Wild(signal, 7)), JSON(Wild(signal, 7))) {
			t.Errorf("%s: two requests from one seed differ", signal)
		}
	}
}

func TestRealisticHasTheItemsAskedFor(t *testing.T) {
	for _, signal := range Signals {
		for _, variant := range Variants {
			for _, items := range []int{1, 50} {
				if got := Items(Realistic(signal, items, variant, 1)); got != items {
					t.Errorf("%s, %s: %d items, want %d", signal, variant, got, items)
				}
			}
		}
	}
}

// The bounds are bytes per item in captures of the OpenTelemetry demo.
func TestTypicalDataIsNoEasierThanCaptures(t *testing.T) {
	const items = 2000
	for signal, captured := range map[string]struct{ plain, gzipped int }{Traces: {575, 70}, Logs: {320, 59}, Metrics: {190, 20}} {
		body := Protobuf(Realistic(signal, items, Typical, 1))
		plain, gzipped := len(body)/items, len(Gzip(body))/items
		if plain < captured.plain*95/100 || plain > captured.plain*115/100 || gzipped < captured.gzipped || gzipped > captured.gzipped*3/2 {
			t.Errorf("%s: %d bytes per item and %d gzipped, want about %+v", signal, plain, gzipped, captured)
		}
	}
}

func TestJSONHasHexIDsAndNumericEnums(t *testing.T) {
	span := &tracepb.Span{SpanId: []byte{0xfb, 0xff, 1}, Name: `"spanId":"AA=="`, Kind: tracepb.Span_SPAN_KIND_SERVER}
	if got, want := string(JSON(span)), `{"spanId":"fbff01","name":"\"spanId\":\"AA==\"","kind":2}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
