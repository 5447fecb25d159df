import type { Rejection, Rows } from "../types";
import { PIECE_BYTES, type Piece, type Source } from "./source";

const NEWLINE = 0x0a;
const SPACE = 0x20;

function view(bytes: ArrayBufferView): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

/** Counts the lines that are not blank. */
export function countLines(bytes: Uint8Array): number {
  const lines = view(bytes);
  let count = 0;
  for (let at = 0; at < lines.length; at++) {
    if (lines[at] <= SPACE) continue;
    count++;
    at = lines.indexOf(NEWLINE, at);
    if (at < 0) break;
  }
  return count;
}

/** A Buffer of JSON lines. Its pieces are views, and only the bytes near each cut are looked at. */
export class LineSource implements Source {
  readonly skipped: readonly Rejection[] = [];
  readonly replayable = true;
  readonly #given: Uint8Array;
  readonly #uncut: boolean;
  #rest: Buffer;

  constructor(lines: Uint8Array, uncut: boolean) {
    this.#given = lines;
    this.#uncut = uncut;
    this.#rest = view(lines);
  }

  read(): Piece {
    const rest = this.#rest;
    let end = rest.length;
    if (end > PIECE_BYTES && !this.#uncut) {
      end = rest.lastIndexOf(NEWLINE, PIECE_BYTES - 1) + 1 || rest.indexOf(NEWLINE, PIECE_BYTES) + 1 || end;
    }
    this.#rest = rest.subarray(end);
    return { body: rest.subarray(0, end), last: end === rest.length };
  }

  recycle(): void {
    // The memory is the caller's.
  }

  commit(): void {
    // A Buffer can be replayed at no cost.
  }

  replay(): Rows {
    return this.#given;
  }

  count(): number {
    return countLines(this.#given);
  }

  close(): void {
    // Nothing is held open.
  }
}
