// The peers' row builder: the Collector's columns, straight from protobufjs's
// messages. It covers the fields and values of the generated data, no more.

// biome-ignore lint/suspicious/noExplicitAny: protobufjs's reflected messages have no types
type Message = any;
type Tables = Record<string, object[]>;
type Add = (table: string, row: object) => void;

const SPAN_KINDS = ["Unspecified", "Internal", "Server", "Client", "Producer", "Consumer"];
const STATUS_CODES = ["Unset", "Ok", "Error"];

const hex = (id: Buffer): string => (id.length > 0 ? id.toString("hex") : "");
const bigint = (long: Message): bigint => (BigInt(long.high) << 32n) | BigInt(long.low >>> 0);
/** ClickHouse reads the digits of a DateTime64(9) as nanoseconds. */
const nanoseconds = (long: Message): string => bigint(long).toString();
const seconds = (long: Message): number => Math.floor(long.toNumber() / 1e9);
const numberOf = (point: Message): number => (Object.hasOwn(point, "asInt") ? point.asInt.toNumber() : point.asDouble);

function text(value: Message): string {
  if (Object.hasOwn(value, "stringValue")) return value.stringValue;
  return value.arrayValue ? JSON.stringify(value.arrayValue.values.map(text)) : String(Object.values(value)[0]);
}

function attributes(owner: Message): Record<string, string> {
  const map: Record<string, string> = {};
  for (const { key, value } of owner.attributes) map[key] = text(value);
  return map;
}

function addSpans({ resource, scopeSpans }: Message, add: Add): void {
  const ResourceAttributes = attributes(resource);
  for (const { scope, spans } of scopeSpans) {
    for (const span of spans) {
      add("otel_traces", {
        Timestamp: nanoseconds(span.startTimeUnixNano),
        TraceId: hex(span.traceId),
        SpanId: hex(span.spanId),
        ParentSpanId: hex(span.parentSpanId),
        TraceState: span.traceState,
        SpanName: span.name,
        SpanKind: SPAN_KINDS[span.kind],
        ServiceName: ResourceAttributes["service.name"],
        ResourceAttributes,
        ScopeName: scope.name,
        ScopeVersion: scope.version,
        SpanAttributes: attributes(span),
        Duration: span.endTimeUnixNano.subtract(span.startTimeUnixNano).toNumber(),
        StatusCode: STATUS_CODES[Object.hasOwn(span.status, "code") ? span.status.code : 0],
        StatusMessage: span.status.message,
        "Events.Timestamp": span.events.map((event: Message) => nanoseconds(event.timeUnixNano)),
        "Events.Name": span.events.map((event: Message) => event.name),
        "Events.Attributes": span.events.map(attributes),
        "Links.TraceId": span.links.map((link: Message) => hex(link.traceId)),
        "Links.SpanId": span.links.map((link: Message) => hex(link.spanId)),
        "Links.TraceState": span.links.map((link: Message) => link.traceState),
        "Links.Attributes": span.links.map(attributes),
      });
    }
  }
}

function addLogs({ resource, scopeLogs, schemaUrl: ResourceSchemaUrl }: Message, add: Add): void {
  const ResourceAttributes = attributes(resource);
  for (const { scope, logRecords, schemaUrl } of scopeLogs) {
    const ScopeAttributes = attributes(scope);
    for (const record of logRecords) {
      add("otel_logs", {
        Timestamp: nanoseconds(record.timeUnixNano),
        TraceId: hex(record.traceId),
        SpanId: hex(record.spanId),
        TraceFlags: record.flags & 0xff,
        SeverityText: record.severityText,
        SeverityNumber: record.severityNumber,
        ServiceName: ResourceAttributes["service.name"],
        Body: text(record.body),
        ResourceSchemaUrl,
        ResourceAttributes,
        ScopeSchemaUrl: schemaUrl,
        ScopeName: scope.name,
        ScopeVersion: scope.version,
        ScopeAttributes,
        LogAttributes: attributes(record),
        EventName: record.eventName,
      });
    }
  }
}

function addPoints({ resource, scopeMetrics, schemaUrl: ResourceSchemaUrl }: Message, add: Add): void {
  const ResourceAttributes = attributes(resource);
  for (const { scope, metrics, schemaUrl } of scopeMetrics) {
    const ScopeAttributes = attributes(scope);
    for (const metric of metrics) {
      const type = metric.sum ? "sum" : metric.gauge ? "gauge" : "histogram";
      const table = `otel_metrics_${type}`;
      const { dataPoints, aggregationTemporality, isMonotonic } = metric[type];
      for (const point of dataPoints) {
        const row: Record<string, unknown> = {
          ResourceAttributes,
          ResourceSchemaUrl,
          ScopeName: scope.name,
          ScopeVersion: scope.version,
          ScopeAttributes,
          ScopeDroppedAttrCount: scope.droppedAttributesCount,
          ScopeSchemaUrl: schemaUrl,
          ServiceName: ResourceAttributes["service.name"],
          MetricName: metric.name,
          MetricDescription: metric.description,
          MetricUnit: metric.unit,
          Attributes: attributes(point),
          StartTimeUnix: seconds(point.startTimeUnixNano),
          TimeUnix: seconds(point.timeUnixNano),
          Flags: point.flags,
          "Exemplars.FilteredAttributes": point.exemplars.map((e: Message) =>
            attributes({ attributes: e.filteredAttributes }),
          ),
          "Exemplars.TimeUnix": point.exemplars.map((e: Message) => seconds(e.timeUnixNano)),
          "Exemplars.Value": point.exemplars.map(numberOf),
          "Exemplars.SpanId": point.exemplars.map((e: Message) => hex(e.spanId)),
          "Exemplars.TraceId": point.exemplars.map((e: Message) => hex(e.traceId)),
        };
        if (type === "histogram") {
          row.Count = point.count.toNumber();
          row.Sum = point.sum;
          row.BucketCounts = point.bucketCounts.map((count: Message) => count.toNumber());
          row.ExplicitBounds = point.explicitBounds;
          row.Min = point.min;
          row.Max = point.max;
        } else {
          row.Value = numberOf(point);
        }
        if (type !== "gauge") row.AggregationTemporality = aggregationTemporality;
        if (type === "sum") row.IsMonotonic = isMonotonic;
        add(table, row);
      }
    }
  }
}

export function buildRows(request: Message): Tables {
  const tables: Tables = {};
  const add: Add = (table, row) => {
    tables[table] ??= [];
    tables[table].push(row);
  };
  for (const group of request.resourceSpans ?? []) addSpans(group, add);
  for (const group of request.resourceLogs ?? []) addLogs(group, add);
  for (const group of request.resourceMetrics ?? []) addPoints(group, add);
  return tables;
}
