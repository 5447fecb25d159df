import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { Readable } from "node:stream";
import { after, test } from "node:test";
import { createClient } from "@clickhouse/client";
import { clickhouseFallback } from "outrigger-client";
import {
  clickHouse,
  client,
  failure,
  freshPath,
  jsonLines,
  numbered,
  payload,
  receipt,
  sidecar,
  until,
  withKillSwitch,
} from "./support/stack.mjs";

const db = await clickHouse();
const { socket } = await sidecar(db.tcp);

function connect(options) {
  const made = createClient({ url: db.http, log: { level: 127 }, ...options });
  after(() => made.close());
  return made;
}

const clickhouse = connect();
const switchedOff = (t, fallback = clickhouseFallback(clickhouse)) =>
  withKillSwitch("1", () => client(t, { fallback }));

const FORMS = {
  array: (rows) => rows,
  generator: (rows) => rows.values(),
  stream: (rows) => Readable.from(rows),
  buffer: (rows) =>
    Buffer.concat([
      Buffer.from("\ufeff\r\n"),
      jsonLines(rows.slice(0, 1)),
      Buffer.from("\ufeff"),
      jsonLines(rows.slice(1)),
    ]),
};

/** Starts a proxy for ClickHouse. `onInsert(statement)` may return a reply to give in the server's place. */
async function proxy(t, onInsert) {
  const server = createServer((incoming, outgoing) => {
    const url = new URL(incoming.url, db.http);
    const statement = url.searchParams.get("query") ?? "";
    const reply = statement.startsWith("INSERT") && onInsert(statement);
    if (reply) {
      incoming.resume().on("end", () => outgoing.writeHead(reply.status).end(reply.body));
      return;
    }
    const forward = request(url, { method: incoming.method, headers: incoming.headers });
    incoming
      .pipe(forward)
      .on("response", (answer) => answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/otel`;
}

test("every form of rows is stored and counted, and equal rows without a key each time", async (t) => {
  const outrigger = switchedOff(t, clickhouseFallback(connect({ compression: { request: true, response: true } })));
  const table = await db.table();
  for (const [name, form] of Object.entries(FORMS)) {
    assert.deepEqual(await outrigger.insertRows(table, form(numbered(1000))), receipt(1000), name);
    assert.deepEqual(await outrigger.insertRows(table, form([])), receipt(0), name);
  }
  assert.deepEqual(await db.query(`SELECT toUInt32(count()), toUInt32(uniqExact(n)), any(s) FROM ${table}`), [
    [4000, 1000, "x".repeat(20)],
  ]);
});

test("values, columns and odd names arrive as they do through the sidecar", async (t) => {
  await db.table("m Map(String, UInt64), `a\\`b` Float64, at DateTime64(3), bytes String", "`o'dd.one`");
  const values = [new Map([["a", 2n ** 60n]]), NaN, new Date(1e12), Buffer.of(0xff, 0x22)];
  const columns = ["m", "a`b", "at", "bytes"];
  for (const outrigger of [client(t, { socket }), switchedOff(t)]) {
    await outrigger.insertRows("`o'dd.one`", [values], { columns });
    await outrigger.insertRows('otel."o\'dd.one"', [Object.fromEntries(columns.map((name, i) => [name, values[i]]))]);
  }
  const stored = await db.query("SELECT toString(m), toString(`a\\`b`), toUInt32(at), hex(bytes) FROM `o'dd.one`");
  assert.deepEqual(stored, Array(4).fill(["{'a':1152921504606846976}", "nan", 1e9, "FF22"]));
});

test("an insert has the sidecar's settings", async (t) => {
  let settings;
  const url = await proxy(t, (statement) => {
    settings = Object.fromEntries(Array.from(statement.matchAll(/(\w+)='(\w*)'/g), (match) => match.slice(1)));
    // The sidecar leaves this out for a table that it knows to have no need of it.
    delete settings.max_insert_delayed_streams_for_parallel_write;
  });
  const table = await db.table();
  const options = {
    dedupToken: "token",
    settings: { date_time_input_format: "basic", async_insert: 1, insert_deduplicate: true },
  };
  await client(t, { socket: (await sidecar(url)).socket }).insertRows(table, numbered(1), options);
  const theirs = settings;
  await switchedOff(t, clickhouseFallback(connect({ url }))).insertRows(table, numbered(1), options);
  assert.notEqual(settings, theirs);
  assert.deepEqual(settings, theirs);
  assert.equal(await db.count(table), 1);
});

test("a setting of ours that the server lacks is left out from then on", async (t) => {
  let refusals = 0;
  const url = await proxy(t, (statement) => {
    if (!statement.includes("deduplicate_insert=")) return undefined;
    refusals++;
    const body =
      "Code: 115. DB::Exception: Unknown setting 'deduplicate_insert': Maybe you meant ['insert_deduplicate']. (UNKNOWN_SETTING)";
    return { status: 404, body };
  });
  const outrigger = switchedOff(t, clickhouseFallback(connect({ url })));
  const table = await db.table();
  await outrigger.insertRows(table, numbered(1));
  const before = refusals;
  await outrigger.insertRows(table, numbered(1));
  assert.deepEqual([before, refusals, await db.count(table)], [1, 1, 2]);
});

test("what cannot be stored is an error, whatever the client's own settings forgive", async (t) => {
  const clickhouse_settings = { async_insert: 1, wait_for_async_insert: 0, input_format_allow_errors_num: "9" };
  const outrigger = switchedOff(t, clickhouseFallback(connect({ clickhouse_settings })));
  const table = await db.table();
  for (const [rows, options, code, row] of [
    [[{ n: 1 }, { n: "secret" }], {}, "rejected", 2],
    [[{ n: 1 }, { m: "secret" }], {}, "misconfigured", 2],
    [[{ n: 1 }, { n: Symbol() }], {}, "bad_payload", 2],
    [[{ n: 1 }, []], {}, "rejected", 2],
    [Buffer.from('{"n":\n1}'), {}, "rejected", 1],
    [Buffer.from('{"s":"}\\""}\n{"n":1}{"n":2}'), {}, "rejected", 2],
    [[5, { n: "secret" }], { skipBadRows: true }, "unavailable", 2],
    [[{ n: 1 }], { settings: { input_format_allow_errors_num: 1 } }, "misconfigured"],
    [[{ n: 1 }], { settings: { "a=1,b": 1 } }, "misconfigured"],
    [[{ n: 1 }], { settings: { async_inserts: 1 } }, "misconfigured"],
    [[{ n: 1 }], { tenant: "eu" }, "misconfigured"],
  ]) {
    const error = await failure(outrigger.insertRows(table, rows, options), code);
    assert.deepEqual([error.row, error.written, error.message.includes("secret")], [row, 0, false], error.message);
  }
  await failure(outrigger.insertRows("missing", numbered(1)), "misconfigured");
  assert.equal(await db.count(table), 0);
  const stored = await outrigger.insertRows(table, [{ n: 1 }, [], { n: () => 1 }, { n: 2 }], { skipBadRows: true });
  assert.deepEqual([stored.rows, stored.rejected.map(({ index }) => index), await db.count(table)], [2, [1, 2], 2]);
});

test("a tenant's rows go to its own client", async (t) => {
  await db.query("CREATE DATABASE eu");
  const table = await db.table();
  await db.table(undefined, `eu.${table}`);
  const fallback = clickhouseFallback(clickhouse, { tenants: { eu: connect({ url: new URL("/eu", db.http) }) } });
  await switchedOff(t, fallback).insertRows(table, numbered(3), { tenant: "eu" });
  assert.deepEqual([await db.count(table), await db.count(`eu.${table}`)], [0, 3]);
  assert.throws(() => clickhouseFallback({}), /must be an @clickhouse\/client/);
});

test("a failure after the reply has begun is no receipt, and what came before is counted and marked", async (t) => {
  let inserts = 0;
  const late = { status: 200, body: "Code: 241. DB::Exception: Memory limit exceeded" };
  const url = await proxy(t, () => inserts++ === 1 && late);
  const outrigger = switchedOff(t, clickhouseFallback(connect({ url })));
  const table = await db.table();
  await outrigger.insertRows(table, numbered(1));
  const rows = numbered(20, 1 << 20);
  inserts = 0;
  const error = await failure(outrigger.insertRows(table, rows, { key: "k" }), "unknown_outcome");
  assert.deepEqual([error.written, error.clickhouseCode, await db.count(table)], [16, 241, 17]);
  assert.deepEqual(await outrigger.insertRows(table, rows, { key: "k" }), receipt(20, { maybeDuplicated: true }));
  assert.equal(await db.count(table), 21);
});

test("a key that the fallback stored is a duplicate, also once the sidecar is back", async (t) => {
  const path = freshPath();
  const fallback = { ...clickhouseFallback(clickhouse), insert: () => ({ rows: 50 }) };
  const outrigger = client(t, { socket: path, fallback, breaker: { failures: 1000 } });
  const table = await db.table();
  const rows = numbered(3000, 200);
  const logs = payload("logs");
  const both = await Promise.all([1, 2].map(() => outrigger.insertRows(table, rows.values(), { key: "job" })));
  assert.deepEqual(both.map(({ duplicate }) => duplicate).sort(), [false, true]);
  await outrigger.insert(logs, { key: "job" });
  // Another process has only the token to go by.
  await switchedOff(t).insertRows(table, rows, { key: "job" });

  await sidecar(db.tcp, {}, path);
  await until(async () => (await outrigger.stats()).sidecar);
  for (const form of [FORMS.array, FORMS.generator, FORMS.stream, jsonLines]) {
    assert.deepEqual(await outrigger.insertRows(table, form(rows), { key: "job" }), receipt(3000, { duplicate: true }));
  }
  assert.deepEqual(await outrigger.insert(logs, { key: "job" }), receipt(50, { duplicate: true }));
  await failure(outrigger.insert(logs, { key: "job", constants: { a: 1 } }), "key_reused");
  const rebuilt = rows.with(2999, { n: 7 });
  assert.ok((await failure(outrigger.insertRows(table, rebuilt, { key: "job" }), "key_reused")).earlierStored);
  const again = await outrigger.insertRows(table, rebuilt, { key: "job", onKeyReuse: "duplicate" });
  assert.deepEqual(again, receipt(3000, { duplicate: true }));
  assert.equal(await db.count(table), 3000);
});

test("a fallback that only calls the client's insert gets no receipt for rows that it loses", async (t) => {
  const outrigger = switchedOff(t, {
    insertRows: (table, values) => clickhouse.insert({ table, values, format: "JSONEachRow" }),
  });
  const table = await db.table("n UInt32, s String, m Map(String, UInt8)");
  assert.equal((await outrigger.insertRows(table, numbered(3))).rows, 3);
  assert.equal((await outrigger.insertRows(table, Readable.from(numbered(3, 5)))).rows, 0);
  await failure(outrigger.insertRows(table, numbered(3), { tenant: "eu" }), "misconfigured");
  assert.equal(await db.count(table), 6);
  const withMap = [{ m: new Map([["a", 1]]) }];
  for (const rows of [
    jsonLines(numbered(1000)),
    numbered(1000).values(),
    withMap,
    Readable.from(withMap),
    [{ n: NaN }],
  ]) {
    assert.match((await failure(outrigger.insertRows(table, rows), "unknown_outcome")).message, /clickhouseFallback/);
  }
});
