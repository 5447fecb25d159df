package reader

import "outrigger/protocol"

// An encoding is how a field is written and what it means.
type encoding uint8

const (
	unknownField encoding = iota
	textField
	bytesField
	traceIDField
	spanIDField
	uint32Field
	int32Field
	sint32Field
	uint64Field
	int64Field
	boolField
	enumField
	stringIndexField
	fixed32Field
	fixed64Field
	sfixed64Field
	doubleField
	timeField
	valueField
	attributesField
	// Repeated numbers, packed or not.
	fixed64sField
	doublesField
	uint64sField
	int64sField
	indexesField
	// inlineField is a message whose fields join the record of its parent.
	inlineField
	// listField is a repeated message whose elements become arrays.
	listField
	// childrenField is a message that the walk reads later.
	childrenField
	// obsoleteField holds data in a form that OTLP has given up.
	obsoleteField
)

// A declaration is one field of an OTLP message. Its name, after its record's, is its source.
type declaration struct {
	number   int
	name     string
	encoding encoding
	fields   []declaration // of an inline message or a list's element
	names    []string      // of an enum
	// oneof names the group of fields that displace each other.
	oneof string
	// internal fields are no source by themselves.
	internal bool
}

func f(number int, name string, encoding encoding, fields ...declaration) declaration {
	return declaration{number: number, name: name, encoding: encoding, fields: fields}
}

func enum(number int, name string, names ...string) declaration {
	return declaration{number: number, name: name, encoding: enumField, names: names}
}

func (d declaration) hidden() declaration {
	d.internal = true
	return d
}

func (d declaration) in(oneof string) declaration {
	d.oneof, d.internal = oneof, true
	return d
}

func attributes(number int) declaration { return f(number, "attributes", attributesField) }

func dropped(number int) declaration { return f(number, "dropped_attributes_count", uint32Field) }

// legacyScopes is the number under which scopes were instrumentation libraries.
const legacyScopes = 1000

// envelope is ResourceSpans, ScopeSpans and their like for the other signals.
func envelope() []declaration {
	return []declaration{f(1, "head", childrenField), f(2, "children", childrenField), f(3, "schema_url", textField)}
}

func resource() []declaration { return []declaration{attributes(1), dropped(2)} }

func scope() []declaration {
	return []declaration{f(1, "name", textField), f(2, "version", textField), attributes(3), dropped(4)}
}

func span() []declaration {
	return []declaration{
		f(1, "trace_id", traceIDField), f(2, "span_id", spanIDField), f(3, "trace_state", textField),
		f(4, "parent_span_id", spanIDField), f(5, "name", textField),
		enum(6, "kind", "Unspecified", "Internal", "Server", "Client", "Producer", "Consumer"),
		f(7, "start_time", timeField), f(8, "end_time", timeField), attributes(9), dropped(10),
		f(11, "events", listField, f(1, "time", timeField), f(2, "name", textField), attributes(3), dropped(4)),
		f(12, "dropped_events_count", uint32Field),
		f(13, "links", listField, f(1, "trace_id", traceIDField), f(2, "span_id", spanIDField),
			f(3, "trace_state", textField), attributes(4), dropped(5), f(6, "flags", fixed32Field)),
		f(14, "dropped_links_count", uint32Field),
		f(15, "status", inlineField, f(2, "message", textField), enum(3, "code", "Unset", "Ok", "Error")),
		f(16, "flags", fixed32Field), f(17, "type", textField),
	}
}

func logRecord() []declaration {
	return []declaration{
		f(1, "time", timeField), f(2, "severity_number", int32Field), f(3, "severity_text", textField),
		f(5, "body", valueField), attributes(6), dropped(7), f(8, "flags", fixed32Field), f(9, "trace_id", traceIDField),
		f(10, "span_id", spanIDField), f(11, "observed_time", timeField), f(12, "event_name", textField),
	}
}

// MetricTypes are the kinds of data point.
var MetricTypes = []string{"gauge", "sum", "histogram", "exponential_histogram", "summary"}

// dataNumbers are the fields of Metric that hold each of the MetricTypes.
var dataNumbers = [...]int{5, 7, 9, 10, 11}

func metric() []declaration {
	fields := []declaration{
		f(1, "name", textField), f(2, "description", textField), f(3, "unit", textField), f(12, "metadata", attributesField),
		f(4, "int_gauge", obsoleteField), f(6, "int_sum", obsoleteField), f(8, "int_histogram", obsoleteField),
	}
	for i, name := range MetricTypes {
		fields = append(fields, f(dataNumbers[i], name, childrenField).in("data"))
	}
	return fields
}

