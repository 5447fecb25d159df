apiVersion: v2
name: outrigger
description: Adds the Outrigger sidecar to pods, by a label or from a host's own chart
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [clickhouse, opentelemetry, sidecar]
