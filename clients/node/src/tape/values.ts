// Builds small values in one go, by recursion. This is the hot path, so the tape that is being
// read stands in module variables for the length of one synchronous call.

import { badTape, type Sections, startOf, Tag, Word } from "./layout";
import { arrayOf, plain, type Shape, Shapes } from "./shapes";

/** A tape whose strings are decoded, and a position in it. */
export interface Cursor extends Pick<Sections, "words" | "shapeEnds" | "shapeKeys"> {
  strings: string[];
  shapes: (Shape | undefined)[];
  /** The first words of `{key, value}` and of `{stringValue}`, or -1 until they are known. */
  attributeWord: number;
  stringValueWord: number;
  at: number;
}

const NO_WORDS: Int32Array = new Int32Array(0);
const NO_STRINGS: string[] = [];
const NO_SHAPES: Cursor["shapes"] = [];
const CONSTANTS = [null, false, true];
const CONSTANT_DOUBLE = 3;
const ATTRIBUTE_WORDS = 4;
const double = new Float64Array(1);
const halves = new Int32Array(double.buffer);
const allShapes = new Shapes(next);
const Attribute = plain(function (key: string, value: object) {
  this.key = key;
  this.value = value;
});
const StringValue = plain(function (text: string) {
  this.stringValue = text;
});

let cursor: Cursor | undefined;
let words = NO_WORDS;
let strings = NO_STRINGS;
let shapes = NO_SHAPES;
let at = 0;
/** The words that repeats have stood for, in this call. */
let repeated = 0;

/**
 * Builds values into `values`, from `index` on, until `count` is reached, a large value comes, or a
 * step's work is done. Returns the index of the next.
 */
export function buildSmall(from: Cursor, values: unknown[], index: number, count: number): number {
  cursor = from;
  ({ words, strings, shapes, at } = from);
  repeated = 0;
  try {
    const stop = at + Word.Large;
    while (index < count && at + repeated < stop && largeAt(words, at) < 0) values[index++] = next();
    if (at > words.length) throw badTape("a value is cut short");
    from.at = at;
    return index;
  } finally {
    cursor = undefined;
    words = NO_WORDS;
    strings = NO_STRINGS;
    shapes = NO_SHAPES;
  }
}

/** Returns the position of the large container that a word starts or repeats, or -1. */
export function largeAt(tape: Int32Array, position: number): number {
  const word = tape[position];
  const target = (word & Word.TagMask) === Tag.Repeat ? word >>> Word.TagBits : position;
  return (tape[target] & Word.TagMask) >= Tag.LargeObject ? target : -1;
}

/** Returns the indexes of a shape's keys in the string table. */
export function keysOf({ shapeEnds, shapeKeys }: Cursor, shape: number): Int32Array {
  if (shape >= shapeEnds.length) throw badTape("a shape is not in its table");
  return shapeKeys.subarray(startOf(shapeEnds, shape) / Word.Bytes, startOf(shapeEnds, shape + 1) / Word.Bytes);
}

export function stringAt(table: string[], index: number): string {
  if (index >>> 0 >= table.length) throw badTape("a string is not in its table");
  return table[index];
}

function next(): unknown {
  const word = words[at++];
  const operand = word >>> Word.TagBits;
  switch (word & Word.TagMask) {
    case Tag.String:
      return stringAt(strings, operand);
    case Tag.Object:
      return (shapes[operand] ?? findShape(operand)).construct();
    case Tag.Array:
      return array(operand);
    case Tag.Integer:
      return word >> Word.TagBits;
    case Tag.Repeat:
      return repeat(operand);
    case Tag.Constant:
      return constant(operand);
    default:
      throw badTape("a small value holds a large one");
  }
}

function array(count: number): unknown[] {
  if (count > Word.Large || at + count > words.length) throw badTape("an array is too long");
  const values = arrayOf(count);
  const { attributeWord, stringValueWord } = cursor as Cursor;
  for (let index = 0; index < count; index++) {
    // String attributes are most of a tree's objects, and building them here spares several calls each.
    const word = words[at];
    const start = (word & Word.TagMask) === Tag.Repeat ? word >>> Word.TagBits : at;
    if (words[start] === attributeWord && words[start + 2] === stringValueWord) {
      const key = words[start + 1];
      const value = words[start + 3];
      if (isString(key) && isString(value)) {
        const text = new StringValue(stringAt(strings, value >>> Word.TagBits));
        values[index] = new Attribute(stringAt(strings, key >>> Word.TagBits), text);
        if (start !== at) repeated += ATTRIBUTE_WORDS;
        at += start === at ? ATTRIBUTE_WORDS : 1;
        continue;
      }
    }
    values[index] = next();
  }
  return values;
}

function isString(word: number): boolean {
  return (word & Word.TagMask) === Tag.String;
}

function repeat(target: number): unknown {
  const after = at;
  at = target;
  const value = next();
  repeated += at - target;
  if (at >= after || repeated > 4 * Word.Large) throw badTape("a repeat is not of an earlier, small value");
  at = after;
  return value;
}

function constant(operand: number): unknown {
  if (operand < CONSTANT_DOUBLE) return CONSTANTS[operand];
  if (operand > CONSTANT_DOUBLE) throw badTape("a constant is unknown");
  halves[0] = words[at++];
  halves[1] = words[at++];
  return double[0];
}

function findShape(index: number): Shape {
  const tape = cursor as Cursor;
  const keys: string[] = [];
  for (const key of keysOf(tape, index)) keys.push(stringAt(strings, key));
  const word = (index << Word.TagBits) | Tag.Object;
  if (keys.length === 2 && keys[0] === "key" && keys[1] === "value") tape.attributeWord = word;
  if (keys.length === 1 && keys[0] === "stringValue") tape.stringValueWord = word;
  const shape = allShapes.get(keys);
  shapes[index] = shape;
  return shape;
}
