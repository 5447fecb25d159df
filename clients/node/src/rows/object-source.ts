import { Readable } from "node:stream";
import type { Rejection, Rows } from "../types";
import { JsonLines } from "./json-lines";
import { returnBuffer, takeBuffer } from "./piece-buffers";
import { Repeats } from "./repeats";
import { PIECE_BYTES, type Piece, RowError, type Source } from "./source";

/** What is serialized before the call returns. */
const FIRST_SLICE_BYTES = 16 << 10;
/** What a skipped row counts toward its slice, as making its error takes about as long as writing this much. */
const SKIP_BYTES = 2048;

/** How an ObjectSource cuts and checks. */
export interface ObjectSourceOptions {
  /** All rows are one piece. */
  uncut: boolean;
  limits: { readonly maxPayloadBytes: number };
  skipBadRows: boolean;
  /** The host has a fallback, which may need the rows that were already pulled. */
  keepPulled: boolean;
}

/** Objects or arrays from any iterable, serialized a slice at a time. */
export class ObjectSource implements Source {
  readonly skipped: Rejection[] = [];
  readonly #given: Iterable<object> | AsyncIterable<object>;
  readonly #options: ObjectSourceOptions;
  readonly #isAsync: boolean;
  /** An array's elements as they were at the call: a caller may well empty its array and fill it again. */
  readonly #snapshot: object[] | undefined;
  readonly #lines = new JsonLines();
  readonly #firstRows = [0];
  #iterator: Iterator<object> | AsyncIterator<object> | undefined;
  /** The rows pulled from an iterable while a replay is still possible. */
  #pulled: object[] | undefined;
  #count = 0;
  #sliceLeft = FIRST_SLICE_BYTES;
  #closed = false;

  constructor(rows: Iterable<object> | AsyncIterable<object>, options: ObjectSourceOptions) {
    const isObject = typeof rows === "object" && rows !== null;
    this.#isAsync = isObject && Symbol.asyncIterator in rows;
    if (!this.#isAsync && !(isObject && Symbol.iterator in rows)) {
      throw new TypeError("rows must be an array or (async) iterable of objects or arrays, or a Buffer of JSON lines");
    }
    if (rows instanceof Readable && !rows.readableObjectMode) {
      throw new TypeError("rows is a stream of bytes; pass a stream of objects, or the JSON lines in a Buffer");
    }
    this.#given = rows;
    this.#options = options;
    if (Array.isArray(rows)) this.#snapshot = rows.slice();
    else if (options.keepPulled) this.#pulled = [];
  }

  get replayable(): boolean {
    return this.#snapshot !== undefined || this.#pulled !== undefined;
  }

  read(): Piece | undefined | Promise<Piece | undefined> {
    if (this.#sliceLeft <= 0) this.#sliceLeft = PIECE_BYTES;
    if (this.#isAsync) return this.#readAsync();
    this.#iterator ??= (this.#snapshot ?? (this.#given as Iterable<object>))[Symbol.iterator]();
    const iterator = this.#iterator as Iterator<object>;
    while (this.#sliceLeft > 0 && !this.#closed) {
      const piece = this.#take(iterator.next());
      if (piece) return piece;
    }
    return undefined;
  }

  firstRows(): number[] {
    return this.#firstRows;
  }

  recycle(body: Uint8Array): void {
    returnBuffer(body);
  }

  commit(): void {
    this.#pulled = undefined;
  }

  replay(): Rows {
    const given = this.#given;
    const snapshot = this.#snapshot;
    if (snapshot) {
      const array = given as object[];
      return array.length === snapshot.length && array.every((row, i) => row === snapshot[i]) ? given : snapshot;
    }
    if (!this.#iterator) return given;
    if (!this.#isAsync) return this.#resume(this.#iterator as Iterator<object>);
    const rows = this.#resumeAsync(this.#iterator as AsyncIterator<object>);
    return given instanceof Readable ? Readable.from(rows) : rows;
  }

  count(): number {
    return this.#snapshot?.length ?? this.#count;
  }

  close(): void {
    this.#closed = true;
    const iterator = this.#iterator;
    // As in a for-of loop, the error that ended the reading outranks one from the iterator's clean-up.
    new Promise((resolve) => resolve(iterator?.return?.())).catch(() => undefined);
  }

  async #readAsync(): Promise<Piece | undefined> {
    this.#iterator ??= (this.#given as AsyncIterable<object>)[Symbol.asyncIterator]();
    const iterator = this.#iterator;
    while (this.#sliceLeft > 0 && !this.#closed) {
      const piece = this.#take(await iterator.next());
      if (piece) return piece;
    }
    return undefined;
  }

  #take(next: IteratorResult<object>): Piece | undefined {
    const lines = this.#lines;
    if (next.done) return { body: lines.all(), last: true };
    const start = lines.length;
    this.#pulled?.push(shallowCopy(next.value));
    const index = this.#count;
    this.#count++;
    this.#write(next.value, index);
    this.#sliceLeft -= lines.length - start || SKIP_BYTES;
    if (lines.length <= PIECE_BYTES || lines.length === start) return undefined;
    const { uncut, limits } = this.#options;
    if (!uncut && start > 0) {
      this.#sliceLeft = 0;
      this.#firstRows.push(index - this.skipped.length);
      return { body: lines.cut(start, takeBuffer()), last: false };
    }
    if (!uncut || lines.length <= limits.maxPayloadBytes) return undefined;
    const limit = `${limits.maxPayloadBytes} bytes (maxPayloadBytes)`;
    throw new RowError("too_large", `rows with a dedupToken are one insert, and these pass the limit of ${limit}`);
  }

  #write(row: unknown, index: number): void {
    try {
      this.#lines.add(row);
    } catch (cause) {
      const message = cause instanceof Error ? cause.message : String(cause);
      if (!this.#options.skipBadRows) {
        throw new RowError("bad_payload", `row ${index + 1}: ${message}`, { row: index + 1, cause });
      }
      this.skipped.push({ index, message });
    }
  }

  *#resume(iterator: Iterator<object>): Generator<object> {
    yield* this.#pulled ?? [];
    yield* { [Symbol.iterator]: () => iterator };
  }

  async *#resumeAsync(iterator: AsyncIterator<object>): AsyncGenerator<object> {
    yield* this.#pulled ?? [];
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
}

/** A generator may yield one object again and again, with new values each time. */
function shallowCopy(row: object): object {
  if (Array.isArray(row)) return row.slice();
  return row && Object.getPrototypeOf(row) === Object.prototype ? { ...row } : row;
}

/**
 * A full collection between two calls would find no instance of the serializer's classes, and V8 then
 * throws away all the code that it has optimized for them. These stay alive to prevent that.
 */
export const KEEP_OPTIMIZED = [
  new ObjectSource([], { uncut: false, limits: { maxPayloadBytes: 0 }, skipBadRows: false, keepPulled: false }),
  new Repeats(),
];
