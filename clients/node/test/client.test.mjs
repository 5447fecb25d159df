// Options, kill switches, and replies that only a mock gives at will.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { createRequire } from "node:module";
import { test } from "node:test";
import { Outrigger, OutriggerError } from "outrigger-client";
import { mockSidecar } from "./support/mock.mjs";
import { client, failure, numbered, receipt, until } from "./support/stack.mjs";

const logs = { signal: "logs", body: Buffer.alloc(0) };
const stores = ({ id }, send) => send({ type: "result", id, receipt: { rows: 1 } });
const refuse = (id, code) => ({ type: "error", id, error: { code, message: code } });
const forbidden = { insert: () => assert.fail("the fallback ran"), insertRows: () => assert.fail("the fallback ran") };

function withKillSwitch(value, make) {
  process.env.OUTRIGGER_DISABLED = value;
  try {
    return make();
  } finally {
    delete process.env.OUTRIGGER_DISABLED;
  }
}

test("import and require give the same classes", () => {
  assert.deepEqual({ ...createRequire(import.meta.url)("outrigger-client") }, { Outrigger, OutriggerError });
});

test("a bad option is named", () => {
  assert.throws(() => new Outrigger({ sokcet: "x" }), /no option "sokcet"/);
  assert.throws(() => new Outrigger({ compare: 2 }), /compare must be a number from 0 to 1/);
  assert.throws(() => new Outrigger({ breaker: { failures: "5" } }), /failures must be a number/);
  assert.throws(() => new Outrigger({ fallback: { insert: true } }), /fallback.insert must be a function/);
  assert.throws(() => withKillSwitch("inserts", () => new Outrigger()), /OUTRIGGER_DISABLED has "inserts"/);
});

test("a kill switch opens no socket", async (t) => {
  const mock = await mockSidecar(t, stores);
  for (const value of ["1", "TRUE", " decode, rows,insert,insertrows\n", "decode rows insert insert_rows"]) {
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
  const partly = withKillSwitch("insert", () => client(t, { socket: mock.socket }));
  await failure(partly.insert(logs), "disabled");
  assert.deepEqual(await partly.insertRows("t", numbered(1)), receipt(1));
  assert.equal(mock.connections, 1);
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

test("a code that promises nothing was written is not passed on when something may have been", async (t) => {
  const mock = await mockSidecar(t, (header, send, socket) => {
    if (header.type === "insert" && !header.resentAfterMs) socket.destroy();
    else if (header.type === "insertRows" && !header.piece) stores(header, send);
    else send(refuse(header.id, header.piece ? "disabled" : "busy"));
  });
  const outrigger = client(t, { socket: mock.socket, fallback: forbidden });
  const { key } = await failure(outrigger.insert(logs), "unknown_outcome");
  assert.deepEqual(
    mock.headers.map((header) => header.key),
    [key, key],
  );
  assert.equal((await failure(outrigger.insertRows("t", numbered(3000, 200)), "unknown_outcome")).written, 1);
});

test("a switched-off sidecar that disowns a call's first piece does not clear its later ones", async (t) => {
  let off = false;
  const mock = await mockSidecar(t, (header, send) => {
    if (off) return send(refuse(header.id, "disabled"));
    if (!header.piece) return send({ type: "accepted", id: header.id });
    stores(header, send);
    return send(refuse(mock.headers[0].id, "unavailable"));
  });
  const outrigger = client(t, { socket: mock.socket, fallback: forbidden });
  const insert = () => outrigger.insertRows("t", numbered(2000, 200), { key: "k" });
  assert.equal((await failure(insert(), "unknown_outcome")).written, 1);
  off = true;
  await failure(insert(), "unknown_outcome");
});

test("a key that failed after it was accepted gets no fallback", async (t) => {
  const mock = await mockSidecar(t, ({ id }, send, socket) => {
    send({ type: "accepted", id });
    send(refuse(id, "misconfigured"));
    rmSync(mock.socket);
    socket.end();
  });
  const outrigger = client(t, { socket: mock.socket, fallback: forbidden });
  const { key } = await failure(outrigger.insert(logs), "misconfigured");
  await until(() => outrigger.log.state.includes("unreachable"));
  await failure(outrigger.insert(logs, { key, timeout: 50 }), "unknown_outcome");
});

test("an insert that a departing sidecar turns down goes to the next one", async (t) => {
  const mock = await mockSidecar(t, (header, send, socket) => {
    if (mock.connections > 1) return stores(header, send);
    send(refuse(header.id, "closed"));
    return socket.end();
  });
  assert.deepEqual(await client(t, { socket: mock.socket }).insert(logs), receipt(1));
});

test("a body that the sidecar never asked for was not taken, and can fall back", async (t) => {
  const { socket } = await mockSidecar(t, (_header, _send, connection) => connection.destroy());
  const outrigger = client(t, { socket, fallback: { insert: () => ({ rows: 7 }) } });
  assert.deepEqual(await outrigger.insert({ ...logs, body: Buffer.alloc(1 << 20) }), receipt(7));
});

test("a body is sent again each time the sidecar is ready for it", async (t) => {
  let asked = 0;
  const mock = await mockSidecar(t, (header, send) =>
    asked++ < 2 ? send({ type: "ready", id: header.id }) : stores(header, send),
  );
  assert.deepEqual(await client(t, { socket: mock.socket }).insertRows("t", numbered(1)), receipt(1));
  assert.deepEqual(
    mock.headers.map(({ type }) => type),
    ["insertRows", "chunk", "chunk"],
  );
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
