// Inserts while the sidecar is missing, killed, stopped or switched off.
import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { once } from "node:events";
import { chmodSync } from "node:fs";
import { Readable } from "node:stream";
import { test } from "node:test";
import {
  clickHouse,
  client,
  failure,
  freshPath,
  node,
  numbered,
  payload,
  receipt,
  sidecar,
  until,
} from "./support/stack.mjs";

const db = await clickHouse();
const logs = payload("logs");
const HOLDING = { OUTRIGGER_MAX_WAIT: "60s" };

/** A fallback that keeps what it gets. */
function recorder() {
  const got = [];
  const insertRows = async (table, values, options) => {
    const rows = [];
    for await (const row of values) rows.push(row);
    got.push({ table, rows, options, isStream: values instanceof Readable });
    return { rows: rows.length };
  };
  const insert = (request, options) => {
    got.push({ request, options });
    return { rows: 50 };
  };
  return { got, fallback: { insertRows, insert, rows: () => ({ own: [] }) } };
}

test("with no sidecar, each call goes to its fallback with all its arguments", async (t) => {
  const { got, fallback } = recorder();
  const socket = freshPath();
  const rows = numbered(3000, 200);
  const options = { key: "k", tenant: "acme" };
  function* reused(row = {}) {
    for (const each of rows) yield Object.assign(row, each);
  }
  for (const input of [rows, rows.values(), Readable.from(rows)]) {
    const call = client(t, { socket, fallback }).insertRows("events", input, options);
    await call.accepted;
    assert.deepEqual(await call, receipt(3000));
    assert.deepEqual(got.pop(), { table: "events", rows, options, isStream: input instanceof Readable });
  }
  const numbers = (_, values) => got.push(Array.from(values, ({ n }) => n));
  await client(t, { socket, fallback: { insertRows: numbers } }).insertRows("events", reused());
  assert.deepEqual(got.pop(), [...rows.keys()]);

  const outrigger = client(t, { socket, fallback });
  assert.deepEqual(await outrigger.insert(logs, options), receipt(50));
  assert.deepEqual(got, [{ request: logs, options }]);
  assert.deepEqual(await outrigger.rows(logs), { own: [] });
  const { state, fallbacks, sidecar: theirs } = await outrigger.stats();
  assert.deepEqual([state, fallbacks, theirs], ["unreachable", { unreachable: 2 }, null]);
});

test("a fallback and an iterable run with their own call's AsyncLocalStorage values", async (t) => {
  const tenant = new AsyncLocalStorage();
  t.after(() => tenant.disable());
  const insertRows = (_, rows) => ({ seen: [...new Set(Array.from(rows, ({ s }) => s)), tenant.getStore()] });
  const outrigger = client(t, { socket: freshPath(), fallback: { insertRows } });
  function* rows() {
    for (let n = 0; n < 5000; n++) yield { s: tenant.getStore() };
  }
  const receipts = await Promise.all(
    ["a", "b"].map((name) => tenant.run(name, () => outrigger.insertRows("t", rows()))),
  );
  assert.deepEqual(
    receipts.map(({ seen }) => seen.join("")),
    ["aa", "bb"],
  );
});

test("with no fallback, a call waits for the sidecar, or fails naming the path", async (t) => {
  const socket = freshPath();
  const outrigger = client(t, { socket, breaker: { failures: 1 } });
  const error = await failure(outrigger.insert(logs, { timeout: 100 }), "unavailable");
  assert.ok(error.retryable && error.written === 0 && error.message.includes(socket));
  const call = outrigger.insert(logs);
  await sidecar(db.http, {}, socket);
  assert.deepEqual(await call, receipt(50));
});

test("a socket without access gives an error that names path and permission", async () => {
  const { socket } = await sidecar();
  chmodSync(socket, 0);
  const script = `
    const outrigger = new (require("outrigger-client").Outrigger)();
    outrigger.insertRows("t", [{}], { timeout: 300 }).catch((error) => console.log(error.code, error.message));`;
  // Root must first give up its right to pass over permissions.
  const wrapper = process.getuid() === 0 ? ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] : [];
  const { stdout } = await node(["-e", script], { OUTRIGGER_SOCKET: socket }, wrapper);
  assert.ok(stdout.startsWith(`unavailable the sidecar at ${socket}`), stdout);
  assert.match(stdout, /permission denied .* write permission/);
});

test("after kill -9 the caller sees only a delay, and each row is stored once", async (t) => {
  const { got, fallback } = recorder();
  const first = await sidecar(db.http, HOLDING);
  const outrigger = client(t, { socket: first.socket, fallback });
  const table = await db.table();
  const rows = numbered(12_000, 200);
  let second;
  async function* acrossTheKill() {
    yield* rows.slice(100, 6000);
    await Promise.all(calls.map((call) => call.accepted));
    await first.stop("SIGKILL");
    // These pieces find no sidecar, but their call has others that one took.
    second = first.restart({ OUTRIGGER_MAX_WAIT: "20ms" });
    yield* rows.slice(6000);
  }
  const calls = rows.slice(0, 100).map((row) => outrigger.insertRows(table, [row]));
  assert.deepEqual(await outrigger.insertRows(table, acrossTheKill()), receipt(11_900));
  assert.deepEqual(await Promise.all(calls), Array(100).fill(receipt(1)));
  assert.deepEqual(await db.query(`SELECT toUInt32(count()), toUInt32(uniqExact(n)) FROM ${table}`), [
    [12_000, 12_000],
  ]);
  const { resent, sidecar: theirs } = await outrigger.stats();
  assert.ok(resent > 0);
  assert.deepEqual([got, theirs.pid], [[], (await second).child.pid]);
});

test("a key that the sidecar may know gets no fallback, and a new one does", async (t) => {
  const { got, fallback } = recorder();
  const first = await sidecar(db.http);
  const outrigger = client(t, { socket: first.socket, fallback });
  const table = await db.table();
  const insert = (options) => outrigger.insertRows(table, numbered(1), options);
  await insert({ key: "stored" });
  first.signal("SIGSTOP");
  const open = insert({ key: "open" });
  const { key } = await failure(insert({ timeout: 50 }), "unknown_outcome");
  await first.stop("SIGKILL");
  await Promise.all(
    [key, "open", "stored"].map((each) => failure(insert({ key: each, timeout: 50 }), "unknown_outcome")),
  );
  assert.deepEqual(got, []);
  await insert({ key: "new" });
  assert.equal(got.length, 1);
  await first.restart();
  await Promise.all([open, insert({ key }), insert({ key: "stored" })]);
  assert.equal(await db.count(table), 3);
});

test("a stopped sidecar keeps what it may have taken, and stops the pull of an iterable", async (t) => {
  const stopped = await sidecar(db.http);
  const outrigger = client(t, {
    socket: stopped.socket,
    hangTimeoutMs: 600,
    fallback: { insert: () => ({ rows: -1 }) },
  });
  const table = await db.table();
  await until(async () => (await outrigger.stats()).sidecar);
  let pulled = 0;
  function* rows() {
    for (; pulled < 20_000; pulled++) {
      if (pulled === 5000) stopped.signal("SIGSTOP");
      yield { n: pulled, s: "x".repeat(250) };
    }
  }
  const call = outrigger.insertRows(table, rows());
  await once(outrigger, "state");
  assert.ok(pulled < 11_000, `pulled ${pulled}`);
  assert.deepEqual(await outrigger.insert(logs), receipt(-1));
  stopped.signal("SIGCONT");
  assert.equal((await call).rows, 20_000);
  assert.equal(await db.count(table), 20_000);
});

