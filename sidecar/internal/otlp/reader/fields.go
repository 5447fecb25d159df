package reader

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// goZeroTime is what Go senders write for a time that was never set.
const goZeroTime = 1<<64 - 6795364578871345152

// getter returns what a declared field holds and how to read it. As in proto3, empty text, ids and
// times are absent, and other numbers are 0 unless they are optional.
func getter(level Level, slot uint8, d declaration) (Kind, func(*Reader) Value) {
	word := func(r *Reader) uint64 { return r.records[level].word(slot) }
	number := func(kind Kind, convert func(uint64) uint64) (Kind, func(*Reader) Value) {
		return kind, func(r *Reader) Value { return Value{Kind: kind, Number: convert(word(r))} }
	}
	numbers := func(kind Kind) (Kind, func(*Reader) Value) {
		return kind, func(r *Reader) Value { return BytesValue(kind, r.records[level].numbersIn(slot)) }
	}
	switch d.encoding {
	case textField:
		return Text, func(r *Reader) Value { return filled(Text, r.bytes(word(r))) }
	case bytesField:
		return Binary, func(r *Reader) Value { return filled(Binary, r.bytes(word(r))) }
	case stringIndexField:
		return Text, func(r *Reader) Value { return filled(Text, r.bytes(r.stringAt(word(r)))) }
	case traceIDField:
		return ID, func(r *Reader) Value { return r.id(word(r), traceIDBytes) }
	case spanIDField:
		return ID, func(r *Reader) Value { return r.id(word(r), spanIDBytes) }
	case timeField:
		return Time, func(r *Reader) Value { return timeValue(word(r)) }
	case uint32Field, fixed32Field:
		return Uint, func(r *Reader) Value { return Value{Kind: Uint, Number: word(r) & math.MaxUint32} }
	case uint64Field, fixed64Field:
		return Uint, func(r *Reader) Value { return Value{Kind: Uint, Number: word(r)} }
	case int32Field:
		return number(Int, func(n uint64) uint64 { return uint64(int32(n)) })
	case sint32Field:
		return number(Int, func(n uint64) uint64 { return uint64(protowire.DecodeZigZag(n & math.MaxUint32)) })
	case int64Field, sfixed64Field:
		return number(Int, func(n uint64) uint64 { return n })
	case boolField:
		return number(Bool, func(n uint64) uint64 { return min(n, 1) })
	case enumField:
		names := d.names
		return Enum, func(r *Reader) Value { return enumValue(names, int32(word(r))) }
	case doubleField:
		return Double, func(r *Reader) Value { return r.records[level].optional(slot, Double) }
	case valueField:
		return Any, func(r *Reader) Value { return r.value(&r.records[level].body) }
	case fixed64sField, uint64sField:
		return numbers(Uints)
	case int64sField:
		return numbers(Ints)
	case doublesField:
		return numbers(Doubles)
	default:
		return Attributes, nil
	}
}

func filled(kind Kind, data []byte) Value {
	if len(data) == 0 {
		return Value{}
	}
	return BytesValue(kind, data)
}

func timeValue(nanos uint64) Value {
	if nanos == 0 || nanos == goZeroTime {
		return Value{}
	}
	return Value{Kind: Time, Number: nanos}
}

func enumValue(names []string, number int32) Value {
	v := Value{Kind: Enum, Number: uint64(number)}
	if v.Number < uint64(len(names)) {
		v.data = names[number]
	}
	return v
}

const (
	traceIDBytes = 16
	spanIDBytes  = 8
)

func (r *Reader) id(at uint64, width int) Value {
	id := r.bytes(at)
	if len(id) != width {
		id, _ = repairID(r.repaired[:], id, width)
		if id == nil {
			return Value{}
		}
	}
	if binary.LittleEndian.Uint64(id)|binary.LittleEndian.Uint64(id[width-8:]) == 0 {
		return Value{}
	}
	return BytesValue(ID, id)
}

// repairID reads the ids of another length that can mean only one thing.
func repairID(dst, id []byte, width int) ([]byte, bool) {
	var digits [2 * traceIDBytes]byte
	switch {
	case len(bytes.TrimLeft(id, "\x00")) == 0:
		return nil, true
	case len(id) == spanIDBytes: // a 64-bit trace id, which Zipkin and Jaeger pad on the left
		clear(dst)
		copy(dst[width-len(id):], id)
		return dst[:width], true
	case 2*len(id) == 3*width: // hex digits that a proxy has decoded as base64
		id = base64.StdEncoding.AppendEncode(digits[:0], id)
	}
	if len(id) != 2*width {
		return nil, false
	}
	_, err := hex.Decode(dst, id)
	return dst[:width], err == nil
}

// derive offers a value that is computed from declared fields.
func (c *Catalog) derive(name string, level Level, kind Kind, get func(*Reader) Value) {
	c.offer(&Field{Name: name, Level: level, Kind: kind, Get: get})
}

func (c *Catalog) deriveTraceFlags(item string) {
	flags := c.slots[item+".flags"]
	c.derive(item+".trace_flags", Item, Uint, func(r *Reader) Value {
		return Value{Kind: Uint, Number: r.records[Item].word(flags) & math.MaxUint8}
	})
}

func (c *Catalog) deriveSpan() {
	c.deriveTraceFlags("span")
	startSlot, endSlot := c.slots["span.start_time"], c.slots["span.end_time"]
	c.derive("span.duration", Item, Uint, func(r *Reader) Value {
		start, end := timeValue(r.records[Item].word(startSlot)).Number, timeValue(r.records[Item].word(endSlot)).Number
		// An end past 63 bits is a negative one, such as -1 for a span that is still open.
		if start == 0 || end < start || end > math.MaxInt64 {
			return Value{}
		}
		return Value{Kind: Uint, Number: end - start}
	})
}

func (c *Catalog) deriveLog() {
	c.deriveTraceFlags("log")
	slot := c.slots["log.severity_number"]
	c.derive("log.severity_number", Item, Uint, func(r *Reader) Value {
		if number := uint32(r.records[Item].word(slot)); 0 < number && number <= math.MaxUint8 {
			return Value{Kind: Uint, Number: uint64(number)}
		}
		return Value{}
	})
}

func (c *Catalog) deriveMetric() {
	c.derive("metric.type", Group, Enum, func(r *Reader) Value { return enumValue(MetricTypes, int32(r.metricType)) })
	number := func(level Level, prefix string) func(*Reader) Value {
		double, integer := c.slots[prefix+".as_double"], c.slots[prefix+".as_int"]
		return func(r *Reader) Value {
			if record := &r.records[level]; record.has(double) {
				return record.optional(double, Double)
			}
			return r.records[level].optional(integer, Int)
		}
	}
	c.derive("point.value", Item, Number, number(Item, "point"))
	c.offer(&Field{
		Name: "point.exemplars.value", Level: Element, Kind: Number, List: c.fields["point.exemplars"].List,
		Get: number(Element, "point.exemplars"),
	})
	// A summary's numbers are not optional: one that is left out is 0.
	for _, name := range []string{"point.sum", "point.quantile_values.quantile", "point.quantile_values.value"} {
		field := c.fields[name]
		get := field.Get
		field.Get = func(r *Reader) Value {
			v := get(r)
			if r.metricType == summaryType {
				v.Kind = Double
			}
			return v
		}
	}
}
