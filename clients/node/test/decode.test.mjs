import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { deflateSync, gzipSync } from "node:zlib";
import { decodeInline } from "../dist/inline/index.js";
import { client, failure, freshPath, node, payload, sidecar, until } from "./support/stack.mjs";

const { socket } = await sidecar();
const small = payload("traces", { items: 1 });
const large = payload("traces", { items: 200 });
const inline = (request) => decodeInline(request, { maxPayloadBytes: 64 << 20 });
const tree = inline(large);

test("a small payload is decoded inline, by its inflated size, and opens no socket", async (t) => {
  const outrigger = client(t, { socket, inlineBelowBytes: 8192 });
  const zipped = (body) => ({ signal: "traces", body, contentEncoding: "gzip" });
  assert.deepEqual(await outrigger.decode(small), inline(small));
  assert.deepEqual(await outrigger.decode(zipped(gzipSync(small.body))), inline(small));
  assert.deepEqual(outrigger.log.state, []);

  const repeated = gzipSync(Buffer.concat(Array(100).fill(small.body)));
  const shortTrailer = Buffer.concat([repeated, gzipSync(small.body)]);
  assert.equal((await outrigger.decode(zipped(repeated))).resourceSpans.length, 100);
  assert.equal((await outrigger.decode(zipped(shortTrailer))).resourceSpans.length, 101);
  const stats = await outrigger.stats();
  assert.deepEqual([stats.smallDecodes, stats.sidecar.calls.decode, stats.fallbacks], [2, 2, {}]);
});

test("the host's own decoder gets the payloads that are small once inflated, and no others", async (t) => {
  const outrigger = client(t, { socket, inlineBelowBytes: 8192, fallback: { decode: ({ body }) => body.length } });
  const deflated = (body) => ({ signal: "traces", body: deflateSync(body), contentEncoding: "deflate" });
  assert.equal(await outrigger.decode(small), small.body.length);
  assert.equal(await outrigger.decode(deflated(small.body)), deflateSync(small.body).length);
  assert.equal(
    (await outrigger.decode(deflated(Buffer.concat(Array(100).fill(small.body))))).resourceSpans.length,
    100,
  );
});

test("the sidecar's trees equal the inline ones, for views and chunked bodies too", async (t) => {
  const outrigger = client(t, { socket, inlineBelowBytes: 0 });
  const requests = ["traces", "logs", "metrics", "profiles"].flatMap((signal) => [
    payload(signal, { kind: "wild" }),
    payload(signal, { items: 800, format: "json" }),
  ]);
  const views = requests.map((each) => ({ ...each, body: Buffer.concat([Buffer.of(1), each.body]).subarray(1) }));
  const trees = await Promise.all(views.map((view) => outrigger.decode(view)));
  assert.equal(JSON.stringify(trees), JSON.stringify(requests.map(inline)));
  assert.deepEqual(outrigger.log.fallback, []);
});

test("a bad payload has one code on both paths, and never trips the breaker", async (t) => {
  const limited = await sidecar("", { OUTRIGGER_MAX_PAYLOAD_BYTES: "1MiB" });
  const outrigger = client(t, { socket: limited.socket, breaker: { failures: 2 } });
  const check = async () => {
    await failure(outrigger.decode({ ...large, body: large.body.subarray(0, -1) }), "bad_payload");
    await failure(
      outrigger.decode({ ...large, body: gzipSync(Buffer.alloc(2 << 20)), contentEncoding: "gzip" }),
      "too_large",
    );
  };
  await check();
  assert.deepEqual([outrigger.log.fallback, outrigger.log.breaker], [[], []]);
  await limited.stop("SIGKILL");
  await check();
  assert.equal(outrigger.log.fallback.length, 2);
});

test("a kill in mid-decode finishes every call inline, and is one failure", async (t) => {
  const doomed = await sidecar();
  const outrigger = client(t, { socket: doomed.socket, breaker: { failures: 2 } });
  const calls = Array.from({ length: 60 }, () => outrigger.decode(large));
  await Promise.race(calls);
  doomed.signal("SIGKILL");
  for (const each of await Promise.all(calls)) assert.equal(JSON.stringify(each), JSON.stringify(tree));
  assert.ok(outrigger.log.fallback.length > 0);
  assert.deepEqual([outrigger.log.state, outrigger.log.breaker], [["connected", "unreachable"], []]);
});

