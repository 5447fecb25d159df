# ClickHouse, the sidecar and the example host. First run `make client image BUILDER=docker`.
name: outrigger

services:
  clickhouse:
    image: clickhouse/clickhouse-server:26.7
    environment:
      CLICKHOUSE_DB: otel
      CLICKHOUSE_USER: outrigger
      CLICKHOUSE_PASSWORD: outrigger
    ports: ["127.0.0.1:8123:8123"]
    volumes: [clickhouse:/var/lib/clickhouse]

  # It needs no depends_on: it starts, and is healthy, while ClickHouse is down.
  outrigger:
    image: outrigger:0.1.0
    pull_policy: never
    environment:
      OUTRIGGER_CLICKHOUSE: clickhouse://outrigger:outrigger@clickhouse:9000/otel
      OUTRIGGER_METRICS: ":9747"
    ports: ["127.0.0.1:9747:9747"]
    volumes: [socket:/run/outrigger, state:/var/lib/outrigger]
    healthcheck: {test: [CMD, outrigger, ping], interval: 5s}
    mem_limit: 512m
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped
    # Longer than the sidecar's --grace, so that its last flush is not cut short.
    stop_grace_period: 30s

  host:
    image: node:24-slim
    command: [node, /client/example/otlp-endpoint.mjs]
    user: "1000:1000"
    # The group of the socket.
    group_add: ["64317"]
    environment:
      HOST: 0.0.0.0
    ports: ["127.0.0.1:4318:4318"]
    volumes: [socket:/run/outrigger:ro, ../../clients/node:/client:ro]
    depends_on:
      outrigger: {condition: service_healthy}

volumes:
  clickhouse:
  socket:
  state:
