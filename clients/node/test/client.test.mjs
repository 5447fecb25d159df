// Options, kill switches, and replies that only a mock gives at will. What all clients share is in conversations.test.mjs.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { test } from "node:test";
import { clickhouseFallback, Outrigger, OutriggerError, otlpEndpoint } from "outrigger-client";
import { mockSidecar } from "./support/mock.mjs";
import { client, failure, numbered, receipt, until, withKillSwitch } from "./support/stack.mjs";

const logs = { signal: "logs", body: Buffer.alloc(0) };
const stores = ({ id }, send) => send({ type: "result", id, receipt: { rows: 1 } });
const refuse = (id, code) => ({ type: "error", id, error: { code, message: code } });
const forbidden = { insert: () => assert.fail("the fallback ran") };

test("import and require give the same exports", () => {
  const required = createRequire(import.meta.url)("outrigger-client");
  assert.deepEqual({ ...required }, { clickhouseFallback, Outrigger, OutriggerError, otlpEndpoint });
});

test("a bad option is named", () => {
  assert.throws(() => new Outrigger({ sokcet: "x" }), /no option "sokcet"/);
  assert.throws(() => new Outrigger({ compare: 2 }), /compare must be a number from 0 to 1/);
  assert.throws(() => new Outrigger({ breaker: { failures: "5" } }), /failures must be a number/);
  assert.throws(() => new Outrigger({ fallback: { insert: true } }), /fallback.insert must be a function/);
});

test("a kill switch opens no socket", async (t) => {
  const mock = await mockSidecar(t, stores);
  const warn = t.mock.method(process, "emitWarning", () => undefined);
  for (const value of ["1", "inserts", " decode, rows,insert,insertrows\n", "decode rows insert insert_rows"]) {
    const options = { socket: mock.socket, inlineBelowBytes: 0, fallback: { insertRows: () => undefined } };
    const outrigger = withKillSwitch(value, () => client(t, options));
    assert.deepEqual(await outrigger.decode(logs), {});
    assert.deepEqual(await outrigger.insertRows("t", numbered(2)), receipt(2));
    await failure(outrigger.insert(logs), "disabled");
    await failure(outrigger.rows(logs), "disabled");
    await outrigger.flush();
    const { state, fallbacks, errors } = await outrigger.stats();
    assert.deepEqual([state, fallbacks, errors], ["disabled", { disabled: 2 }, { disabled: 2 }]);
  }
  assert.equal(mock.connections, 0);
  assert.equal(warn.mock.callCount(), 1);
  assert.match(warn.mock.calls[0].arguments[0], /unknown word "inserts", so every call is switched off/);
});

test("a stalled table leaves room for others, and its own calls keep their order", async (t) => {
  const mock = await mockSidecar(t, (header, send) => header.table === "fine" && stores(header, send));
  for (const bound of [{ maxCalls: 10 }, { maxBytes: 10_000 }]) {
    const outrigger = client(t, { socket: mock.socket, ...bound });
    const controller = new AbortController();
    const stalled = numbered(30, 980).map((row) =>
      outrigger
        .insertRows("stalled", [row], { key: `${row.n}`, abortSignal: controller.signal })
        .catch(({ code }) => code),
    );
    await Promise.all(numbered(30, 980).map((row) => outrigger.insertRows("fine", [row])));
    assert.equal((await outrigger.stats()).queued, 22);
    await failure(outrigger.insertRows("stalled", [{}], { timeout: 10 }), "timeout");
    const keys = mock.headers.splice(0).flatMap(({ table, key }) => (table === "stalled" ? [key] : []));
    assert.equal(keys.join(""), "01234567");
    controller.abort();
    assert.deepEqual(await Promise.all(stalled), [...Array(8).fill("unknown_outcome"), ...Array(22).fill("closed")]);
    const { inFlight, queued } = await outrigger.stats();
    assert.deepEqual([inFlight, queued], [{ calls: 0, bytes: 0 }, 0]);
  }
});

test("calls that are made before the hello keep to the sidecar's maxCalls too", async (t) => {
  const { socket } = await mockSidecar(t, () => undefined, { maxCalls: 32_768 });
  const outrigger = client(t, { socket, maxCalls: 100_000 });
  for (let i = 0; i < 33_000; i++) outrigger.insert(logs).catch(() => undefined);
  const { state, inFlight, queued } = await outrigger.stats();
  assert.deepEqual([state, inFlight.calls + queued], ["connected", 33_000]);
  assert.ok(inFlight.calls > 16_384 && inFlight.calls <= 32_768, `${inFlight.calls} calls are in flight`);
});

test("busy is an error for an insert, and sends a decode inline", async (t) => {
  const perCall = await mockSidecar(t, ({ id }, send) => send(refuse(id, "busy")));
  const perConnection = await mockSidecar(t, stores, refuse(undefined, "busy"));
  for (const { socket } of [perCall, perConnection]) {
    const outrigger = client(t, { socket, fallback: forbidden, inlineBelowBytes: 0, breaker: { failures: 1 } });
    assert.deepEqual(await outrigger.decode(logs), {});
    await failure(outrigger.insert(logs, { timeout: 200 }), "busy");
    assert.deepEqual(outrigger.log.fallback, ["busy"]);
  }
});

test("a payload that the sidecar fails on is decoded inline, and good ones still go to the sidecar", async (t) => {
  const unlucky = { signal: "logs", body: Buffer.from("{}"), contentType: "json" };
  const answer = (header, send) => send(refuse(header.id, header.contentType ? "unavailable" : "bad_payload"));
  const mock = await mockSidecar(t, answer);
  const outrigger = client(t, { socket: mock.socket, inlineBelowBytes: 0, breaker: { failures: 1 } });
  for (let i = 0; i < 10; i++) assert.deepEqual(await outrigger.decode(unlucky), {});
  // Only the sidecar gives this answer: inline, an empty body is an empty request.
  await failure(outrigger.decode(logs), "bad_payload");
  assert.deepEqual([outrigger.log.fallback, outrigger.log.breaker], [Array(10).fill("failed"), []]);
});

test("a decode that fails with an unknown code goes inline only if that is retryable", async (t) => {
  const mock = await mockSidecar(t, ({ id, signal }, send) =>
    send({ type: "error", id, error: { code: "new", message: "", retryable: signal === "logs" } }),
  );
  const outrigger = client(t, { socket: mock.socket, inlineBelowBytes: 0 });
  assert.deepEqual(await outrigger.decode(logs), {});
  await failure(outrigger.decode({ ...logs, signal: "traces" }), "new");
});

test("a Buffer is never read after its call has settled", async (t) => {
  const mock = await mockSidecar(t, (header, send, socket) =>
    mock.connections === 1 ? socket.pause() : stores(header, send),
  );
  const outrigger = client(t, { socket: mock.socket, hangTimeoutMs: 60_000 });
  const controller = new AbortController();
  const calls = Array.from({ length: 40 }, () =>
    outrigger.insert({ ...logs, body: Buffer.alloc(200_000) }, { abortSignal: controller.signal }),
  );
  await until(() => mock.headers.length > 0);
  controller.abort();
  await Promise.allSettled(calls);
  // The half-sent write went with its connection.
  assert.deepEqual(await outrigger.insert(logs), receipt(1));
  assert.equal(mock.connections, 2);
});

test("an older, newer, starved or broken sidecar sends decode inline, and is named in other errors", async (t) => {
  const garbage = (_header, _send, socket) => socket.write(Buffer.alloc(16, 0xff));
  const badTape = ({ id }, send) => send({ type: "result", id, size: 3 }, Buffer.from("bad"));
  for (const [onCall, hello, reason, message] of [
    [stores, { features: ["insert"], release: "0.0.1" }, "failed", /version 0.0.1, has no rows call/],
    [stores, { version: 2 }, "unreachable", /protocol version 1/],
    [badTape, { decodeInline: true }, "shared_cpu", /cannot be read/],
    [badTape, {}, "failed", /cannot be read/],
    [garbage, {}, "unreachable", /broke the protocol|did not answer/],
  ]) {
    const outrigger = client(t, { socket: (await mockSidecar(t, onCall, hello)).socket, inlineBelowBytes: 0 });
    assert.deepEqual(await outrigger.decode(logs), {});
    assert.deepEqual(outrigger.log.fallback, [reason]);
    await assert.rejects(outrigger.rows(logs, { timeout: 200 }), { retryable: true, message });
  }
});
