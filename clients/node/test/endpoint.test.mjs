// otlpEndpoint in front of a scripted sidecar: the statuses, the bounds, retries, and the frameworks.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import express from "express";
import fastify from "fastify";
import { otlpEndpoint } from "outrigger-client";
import { Unanswered } from "../dist/endpoint/unanswered.js";
import { begin, JSON_TYPE, post, serve } from "./support/endpoint.mjs";
import { mockSidecar } from "./support/mock.mjs";
import { client, freshPath, until } from "./support/stack.mjs";

const QUEUED = { receipt: { rows: 1, queued: true } };
const SECRET = "table secret_spans at 10.1.2.3:9000";
const refuseWith = (code, rest) => ({ error: { code, message: SECRET, ...rest } });

/**
 * Starts an endpoint, whose sidecar answers each insert with the next of `script`, and then with a receipt.
 * After "hold", the insert waits for `release(reply)`. `mount` puts the handler in a framework.
 */
async function start(t, options = {}, mount = (handler) => handler) {
  const host = { script: [], errors: [], open: 0 };
  const onCall = ({ type, id }, send) => {
    if (type !== "insert") return;
    const answer = (reply) => send({ type: reply.error ? "error" : "result", id, ...reply });
    const reply = host.script.shift() ?? QUEUED;
    if (reply === "hold") host.release = answer;
    else answer(reply);
  };
  const mock = await mockSidecar(t, onCall, { features: ["insert", "ack", "madeUpKey"] });
  host.inserts = () => mock.headers.filter(({ type }) => type === "insert");
  const onError = (error) => host.errors.push(error);
  host.handler = otlpEndpoint(client(t, { socket: mock.socket }), { onError, ...options });
  const listener = mount(host.handler);
  host.url = await serve(t, (request, response) => {
    host.open++;
    host.request = request;
    response.on("close", () => host.open--);
    listener(request, response);
  });
  host.logs = `${host.url}/v1/logs`;
  return host;
}

/** Sends a request whose insert the sidecar holds, and hangs up. */
async function sendAndLeave(host, body, headers) {
  const before = host.inserts().length;
  host.script.push("hold");
  const sending = begin(host.logs, headers).end(body);
  await until(() => host.inserts().length > before);
  sending.destroy();
  await until(() => host.open === 0);
}

/** Begins a body, and waits until the endpoint has read that much of it. */
async function stall(host, bytes) {
  host.request = undefined;
  const sending = begin(host.logs);
  sending.write(Buffer.alloc(bytes));
  await until(() => host.request?.readableDidRead && host.request.socket.bytesRead > bytes);
  return sending;
}

test("each signal is queued with the host's options, and answered in the request's format", async (t) => {
  const host = await start(t, { options: async ({ headers }) => ({ tenant: headers.team, constants: { n: 7 } }) });
  for (const path of ["/v1/traces", "/v1/metrics/", "/v1/logs?a=/b", "/v1development/profiles"]) {
    for (const type of ["application/x-protobuf", "application/json"]) {
      const headers = { "content-type": `${type}; charset=utf-8`, "content-encoding": "gzip", team: "eu" };
      const reply = await post(host.url + path, gzipSync("{}"), headers);
      assert.deepEqual([reply.status, reply.headers["content-type"], reply.body], [200, type, {}]);
      const { id: _, key: __, timeoutMs, size, signal, contentType, ...rest } = host.inserts().at(-1);
      assert.ok(path.includes(signal) && type.endsWith(contentType) && timeoutMs <= 5000 && size === 22);
      const always = { type: "insert", ack: "queued", skipBadRows: true, madeUpKey: true };
      assert.deepEqual(rest, { ...always, contentEncoding: "gzip", tenant: "eu", constants: { n: "7" } });
    }
  }
  assert.deepEqual(host.errors, []);
});

