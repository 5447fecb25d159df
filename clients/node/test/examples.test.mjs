// The example hosts, the manual's examples and the demo, as a user runs them.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchLogRecordProcessor, LoggerProvider } from "@opentelemetry/sdk-logs";
import { MeterProvider, PeriodicExportingMetricReader } from "@opentelemetry/sdk-metrics";
import { BatchSpanProcessor, TracerProvider } from "@opentelemetry/sdk-trace";
import { repositoryPath, startHost } from "../demo/processes.mjs";
import { readSettings } from "../dist/options.js";
import { clickHouse, client, drained, freshPath, jsonLines, node, payload, sidecar } from "./support/stack.mjs";

const db = await clickHouse();
const { socket } = await sidecar(db.tcp);
const host = await startHost(socket);
const env = { OUTRIGGER_SOCKET: socket, CLICKHOUSE_URL: db.http };
const traces = payload("traces");
await db.table("id UInt64, at DateTime64(3), name String", "events");

for (const [flavour, compression] of [
  ["proto", "gzip"],
  ["http", "none"],
]) {
  test(`live exports of the JS SDK (${flavour}, ${compression}) land with the recorded values`, async (t) => {
    const exporter = async (name, signal) => {
      const exports = await import(`@opentelemetry/exporter-${name}-otlp-${flavour}`);
      const [, Exporter] = Object.entries(exports).find(([key]) => /^OTLP\w+Exporter$/.test(key));
      return new Exporter({ url: `${host.url}/v1/${signal}`, compression });
    };
    const resource = resourceFromAttributes({ "service.name": flavour });
    const spanProcessors = [new BatchSpanProcessor({ exporter: await exporter("trace", "traces") })];
    const processors = [new BatchLogRecordProcessor({ exporter: await exporter("logs", "logs") })];
    const readers = [new PeriodicExportingMetricReader({ exporter: await exporter("metrics", "metrics") })];
    const tracing = new TracerProvider({ resource, spanProcessors });
    const logging = new LoggerProvider({ resource, processors });
    const metering = new MeterProvider({ resource, readers });

    const startTime = [1_800_000_000, 123_456_789];
    const attributes = { big: 2 ** 53 - 1, list: ["a", "b"], ok: true, ratio: 0.25, text: "naïve 😀" };
    const span = tracing.getTracer("shop").startSpan("GET /cart", { kind: SpanKind.SERVER, startTime, attributes });
    const { traceId, spanId } = span.spanContext();
    const context = trace.setSpan(ROOT_CONTEXT, span);
    logging.getLogger("shop").emit({ timestamp: startTime, severityNumber: 17, body: { b: 1, a: [true] }, context });
    span
      .addEvent("retry")
      .setStatus({ code: SpanStatusCode.ERROR, message: "no stock" })
      .end([1_800_000_001, 123_456_790]);
    const meter = metering.getMeter("shop");
    meter.createCounter("orders").add(42, { region: "eu" });
    meter.createGauge("load").record(-1.5);
    const latency = meter.createHistogram("latency", { advice: { explicitBucketBoundaries: [1, 10] } });
    for (const value of [0.5, 5, 7]) latency.record(value);
    await Promise.all([tracing.shutdown(), logging.shutdown(), metering.shutdown()]);
    await drained(client(t, { socket }));

    const stored = (columns, table) => db.query(`SELECT ${columns} FROM ${table} WHERE ServiceName = '${flavour}'`);
    const ids = "toString(toUnixTimestamp64Nano(Timestamp)), TraceId, SpanId";
    const recorded = ["1800000000123456789", traceId, spanId];
    const map = { big: "9007199254740991", list: '["a","b"]', ok: "true", ratio: "0.25", text: "naïve 😀" };
    assert.deepEqual(
      await stored(
        `${ids}, SpanName, SpanKind, toUInt32(Duration), StatusCode, StatusMessage, Events.Name, SpanAttributes`,
        "otel_traces",
      ),
      [[...recorded, "GET /cart", "Server", 1_000_000_001, "Error", "no stock", ["retry"], map]],
    );
    assert.deepEqual(await stored(`${ids}, SeverityNumber, Body`, "otel_logs"), [
      [...recorded, 17, '{"a":[true],"b":1}'],
    ]);
    assert.deepEqual(await stored("MetricName, Value, Attributes", "otel_metrics_sum"), [
      ["orders", 42, { region: "eu" }],
    ]);
    assert.deepEqual(await stored("MetricName, Value", "otel_metrics_gauge"), [["load", -1.5]]);
    assert.deepEqual(await stored("Sum, Min, Max, toString(BucketCounts), ExplicitBounds", "otel_metrics_histogram"), [
      [12.5, 0.5, 7, "[1,2,0]", [1, 10]],
    ]);
  });
}

