package reader

import (
	"outrigger/protocol"
	"outrigger/sidecar/internal/otlp/schema/fieldnum"
)

// The messages around the items have the same numbers in every signal, so one walk serves them all.
const (
	// requestResources is resourceSpans and its like.
	requestResources = fieldnum.TracesDataResourceSpans
	// An envelope is ResourceSpans, ScopeSpans and their like. Its head is the resource or the scope.
	envelopeHead      = fieldnum.ResourceSpansResource
	envelopeChildren  = fieldnum.ResourceSpansScopeSpans
	envelopeSchemaURL = fieldnum.ResourceSpansSchemaURL
)

// Gauge, Sum, Histogram, ExponentialHistogram and Summary agree too, and so do ArrayValue and KeyValueList.
const (
	dataPoints      = fieldnum.SumDataPoints
	dataTemporality = fieldnum.SumAggregationTemporality
	nestedValues    = fieldnum.ArrayValueValues
)

func envelope() []declaration {
	return []declaration{
		f(envelopeHead, "head", childrenField),
		f(envelopeChildren, "children", childrenField),
		f(envelopeSchemaURL, "schema_url", textField),
	}
}

func resource() []declaration {
	return []declaration{
		attributes(fieldnum.ResourceAttributes),
		dropped(fieldnum.ResourceDroppedAttributesCount),
	}
}

func scope() []declaration {
	return []declaration{
		f(fieldnum.InstrumentationScopeName, "name", textField),
		f(fieldnum.InstrumentationScopeVersion, "version", textField),
		attributes(fieldnum.InstrumentationScopeAttributes),
		dropped(fieldnum.InstrumentationScopeDroppedAttributesCount),
	}
}

func span() []declaration {
	return []declaration{
		f(fieldnum.SpanTraceID, "trace_id", traceIDField),
		f(fieldnum.SpanSpanID, "span_id", spanIDField),
		f(fieldnum.SpanTraceState, "trace_state", textField),
		f(fieldnum.SpanParentSpanID, "parent_span_id", spanIDField),
		f(fieldnum.SpanName, "name", textField),
		enum(fieldnum.SpanKind, "kind", "Unspecified", "Internal", "Server", "Client", "Producer", "Consumer"),
		f(fieldnum.SpanStartTimeUnixNano, "start_time", timeField),
		f(fieldnum.SpanEndTimeUnixNano, "end_time", timeField),
		attributes(fieldnum.SpanAttributes),
		dropped(fieldnum.SpanDroppedAttributesCount),
		f(fieldnum.SpanEvents, "events", listField, spanEvent()...),
		f(fieldnum.SpanDroppedEventsCount, "dropped_events_count", uint32Field),
		f(fieldnum.SpanLinks, "links", listField, spanLink()...),
		f(fieldnum.SpanDroppedLinksCount, "dropped_links_count", uint32Field),
		f(fieldnum.SpanStatus, "status", inlineField, status()...),
		f(fieldnum.SpanFlags, "flags", fixed32Field),
		f(fieldnum.SpanType, "type", textField),
	}
}

func spanEvent() []declaration {
	return []declaration{
		f(fieldnum.SpanEventTimeUnixNano, "time", timeField),
		f(fieldnum.SpanEventName, "name", textField),
		attributes(fieldnum.SpanEventAttributes),
		dropped(fieldnum.SpanEventDroppedAttributesCount),
	}
}

func spanLink() []declaration {
	return []declaration{
		f(fieldnum.SpanLinkTraceID, "trace_id", traceIDField),
		f(fieldnum.SpanLinkSpanID, "span_id", spanIDField),
		f(fieldnum.SpanLinkTraceState, "trace_state", textField),
		attributes(fieldnum.SpanLinkAttributes),
		dropped(fieldnum.SpanLinkDroppedAttributesCount),
		f(fieldnum.SpanLinkFlags, "flags", fixed32Field),
	}
}

func status() []declaration {
	return []declaration{
		f(fieldnum.StatusMessage, "message", textField),
		enum(fieldnum.StatusCode, "code", "Unset", "Ok", "Error"),
	}
}

func logRecord() []declaration {
	return []declaration{
		f(fieldnum.LogRecordTimeUnixNano, "time", timeField),
		f(fieldnum.LogRecordSeverityNumber, "severity_number", int32Field),
		f(fieldnum.LogRecordSeverityText, "severity_text", textField),
		f(fieldnum.LogRecordBody, "body", valueField),
		attributes(fieldnum.LogRecordAttributes),
		dropped(fieldnum.LogRecordDroppedAttributesCount),
		f(fieldnum.LogRecordFlags, "flags", fixed32Field),
		f(fieldnum.LogRecordTraceID, "trace_id", traceIDField),
		f(fieldnum.LogRecordSpanID, "span_id", spanIDField),
		f(fieldnum.LogRecordObservedTimeUnixNano, "observed_time", timeField),
		f(fieldnum.LogRecordEventName, "event_name", textField),
	}
}

