import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { readTape } from "../dist/tape/index.js";
import { damaged, random, seeds, sharesObjects } from "./support/odd.mjs";
import { node } from "./support/stack.mjs";

const golden = JSON.parse(readFileSync(new URL("../../../protocol/testdata/tapes.json", import.meta.url)));
const tapes = Object.values(golden).map(({ hex }) => Buffer.from(hex, "hex"));

/** Returns the tape of a large array of distinct strings. It is also run in a child, so it stands alone. */
function stringsTape(count, size) {
  const words = new Int32Array(4 + 2 * count);
  const text = Buffer.alloc(count * size, "x");
  words.set([count + 1, 0, count, (count << 3) | 7]);
  for (let index = 0; index < count; index++) {
    words[4 + index] = index << 3;
    words[4 + count + index] = ((index + 1) * size) << 1;
    text.write(`${index}`, index * size);
  }
  return Buffer.concat([new Uint8Array(words.buffer), text]);
}

test("golden tapes give their values, before and after their shapes are compiled, at any alignment", async () => {
  for (const [name, { hex, json }] of Object.entries(golden)) {
    for (let round = 0; round < 40; round++) {
      const value = await readTape(Buffer.from("00".repeat(round % 4) + hex, "hex").subarray(round % 4));
      assert.deepEqual(value, JSON.parse(json), name);
      assert.equal(JSON.stringify(value), JSON.stringify(JSON.parse(json)), name);
      assert.ok(!sharesObjects(value), name);
    }
  }
});

test("they do so without code generation, and with Object.prototype frozen", async () => {
  const script = `
    const { readTape } = require("./dist/tape");
    const { deepStrictEqual } = require("node:assert");
    Object.freeze(Object.prototype);
    (async () => {
      for (const { hex, json } of ${JSON.stringify(Object.values(golden))}) {
        for (let round = 0; round < 40; round++) deepStrictEqual(await readTape(Buffer.from(hex, "hex")), JSON.parse(json));
      }
      console.log("equal");
    })();`;
  assert.equal((await node(["--disallow-code-generation-from-strings", "-e", script])).stdout, "equal\n");
});

test("a long tape leaves turns to the host, and lets a short one pass", async () => {
  const order = [];
  const long = readTape(stringsTape(500_000, 16)).finally(() => order.push("long"));
  const short = readTape(stringsTape(3000, 16)).finally(() => order.push("short"));
  await new Promise(setImmediate);
  assert.ok(!order.includes("long"));
  assert.equal((await long)[499_999], "499999".padEnd(16, "x"));
  assert.equal((await short).length, 3000);
  assert.deepEqual(order, ["short", "long"]);
});

test("strings of every size come whole", async () => {
  for (const size of [1, 512, 513, 1025, 256 * 1024, 600_001]) {
    const expected = ["0", "1", "2"].map((start) => start.padEnd(size, "x"));
    assert.deepEqual(await readTape(stringsTape(3, size)), expected);
  }
});

test("an abort rejects with its reason", async () => {
  const controller = new AbortController();
  const reading = readTape(stringsTape(500_000, 16), { abortSignal: controller.signal });
  setImmediate(() => controller.abort(new Error("enough")));
  await assert.rejects(reading, /enough/);
});

test("a kept string does not pin its reply", async () => {
  const script = `
    const { readTape } = require("./dist/tape");
    const held = async () => {
      gc();
      await new Promise(setImmediate);
      gc();
      const { heapUsed, external } = process.memoryUsage();
      return heapUsed + external;
    };
    (async () => {
      const before = await held();
      const kept = [];
      for (let round = 0; round < 20; round++) kept.push((await readTape((${stringsTape})(10000, 400)))[5000]);
      console.log((await held()) - before, kept.length);
    })();`;
  const grown = Number.parseInt((await node(["--expose-gc", "-e", script])).stdout, 10);
  assert.ok(grown < 8_000_000, `20 replies of 4 MB left ${grown} bytes`);
});

test("a tape that is cut short is refused", async () => {
  for (const tape of tapes) {
    for (let cut = 0; cut < tape.length; cut++) await assert.rejects(readTape(tape.subarray(0, cut)), /bad tape/);
  }
});

test("a damaged tape is refused or gives a JSON value, and harms no later one", async () => {
  const complete = (value) =>
    value !== undefined && (typeof value !== "object" || Object.values(value ?? {}).every(complete));
  for (const seed of seeds(2000)) {
    const source = random(seed);
    await readTape(damaged(source.pick(tapes), source)).then(
      (value) => assert.ok(complete(value), `seed ${seed}`),
      (error) => assert.match(error.message, /bad tape|call stack/, `seed ${seed}`),
    );
  }
  assert.deepEqual(await readTape(Buffer.from(golden.rows.hex, "hex")), JSON.parse(golden.rows.json));
});
