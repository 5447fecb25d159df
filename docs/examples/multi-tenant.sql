CREATE TABLE IF NOT EXISTS spans (
    id UUID,
    createdAt DateTime,
    projectId UUID,
    serviceId LowCardinality(String),
    startTime DateTime64(9),
    startTimeUnixNano Int128,
    endTimeUnixNano Int128,
    durationUnixNano Int128,
    traceId String,
    spanId String,
    parentSpanId Nullable(String),
    name LowCardinality(String),
    kind LowCardinality(String),
    statusCode Int32,
    statusMessage Nullable(String),
    resourceAttributes Map(LowCardinality(String), String),
    attributes Map(LowCardinality(String), String),
    attributeKeys Array(LowCardinality(String)),
    events String,
    links String,
    retentionDate Date
)
ENGINE = MergeTree
PARTITION BY toDate(startTime)
ORDER BY (projectId, serviceId, startTime)
TTL retentionDate
SETTINGS non_replicated_deduplication_window = 10000
