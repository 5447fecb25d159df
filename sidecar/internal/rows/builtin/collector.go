package builtin

import (
	"slices"
	"strings"

	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/rows/mapping"
)

// A definition is one of the Collector's tables, with the source of each column.
type definition struct {
	columns []builtinColumn
	indexes []index
	// time is the column whose day is the partition. An item without a time has received_at there,
	// as a TTL would delete a row of 1970 at once.
	time                string
	primaryKey, orderBy string
	// computed are the expressions in orderBy.
	computed []schema.Expression
}

type builtinColumn struct {
	mapping.Pair
	typ, codec, materialized string
}

// An index has a resultType when its expression is not a bare column.
type index struct{ name, expression, resultType, method string }

const (
	text           = "String"
	lowCardinality = "LowCardinality(String)"
	stringMap      = "Map(LowCardinality(String), String)"
	nanos          = "DateTime64(9)"

	bloom      = "bloom_filter(0.01) GRANULARITY 1"
	fineBloom  = "bloom_filter(0.001) GRANULARITY 1"
	tokenBloom = "tokenbf_v1(32768, 3, 0) GRANULARITY 8"
	minMax     = "minmax GRANULARITY 1"
	wholeText  = "text(tokenizer = 'array')"
	wordText   = "text(tokenizer = 'splitByNonAlpha')"

	serviceName = `resource.attributes["service.name"]`
)

func define(key string, json, textIndexes bool) definition {
	switch key {
	case "traces":
		return traces(json)
	case "logs":
		return logs(json, textIndexes)
	case "profiles":
		return profiles(textIndexes)
	default:
		return metrics(key)
	}
}

func col(name, typ, source string) builtinColumn {
	return builtinColumn{Pair: mapping.Pair{Column: name, Source: source}, typ: typ}
}

func (c builtinColumn) delta() builtinColumn {
	c.codec = "Delta, ZSTD(3)"
	return c
}

func (c builtinColumn) addedWith(addition string) builtinColumn {
	c.Addition = addition
	return c
}

func array(element string) string { return "Array(" + element + ")" }

func (d *definition) add(columns ...builtinColumn) { d.columns = append(d.columns, columns...) }

// addAttributes adds a map, or a JSON column and the list of its paths.
func (d *definition) addAttributes(c builtinColumn, json bool) {
	if !json {
		d.add(c)
		return
	}
	c.typ = "JSON"
	d.add(c, col(c.Column+"Keys", array(lowCardinality), "paths("+c.Source+")").addedWith("keys"))
}

func (d *definition) addIndex(name, column, method string) {
	d.indexes = append(d.indexes, index{name: name, expression: column, method: method})
}

// indexAttributes indexes what addAttributes added.
func (d *definition) indexAttributes(name, column, method string, json bool) {
	if json {
		d.addIndex(name+"_keys", column+"Keys", bloom)
		return
	}
	d.indexes = append(d.indexes,
		index{name + "_key", "mapKeys(" + column + ")", array(text), method},
		index{name + "_value", "mapValues(" + column + ")", array(text), method})
}

func (d *definition) materialize(more ...string) {
	for _, key := range slices.Concat(strings.Fields(`k8s.cluster.name k8s.container.name k8s.deployment.name
		k8s.namespace.name k8s.node.name k8s.pod.name k8s.pod.uid deployment.environment.name`), more) {
		c := col("__otel_materialized_"+key, lowCardinality, "")
		c.materialized = "ResourceAttributes['" + key + "']"
		d.add(c)
	}
}

func traces(json bool) definition {
	d := definition{
		time: "Timestamp", orderBy: "ServiceName, SpanName, toDateTime(Timestamp)",
		computed: []schema.Expression{{SQL: "toDateTime(Timestamp)", Type: "DateTime"}},
	}
	attributes := stringMap
	if json {
		attributes, d.orderBy = "JSON", d.orderBy+", Timestamp"
	} else {
		d.addIndex("idx_trace_id", "TraceId", fineBloom)
	}
	d.add(
		col("Timestamp", nanos, "first(span.start_time, span.end_time, received_at)").delta(),
		col("TraceId", text, "span.trace_id"),
		col("SpanId", text, "span.span_id"),
		col("ParentSpanId", text, "span.parent_span_id"),
		col("TraceState", text, "span.trace_state"),
		col("SpanName", lowCardinality, "span.name"),
		col("SpanKind", lowCardinality, "span.kind"),
		col("ServiceName", lowCardinality, serviceName))
	d.addAttributes(col("ResourceAttributes", stringMap, "resource.attributes"), json)
	d.add(
		col("ScopeName", text, "scope.name").addedWith("scope"),
		col("ScopeVersion", text, "scope.version").addedWith("scope"))
	d.addAttributes(col("SpanAttributes", stringMap, "span.attributes"), json)
	d.add(
		col("Duration", "UInt64", "span.duration"),
		col("StatusCode", lowCardinality, "span.status.code"),
		col("StatusMessage", text, "span.status.message"),
		col("Events.Timestamp", array(nanos), "span.events.time"),
		col("Events.Name", array(lowCardinality), "span.events.name"),
		col("Events.Attributes", array(attributes), "span.events.attributes"),
		col("Links.TraceId", array(text), "span.links.trace_id"),
		col("Links.SpanId", array(text), "span.links.span_id"),
		col("Links.TraceState", array(text), "span.links.trace_state"),
		col("Links.Attributes", array(attributes), "span.links.attributes"))
	d.indexAttributes("idx_res_attr", "ResourceAttributes", bloom, json)
	d.indexAttributes("idx_span_attr", "SpanAttributes", bloom, json)
	d.addIndex("idx_duration", "Duration", minMax)
	return d
}

