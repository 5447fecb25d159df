import assert from "node:assert/strict";
import { test } from "node:test";
import { JsonLines } from "../dist/rows/json-lines.js";

let seed = 1;
function random(below) {
  seed = (seed * 48271) % 0x7fffffff;
  return seed % below;
}

const CHARACTERS = [...'"\\/\n\0\x1f\x7f\x80é€😀\u2028'];
const several = (most, make) => Array.from({ length: random(most) }, make);
const character = (plain) => (random(plain) ? "a" : CHARACTERS[random(CHARACTERS.length)]);
const text = (plain = 2 + random(300)) => several(random(4) ? 12 : 400, () => character(plain)).join("");
const fields = (depth) => Object.fromEntries(several(6, () => [text(), value(depth + 1)]));

function value(depth) {
  const makers = [
    () => text(),
    () => random(10 ** random(10)) * (random(2) ? 1 : -1),
    () => (random(2000) - 1000) * 10 ** (random(60) - 30),
    () => [true, false, null, undefined, 2 ** 31, -(2 ** 31), 2 ** 53, -0][random(8)],
    () => new Date((random(2 ** 31) - 2 ** 28) * 10 ** random(7) + random(1000)),
    () => several(5, () => value(depth + 1)),
    () => fields(depth),
    () => Object.assign(Object.create(random(2) ? null : { inherited: 1 }), fields(depth)),
  ];
  return makers[random(depth > 3 ? 5 : makers.length)]();
}

test("whatever JSON.stringify writes without loss is written as it does", () => {
  for (let round = 0; round < 500; round++) {
    const lines = new JsonLines();
    const rows = several(8, () => fields(0));
    for (const row of rows) {
      assert.throws(() => lines.add({ half: text(), bad: Symbol() }));
      lines.add(row);
    }
    assert.equal(lines.all().toString(), rows.map((row) => `${JSON.stringify(row)}\n`).join(""), `round ${round}`);
  }
});