test("another path, method, type or encoding is refused before the host is asked", async (t) => {
  const host = await start(t, { options: () => assert.fail("the host was asked") });
  for (const path of ["/", "/v1/spans", "/api/v1/logs", "/v1/logs/7"]) {
    const { status, body } = await post(host.url + path, "{}", JSON_TYPE);
    assert.ok(status === 404 && body.message.includes("/v1/traces"), path);
  }
  const get = await begin(host.logs, {}, "GET").end().reply();
  assert.deepEqual([get.status, get.headers.allow, get.body.message], [405, "POST", "the method must be POST"]);
  for (const type of ["application/xml", "text/plain", "application/x-www-form-urlencoded"]) {
    assert.equal((await post(host.logs, "x", { "content-type": type })).status, 415);
  }
  const brotli = await post(host.logs, "x", { "content-encoding": "br" });
  assert.ok(brotli.status === 415 && brotli.headers["accept-encoding"].includes("gzip"));
});

test("each failure has its status, and only the host hears the cause", async (t) => {
  const host = await start(t);
  const statuses = {
    bad_payload: 400,
    rejected: 400,
    too_large: 413,
    busy: 429,
    unavailable: 503,
    timeout: 503,
    disabled: 503,
    misconfigured: 503,
    unknown_outcome: 503,
    key_reused: 503,
    never_heard_of: 400,
  };
  for (const [code, status] of Object.entries(statuses)) {
    for (const headers of [{}, JSON_TYPE]) {
      host.script.push(refuseWith(code));
      const reply = await post(host.logs, code, headers);
      assert.equal(reply.status, status, code);
      assert.match(reply.headers["retry-after"] ?? "none", status === 429 || status === 503 ? /^[123]$/ : /none/);
      assert.ok(reply.body.message.length > 0);
      assert.doesNotMatch(JSON.stringify(reply), /secret|10\.1|sidecar|clickhouse/i);
      assert.deepEqual([host.errors.at(-1).code, host.errors.at(-1).message], [code, SECRET]);
    }
  }
});

test("bad data is named by its field, in a BadRequest", async (t) => {
  const host = await start(t);
  const field = "resourceLogs[0].scopeLogs[0].logRecords[3].traceId";
  const refusal = refuseWith("bad_payload", { message: `${field}: ${SECRET}` });
  const description = `the body is not a valid OTLP request of this signal, at ${field}`;
  const badRequest = { fieldViolations: [{ field, description }] };
  const typeUrl = "type.googleapis.com/google.rpc.BadRequest";
  host.script.push(refusal, refusal);
  assert.deepEqual((await post(host.logs, "x")).body, {
    message: description,
    details: [{ typeUrl, value: badRequest }],
  });
  assert.deepEqual((await post(host.logs, "x", JSON_TYPE)).body.details, [{ "@type": typeUrl, ...badRequest }]);
});

test("a partial success counts what each signal counts, the unlisted too", async (t) => {
  const host = await start(t);
  const samples = ["profiles[0].samples[1]", "profiles[0].samples[2]", "profiles[1].samples[0]"];
  for (const [signal, field, paths, unlisted, count] of [
    ["traces", "rejectedSpans", ["spans[4]"], 0, "1"],
    ["logs", "rejectedLogRecords", ["logRecords[0]", "logRecords[9]"], 300, "302"],
    ["metrics", "rejectedDataPoints", ["sum.dataPoints[0]", "sum.dataPoints[1]"], 0, "2"],
    ["profiles", "rejectedProfiles", samples, 0, "2"],
  ]) {
    const rejected = paths.map((path, index) => ({ index, path, message: SECRET }));
    host.script.push({ receipt: { rejected, unlisted } }, { receipt: { rejected, unlisted } });
    const binary = await post(`${host.url}/v1/${signal}`, "x");
    const { errorMessage } = binary.body.partialSuccess;
    assert.deepEqual([binary.status, binary.body], [200, { partialSuccess: { rejected: count, errorMessage } }]);
    assert.ok(errorMessage.includes(paths[0]) && !errorMessage.includes("secret"), errorMessage);
    const json = await post(`${host.url}/v1/${signal}`, "x", JSON_TYPE);
    assert.deepEqual([json.status, json.body], [200, { partialSuccess: { [field]: count, errorMessage } }]);
    assert.ok(host.errors.at(-1).message.includes(SECRET));
  }
});

