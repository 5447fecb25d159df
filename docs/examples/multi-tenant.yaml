# Spans of many projects in one table, which multi-tenant.sql creates. The host passes
# { constants: { projectId, retentionDate } } with each insert.
mappings:
  - table: spans
    signal: traces
    drop: [http.request.header.*]
    columns:
      id: uuid()
      createdAt: received_at
      projectId: constants.projectId
      serviceId:
        - resource.attributes["service.id"]
        - resource.attributes["service.name"]
      startTime: span.start_time
      startTimeUnixNano: span.start_time
      endTimeUnixNano: span.end_time
      durationUnixNano: span.duration
      traceId: span.trace_id
      spanId: span.span_id
      parentSpanId: span.parent_span_id
      name: span.name
      kind: span.kind
      statusCode: span.status.code
      statusMessage: span.status.message
      resourceAttributes: prefix("resource.", resource.attributes)
      attributes: span.attributes
      attributeKeys: keys(span.attributes)
      events: json(span.events)
      links: json(span.links)
      retentionDate: constants.retentionDate