// metricData is Gauge, Sum, Histogram, ExponentialHistogram and Summary, which agree in their numbers.
func metricData() []declaration {
	return []declaration{
		f(1, "data_points", childrenField), enum(2, "aggregation_temporality", "Unspecified", "Delta", "Cumulative"),
		f(3, "is_monotonic", boolField),
	}
}

func point(metricType string) []declaration {
	start, time := f(2, "start_time", timeField), f(3, "time", timeField)
	count, sum := f(4, "count", fixed64Field), f(5, "sum", doubleField)
	labels := f(1, "labels", childrenField)
	exemplars := func(number int) declaration {
		return f(number, "exemplars", listField, f(2, "time", timeField), f(3, "as_double", doubleField).in("value"),
			f(4, "span_id", spanIDField), f(5, "trace_id", traceIDField), f(6, "as_int", sfixed64Field).in("value"), attributes(7))
	}
	buckets := func(number int, name string) declaration {
		return f(number, name, inlineField, f(1, "offset", sint32Field), f(2, "bucket_counts", uint64sField))
	}
	switch metricType {
	case "histogram":
		return []declaration{
			labels, start, time, count, sum, f(6, "bucket_counts", fixed64sField), f(7, "explicit_bounds", doublesField),
			exemplars(8), attributes(9), f(10, "flags", uint32Field), f(11, "min", doubleField), f(12, "max", doubleField),
		}
	case "exponential_histogram":
		return []declaration{
			attributes(1), start, time, count, sum, f(6, "scale", sint32Field), f(7, "zero_count", fixed64Field),
			buckets(8, "positive"), buckets(9, "negative"), f(10, "flags", uint32Field), exemplars(11),
			f(12, "min", doubleField), f(13, "max", doubleField), f(14, "zero_threshold", doubleField),
		}
	case "summary":
		return []declaration{
			labels, start, time, count, sum, f(6, "quantile_values", listField, f(1, "quantile", doubleField), f(2, "value", doubleField)),
			attributes(7), f(8, "flags", uint32Field),
		}
	default:
		return []declaration{
			labels, start, time, f(4, "as_double", doubleField).in("value"), exemplars(5),
			f(6, "as_int", sfixed64Field).in("value"), attributes(7), f(8, "flags", uint32Field),
		}
	}
}

// profile is the message of OTLP 1.9 and later, or of 1.8, where comments came before the id.
func profile(withComments bool) []declaration {
	valueType := []declaration{f(1, "type", stringIndexField), f(2, "unit", stringIndexField)}
	id := 7
	if withComments {
		id = 8
	}
	return []declaration{
		f(1, "sample_type", inlineField, valueType...), f(2, "samples", childrenField), f(3, "time", timeField),
		f(4, "duration", uint64Field), f(5, "period_type", inlineField, valueType...), f(6, "period", int64Field),
		f(id, "profile_id", traceIDField), dropped(id + 1), f(id+2, "original_payload_format", textField),
		f(id+3, "original_payload", bytesField), f(id+4, "attributes", indexesField),
	}
}

// sample is the message of OTLP 1.10 and later, or of 1.8 and 1.9, where the values came first.
func sample(valuesFirst bool) []declaration {
	indexes, link, values := 2, 3, 4
	if valuesFirst {
		values, indexes, link = 2, 3, 4
	}
	return []declaration{
		f(1, "stack_index", int32Field).hidden(), f(indexes, "attributes", indexesField), f(link, "link_index", int32Field).hidden(),
		f(values, "values", int64sField), f(5, "timestamps", fixed64sField),
	}
}

// frame has no wire form: its record is filled from the dictionary.
func frame() []declaration {
	return []declaration{
		f(1, "address", uint64Field), f(2, "function", textField), f(3, "file", textField), f(4, "line", int64Field),
		f(5, "mapping_file", textField), f(6, "column", int64Field), f(7, "system_name", textField),
	}
}

// pathNames are a signal's repeated fields as OTLP/JSON spells them, by Level.
func pathNames(signal protocol.Signal) [Levels]string {
	switch signal {
	case protocol.Traces:
		return [Levels]string{Resource: "resourceSpans", Scope: "scopeSpans", Item: "spans"}
	case protocol.Logs:
		return [Levels]string{Resource: "resourceLogs", Scope: "scopeLogs", Item: "logRecords"}
	case protocol.Metrics:
		return [Levels]string{Resource: "resourceMetrics", Scope: "scopeMetrics", Group: "metrics", Item: "dataPoints"}
	default:
		return [Levels]string{Resource: "resourceProfiles", Scope: "scopeProfiles", Group: "profiles", Item: "samples"}
	}
}
