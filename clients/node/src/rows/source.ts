import { OutriggerError } from "../errors";
import { MAX_CHUNK_BYTES } from "../link/frames";
import type { Rejection, Rows } from "../types";

/**
 * A piece is the longest run of whole lines within this size, or one longer line. The cuts depend
 * on the bytes alone, so a repeated call makes the same pieces, which the sidecar knows again.
 */
export const PIECE_BYTES = MAX_CHUNK_BYTES;

/** JSON lines for one piece. */
export interface Piece {
  body: Uint8Array;
  last: boolean;
}

/** The client's own refusal of a row, as opposed to whatever the caller's iterable throws. */
export class RowError extends OutriggerError {}

/** The input of `insertRows`. */
export interface Source {
  /** The rows that `skipBadRows` left out because they have no JSON form, in order. */
  readonly skipped: readonly Rejection[];
  /** Whether `replay` can give the whole input. */
  readonly replayable: boolean;
  /** Does one slice of work, and returns a piece if that completed one. */
  read(): Piece | undefined | Promise<Piece | undefined>;
  /** For each piece so far, the number of rows in the pieces before it. It may read them all again. */
  firstRows(): number[];
  /** Takes back the memory of a piece that has its receipt. */
  recycle(body: Uint8Array): void;
  /** Notes that the sidecar has taken a piece, so that pulled rows need no longer be kept. */
  commit(): void;
  /** Returns the whole input, for the host's fallback. */
  replay(): Rows;
  /** The number of rows, as far as it is known. */
  count(): number;
  /** Stops reading before the end. */
  close(): void;
}
