// The sidecar's trees and refusals, held against those of protobufjs and JSON.parse.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { test } from "node:test";
import { deflateRawSync, deflateSync, gzipSync } from "node:zlib";
import { repositoryPath } from "../demo/processes.mjs";
import { decodeInline } from "../dist/inline/index.js";
import { damaged, field, oddJson, oddProtobuf, random, SIGNALS, seeds, sharesObjects } from "./support/odd.mjs";
import { client, freshPath, node, payload, sidecar } from "./support/stack.mjs";

const maxPayloadBytes = 4 << 20;
const { socket } = await sidecar(undefined, { OUTRIGGER_MAX_PAYLOAD_BYTES: "4MiB" });

/** Returns a function that decodes both ways, asserts equal outcomes, and returns the tree or the error's code. */
function both(t) {
  const fallback = { decode: () => assert.fail("the sidecar did not decode this") };
  const outrigger = client(t, { socket, inlineBelowBytes: 0, fallback });
  return async (request, name) => {
    const code = (error) => error.code ?? assert.fail(error);
    const remote = await outrigger.decode(request).catch(code);
    const inline = await (async () => decodeInline(request, { maxPayloadBytes }))().catch(code);
    assert.deepEqual(remote, inline, name);
    assert.ok(JSON.stringify(remote) === JSON.stringify(inline), `${name}: the keys are in another order`);
    assert.ok(!sharesObjects(remote), name);
    return remote;
  };
}

const compressor = freshPath(".bin");
execFileSync("go", ["build", "-o", compressor, "./sidecar/internal/testkit/compress"], { cwd: repositoryPath(".") });

/** Returns [contentEncoding, body] for every encoding. */
function encodings(plain) {
  const path = freshPath(".body");
  writeFileSync(path, plain);
  execFileSync(compressor, [path]);
  const read = (suffix) => [suffix.split("-")[0], readFileSync(`${path}.${suffix}`)];
  return [
    ["gzip", gzipSync(plain)],
    ["gzip", Buffer.concat([gzipSync(plain.subarray(0, 9)), gzipSync(plain.subarray(9))])],
    ["deflate", deflateSync(plain)],
    ["deflate", deflateRawSync(plain)],
    ...["zstd", "zstd-stream", "snappy", "snappy-framed"].map(read),
  ];
}

test("every signal, format and encoding gives the same tree, also from a view", async (t) => {
  const decode = both(t);
  for (const signal of SIGNALS) {
    for (const format of ["pb", "json"]) {
      const request = payload(signal, { format, kind: "non-ascii", items: 250 });
      const tree = await decode(request, `${signal}.${format}`);
      assert.equal(typeof tree, "object");
      for (const [contentEncoding, bytes] of encodings(request.body)) {
        const body = new Uint8Array(Buffer.concat([Buffer.of(1), bytes, Buffer.of(1)])).subarray(1, -1);
        const name = `${signal}.${format} in ${contentEncoding}`;
        assert.deepEqual(await decode({ ...request, body, contentEncoding }, name), tree, name);
      }
    }
  }
});

test("the corpus and generated requests give the same trees", async (t) => {
  const decode = both(t);
  const generated = freshPath(".otlp");
  execFileSync(repositoryPath("bin/otlpgen"), ["-dir", generated, "-kind", "wild", "-seeds", "10"]);
  for (const folder of [generated, process.env.OTLP_CORPUS].filter(Boolean)) {
    for (const name of readdirSync(folder, { recursive: true }).filter((path) => /\.(pb|json)$/.test(path))) {
      const request = { signal: basename(name).split("-")[0], body: readFileSync(join(folder, name)) };
      const tree = await decode(request, name);
      if (!name.startsWith("irregular/")) assert.equal(typeof tree, "object", name);
      if (folder === generated) continue;
      const [contentEncoding, body] = random(request.body.length).pick(encodings(request.body));
      await decode({ ...request, body, contentEncoding }, `${name} in ${contentEncoding}`);
    }
  }
});

test("odd and damaged payloads give the same tree or the same code", async (t) => {
  const decode = both(t);
  for (const seed of seeds(300)) {
    const source = random(seed);
    const signal = source.pick(SIGNALS);
    for (const body of [oddProtobuf(signal, source), oddJson(source)]) {
      assert.equal(typeof (await decode({ signal, body }, `seed ${seed}`)), "object", `seed ${seed}`);
      await decode({ signal, body: damaged(body, source) }, `seed ${seed}, damaged`);
    }
  }
});