func traceLookup() definition {
	d := definition{time: "Start", orderBy: "TraceId, Start"}
	d.add(col("TraceId", text, ""), col("Start", "DateTime", "").delta(), col("End", "DateTime", "").delta())
	d.addIndex("idx_trace_id", "TraceId", bloom)
	return d
}

func logs(json, textIndexes bool) definition {
	d := definition{
		time: "Timestamp", orderBy: "toStartOfFiveMinutes(Timestamp), ServiceName, Timestamp",
		computed: []schema.Expression{{SQL: "toStartOfFiveMinutes(Timestamp)", Type: "DateTime"}},
	}
	d.add(
		col("Timestamp", nanos, "first(log.time, log.observed_time, received_at)").delta(),
		col("TraceId", text, "log.trace_id"),
		col("SpanId", text, "log.span_id"),
		col("TraceFlags", "UInt8", "log.trace_flags"),
		col("SeverityText", lowCardinality, "log.severity_text"),
		col("SeverityNumber", "UInt8", "log.severity_number"),
		col("ServiceName", lowCardinality, serviceName),
		col("Body", text, "log.body"),
		col("ResourceSchemaUrl", lowCardinality, "resource.schema_url").addedWith("scope"))
	d.addAttributes(col("ResourceAttributes", stringMap, "resource.attributes"), json)
	d.add(
		col("ScopeSchemaUrl", lowCardinality, "scope.schema_url").addedWith("scope"),
		col("ScopeName", text, "scope.name").addedWith("scope"),
		col("ScopeVersion", lowCardinality, "scope.version").addedWith("scope"))
	d.addAttributes(col("ScopeAttributes", stringMap, "scope.attributes").addedWith("scope"), json)
	d.addAttributes(col("LogAttributes", stringMap, "log.attributes"), json)
	d.add(col("EventName", text, "log.event_name").addedWith("events"))

	ids := fineBloom
	maps := bloom
	words := tokenBloom
	if textIndexes {
		ids = wholeText
		maps = wholeText
		words = wordText
	}
	if !json {
		d.addIndex("idx_trace_id", "TraceId", ids)
	}
	d.indexAttributes("idx_res_attr", "ResourceAttributes", maps, json)
	d.indexAttributes("idx_scope_attr", "ScopeAttributes", maps, json)
	d.indexAttributes("idx_log_attr", "LogAttributes", maps, json)
	if json {
		d.primaryKey = "toStartOfFiveMinutes(Timestamp), ServiceName"
		d.addIndex("idx_body", "Body", tokenBloom)
		return d
	}
	d.materialize()
	d.indexes = append(d.indexes, index{"idx_lower_body", "lower(Body)", text, words})
	if !textIndexes {
		d.addIndex("idx_event_name", "EventName", bloom)
	}
	return d
}