test("a host refuses by a status, and its other errors are a 503 that shows nothing", async (t) => {
  let options;
  const host = await start(t, { options: () => options() });
  const after = async (thrown) => {
    options = () => Promise.reject(thrown);
    const { status, body, headers } = await post(host.logs, "x");
    assert.equal(host.errors.at(-1), thrown);
    return { status, message: body.message, headers };
  };
  const error = (fields) => Object.assign(new Error(SECRET), fields);
  const unknown = await after(error({ status: 401 }));
  assert.deepEqual(
    [unknown.status, unknown.message, unknown.headers["www-authenticate"]],
    [401, "Unauthorized", "Bearer"],
  );
  assert.equal((await after(error({ status: 403, expose: true }))).message, SECRET);
  assert.equal((await after(error({ status: 429, retryAfter: 60 }))).headers["retry-after"], "60");
  for (const thrown of [error(), error({ status: 500, expose: true }), error({ status: 200 }), SECRET, null]) {
    const { status, message } = await after(thrown);
    assert.ok(status === 503 && !message.includes("secret"), message);
  }
  for (const result of [null, false, { tenat: "eu" }, { tenant: 7 }, { key: "k" }]) {
    options = () => result;
    assert.equal((await post(host.logs, "x")).status, 503);
    assert.ok(host.errors.at(-1) instanceof TypeError);
  }
  assert.deepEqual(host.inserts(), []);
});

test("without onError each kind of 503 is one warning, and an onError that fails costs no reply", async (t) => {
  const warn = t.mock.method(process, "emitWarning", () => undefined);
  const quiet = await start(t, { onError: undefined });
  quiet.script.push(refuseWith("bad_payload"), refuseWith("misconfigured"), refuseWith("misconfigured"));
  for (const body of ["a", "b", "c"]) await post(quiet.logs, body);
  const failing = await start(t, { onError: () => Promise.reject(new Error("the log is full")) });
  failing.script.push(refuseWith("busy"));
  assert.equal((await post(failing.logs, "x")).status, 429);
  const [first, second, ...others] = warn.mock.calls.map((call) => call.arguments[0]);
  assert.ok(first.includes(SECRET) && second.includes("the log is full") && others.length === 0);
});

test("a bad option is a TypeError", (t) => {
  const outrigger = client(t, { socket: freshPath() });
  for (const options of [{ option: 1 }, { options: {} }, { onError: 1 }, { prefix: "otlp" }, { maxBodyBytes: 0 }]) {
    assert.throws(() => otlpEndpoint(outrigger, options), TypeError);
  }
  assert.throws(() => otlpEndpoint({ options: () => ({}) }), TypeError);
});

test("a body past the limit is refused, whether it says its length or not", async (t) => {
  const host = await start(t, { maxBodyBytes: 1000 });
  assert.equal((await post(host.logs, Buffer.alloc(1000))).status, 200);
  const announced = begin(host.logs, { "content-length": 1001 });
  announced.flushHeaders();
  assert.equal((await announced.reply()).status, 413);
  const { status, body } = await post(host.logs, Buffer.alloc(4 << 20), { "transfer-encoding": "chunked" });
  assert.ok(status === 413 && body.message.includes("1000 bytes"));
  assert.equal(host.inserts().length, 1);
});

test("bodies count until their inserts end, even if their senders have left", async (t) => {
  const host = await start(t, { maxHeldBytes: 10_000 });
  await sendAndLeave(host, Buffer.alloc(8000));
  assert.equal((await post(host.logs, Buffer.alloc(3000))).status, 429);
  assert.equal((await post(host.logs, Buffer.alloc(2000))).status, 200);
  host.release(QUEUED);
  await until(async () => (await post(host.logs, Buffer.alloc(10_000))).status === 200);
  assert.equal((await post(host.logs, Buffer.alloc(10_001))).status, 413);
});

