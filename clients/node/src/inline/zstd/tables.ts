// The two entropy codes of Zstandard: FSE and Huffman (RFC 8878, section 4).

import { corrupt } from "../refusals";
import { Backward, Forward, highBit } from "./bits";

/** For each state: its symbol, how many bits lead to the next state, and what they are added to. */
export interface Table {
  log: number;
  symbols: Uint8Array;
  bits: Uint8Array;
  bases: Uint16Array;
}

const MAX_HUFFMAN_BITS = 11;
const MAX_WEIGHTS = 255;
const MAX_WEIGHTS_LOG = 6;
/** The share of a symbol that is rarer than one state. */
const RARE = -1;

function emptyTable(log: number): Table {
  return { log, symbols: new Uint8Array(1 << log), bits: new Uint8Array(1 << log), bases: new Uint16Array(1 << log) };
}

export function nextState(table: Table, state: number, input: Backward): number {
  return table.bases[state] + input.read(table.bits[state]);
}

/** Returns the FSE table that gives one symbol for ever. */
export function constantTable(symbol: number): Table {
  const table = emptyTable(0);
  table.symbols[0] = symbol;
  return table;
}

/** Returns the FSE table in which each symbol has its share of the states. */
export function fseTable(log: number, shares: number[]): Table {
  const table = emptyTable(log);
  const size = 1 << log;
  let common = size;
  for (const [symbol, share] of shares.entries()) {
    if (share === RARE) table.symbols[--common] = symbol;
  }
  let state = 0;
  for (const [symbol, share] of shares.entries()) {
    for (let placed = 0; placed < share; placed++) {
      table.symbols[state] = symbol;
      do state = (state + (size >> 1) + (size >> 3) + 3) % size;
      while (state >= common);
    }
  }
  const ranks = shares.map(Math.abs);
  for (state = 0; state < size; state++) {
    const rank = ranks[table.symbols[state]]++;
    table.bits[state] = log - highBit(rank);
    table.bases[state] = (rank << table.bits[state]) - size;
  }
  return table;
}

export function readFseTable(input: Forward, maxLog: number, maxSymbols: number): Table {
  const log = input.bits(4) + 5;
  if (log > maxLog) throw corrupt();
  const shares: number[] = [];
  for (let left = 1 << log; left > 0; ) {
    // The values 0 to left + 1 are possible, and the lowest of them take one bit less.
    const width = highBit(left + 1);
    const short = (2 << width) - (left + 2);
    let value = input.bits(width);
    if (value >= short && input.bits(1)) value += (1 << width) - short;
    shares.push(value - 1);
    left -= Math.abs(value - 1);
    for (let more = value === 1; more && shares.length <= maxSymbols; ) {
      const zeros = input.bits(2);
      shares.push(...Array<number>(zeros).fill(0));
      more = zeros === 3;
    }
    if (shares.length > maxSymbols) throw corrupt();
  }
  input.bytes(0);
  return fseTable(log, shares);
}

function readWeights(input: Forward): number[] {
  const header = input.number(1);
  if (header >= 128) {
    const count = header - 127;
    const pairs = input.bytes(Math.ceil(count / 2));
    return Array.from({ length: count }, (_, index) => (pairs[index >> 1] >> (index & 1 ? 0 : 4)) & 15);
  }
  const coded = new Forward(input.bytes(header));
  const table = readFseTable(coded, MAX_WEIGHTS_LOG, MAX_HUFFMAN_BITS + 2);
  const bits = new Backward(coded.bytes(coded.left));
  const weights: number[] = [];
  // Two states take turns until the bits run out.
  let [state, other] = [bits.read(table.log), bits.read(table.log)];
  do {
    if (weights.push(table.symbols[state]) >= MAX_WEIGHTS) throw corrupt();
    [state, other] = [other, nextState(table, state, bits)];
  } while (bits.left >= 0);
  return [...weights, table.symbols[state]];
}

/** Returns a table whose state is the next `log` bits of the input. */
export function readHuffmanTable(input: Forward): Table {
  const weights = readWeights(input);
  const taken = weights.reduce((sum, weight) => sum + ((1 << weight) >> 1), 0);
  const log = highBit(taken) + 1;
  // The last symbol's weight is the one that fills the table.
  const rest = (1 << log) - taken;
  if (taken === 0 || log > MAX_HUFFMAN_BITS || rest & (rest - 1)) throw corrupt();
  weights.push(highBit(rest) + 1);
  const table = emptyTable(log);
  for (let weight = 1, start = 0; weight <= log; weight++) {
    for (let symbol = weights.indexOf(weight); symbol >= 0; symbol = weights.indexOf(weight, symbol + 1)) {
      const end = start + (1 << (weight - 1));
      table.symbols.fill(symbol, start, end);
      table.bits.fill(log + 1 - weight, start, end);
      start = end;
    }
  }
  return table;
}
