package mapping_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

// Payloads are written field by field here, since generated structs cannot hold what senders get wrong.

const now = 1700000000123456789

var (
	traceID = []byte{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}
	spanID  = []byte{0x11, 0x12, 0x13, 0x14, 0x15, 0x16, 0x17, 0xfe}
)

func join(fields ...[]byte) []byte { return bytes.Join(fields, nil) }

func msg(number protowire.Number, fields ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), join(fields...))
}

func str(number protowire.Number, text string) []byte { return msg(number, []byte(text)) }

func varint(number protowire.Number, value int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), uint64(value))
}

func fixed(number protowire.Number, value uint64) []byte {
	return protowire.AppendFixed64(protowire.AppendTag(nil, number, protowire.Fixed64Type), value)
}

// double is field 4, as in AnyValue and NumberDataPoint.
func double(value float64) []byte {
	return fixed(4, math.Float64bits(value))
}

// pairs is a map value: keys and values in turn.
type pairs []any

// anyValue returns the fields of an AnyValue.
func anyValue(value any) []byte {
	switch v := value.(type) {
	case string:
		return str(1, v)
	case bool:
		return varint(2, int64(protowire.EncodeBool(v)))
	case int:
		return varint(3, int64(v))
	case float64:
		return double(v)
	case []any:
		var elements [][]byte
		for _, element := range v {
			elements = append(elements, msg(1, anyValue(element)))
		}
		return msg(5, elements...)
	case pairs:
		return msg(6, attrs(1, v...))
	case []byte:
		return msg(7, v)
	default:
		return nil
	}
}

func attrs(number protowire.Number, keysAndValues ...any) (fields []byte) {
	for i := 0; i < len(keysAndValues); i += 2 {
		fields = append(fields, msg(number, str(1, keysAndValues[i].(string)), msg(2, anyValue(keysAndValues[i+1])))...)
	}
	return fields
}

// items returns a request of one resource and scope, with the given spans, logs, metrics or profiles.
func items(each ...[]byte) []byte {
	var fields [][]byte
	for _, item := range each {
		fields = append(fields, msg(2, item))
	}
	return msg(1, msg(1, attrs(1, "service.name", "shop")), msg(2, msg(1, str(1, "lib")), join(fields...)))
}

func span(more ...[]byte) []byte {
	return join(msg(1, traceID), msg(2, spanID), str(5, "GET /"), fixed(7, now), fixed(8, now+1000), join(more...))
}

func logRecord(body any, more ...[]byte) []byte {
	return join(fixed(1, now), msg(5, anyValue(body)), join(more...))
}

func gauge(name string, points ...[]byte) []byte {
	var fields [][]byte
	for _, point := range points {
		fields = append(fields, msg(1, point))
	}
	return join(str(1, name), msg(5, fields...))
}

// cells returns the JSON text of one column of the built-in rows of a payload.
func cells(t *testing.T, signal string, wire []byte, table, column string) string {
	t.Helper()
	var values []string
	for _, text := range rowsOf(t, mustMap(t, builtinPlan(t, signal), wire))[table] {
		var row map[string]json.RawMessage
		check(t, json.Unmarshal(text, &row))
		values = append(values, string(row[column]))
	}
	return fmt.Sprint(values)
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %.2000v\nwant %.2000v", fmt.Sprint(got), fmt.Sprint(want))
	}
}