test("a sidecar that is switched off answers for the keys it knows, and sends the rest to the fallback", async (t) => {
  const { got, fallback } = recorder();
  const first = await sidecar(db.http);
  const table = await db.table();
  const rows = numbered(3000, 200);
  await client(t, { socket: first.socket }).insertRows(table, rows, { key: "known" });
  await first.stop("SIGKILL");
  const { socket } = await first.restart({ OUTRIGGER_THREADS: "0" });
  const outrigger = client(t, { socket, fallback, inlineBelowBytes: 0 });
  assert.deepEqual(await outrigger.insertRows(table, rows, { key: "known" }), receipt(3000, { duplicate: true }));
  await outrigger.insertRows(table, rows.values(), { key: "new" });
  await outrigger.insertRows(table, rows);
  assert.deepEqual(
    got.map((each) => each.rows),
    [rows, rows],
  );
  assert.equal((await outrigger.decode(logs)).resourceLogs.length > 0, true);
  assert.deepEqual([outrigger.log.state, outrigger.log.fallback], [["disabled"], Array(3).fill("disabled")]);
  await failure(client(t, { socket }).insert(logs), "disabled");
});

test("an accepted call that died with its sidecar falls back once the next, switched off, disowns it", async (t) => {
  const { got, fallback } = recorder();
  const first = await sidecar(db.http, HOLDING);
  const table = await db.table();
  const call = client(t, { socket: first.socket, fallback }).insertRows(table, numbered(2));
  await call.accepted;
  await first.stop("SIGKILL");
  await first.restart({ OUTRIGGER_THREADS: "0" });
  assert.deepEqual(await call, receipt(2));
  // On a slow machine the first sidecar may have frozen its batch, and then the second finishes it.
  assert.equal((await db.count(table)) + (got[0]?.rows.length ?? 0), 2);
});

test("a ClickHouse outage is a retryable error, and no reason to fall back", async (t) => {
  const { got, fallback } = recorder();
  const lost = await clickHouse();
  const { socket } = await sidecar(lost.http);
  await lost.stop("SIGKILL");
  const outrigger = client(t, { socket, fallback, breaker: { failures: 1 } });
  await assert.rejects(outrigger.insert(logs, { timeout: 500 }), { retryable: true, written: 0 });
  assert.deepEqual([got, outrigger.log.breaker], [[], []]);
});

test("close settles every promise of a hung sidecar's client, and leaves no handle open", async () => {
  const hung = await sidecar(db.http);
  const script = `
    const outrigger = new (require("outrigger-client").Outrigger)({ maxCalls: 2, inlineBelowBytes: 0 });
    const payload = { signal: "logs", body: Buffer.alloc(0) };
    const never = { [Symbol.asyncIterator]: () => ({ next: () => new Promise(() => {}) }) };
    outrigger.stats().then(async () => {
      process.kill(${hung.child.pid}, "SIGSTOP");
      const calls = [outrigger.insert(payload), outrigger.decode(payload), outrigger.insert(payload), outrigger.rows(payload)];
      calls.push(outrigger.insertRows("t", never), outrigger.flush());
      const outcomes = Promise.allSettled(calls);
      await outrigger.close({ timeout: 200 });
      const late = await Promise.allSettled([outrigger.insert(payload).accepted, outrigger.decode(payload)]);
      console.log([...(await outcomes), ...late].map(({ reason }) => reason?.code ?? "ok").join(" "));
    });`;
  const { stdout } = await node(["-e", script], { OUTRIGGER_SOCKET: hung.socket });
  assert.equal(stdout, "unknown_outcome closed closed closed closed ok closed closed\n");
});

test("close does not wait out the timeout for a sidecar that is not there", async (t) => {
  const outrigger = client(t, { socket: freshPath(), timeout: 600_000 });
  await Promise.all([
    failure(outrigger.insert(logs), "closed"),
    failure(outrigger.rows(logs), "closed"),
    outrigger.close(),
  ]);
  assert.deepEqual(outrigger.log.state, ["unreachable", "closed"]);
});
