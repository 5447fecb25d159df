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

test("the bytes are the same whatever came before a row, and however its strings were made", () => {
  const KINDS = [
    (plain) => plain,
    (plain) => [...plain].reduce((joined, character) => joined + character, ""),
    (plain) => `€${plain}.`.slice(1, -1),
    (plain) => Buffer.from(plain).toString(),
  ];
  const remade = (plain) => KINDS[random(KINDS.length)](plain);
  for (let round = 0; round < 60; round++) {
    const words = ["", ...Array.from({ length: round % 10 ? 8 : 3000 }, () => text())];
    const word = () => remade(words[random(words.length)]);
    const record = (make) => Object.fromEntries(several(8, () => [word(), make()]));
    const rows = several(400, () =>
      record([word, () => record(word), () => several(6, word), () => value(3)][random(4)]),
    );

    const lines = new JsonLines();
    const pieces = [];
    for (const row of rows) {
      const start = lines.length;
      if (!random(50)) assert.throws(() => lines.add([record(word), Symbol()]));
      lines.add(row);
      // What a recycled buffer still holds may look like a NaN.
      if (!random(100)) pieces.push(lines.cut(start, Buffer.alloc(random(9000), "f07f", "hex")));
    }
    const expected = rows.map((row) => `${JSON.stringify(row)}\n`).join("");
    assert.ok(Buffer.concat([...pieces, lines.all()]).equals(Buffer.from(expected)), `round ${round}`);
  }
});

test("each character is found at each place of a long string", () => {
  const characters = [...Array.from({ length: 256 }, (_, code) => String.fromCharCode(code)), "\ud800", "\udc00", "😀"];
  for (const character of characters) {
    for (let place = 0; place < 8; place++) {
      const long = `é${"a".repeat(60 + place)}${character}${"!".repeat(place % 3)}`;
      const lines = new JsonLines();
      lines.add([long]);
      assert.equal(lines.all().toString(), `${JSON.stringify([long.toWellFormed()])}\n`);
    }
  }
});
