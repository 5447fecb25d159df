// A compressed block: literals, and the sequences that mix them with matches (RFC 8878, section 3.1.1.3).

import { corrupt } from "../refusals";
import { Backward, Forward } from "./bits";
import type { Output } from "./output";
import { constantTable, fseTable, nextState, readFseTable, readHuffmanTable, type Table } from "./tables";

export const MAX_BLOCK_BYTES = 128 * 1024;

/** What a frame's blocks pass on to the next. */
export interface History {
  /** Where the frame's bytes start in the output. */
  start: number;
  offsets: [number, number, number];
  huffman?: Table;
  tables: Table[];
}

const LITERALS = { raw: 0, run: 1, huffman: 2 };
const MODE = { predefined: 0, run: 1, fse: 2 };

const repeat = (value: number, count: number): number[] => Array(count).fill(value);

/** A length's code stands for a base and extra bits, and each base follows the range before it. */
function lengthCodes(base: number, extraBits: number[]): { base: number; extra: number }[] {
  return extraBits.map((extra) => {
    base += 2 ** extra;
    return { base: base - 2 ** extra, extra };
  });
}

const LITERAL_LENGTHS = lengthCodes(0, [
  ...repeat(0, 16),
  1,
  1,
  1,
  1,
  2,
  2,
  3,
  3,
  4,
  6,
  7,
  8,
  9,
  10,
  11,
  12,
  13,
  14,
  15,
  16,
]);
const MATCH_LENGTHS = lengthCodes(3, [
  ...repeat(0, 32),
  1,
  1,
  1,
  1,
  2,
  2,
  3,
  3,
  4,
  4,
  5,
  7,
  8,
  9,
  10,
  11,
  12,
  13,
  14,
  15,
  16,
]);

/** Literal lengths, offsets and match lengths, in the order of their tables. */
const ALPHABETS = [
  {
    maxLog: 9,
    symbols: LITERAL_LENGTHS.length,
    predefined: fseTable(6, [
      4,
      3,
      ...repeat(2, 11),
      1,
      1,
      1,
      ...repeat(2, 9),
      3,
      2,
      ...repeat(1, 5),
      ...repeat(-1, 4),
    ]),
  },
  { maxLog: 8, symbols: 32, predefined: fseTable(5, [...repeat(1, 6), 2, 2, 2, ...repeat(1, 15), ...repeat(-1, 5)]) },
  {
    maxLog: 9,
    symbols: MATCH_LENGTHS.length,
    predefined: fseTable(6, [1, 4, 3, ...repeat(2, 6), ...repeat(1, 37), ...repeat(-1, 7)]),
  },
];

export function readBlock(input: Forward, history: History, output: Output): void {
  const literals = readLiterals(input, history);
  let count = input.number(1);
  if (count === 255) count = input.number(2) + 0x7f00;
  else if (count >= 128) count = (count - 128) * 256 + input.number(1);
  let used = 0;
  if (count > 0) {
    readTables(input, history);
    used = runSequences(new Backward(input.bytes(input.left)), count, literals, history, output);
  }
  if (input.left > 0) throw corrupt();
  output.append(literals, used, literals.length - used);
}

function readLiterals(input: Forward, history: History): Uint8Array {
  const type = input.bits(2);
  if (type === LITERALS.raw || type === LITERALS.run) {
    const size = input.bits(1) === 0 ? input.bits(5) : input.bits(input.bits(1) === 0 ? 12 : 20);
    if (size > MAX_BLOCK_BYTES) throw corrupt();
    return type === LITERALS.raw ? input.bytes(size) : Buffer.alloc(size, input.number(1));
  }
  const format = input.bits(2);
  const width = [10, 10, 14, 18][format];
  const size = input.bits(width);
  const coded = new Forward(input.bytes(input.bits(width)));
  if (type === LITERALS.huffman) history.huffman = readHuffmanTable(coded);
  const table = history.huffman;
  if (table === undefined || size > MAX_BLOCK_BYTES) throw corrupt();

  const literals = Buffer.allocUnsafe(size);
  const streams = format === 0 ? [] : [coded.number(2), coded.number(2), coded.number(2)];
  streams.push(streams.reduce((left, bytes) => left - bytes, coded.left));
  let at = 0;
  for (const bytes of streams) {
    const bits = new Backward(coded.bytes(bytes));
    for (const end = Math.min(size, at + Math.ceil(size / streams.length)); at < end; at++) {
      const state = bits.peek(table.log);
      literals[at] = table.symbols[state];
      bits.left -= table.bits[state];
    }
    if (bits.left !== 0) throw corrupt();
  }
  return literals;
}

function readTables(input: Forward, { tables }: History): void {
  const modes = input.number(1);
  for (const [index, { maxLog, symbols, predefined }] of ALPHABETS.entries()) {
    const mode = (modes >> (6 - 2 * index)) & 3;
    if (mode === MODE.predefined) tables[index] = predefined;
    else if (mode === MODE.run) tables[index] = constantTable(input.number(1));
    else if (mode === MODE.fse) tables[index] = readFseTable(input, maxLog, symbols);
    if (modes & 3 || tables[index] === undefined || tables[index].symbols[0] >= symbols) throw corrupt();
  }
}

/** Returns how many of the literals the sequences used. */
function runSequences(bits: Backward, count: number, literals: Uint8Array, history: History, output: Output): number {
  const [literalTable, offsetTable, matchTable] = history.tables;
  let literalState = bits.read(literalTable.log);
  let offsetState = bits.read(offsetTable.log);
  let matchState = bits.read(matchTable.log);
  const blockEnd = output.length + MAX_BLOCK_BYTES;
  let used = 0;
  for (let left = count; left > 0; left--) {
    const offsetBits = offsetTable.symbols[offsetState];
    const match = MATCH_LENGTHS[matchTable.symbols[matchState]];
    const literal = LITERAL_LENGTHS[literalTable.symbols[literalState]];
    const offsetCode = 2 ** offsetBits + bits.read(offsetBits);
    const matchBytes = match.base + bits.read(match.extra);
    const literalBytes = literal.base + bits.read(literal.extra);
    const offset = takeOffset(history.offsets, offsetCode, literalBytes);
    const matchAt = output.length + literalBytes;
    const fits = used + literalBytes <= literals.length && matchAt + matchBytes <= blockEnd;
    if (!fits || bits.left < 0 || offset < 1 || offset > matchAt - history.start) throw corrupt();
    output.append(literals, used, literalBytes);
    output.repeat(offset, matchBytes);
    used += literalBytes;
    if (left > 1) {
      literalState = nextState(literalTable, literalState, bits);
      matchState = nextState(matchTable, matchState, bits);
      offsetState = nextState(offsetTable, offsetState, bits);
    }
  }
  if (bits.left !== 0) throw corrupt();
  return used;
}

/** The codes 1 to 3 name a recent offset, one further back where no literal comes first. */
function takeOffset(recent: History["offsets"], code: number, literalBytes: number): number {
  const place = literalBytes === 0 ? code : code - 1;
  if (place === 0) return recent[0];
  let offset = code - 3;
  if (code <= 3) offset = place === 3 ? recent[0] - 1 : recent[place];
  if (place > 1) recent[2] = recent[1];
  recent[1] = recent[0];
  recent[0] = offset;
  return offset;
}