func metrics(metricType string) definition {
	d := definition{
		time: "TimeUnix", orderBy: "ServiceName, MetricName, toStartOfHour(TimeUnix), cityHash64(Attributes), TimeUnix",
		computed: []schema.Expression{{SQL: "toStartOfHour(TimeUnix)", Type: "DateTime"}, {SQL: "cityHash64(Attributes)", Type: "UInt64"}},
	}
	d.add(
		col("ResourceAttributes", stringMap, "resource.attributes"),
		col("ResourceSchemaUrl", text, "resource.schema_url"),
		col("ScopeName", text, "scope.name"),
		col("ScopeVersion", text, "scope.version"),
		col("ScopeAttributes", stringMap, "scope.attributes"),
		col("ScopeDroppedAttrCount", "UInt32", "scope.dropped_attributes_count"),
		col("ScopeSchemaUrl", text, "scope.schema_url"),
		col("ServiceName", lowCardinality, serviceName).addedWith("service"),
		col("MetricName", lowCardinality, "metric.name"),
		col("MetricDescription", text, "metric.description"),
		col("MetricUnit", text, "metric.unit"),
		col("Attributes", stringMap, "point.attributes"),
		col("StartTimeUnix", "DateTime", "point.start_time").delta(),
		col("TimeUnix", "DateTime", "first(point.time, received_at)").delta())
	d.indexAttributes("idx_res_attr", "ResourceAttributes", bloom, false)
	d.indexAttributes("idx_scope_attr", "ScopeAttributes", bloom, false)
	d.indexAttributes("idx_attr", "Attributes", bloom, false)
	d.addIndex("idx_time_minmax", "TimeUnix", minMax)

	value, flags := col("Value", "Float64", "point.value"), col("Flags", "UInt32", "point.flags")
	count, sum := col("Count", "UInt64", "point.count").delta(), col("Sum", "Float64", "point.sum")
	temporality := col("AggregationTemporality", "Int32", "metric.aggregation_temporality")
	exemplars := []builtinColumn{
		col("Exemplars.FilteredAttributes", array(stringMap), "point.exemplars.attributes"),
		col("Exemplars.TimeUnix", array("DateTime"), "point.exemplars.time"),
		col("Exemplars.Value", array("Float64"), "point.exemplars.value"),
		col("Exemplars.SpanId", array(text), `first(point.exemplars.span_id, "`+strings.Repeat("0", 16)+`")`),
		col("Exemplars.TraceId", array(text), `first(point.exemplars.trace_id, "`+strings.Repeat("0", 32)+`")`),
	}
	afterBuckets := slices.Concat(exemplars, []builtinColumn{
		flags, col("Min", "Float64", "point.min"), col("Max", "Float64", "point.max"), temporality.addedWith("temporality"),
	})
	switch metricType {
	case "gauge":
		d.add(value, flags)
		d.add(exemplars...)
	case "sum":
		temporality.Formerly = "AggTemp"
		d.add(value, flags)
		d.add(exemplars...)
		d.add(temporality, col("IsMonotonic", "Bool", "metric.is_monotonic").delta())
	case "histogram":
		d.add(count, sum,
			col("BucketCounts", array("UInt64"), "point.bucket_counts"),
			col("ExplicitBounds", array("Float64"), "point.explicit_bounds"))
		d.add(afterBuckets...)
	case "exponential_histogram":
		d.add(count, sum,
			col("Scale", "Int32", "point.scale"),
			col("ZeroCount", "UInt64", "point.zero_count"),
			col("PositiveOffset", "Int32", "point.positive.offset"),
			col("PositiveBucketCounts", array("UInt64"), "point.positive.bucket_counts"),
			col("NegativeOffset", "Int32", "point.negative.offset"),
			col("NegativeBucketCounts", array("UInt64"), "point.negative.bucket_counts"))
		d.add(afterBuckets...)
	case "summary":
		d.add(count, sum,
			col("ValueAtQuantiles.Quantile", array("Float64"), "point.quantile_values.quantile"),
			col("ValueAtQuantiles.Value", array("Float64"), "point.quantile_values.value"),
			flags)
	}
	return d
}

func profiles(textIndexes bool) definition {
	d := definition{
		time: "Timestamp", orderBy: "ServiceName, SampleType, toDateTime(Timestamp)",
		computed: []schema.Expression{{SQL: "toDateTime(Timestamp)", Type: "DateTime"}},
	}
	d.add(
		col("Timestamp", nanos, "first(profile.time, received_at)").delta(),
		col("ProfileId", text, "profile.profile_id"),
		col("SampleType", lowCardinality, "profile.sample_type.type"),
		col("SampleUnit", lowCardinality, "profile.sample_type.unit"),
		col("ServiceName", lowCardinality, serviceName),
		col("ResourceAttributes", stringMap, "resource.attributes"),
		col("ScopeName", text, "scope.name"),
		col("ScopeVersion", text, "scope.version"),
		col("ProfileAttributes", stringMap, "profile.attributes"),
		col("SampleAttributes", stringMap, "sample.attributes"),
		col("StackHash", "UInt64", "sample.stack_hash"),
		col("Addresses", array("UInt64"), "sample.frames.address"),
		col("FunctionNames", array(lowCardinality), "sample.frames.function"),
		col("FileNames", array(lowCardinality), "sample.frames.file"),
		col("LineNumbers", array("Int32"), "sample.frames.line"),
		col("MappingFileNames", array(lowCardinality), "sample.frames.mapping_file"),
		col("Values", array("Int64"), "sample.values"),
		col("TimestampsUnixNano", array("UInt64"), "sample.timestamps"),
		col("DurationNano", "UInt64", "profile.duration"),
		col("Period", "Int64", "profile.period"),
		col("PeriodType", lowCardinality, "profile.period_type.type"),
		col("PeriodUnit", lowCardinality, "profile.period_type.unit"),
		col("TraceId", text, "sample.trace_id"),
		col("SpanId", text, "sample.span_id"))
	d.materialize("service.namespace", "service.instance.id")
	values, words := bloom, bloom
	if textIndexes {
		values, words = wholeText, wordText
	}
	d.addIndex("idx_profile_id", "ProfileId", values)
	d.addIndex("idx_trace_id", "TraceId", values)
	d.indexAttributes("idx_res_attr", "ResourceAttributes", values, false)
	d.indexAttributes("idx_sample_attr", "SampleAttributes", values, false)
	d.addIndex("idx_function_names", "FunctionNames", words)
	return d
}