// MetricTypes are the kinds of data point.
var MetricTypes = []string{"gauge", "sum", "histogram", "exponential_histogram", "summary"}

// dataNumbers are the fields of Metric that hold each of the MetricTypes.
var dataNumbers = [...]int{
	fieldnum.MetricGauge, fieldnum.MetricSum, fieldnum.MetricHistogram, fieldnum.MetricExponentialHistogram, fieldnum.MetricSummary,
}

func metric() []declaration {
	fields := []declaration{
		f(fieldnum.MetricName, "name", textField),
		f(fieldnum.MetricDescription, "description", textField),
		f(fieldnum.MetricUnit, "unit", textField),
		f(fieldnum.MetricMetadata, "metadata", attributesField),
		f(fieldnum.ObsoleteMetricIntGauge, "int_gauge", obsoleteField),
		f(fieldnum.ObsoleteMetricIntSum, "int_sum", obsoleteField),
		f(fieldnum.ObsoleteMetricIntHistogram, "int_histogram", obsoleteField),
	}
	for i, name := range MetricTypes {
		fields = append(fields, f(dataNumbers[i], name, childrenField).in("data"))
	}
	return fields
}

// metricData is the message of any of the MetricTypes.
func metricData() []declaration {
	return []declaration{
		f(dataPoints, "data_points", childrenField),
		enum(dataTemporality, "aggregation_temporality", "Unspecified", "Delta", "Cumulative"),
		f(fieldnum.SumIsMonotonic, "is_monotonic", boolField),
	}
}

func point(metricType string) []declaration {
	switch metricType {
	case "histogram":
		return histogramPoint()
	case "exponential_histogram":
		return exponentialHistogramPoint()
	case "summary":
		return summaryPoint()
	default:
		return numberPoint()
	}
}

func numberPoint() []declaration {
	return []declaration{
		f(fieldnum.ObsoleteDataPointLabels, "labels", childrenField),
		f(fieldnum.NumberDataPointStartTimeUnixNano, "start_time", timeField),
		f(fieldnum.NumberDataPointTimeUnixNano, "time", timeField),
		f(fieldnum.NumberDataPointAsDouble, "as_double", doubleField).in("value"),
		f(fieldnum.NumberDataPointExemplars, "exemplars", listField, exemplar()...),
		f(fieldnum.NumberDataPointAsInt, "as_int", sfixed64Field).in("value"),
		attributes(fieldnum.NumberDataPointAttributes),
		f(fieldnum.NumberDataPointFlags, "flags", uint32Field),
	}
}

func histogramPoint() []declaration {
	return []declaration{
		f(fieldnum.ObsoleteDataPointLabels, "labels", childrenField),
		f(fieldnum.HistogramDataPointStartTimeUnixNano, "start_time", timeField),
		f(fieldnum.HistogramDataPointTimeUnixNano, "time", timeField),
		f(fieldnum.HistogramDataPointCount, "count", fixed64Field),
		f(fieldnum.HistogramDataPointSum, "sum", doubleField),
		f(fieldnum.HistogramDataPointBucketCounts, "bucket_counts", fixed64sField),
		f(fieldnum.HistogramDataPointExplicitBounds, "explicit_bounds", doublesField),
		f(fieldnum.HistogramDataPointExemplars, "exemplars", listField, exemplar()...),
		attributes(fieldnum.HistogramDataPointAttributes),
		f(fieldnum.HistogramDataPointFlags, "flags", uint32Field),
		f(fieldnum.HistogramDataPointMin, "min", doubleField),
		f(fieldnum.HistogramDataPointMax, "max", doubleField),
	}
}

func exponentialHistogramPoint() []declaration {
	return []declaration{
		attributes(fieldnum.ExponentialHistogramDataPointAttributes),
		f(fieldnum.ExponentialHistogramDataPointStartTimeUnixNano, "start_time", timeField),
		f(fieldnum.ExponentialHistogramDataPointTimeUnixNano, "time", timeField),
		f(fieldnum.ExponentialHistogramDataPointCount, "count", fixed64Field),
		f(fieldnum.ExponentialHistogramDataPointSum, "sum", doubleField),
		f(fieldnum.ExponentialHistogramDataPointScale, "scale", sint32Field),
		f(fieldnum.ExponentialHistogramDataPointZeroCount, "zero_count", fixed64Field),
		f(fieldnum.ExponentialHistogramDataPointPositive, "positive", inlineField, buckets()...),
		f(fieldnum.ExponentialHistogramDataPointNegative, "negative", inlineField, buckets()...),
		f(fieldnum.ExponentialHistogramDataPointFlags, "flags", uint32Field),
		f(fieldnum.ExponentialHistogramDataPointExemplars, "exemplars", listField, exemplar()...),
		f(fieldnum.ExponentialHistogramDataPointMin, "min", doubleField),
		f(fieldnum.ExponentialHistogramDataPointMax, "max", doubleField),
		f(fieldnum.ExponentialHistogramDataPointZeroThreshold, "zero_threshold", doubleField),
	}
}