test("the example endpoint logs the cause that it keeps from a sender, and stops in good order", async () => {
  const off = await startHost((await sidecar(db.tcp, { OUTRIGGER_THREADS: "0" })).socket);
  const response = await fetch(`${off.url}/v1/traces?token=secret`, { method: "POST", body: traces.body });
  assert.equal(response.status, 503);
  assert.doesNotMatch(await response.text(), /OUTRIGGER/);
  assert.equal(await off.stop(), 0);
  assert.match(off.output, /^\/v1\/traces: .*no new work/m);
});

test("the queue worker stores a job that comes twice once, and falls back without a sidecar", async () => {
  const work = async (OUTRIGGER_SOCKET, ...ids) => {
    const run = node(["example/queue-worker.mjs"], { ...env, OUTRIGGER_SOCKET });
    const events = Array.from({ length: 10_001 }, (_, id) => ({ id, name: "job" }));
    run.child.stdin.end(jsonLines(ids.map((id) => ({ id, events }))));
    return (await run).stdout;
  };
  assert.equal(await work(socket, "a", "a"), "ack a\nack a\n");
  assert.equal(await db.count("events"), 10_001);
  await db.query("TRUNCATE TABLE events");
  assert.equal(await work(freshPath(), "b"), "ack b\n");
  assert.equal(await db.count("events"), 10_001);
});

test("the manual's examples run, and it lists every option", async (t) => {
  const manual = readFileSync(repositoryPath("docs/node.md"), "utf8");
  const text = manual + readFileSync(repositoryPath("clients/node/README.md"), "utf8");
  const [endpoint, frameworks, worker, events, readme, ...others] = Array.from(
    text.matchAll(/```js\n(.*?)```/gs),
    ([, code]) => code,
  );
  const run = (code, more) => node(["--input-type=module", "-e", code], { ...env, ...more });
  assert.deepEqual(others, []);

  const holder = createServer().listen(0, "127.0.0.1");
  await once(holder, "listening");
  const { port } = holder.address();
  await once(holder.close(), "close");
  const server = run(endpoint, { PORT: `${port}` });
  await once(server.child.stdout, "data");
  const before = await db.count("otel_traces");
  const { status } = await fetch(`http://127.0.0.1:${port}/v1/traces`, { method: "POST", body: traces.body });
  server.child.kill();
  await assert.rejects(server, { signal: "SIGTERM" });
  await drained(client(t, { socket }));
  assert.deepEqual([status, await db.count("otel_traces")], [200, before + 50]);

  assert.equal((await run(frameworks)).stderr, "");
  assert.equal((await run(worker)).stdout, "ack job-1\n");
  assert.match((await run(events)).stdout, /^outrigger is connected \n\{\} \S+\n$/);
  const file = freshPath(".pb");
  writeFileSync(file, traces.body);
  assert.equal((await run(readme.replace("traces.pb", file))).stdout, "[ 'resourceSpans' ] 50\n");
  assert.deepEqual(await db.query("SELECT name FROM events WHERE name != 'job' ORDER BY name"), [
    ["login"],
    ["signup"],
    ["signup"],
  ]);

  const { disabled: _, ...settings } = readSettings({});
  const listed = Array.from(
    manual
      .split("## Options")[1]
      .split("## ")[0]
      .matchAll(/^\| `(\w+)` \| ([^|]+) \|/gm),
  );
  assert.deepEqual(listed.map(([, name]) => name).sort(), Object.keys(settings).sort());
  for (const [, name, preset] of listed.filter(([, each]) => typeof settings[each] === "number")) {
    assert.equal(parseFloat(preset.replaceAll(",", "")) * (preset.endsWith("MiB") ? 1 << 20 : 1), settings[name], name);
  }
});

test("the demo counts a user's files in the user's own server, names a bad one, and cleans up", async () => {
  const files = Object.entries({
    "-traces.pb.gz": gzipSync(traces.body),
    "-logs.json": payload("logs", { items: 7, format: "json" }).body,
    "-metrics.pb": "not OTLP",
  }).map(([suffix, body]) => {
    const path = freshPath(suffix);
    writeFileSync(path, body);
    return path;
  });
  const { code, stdout, stderr } = await node(["demo/main.mjs", ...files], { OUTRIGGER_CLICKHOUSE: db.tcp }).catch(
    (error) => error,
  );
  assert.match(stdout, /Rows counted in ClickHouse\n +otel_logs +7\n +otel_traces +50\n/);
  assert.ok(code === 1 && stderr.trim().startsWith(`${files[2]}: `), stderr);
  assert.equal(existsSync(/Sidecar +(\S+)/.exec(stdout)[1]), false);
});