test("a stalled sender gives way to others, and one that leaves or takes too long holds nothing", async (t) => {
  const host = await start(t, { maxHeldBytes: 10_000 });
  const stalled = await stall(host, 9000);
  await until(async () => (await post(host.logs, Buffer.alloc(5000))).status === 200);
  assert.equal((await stalled.reply()).status, 429);

  (await stall(host, 9000)).destroy();
  await until(() => host.errors.at(-1).message.includes("connection closed"));
  assert.equal((await post(host.logs, Buffer.alloc(10_000))).status, 200);

  const impatient = await start(t, { bodyTimeoutMs: 20 });
  const slow = begin(impatient.logs);
  slow.write("x");
  assert.equal((await slow.reply()).status, 503);
});

test("a body in many tiny chunks counts for the memory that it takes", async (t) => {
  const host = await start(t, { maxHeldBytes: 10_000 });
  const sending = begin(host.logs);
  for (let chunks = 0; chunks < 100; chunks++) sending.write("x");
  assert.equal((await sending.end().reply()).status, 429);
});

test("the retry of a request whose sender left gets its outcome, and an answered one is stored again", async (t) => {
  const host = await start(t);
  await sendAndLeave(host, "same");
  const retry = post(host.logs, "same");
  await until(() => host.open === 1 && host.request.readableEnded);
  host.release({ receipt: { rejected: [{ index: 0, message: "bad", path: "logRecords[0]" }] } });
  assert.equal((await retry).body.partialSuccess.rejected, "1");
  assert.equal(host.inserts().length, 1);
  await post(host.logs, "same");
  await post(host.logs, "same");
  assert.equal(new Set(host.inserts().map(({ key }) => key)).size, 3);
});

test("a sender that left while the event loop was held up does not count as answered", async (t) => {
  const host = await start(t);
  host.script.push("hold");
  const sending = begin(host.logs).end("same");
  await until(() => host.release);
  // The endpoint hears of both in one turn, and of the receipt first.
  host.release(QUEUED);
  sending.socket.destroy();
  await until(() => host.open === 0);
  assert.equal((await post(host.logs, "same")).status, 200);
  assert.equal(host.inserts().length, 1);
});

test("after an unknown outcome, each retry has the same key until one is answered", async (t) => {
  const host = await start(t);
  await sendAndLeave(host, "same");
  host.release(refuseWith("unknown_outcome"));
  host.script.push(refuseWith("busy"), refuseWith("misconfigured"));
  for (const status of [503, 503, 200, 200]) assert.equal((await post(host.logs, "same")).status, status);
  const [first, ...later] = host.inserts();
  assert.deepEqual(
    later.map(({ key, madeUpKey }) => [key === first.key, madeUpKey]),
    [...Array(3).fill([true, undefined]), [false, true]],
  );
});

test("another body, signal, tenant or constant is no retry", async (t) => {
  const options = ({ headers: { tenant, a = "1", swap } }) => ({ tenant, constants: swap ? { b: 2, a } : { a, b: 2 } });
  const host = await start(t, { options });
  host.script.push(refuseWith("unknown_outcome"));
  await post(host.logs, "same");
  await post(host.logs, "sane");
  await post(`${host.url}/v1/traces`, "same");
  await post(host.logs, "same", { tenant: "eu" });
  await post(host.logs, "same", { a: "2" });
  await post(host.logs, "same", { swap: "yes" });
  const [first, ...later] = host.inserts().map(({ key }) => key);
  assert.deepEqual(
    later.map((key) => key === first),
    [false, false, false, false, true],
  );
});

