import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import { JsonLines } from "../rows/json-lines";
import type { Rows } from "../types";

const HASH_EVERY_BYTES = 64 << 10;

/** Rows on their way to the host's fallback, and what can be seen of them from outside it. */
export class Handover {
  /** What the fallback gets. An iterable is a new one, which lets its rows be seen as they pass. */
  readonly rows: Rows;
  /** The number of rows, if they are an array. */
  readonly arrayLength: number | undefined;
  readonly #hash = createHash("sha256");
  readonly #lines = new JsonLines();
  /** An array or a Buffer is only looked at if someone asks. */
  #unseen: object[] | Uint8Array | undefined;
  #sawAll = false;
  #sawBadRow = false;

  constructor(rows: Rows, columns: readonly string[] | undefined) {
    this.#hash.update(JSON.stringify(columns ?? []));
    this.arrayLength = Array.isArray(rows) ? rows.length : undefined;
    if (ArrayBuffer.isView(rows) || Array.isArray(rows)) {
      this.#unseen = Array.isArray(rows) ? rows.slice() : rows;
      this.rows = rows;
    } else if (Symbol.asyncIterator in rows) {
      const watched = this.#watchAsync(rows);
      this.rows = rows instanceof Readable ? Readable.from(watched) : watched;
    } else {
      this.rows = this.#watch(rows);
    }
  }

  /** Stands for the rows' JSON lines. An iterable has none until it has been read to its end. */
  digest(): string | undefined {
    this.#look();
    return this.#sawAll ? this.#hash.copy().update(this.#lines.all()).digest("base64") : undefined;
  }

  /** Reads the rows in the fallback's place, and returns their digest. */
  async read(): Promise<string | undefined> {
    if (!this.#unseen) for await (const _ of this.rows);
    return this.digest();
  }

  /** Says why a fallback that reports no count may have lost some of the rows, if it may. */
  doubt(): string | undefined {
    if (ArrayBuffer.isView(this.rows)) return "it was given a Buffer";
    this.#look();
    if (!this.#sawAll) return "it did not read them to their end";
    const isPlain = this.#lines.plainJson && !this.#sawBadRow;
    return isPlain ? undefined : "they hold a value that JSON.stringify loses, such as a Map, bytes or NaN";
  }

  #look(): void {
    const unseen = this.#unseen;
    if (!unseen) return;
    this.#unseen = undefined;
    if (Array.isArray(unseen)) for (const row of unseen) this.#see(row);
    else this.#hash.update(unseen);
    this.#sawAll = true;
  }

  #see(row: object): void {
    const lines = this.#lines;
    try {
      lines.add(row);
    } catch {
      this.#sawBadRow = true;
    }
    if (lines.length < HASH_EVERY_BYTES) return;
    this.#hash.update(lines.all());
    lines.truncate(0);
  }

  *#watch(rows: Iterable<object>): Generator<object> {
    for (const row of rows) {
      this.#see(row);
      yield row;
    }
    this.#sawAll = true;
  }

  async *#watchAsync(rows: AsyncIterable<object>): AsyncGenerator<object> {
    for await (const row of rows) {
      this.#see(row);
      yield row;
    }
    this.#sawAll = true;
  }
}
