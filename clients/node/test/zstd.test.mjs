// The inline decoder's zstd. trees.test.mjs holds it against the sidecar's, on real and damaged bodies.
import assert from "node:assert/strict";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { inflate } from "../dist/inline/inflate.js";
import { freshPath, node } from "./support/stack.mjs";

const MAX_BYTES = 1 << 20;
const BLOCK_BYTES = 128 << 10;
const hex = (text) => Buffer.from(text.replaceAll(" ", ""), "hex");

function block(type, size, isLast, content) {
  const header = Buffer.alloc(3);
  header.writeUIntLE((size << 3) | (type << 1) | Number(isLast), 0, 3);
  return Buffer.concat([header, Buffer.from(content)]);
}

/** `header` is what follows the magic number, in hex. */
const frame = (header, ...rest) => Buffer.concat([hex(`28b52ffd ${header}`), ...rest]);
const raw = (text) => block(0, text.length, true, text);
const spaces = (blocks) => Array(blocks).fill(block(1, BLOCK_BYTES, false, " "));
const skippable = hex("532a4d18 02000000 abcd");
const unzstd = async (body) => (await inflate(body, "zstd", MAX_BYTES)).toString();

test("every form of frame is read", async () => {
  for (const [name, body] of Object.entries({
    "a stated size": frame("20 02", raw("{}")),
    "no stated size": frame("00 00", raw("{}")),
    "several frames": Buffer.concat([frame("20 01", raw("{")), frame("00 00", raw("")), frame("00 00", raw("}"))]),
    "skippable frames": Buffer.concat([skippable, frame("20 02", raw("{}")), skippable]),
    "a checksum": frame("24 02", raw("{}"), hex("d194f27a")),
    "windows of 2 GiB and 3.75 TiB": Buffer.concat([frame("00 a8", raw("{")), frame("00 ff", raw("}"))]),
    "a dictionary id of 0": frame("21 00 02", raw("{}")),
  })) {
    const before = Buffer.from(body);
    assert.equal(await unzstd(body), "{}", name);
    assert.deepEqual(body, before, name);
  }
  assert.equal((await unzstd(frame("00 38", ...spaces(8), raw("")))).length, MAX_BYTES);
});

test("a body that is damaged, needs a dictionary or is past the limit is refused", async () => {
  const half = frame("00 38", ...spaces(4), raw(" "));
  for (const [name, body, code, message] of [
    ["a wrong checksum", frame("24 02", raw("{}"), hex("00000000")), "bad_payload", /checksum/],
    ["a dictionary", frame("21 07 02", raw("{}")), "bad_payload", /needs a dictionary/],
    ["a size that is too low", frame("20 01", raw("{}")), "bad_payload", /damaged/],
    ["a size that is too high", frame("20 03", raw("{}")), "bad_payload", /damaged/],
    ["a cut", frame("00 00", raw("{}")).subarray(0, -1), "bad_payload", /cut short/],
    ["stray bytes", frame("00 00", raw("{}"), hex("01")), "bad_payload", /damaged/],
    ["one byte too many", frame("00 38", ...spaces(8), raw(" ")), "too_large", /limit/],
    ["two frames that add up", Buffer.concat([half, half]), "too_large", /limit/],
    ["a bomb of 12 GiB", frame("00 38", Buffer.concat(spaces(100_000)), raw("")), "too_large", /limit/],
    ["a stated size of 4 GiB", frame("e0 0000000001000000", raw("{}")), "too_large", /limit/],
  ]) {
    await assert.rejects(unzstd(body), { code, message }, name);
  }
});

/** Decodes a body as the first work of a new process that has no sidecar, and returns the tree or the error's code. */
async function firstDecode(body, contentEncoding, { prelude = "", options = "{}" } = {}) {
  const script = `${prelude};
    const payload = { signal: "logs", body: Buffer.from("${body.toString("hex")}", "hex"), contentEncoding: "${contentEncoding}" };
    const outrigger = new (require("outrigger-client").Outrigger)(${options});
    outrigger.decode(payload).catch(({ code }) => code).then(async (result) => {
      console.log(JSON.stringify([result, (await outrigger.stats()).smallDecodes]));
    });`;
  return JSON.parse((await node(["-e", script], { OUTRIGGER_SOCKET: freshPath() })).stdout);
}

test("the first payload waits for the decoder, on every path", async () => {
  const small = frame("20 02", raw("{}"));
  const large = frame("00 38", ...spaces(1), raw("{}"));
  assert.deepEqual(await firstDecode(small, "zstd"), [{}, 1]);
  assert.deepEqual(await firstDecode(gzipSync(small), "zstd, gzip"), [{}, 1]);
  assert.deepEqual(await firstDecode(small.subarray(0, -1), "zstd"), ["bad_payload", 1]);
  assert.deepEqual(await firstDecode(large, "zstd"), [{}, 0]);
  assert.deepEqual(await firstDecode(small, "zstd", { options: '{ fallback: { decode: () => "own" } }' }), ["own", 1]);
});

test("a process without WebAssembly does not blame the payload", async () => {
  const prelude = "WebAssembly.instantiate = () => new Promise((_, reject) => reject(new Error())); fetch = undefined";
  assert.deepEqual(await firstDecode(frame("20 02", raw("{}")), "zstd", { prelude }), ["unavailable", 0]);
});

test("the memory of a large payload is given back", async () => {
  const body = frame("00 38", ...spaces(480), raw(""));
  const script = `
    const { inflate } = require("./dist/inline/inflate.js");
    const memories = [];
    WebAssembly.Instance = class extends WebAssembly.Instance {
      constructor(...given) {
        super(...given);
        memories.push(new WeakRef(this.exports.memory));
      }
    };
    inflate(Buffer.from("${body.toString("hex")}", "hex"), "zstd", 64 << 20).then(({ length }) => setImmediate(() => {
      gc();
      console.log(length, memories.map((memory) => memory.deref() === undefined));
    }));`;
  assert.equal((await node(["--expose-gc", "-e", script])).stdout, `${60 << 20} [ true ]\n`);
});