test("damaged compression gives the same tree or the same code", async (t) => {
  const decode = both(t);
  const bodies = encodings(payload("logs", { items: 5 }).body);
  for (const seed of seeds(600)) {
    const source = random(seed);
    const [contentEncoding, body] = source.pick(bodies);
    await decode({ signal: "logs", body: damaged(body, source), contentEncoding }, `seed ${seed}, ${contentEncoding}`);
  }
});

test("wrong labels, byte order marks and padding give the same tree", async (t) => {
  const decode = both(t);
  for (const format of ["pb", "json"]) {
    const request = payload("logs", { format, items: 3 });
    const tree = await decode(request);
    const changes = [
      ...["gzip", "deflate", "zstd", "snappy", "identity"].map((contentEncoding) => ({ contentEncoding })),
      ...[undefined, "application/json;v=1", "application/x-protobuf", "text/plain"].map((contentType) => ({
        contentType,
      })),
      { body: gzipSync(request.body) },
      { body: deflateSync(request.body), contentEncoding: "GZIP" },
      { body: gzipSync(deflateRawSync(request.body)), contentEncoding: "deflate, gzip" },
      { body: Buffer.concat([gzipSync(request.body), Buffer.alloc(9)]) },
    ];
    if (format === "json") {
      const marked = `\ufeff${request.body}`;
      const texts = [marked, `\n${request.body}`].map((text) => Buffer.from(text));
      texts.push(Buffer.from(marked, "utf16le"), Buffer.from(marked, "utf16le").swap16());
      changes.push(...texts.map((body) => ({ body, contentType: undefined })));
    }
    for (const [index, change] of changes.entries()) {
      assert.deepEqual(await decode({ ...request, ...change }, `${format} ${index}`), tree, `${format} ${index}`);
    }
    assert.equal(await decode({ ...request, contentEncoding: "br" }), "bad_payload");
    assert.equal(await decode({ ...request, contentType: "application/xml" }), "bad_payload");
  }
});

test("the limits are the same", async (t) => {
  const decode = both(t);
  const padded = (bytes) => Buffer.from("{}".padEnd(bytes));
  for (const [bytes, expected] of [
    [maxPayloadBytes, {}],
    [maxPayloadBytes + 1, "too_large"],
  ]) {
    for (const [contentEncoding, body] of [["none", padded(bytes)], ...encodings(padded(bytes))]) {
      assert.deepEqual(await decode({ signal: "logs", body, contentEncoding }, contentEncoding), expected);
    }
  }

  // A log's body has depth 4, and each array adds two messages.
  const nested = (core) => {
    const ids = [1, 2, 2, 5, ...Array(48).fill([5, 1]).flat()];
    return { signal: "logs", body: Buffer.from(ids.reduceRight((content, id) => field(id, content), core)) };
  };
  const text = JSON.stringify(await decode(nested([])));
  const json = (body) => decode({ signal: "logs", body: Buffer.from(body) }, body.slice(0, 20));
  assert.equal(await decode(nested(field(5, []))), "too_large");
  assert.equal(JSON.stringify(await json(text)), text);
  assert.equal(await json(text.replace("{}", '{"arrayValue":{}}')), "too_large");
  assert.equal(await json("[".repeat(100_000)), "too_large");
  assert.equal(await json(`[,${"[".repeat(200)}`), "bad_payload");
});

test("a zstd block of more matches than it may hold is refused", async (t) => {
  const body = Buffer.from("28b52ffd0038080000414d000000ffffff5400003401", "hex");
  assert.equal(await both(t)({ signal: "logs", body }), "bad_payload");
});

test("without code generation, the sidecar's trees are the same", async () => {
  const request = payload("metrics", { items: 500 });
  const path = freshPath(".pb");
  writeFileSync(path, request.body);
  const script = `
    const outrigger = new (require("./dist").Outrigger)();
    const body = require("node:fs").readFileSync(process.argv[1]);
    outrigger.decode({ signal: "metrics", body }).then((tree) => process.stdout.write(JSON.stringify(tree)));`;
  const { stdout } = await node(["--disallow-code-generation-from-strings", "-e", script, path], {
    OUTRIGGER_SOCKET: socket,
  });
  assert.ok(stdout === JSON.stringify(decodeInline(request, { maxPayloadBytes })));
});
