import type { Rejection, Rows } from "../types";
import { PIECE_BYTES, type Piece, type Source } from "./source";

const NEWLINE = 0x0a;
const BYTE_ORDER_MARK = Buffer.from("\ufeff");
const FILLER = new Set(Buffer.from(" \t\r\n,"));

function view(bytes: ArrayBufferView): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

/** Finds rows as the sidecar does: a line with nothing but space, commas or a byte order mark is none. */
export function* rowsIn(text: ArrayBufferView): Generator<Buffer> {
  const lines = view(text);
  let at = 0;
  while (at < lines.length) {
    const newline = lines.indexOf(NEWLINE, at);
    const next = newline < 0 ? lines.length : newline + 1;
    let end = next;
    if (BYTE_ORDER_MARK.every((byte, i) => lines[at + i] === byte)) at += BYTE_ORDER_MARK.length;
    while (at < end && FILLER.has(lines[at])) at++;
    while (at < end && FILLER.has(lines[end - 1])) end--;
    if (at < end) yield lines.subarray(at, end);
    at = next;
  }
}

function countRows(lines: Buffer): number {
  let rows = 0;
  for (const _ of rowsIn(lines)) rows++;
  return rows;
}

/** A Buffer of JSON lines. Its pieces are views, and only the bytes near each cut are looked at. */
export class LineSource implements Source {
  readonly skipped: readonly Rejection[] = [];
  readonly replayable = true;
  readonly #given: Uint8Array;
  readonly #uncut: boolean;
  /** The pieces that another follows. */
  readonly #earlier: Buffer[] = [];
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
    const piece = { body: rest.subarray(0, end), last: end === rest.length };
    if (!piece.last) this.#earlier.push(piece.body);
    return piece;
  }

  firstRows(): number[] {
    const firstRows = [0];
    for (const [number, piece] of this.#earlier.entries()) firstRows.push(firstRows[number] + countRows(piece));
    return firstRows;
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
    return countRows(view(this.#given));
  }

  close(): void {
    // Nothing is held open.
  }
}