test("a stopped sidecar costs a decode its timeout or the hang timeout, whichever is less", async (t) => {
  const stopped = await sidecar();
  const outrigger = client(t, { socket: stopped.socket, hangTimeoutMs: 600 });
  await until(async () => (await outrigger.stats()).sidecar);
  stopped.signal("SIGSTOP");
  const trees = await Promise.all([outrigger.decode(large, { timeout: 20 }), outrigger.decode(large)]);
  assert.deepEqual(trees, [tree, tree]);
  assert.deepEqual(outrigger.log.fallback, ["timeout", "unreachable"]);
  stopped.signal("SIGCONT");
  await until(async () => (await outrigger.stats()).state === "connected");
});

test("a host whose own loop stalls does not blame the sidecar", async (t) => {
  const outrigger = client(t, { socket, hangTimeoutMs: 600 });
  await outrigger.stats();
  const call = outrigger.decode(large);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 800);
  await call;
  assert.deepEqual(outrigger.log.fallback, []);
});

test("the breaker trips, stays open while its probe fails, and heals", async (t) => {
  const path = freshPath();
  const outrigger = client(t, { socket: path, inlineBelowBytes: 0, breaker: { failures: 3, openMs: 150 } });
  const decodeUntil = (changes) =>
    until(async () => {
      assert.deepEqual(await outrigger.decode(small), inline(small));
      return outrigger.log.breaker.length >= changes;
    });
  await decodeUntil(3);
  assert.deepEqual(outrigger.log.breaker, ["open", "probing", "open"]);
  assert.ok(outrigger.log.fallback.includes("breaker"));
  await sidecar("", {}, path);
  await decodeUntil(5);
  assert.deepEqual(outrigger.log.breaker.slice(3), ["probing", "closed"]);
  assert.deepEqual(outrigger.log.state, ["unreachable", "connected"]);
});

test("compare reports where the host's own decoder differs", async (t) => {
  const honest = client(t, { socket, compare: 1 });
  await honest.decode(large);
  await failure(honest.decode({ ...large, body: large.body.subarray(0, -1) }), "bad_payload");
  const { compared, mismatches } = await honest.stats();
  assert.deepEqual([compared, mismatches], [2, 0]);

  const other = structuredClone(tree);
  other.resourceSpans[0].scopeSpans[0].spans[1].name = "other";
  const outrigger = client(t, { socket, compare: 1, fallback: { decode: () => other } });
  assert.deepEqual(await outrigger.decode(large), tree);
  assert.equal(await outrigger.decode({ signal: "traces", body: Buffer.alloc(0) }), other);
  assert.deepEqual(outrigger.log.mismatch, [
    { signal: "traces", path: "$.resourceSpans[0].scopeSpans[0].spans[1].name" },
  ]);
});

test("an abort ends a decode, before or during it", async (t) => {
  const outrigger = client(t, { socket });
  const controller = new AbortController();
  const call = outrigger.decode(large, { abortSignal: controller.signal });
  controller.abort("enough");
  assert.equal((await failure(call, "closed")).cause, "enough");
  await failure(outrigger.decode(small, { abortSignal: controller.signal }), "closed");
  assert.deepEqual(outrigger.log.fallback, []);
});

test("decode works with code generation disallowed, and loads no decoder for the sidecar's path", async () => {
  const files = [large, small].map(({ body }) => {
    const file = freshPath(".pb");
    writeFileSync(file, body);
    return file;
  });
  const script = `
    const outrigger = new (require("outrigger-client").Outrigger)();
    const decode = (file) => outrigger.decode({ signal: "traces", body: require("node:fs").readFileSync(file) });
    decode(process.argv[1]).then(async (large) => {
      const loaded = Object.keys(require.cache).filter((path) => /protobufjs|inline.(inflate|zstd|snappy)/.test(path));
      console.log(JSON.stringify([large, loaded, await decode(process.argv[2])]));
    });`;
  const args = ["--disallow-code-generation-from-strings", "-e", script, ...files];
  assert.deepEqual(JSON.parse((await node(args, { OUTRIGGER_SOCKET: socket })).stdout), [tree, [], inline(small)]);
});
