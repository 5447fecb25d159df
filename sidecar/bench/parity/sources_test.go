package parity_test

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/protobuf/proto"

	"outrigger/sidecar/bench/rig"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

const seeds = 20

type source struct {
	name     string
	payloads []rig.Payload
}

// arbitrary returns a request that the Collector stores rightly in its kind of table.
func arbitrary(signal string, seed uint64, jsonColumns bool) proto.Message {
	request := otlpgen.Arbitrary(signal, seed)
	if jsonColumns {
		otlpgen.Walk(request, func(message proto.Message) {
			if pair, ok := message.(*commonpb.KeyValue); ok {
				suitJSONColumn(pair.Value)
			}
		})
	}
	return request
}

// suitJSONColumn takes out of a value what the Collector gets wrong in a JSON
// column (docs/tables.md), and returns a name for the type of what is left.
func suitJSONColumn(value *commonpb.AnyValue) (kind string) {
	switch v := value.GetValue().(type) {
	case *commonpb.AnyValue_DoubleValue:
		// It refuses a request that holds one of these.
		if size := math.Abs(v.DoubleValue); math.IsNaN(size) || math.IsInf(size, 0) || size >= 1<<63 && size < 1e21 {
			v.DoubleValue = 0.5
		}
	case *commonpb.AnyValue_ArrayValue:
		// It casts an array's elements to one type, and makes null of an empty map.
		v.ArrayValue.Values = slices.DeleteFunc(v.ArrayValue.Values, func(element *commonpb.AnyValue) bool {
			own := suitJSONColumn(element)
			kind = cmp.Or(kind, own)
			return own != kind || element.GetKvlistValue() != nil && len(element.GetKvlistValue().Values) == 0
		})
		// ClickHouse types an array without a value by its neighbours in the insert.
		if len(v.ArrayValue.Values) == 0 || v.ArrayValue.Values[0].GetValue() == nil {
			value.Value, kind = nil, ""
		}
	}
	return fmt.Sprintf("%T%s", value.GetValue(), kind)
}

func sources(signal string, jsonColumns bool) []source {
	protobuf, json, realistic := source{name: "arbitrary protobuf"}, source{name: "arbitrary JSON"}, source{name: "realistic"}
	for seed := range uint64(seeds) {
		protobuf.payloads = append(protobuf.payloads,
			rig.Payload{Signal: signal, Format: "protobuf", Body: otlpgen.Protobuf(arbitrary(signal, seed, jsonColumns))})
		json.payloads = append(json.payloads,
			rig.Payload{Signal: signal, Format: "json", Body: otlpgen.JSON(arbitrary(signal, seeds+seed, jsonColumns))})
	}
	for _, variant := range otlpgen.Variants {
		body := otlpgen.Gzip(otlpgen.Protobuf(otlpgen.Realistic(signal, 300, variant, 1)))
		realistic.payloads = append(realistic.payloads, rig.Payload{Signal: signal, Format: "protobuf", Encoding: "gzip", Body: body})
	}
	all := []source{protobuf, json, realistic}
	for _, file := range otlpgen.Corpus() {
		if file.Signal == signal && !file.Irregular {
			all = append(all, source{file.Name, []rig.Payload{{Signal: signal, Format: file.Format, Body: file.Body}}})
		}
	}
	return all
}
