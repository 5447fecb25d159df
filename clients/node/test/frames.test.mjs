import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { FrameReader, FrameWriter, MAX_CHUNK_BYTES } from "../dist/link/frames.js";

const golden = JSON.parse(readFileSync(new URL("../../../protocol/testdata/frames.json", import.meta.url)));
const expected = golden.map(({ header, body }) => ({ header, body: body ?? "" }));
const stream = Buffer.from(golden.map(({ frame }) => frame).join(""), "hex");

function read(pieces) {
  const frames = [];
  const reader = new FrameReader({
    onHeader: (header) => frames.push({ header, body: "" }),
    onBody: (bytes) => {
      frames.at(-1).body += bytes.toString("hex");
    },
  });
  for (const piece of pieces) {
    // The socket reads into one buffer again and again.
    const borrowed = Buffer.from(piece);
    reader.push(borrowed);
    borrowed.fill(0xff);
  }
  return frames;
}

test("golden frames are read wherever the stream is cut", () => {
  assert.ok(golden.length > 5);
  for (let cut = 0; cut <= stream.length; cut++) {
    assert.deepEqual(read([stream.subarray(0, cut), stream.subarray(cut)]), expected, `cut at ${cut}`);
  }
  assert.deepEqual(read(Array.from(stream, (byte) => [byte])), expected);
});

test("golden frames are written byte for byte, given their keys in the same order", () => {
  const writer = new FrameWriter();
  // Go writes whole floats, which stats can hold, as floats.
  for (const { name, frame } of golden.filter(({ header }) => !header.stats)) {
    const [{ header, body }] = read([Buffer.from(frame, "hex")]);
    writer.add(header, Buffer.from(body, "hex"));
    assert.equal(Buffer.concat(writer.take()).toString("hex"), frame, name);
  }
});

test("frames keep their order across slabs, and a long body is not copied", () => {
  const writer = new FrameWriter();
  const bodies = Array.from({ length: 300 }, (_, i) => Buffer.alloc(i % 50 === 0 ? 5000 : 1500, i));
  for (const [id, body] of bodies.entries()) writer.add({ type: "chunk", id }, body);
  const parts = writer.take();
  assert.ok(parts.includes(bodies[50]));
  const frames = bodies.map((body, id) => ({ header: { type: "chunk", id }, body: body.toString("hex") }));
  assert.deepEqual(read(parts), frames);
});

test("a frame past the limits, or with no type, is refused", () => {
  const prefix = Buffer.alloc(8);
  prefix.writeUInt32LE(MAX_CHUNK_BYTES + 1, 4);
  assert.throws(() => read([prefix]), /past the limits/);
  assert.throws(() => read([Buffer.from("0100000000000000c0", "hex")]), /no type/);
});