test("only the latest requests are remembered, for ten minutes, and other sizes are not hashed", (t) => {
  let now = 0;
  t.mock.method(performance, "now", () => now);
  const request = (n) => ({ payload: { signal: "logs", body: Buffer.from(`${n}`) }, options: {} });
  const unanswered = new Unanswered();
  for (let n = 0; n <= 10_000; n++) unanswered.add(request(n), n);
  assert.deepEqual(
    [0, 1, 1].map((n) => unanswered.take(request(n))),
    [undefined, 1, undefined],
  );
  assert.equal(unanswered.take({ payload: { body: { length: 99 } } }), undefined);
  now = 10 * 60_000;
  assert.equal(unanswered.take(request(2)), undefined);
});

test("Express mounts it under a prefix, before a parser or after a raw one", async (t) => {
  const host = await start(t, { maxBodyBytes: 1000 }, (handler) =>
    express()
      .use("/otlp", handler)
      .use("/raw", express.raw({ type: "*/*" }), handler)
      .use("/parsed", express.json(), handler)
      .use((_, response) => response.status(418).end()),
  );
  const zipped = { ...JSON_TYPE, "content-encoding": "gzip" };
  assert.equal((await post(`${host.url}/otlp/v1/logs`, gzipSync("{}"), zipped)).status, 200);
  assert.equal((await post(`${host.url}/raw/v1/logs`, gzipSync("{}"), zipped)).status, 200);
  assert.equal((await post(`${host.url}/parsed/v1/logs`, "protobuf")).status, 200);
  assert.deepEqual(
    host.inserts().map(({ size }) => size),
    [22, 2, 8],
  );
  assert.equal((await post(`${host.url}/raw/v1/logs`, Buffer.alloc(1001))).status, 413);
  assert.equal((await fetch(`${host.url}/otlp/health`)).status, 418);
  assert.equal((await post(`${host.url}/parsed/v1/logs`, "{}", JSON_TYPE)).status, 503);
  assert.match(host.errors.at(-1).message, /already parsed or read; mount it before any body parser/);
});

test("a body that the host has read is an error, and a reply that it has sent stands", async (t) => {
  const reading = await start(t, { options: async (request) => void (await once(request, "data")) });
  assert.equal((await post(reading.logs, "x")).status, 503);
  assert.match(reading.errors[0].message, /already parsed or read/);

  const hasty = await start(t, {}, (handler) => (request, response) => {
    handler(request, response);
    request.on("end", () => response.writeHead(504, JSON_TYPE).end("{}"));
  });
  assert.equal((await post(hasty.logs, "x")).status, 504);
  assert.equal((await post(hasty.logs, "x")).status, 504);
  await until(() => hasty.inserts().length === 1);
  assert.deepEqual(hasty.errors, []);
});

test("Fastify takes it as a hook, or in a route after a raw parser", async (t) => {
  const listen = async (app) => {
    t.after(() => app.close());
    return app.listen({ port: 0, host: "127.0.0.1" });
  };
  const host = await start(t, { prefix: "/otlp/", options: (request) => ({ tenant: request.team }) });
  const hooked = fastify({ forceCloseConnections: true })
    .addHook("onRequest", async (request) => {
      request.team = "eu";
    })
    .addHook("onRequest", host.handler)
    .get("/health", () => "well");
  const url = await listen(hooked);
  assert.equal((await post(`${url}/otlp/v1/logs`, "protobuf")).status, 200);
  assert.equal((await post(`${url}/otlp/v1/logs`, "{}", JSON_TYPE)).status, 200);
  assert.equal(await (await fetch(`${url}/health`)).text(), "well");

  const routed = fastify({ forceCloseConnections: true })
    .addContentTypeParser("application/x-protobuf", { parseAs: "buffer" }, async (_, body) => body)
    .post("/otlp/v1/:signal", host.handler);
  const routedUrl = await listen(routed);
  assert.equal((await post(`${routedUrl}/otlp/v1/logs`, "raw")).status, 200);
  assert.equal((await post(`${routedUrl}/otlp/v1/logs`, "{}", JSON_TYPE)).status, 503);
  assert.match(host.errors[0].message, /already parsed or read/);
  assert.deepEqual(
    host.inserts().map(({ size, tenant }) => `${size} ${tenant}`),
    ["8 eu", "2 eu", "3 undefined"],
  );
});