func buckets() []declaration {
	return []declaration{
		f(fieldnum.ExponentialHistogramDataPointBucketsOffset, "offset", sint32Field),
		f(fieldnum.ExponentialHistogramDataPointBucketsBucketCounts, "bucket_counts", uint64sField),
	}
}

func summaryPoint() []declaration {
	return []declaration{
		f(fieldnum.ObsoleteDataPointLabels, "labels", childrenField),
		f(fieldnum.SummaryDataPointStartTimeUnixNano, "start_time", timeField),
		f(fieldnum.SummaryDataPointTimeUnixNano, "time", timeField),
		f(fieldnum.SummaryDataPointCount, "count", fixed64Field),
		f(fieldnum.SummaryDataPointSum, "sum", doubleField),
		f(fieldnum.SummaryDataPointQuantileValues, "quantile_values", listField, quantile()...),
		attributes(fieldnum.SummaryDataPointAttributes),
		f(fieldnum.SummaryDataPointFlags, "flags", uint32Field),
	}
}

func quantile() []declaration {
	return []declaration{
		f(fieldnum.SummaryDataPointValueAtQuantileQuantile, "quantile", doubleField),
		f(fieldnum.SummaryDataPointValueAtQuantileValue, "value", doubleField),
	}
}

func exemplar() []declaration {
	return []declaration{
		f(fieldnum.ExemplarTimeUnixNano, "time", timeField),
		f(fieldnum.ExemplarAsDouble, "as_double", doubleField).in("value"),
		f(fieldnum.ExemplarSpanID, "span_id", spanIDField),
		f(fieldnum.ExemplarTraceID, "trace_id", traceIDField),
		f(fieldnum.ExemplarAsInt, "as_int", sfixed64Field).in("value"),
		attributes(fieldnum.ExemplarFilteredAttributes),
	}
}

// profile is the message of OTLP 1.9 and later, or the obsolete one of 1.8.
func profile(obsolete bool) []declaration {
	fields := []declaration{
		f(fieldnum.ProfileSampleType, "sample_type", inlineField, valueType()...),
		f(fieldnum.ProfileSamples, "samples", childrenField),
		f(fieldnum.ProfileTimeUnixNano, "time", timeField),
		f(fieldnum.ProfileDurationNano, "duration", uint64Field),
		f(fieldnum.ProfilePeriodType, "period_type", inlineField, valueType()...),
		f(fieldnum.ProfilePeriod, "period", int64Field),
	}
	if obsolete {
		return append(fields,
			f(fieldnum.ObsoleteProfileProfileID, "profile_id", traceIDField),
			dropped(fieldnum.ObsoleteProfileDroppedAttributesCount),
			f(fieldnum.ObsoleteProfileOriginalPayloadFormat, "original_payload_format", textField),
			f(fieldnum.ObsoleteProfileOriginalPayload, "original_payload", bytesField),
			f(fieldnum.ObsoleteProfileAttributeIndices, "attributes", indexesField),
		)
	}
	return append(fields,
		f(fieldnum.ProfileProfileID, "profile_id", traceIDField),
		dropped(fieldnum.ProfileDroppedAttributesCount),
		f(fieldnum.ProfileOriginalPayloadFormat, "original_payload_format", textField),
		f(fieldnum.ProfileOriginalPayload, "original_payload", bytesField),
		f(fieldnum.ProfileAttributeIndices, "attributes", indexesField),
	)
}

func valueType() []declaration {
	return []declaration{
		f(fieldnum.ValueTypeTypeStrindex, "type", stringIndexField),
		f(fieldnum.ValueTypeUnitStrindex, "unit", stringIndexField),
	}
}

// sample is the message of OTLP 1.10 and later, or the obsolete one of 1.8 and 1.9.
func sample(obsolete bool) []declaration {
	fields := []declaration{
		f(fieldnum.SampleStackIndex, "stack_index", int32Field).hidden(),
		f(fieldnum.SampleTimestampsUnixNano, "timestamps", fixed64sField),
	}
	if obsolete {
		return append(fields,
			f(fieldnum.ObsoleteSampleAttributeIndices, "attributes", indexesField),
			f(fieldnum.ObsoleteSampleLinkIndex, "link_index", int32Field).hidden(),
			f(fieldnum.ObsoleteSampleValues, "values", int64sField),
		)
	}
	return append(fields,
		f(fieldnum.SampleAttributeIndices, "attributes", indexesField),
		f(fieldnum.SampleLinkIndex, "link_index", int32Field).hidden(),
		f(fieldnum.SampleValues, "values", int64sField),
	)
}

func stack() []declaration {
	return []declaration{
		f(fieldnum.StackLocationIndices, "location_indices", int64sField).hidden(),
	}
}

// frame has no wire form: its record is filled from the dictionary.
func frame() []declaration {
	return []declaration{
		unsent("address", uint64Field),
		unsent("function", textField),
		unsent("file", textField),
		unsent("line", int64Field),
		unsent("mapping_file", textField),
		unsent("column", int64Field),
		unsent("system_name", textField),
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
