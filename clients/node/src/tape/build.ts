import { badTape, split, Tag, Word } from "./layout";
import { arrayOf, put } from "./shapes";
import { readStrings } from "./strings";
import { buildSmall, type Cursor, keysOf, largeAt, stringAt } from "./values";

/** Above what any payload within the sidecar's nesting limit gives. */
const MAX_DEPTH = 1000;
const STEP_KEYS = 1024;

/** Builds a tape's value, and yields after each fraction of a millisecond of work. */
export function* build(tape: Buffer): Generator<void, unknown> {
  const sections = split(tape);
  const { words, shapeEnds, shapeKeys } = sections;
  const strings = yield* readStrings(sections);
  const cursor: Cursor = {
    words,
    shapeEnds,
    shapeKeys,
    strings,
    shapes: new Array(shapeEnds.length),
    attributeWord: -1,
    stringValueWord: -1,
    at: 0,
  };
  const values = yield* buildValues(cursor, 1, 0);
  if (cursor.at !== cursor.words.length) throw badTape("words follow its value");
  return values[0];
}

function* buildValues(cursor: Cursor, count: number, depth: number): Generator<void, unknown[]> {
  if (count > cursor.words.length - cursor.at || depth > MAX_DEPTH) throw badTape("a container is too large");
  const values = arrayOf(count);
  for (let index = 0; index < count; ) {
    const here = cursor.at;
    const start = largeAt(cursor.words, here);
    if (start < 0) {
      index = buildSmall(cursor, values, index, count);
      if (depth > 0) yield;
      continue;
    }
    const word = cursor.words[start];
    const operand = word >>> Word.TagBits;
    cursor.at = start + 1;
    values[index++] = yield* (word & Word.TagMask) === Tag.LargeArray
      ? buildValues(cursor, operand, depth + 1)
      : buildObject(cursor, operand, depth + 1);
    if (start !== here) cursor.at = here + 1;
  }
  return values;
}

function* buildObject(cursor: Cursor, shape: number, depth: number): Generator<void, object> {
  const keys = keysOf(cursor, shape);
  const values = yield* buildValues(cursor, keys.length, depth);
  const object = {};
  for (let index = 0; index < keys.length; index++) {
    put(object, stringAt(cursor.strings, keys[index]), values[index]);
    if ((index + 1) % STEP_KEYS === 0) yield;
  }
  return object;
}
