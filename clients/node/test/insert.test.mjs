import assert from "node:assert/strict";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { createClient } from "@clickhouse/client";
import { clickHouse, client, failure, node, numbered, payload, receipt, sidecar } from "./support/stack.mjs";

const db = await clickHouse();
const { socket } = await sidecar(db.tcp);
const patient = await sidecar(db.tcp, { OUTRIGGER_MAX_WAIT: "60s" });
const traces = payload("traces");

test("the receipt comes when ClickHouse holds the rows, and a key stores them once", async (t) => {
  const outrigger = client(t, { socket });
  const call = outrigger.insert(traces, { key: "job-1:0" });
  assert.equal(await call.accepted, undefined);
  assert.deepEqual(await call, receipt(50));
  assert.equal(await db.count("otel_traces"), 50);
  assert.deepEqual(await outrigger.insert(traces, { key: "job-1:0" }), receipt(50, { duplicate: true }));
  const reused = await failure(outrigger.insert(payload("traces", { items: 3 }), { key: "job-1:0" }), "key_reused");
  assert.deepEqual(
    { ...reused },
    { name: "OutriggerError", code: "key_reused", retryable: false, key: "job-1:0", written: 0, earlierStored: true },
  );
  const rebuilt = outrigger.insert(payload("traces", { items: 3 }), { key: "job-1:0", onKeyReuse: "duplicate" });
  assert.deepEqual(await rebuilt, receipt(50, { duplicate: true }));
  await Promise.all([outrigger.insert(traces), outrigger.insert(traces)]);
  assert.equal(await db.count("otel_traces"), 150);
});

test("a body may be a view into a larger buffer, short or chunked", async (t) => {
  const outrigger = client(t, { socket });
  for (const items of [1, 100, 4000]) {
    const { body } = payload("logs", { items });
    const wide = Buffer.concat([Buffer.alloc(7, 0xff), body, Buffer.alloc(9, 0xff)]);
    const views = [wide.subarray(7, -9), new Uint8Array(wide.buffer, wide.byteOffset + 7, body.length)];
    const receipts = await Promise.all(views.map((view) => outrigger.insert({ signal: "logs", body: view })));
    assert.deepEqual(receipts, [receipt(items), receipt(items)]);
  }
});

test("settings reach ClickHouse", async (t) => {
  const outrigger = client(t, { socket });
  const logs = payload("logs", { items: 2 });
  assert.deepEqual(await outrigger.insert(logs, { settings: { insert_quorum: 0 } }), receipt(2));
  const unknown = await failure(outrigger.insert(logs, { settings: { insert_qorum: 2 } }), "misconfigured");
  assert.match(unknown.message, /insert_qorum/);
});

test("a bad call fails alone, and handling either promise handles it", async (t) => {
  const outrigger = client(t, { socket });
  const good = outrigger.insert({ ...traces, body: gzipSync(traces.body), contentEncoding: "gzip" });
  await failure(outrigger.insert({ ...traces, body: traces.body.subarray(0, 999) }).accepted, "bad_payload");
  await failure(outrigger.insert({ ...traces, body: Buffer.alloc((64 << 20) + 1) }), "too_large");
  await failure(outrigger.insert(traces, { constants: { a: "x".repeat(1 << 20) } }), "too_large");
  await failure(outrigger.insert(traces, { tenant: "nobody" }), "misconfigured");
  await failure(outrigger.insert({ ...traces, signal: "spans" }).accepted, "bad_payload");
  await failure(outrigger.insert({ ...traces, body: { resourceSpans: [] } }), "bad_payload");
  await assert.rejects(outrigger.insert(traces, { key: 7 }), /key must be a string/);
  await assert.rejects(outrigger.insert(traces, { signal: AbortSignal.abort() }), /no option "signal"/);
  assert.deepEqual(await good, receipt(50));
  assert.deepEqual(outrigger.log.state, ["connected"]);
});

/** Reading the rows into JavaScript hides the one difference: an object puts whole-number keys first. */
async function dump(table) {
  const exact = "output_format_json_quote_64bit_integers = 1, output_format_json_quote_64bit_floats = 1";
  const rows = await db.query(`SELECT * FROM ${table} SETTINGS ${exact}, output_format_json_quote_denormals = 1`);
  return rows.map((row) => JSON.stringify(row)).sort();
}

test("rows, inserted by @clickhouse/client, equal what insert writes", async (t) => {
  const outrigger = client(t, { socket });
  const clickhouse = createClient({ url: db.http });
  t.after(() => clickhouse.close());
  for (const signal of ["traces", "logs", "metrics", "profiles"]) {
    const request = payload(signal, { kind: "arbitrary" });
    const tables = Object.entries(await outrigger.rows(request));
    assert.ok(tables.length > 0);
    for (const [table] of tables) await db.query(`TRUNCATE TABLE IF EXISTS ${table}`);
    await outrigger.insert(request);
    for (const [table, values] of tables) {
      await db.query(`CREATE TABLE ${table}_copy AS ${table}`);
      await clickhouse.insert({ table: `${table}_copy`, values, format: "JSONEachRow" });
      assert.equal(await db.count(table), values.length);
      assert.deepEqual(await dump(`${table}_copy`), await dump(table), table);
    }
  }
});

for (const drain of ["flush", "close"]) {
  test(`${drain} covers calls that are still queued in the client`, async (t) => {
    const outrigger = client(t, { socket: patient.socket, maxCalls: 5 });
    const table = await db.table();
    let stored = 0;
    const inputs = [...numbered(20).map((row) => [row]), numbered(3000, 200)];
    for (const rows of inputs) {
      outrigger.insertRows(table, rows).then((each) => {
        stored += each.rows;
      });
    }
    await outrigger[drain]();
    assert.equal(stored, 3020);
    assert.equal(await db.count(table), 3020);
  });
}

test("10,000 one-row calls are in flight at once, under one abort signal", async (t) => {
  const outrigger = client(t, { socket: patient.socket });
  const table = await db.table();
  const warned = t.mock.method(process, "emitWarning");
  const { signal: abortSignal } = new AbortController();
  const calls = numbered(10_000).map((row) => outrigger.insertRows(table, [row], { abortSignal }));
  assert.equal((await outrigger.stats()).queued, 0);
  await outrigger.flush();
  assert.deepEqual(await Promise.all(calls), Array(10_000).fill(receipt(1)));
  assert.deepEqual(await db.query(`SELECT toUInt32(count()), toUInt32(uniqExact(n)) FROM ${table}`), [
    [10_000, 10_000],
  ]);
  assert.equal(warned.mock.callCount(), 0);
  const { inFlight, calls: counted, sidecar: theirs } = await outrigger.stats();
  assert.deepEqual([inFlight, counted.insertRows], [{ calls: 0, bytes: 0 }, 10_000]);
  assert.equal(theirs.tables.find((each) => each.table.endsWith(table)).rows, 10_000);
});

test("a process lives until its calls settle and no longer, closed or not", async () => {
  const table = await db.table();
  const script = `
    const { Outrigger } = require("outrigger-client");
    new Outrigger().insertRows("${table}", [{ n: 1 }]).then(({ rows }) => console.log(rows));`;
  assert.equal((await node(["-e", script], { OUTRIGGER_SOCKET: socket })).stdout, "1\n");
});
