// Queued calls and otlpEndpoint, against a real sidecar and ClickHouse.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { beforeEach, test } from "node:test";
import { gzipSync } from "node:zlib";
import express from "express";
import { otlpEndpoint } from "outrigger-client";
import { begin, JSON_TYPE, post, serve } from "./support/endpoint.mjs";
import { clickHouse, client, drained, numbered, payload, receipt, sidecar, until } from "./support/stack.mjs";

const db = await clickHouse();
const traces = payload("traces");

beforeEach(() => db.query("TRUNCATE TABLE IF EXISTS otel_traces"));

/** Starts a sidecar, a client and an endpoint. */
async function start(t, clickhouse, options) {
  const process = await sidecar(clickhouse);
  t.after(() => process.stop("SIGKILL"));
  const outrigger = client(t, { socket: process.socket, hangTimeoutMs: 60_000 });
  const errors = [];
  const handler = otlpEndpoint(outrigger, { onError: (error) => errors.push(error), ...options });
  return { process, outrigger, errors, handler, url: await serve(t, handler) };
}

/** Returns a URL of ClickHouse at which every connection is dropped, until `end()`. */
async function outage(t) {
  const url = new URL(db.tcp);
  const { port } = url;
  let away = true;
  const relay = createServer((socket) => {
    if (away) socket.destroy();
    else pipeline(socket, connect(port, "127.0.0.1"), socket, () => undefined);
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");
  t.after(() => relay.close());
  url.port = relay.address().port;
  const end = () => {
    away = false;
  };
  return { url: url.href, end };
}

test("both calls are queued while ClickHouse is away, and flush and close do not wait for it", async (t) => {
  const table = await db.table();
  const away = await outage(t);
  const { process, outrigger } = await start(t, away.url);
  assert.equal((await outrigger.insert(traces, { ack: "queued" })).queued, true);
  const rows = numbered(3000, 200);
  assert.deepEqual(await outrigger.insertRows(table, rows, { ack: "queued" }), receipt(3000, { queued: true }));
  await assert.rejects(outrigger.insert(traces, { ack: "later" }), TypeError);
  await outrigger.flush();
  const { queue } = (await outrigger.stats()).sidecar;
  assert.ok(queue.calls >= 2 && queue.bytes > 0 && queue.refused === 0, JSON.stringify(queue));
  await outrigger.close();

  away.end();
  await drained(client(t, { socket: process.socket }));
  assert.deepEqual([await db.count("otel_traces"), await db.count(table)], [50, 3000]);
});

test("through an outage the endpoint answers, and equal requests that were answered are all stored", async (t) => {
  const away = await outage(t);
  const { outrigger, url } = await start(t, away.url);
  for (let requests = 0; requests < 2; requests++) {
    const { status, body } = await post(`${url}/v1/traces`, traces.body);
    assert.deepEqual([status, body], [200, {}]);
  }
  away.end();
  await drained(outrigger);
  assert.equal(await db.count("otel_traces"), 100);
});

test("an exporter that gives up, is told 503, and tries again has its spans stored once", async (t) => {
  const { process, outrigger, errors, url } = await start(t, db.tcp, { timeout: 1500 });
  const insert = t.mock.method(outrigger, "insert");
  await outrigger.stats();
  process.signal("SIGSTOP");
  const impatient = begin(`${url}/v1/traces`).end(traces.body);
  await until(() => insert.mock.callCount() === 1);
  impatient.destroy();
  await until(() => errors.length === 1);
  assert.equal((await post(`${url}/v1/traces`, traces.body)).status, 503);
  assert.deepEqual(
    errors.map(({ code }) => code),
    ["unknown_outcome", "unknown_outcome"],
  );

  process.signal("SIGCONT");
  await until(async () => (await post(`${url}/v1/traces`, traces.body)).status === 200);
  await drained(outrigger);
  assert.equal(await db.count("otel_traces"), 50);
});

test("one log dated 2200 is left out, the others land, and the reply is a partial success", async (t) => {
  const { outrigger, errors, url } = await start(t, db.tcp);
  const at = (ms) => ({ timeUnixNano: `${ms}000000`, body: { stringValue: "hello" } });
  const logRecords = Array.from({ length: 1000 }, (_, n) => at(n === 500 ? Date.UTC(2200, 0) : Date.now()));
  const request = JSON.stringify({ resourceLogs: [{ scopeLogs: [{ logRecords }] }] });
  const { status, body } = await post(`${url}/v1/logs`, request, JSON_TYPE);
  assert.deepEqual([status, body.partialSuccess?.rejectedLogRecords], [200, "1"]);
  assert.match(body.partialSuccess.errorMessage, /resourceLogs\[0\]\.scopeLogs\[0\]\.logRecords\[500\]$/);
  assert.doesNotMatch(body.partialSuccess.errorMessage, /otel_logs|Timestamp/);
  assert.match(errors[0].message, /otel_logs/);
  await drained(outrigger);
  assert.equal(await db.count("otel_logs"), 999);
});

test("empty requests succeed, bad ones are a 400, and a body that Express has inflated is read", async (t) => {
  const { outrigger, handler, url } = await start(t, db.tcp);
  const status = async (...request) => (await post(`${url}/v1/traces`, ...request)).status;
  assert.deepEqual([await status(""), await status("", JSON_TYPE), await status("{}", JSON_TYPE)], [200, 200, 200]);
  assert.deepEqual([await status(traces.body.subarray(0, 99)), await status("{", JSON_TYPE)], [400, 400]);
  const zipped = { "content-encoding": "gzip" };
  assert.equal(await status(gzipSync(Buffer.alloc((64 << 20) + 1)), zipped), 413);

  const parsing = await serve(t, express().use(express.raw({ type: "*/*", limit: "1mb" }), handler));
  assert.equal((await post(`${parsing}/v1/traces`, gzipSync(traces.body), zipped)).status, 200);
  await drained(outrigger);
  assert.equal(await db.count("otel_traces"), 50);
});
