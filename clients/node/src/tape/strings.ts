import { badTape, type Sections, startOf } from "./layout";
import { arrayOf } from "./shapes";

/**
 * Short strings are cut from one decoded block, which is much cheaper than decoding each. V8 keeps
 * the block alive for as long as any of them, so this is also the most that a kept string pins.
 */
const BLOCK_BYTES = 1024;
/** The most text, and the most strings, that one step decodes. */
const STEP_BYTES = 256 * 1024;
const STEP_STRINGS = 2048;
const WIDE = 1;

/** Decodes a tape's string table in steps. */
export function* readStrings({ stringEnds, text }: Sections): Generator<void, string[]> {
  const strings = arrayOf(stringEnds.length) as string[];
  for (let index = 0; index < strings.length; ) {
    const start = startOf(stringEnds, index);
    const end = stringEnds[index] >>> 1;
    if (end < start || end > text.length) throw badTape("a string lies outside its text");
    if (end - start <= STEP_BYTES) {
      index = readMany(stringEnds, text, strings, index);
      if (index < strings.length) yield;
      continue;
    }
    let long = "";
    for (let at = start; at < end; at += STEP_BYTES) {
      long += text.toString(encodingOf(stringEnds[index]), at, Math.min(end, at + STEP_BYTES));
      yield;
    }
    strings[index++] = long;
  }
  return strings;
}

function encodingOf(entry: number): BufferEncoding {
  return entry & WIDE ? "utf16le" : "latin1";
}

/** Decodes a step's worth of strings from `first` on, and returns the index of the next. */
function readMany(ends: Int32Array, text: Buffer, strings: string[], first: number): number {
  const last = Math.min(ends.length, first + STEP_STRINGS);
  let start = startOf(ends, first);
  const stepEnd = Math.min(text.length, start + STEP_BYTES);
  let block = "";
  let blockStart = 0;
  let index = first;
  for (; index < last; index++) {
    const entry = ends[index];
    const end = entry >>> 1;
    if (end > stepEnd || end < start) break;
    if (entry & WIDE || end - start > BLOCK_BYTES / 2) {
      strings[index] = text.toString(encodingOf(entry), start, end);
    } else {
      if (end > blockStart + block.length) {
        blockStart = start;
        block = text.toString("latin1", start, start + BLOCK_BYTES);
      }
      strings[index] = block.slice(start - blockStart, end - blockStart);
    }
    start = end;
  }
  return index;
}
