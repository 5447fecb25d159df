// The layout of a tape, as docs/tape.md gives it.

// biome-ignore-all lint/suspicious/noConstEnum: the hot path needs these inlined, and they stay within this folder

export const enum Tag {
  String,
  Object,
  Array,
  Integer,
  Constant,
  Repeat,
  LargeObject,
  LargeArray,
}

export const enum Word {
  TagBits = 3,
  TagMask = 7,
  Bytes = 4,
  /** The most that a container without a large tag holds, with repeats expanded. */
  Large = 2048,
}

const HEADER_WORDS = 3;

/** The parts of a tape. A table's entry is its end in bytes, shifted left, and a flag. */
export interface Sections {
  words: Int32Array;
  shapeEnds: Int32Array;
  stringEnds: Int32Array;
  shapeKeys: Int32Array;
  text: Buffer;
}

export function badTape(cause: string): Error {
  return new Error(`bad tape: ${cause}`);
}

/** Returns views of a tape's parts. */
export function split(tape: Buffer): Sections {
  // A view of words must start at a multiple of their size.
  const { buffer, byteOffset, length } = tape.byteOffset % Word.Bytes === 0 ? tape : new Uint8Array(tape);
  let at = 0;
  const take = (count: number): Int32Array => {
    if (!Number.isInteger(count) || count < 0 || count * Word.Bytes > length - at) throw badTape("it is cut short");
    const words = new Int32Array(buffer, byteOffset + at, count);
    at += words.byteLength;
    return words;
  };
  const header = take(HEADER_WORDS);
  const words = take(header[0]);
  const shapeEnds = take(header[1]);
  const stringEnds = take(header[2]);
  const shapeKeys = take(startOf(shapeEnds, shapeEnds.length) / Word.Bytes);
  if (startOf(stringEnds, stringEnds.length) !== length - at) throw badTape("its text has the wrong length");
  return { words, shapeEnds, stringEnds, shapeKeys, text: Buffer.from(buffer, byteOffset + at, length - at) };
}

/** Returns the offset of a table's entry, which is the end of the one before it. */
export function startOf(ends: Int32Array, index: number): number {
  return index === 0 ? 0 : ends[index - 1] >>> 1;
}
