import { tooLarge } from "../refusals";

/** The inflated bytes so far, which are also the window. It grows up to a limit. */
export class Output {
  readonly #maxBytes: number;
  #bytes = Buffer.alloc(0);
  length = 0;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  from(start: number): Buffer {
    return this.#bytes.subarray(start, this.length);
  }

  append(source: Uint8Array, start: number, count: number): void {
    this.#reserve(count);
    const bytes = this.#bytes;
    const at = this.length;
    for (let index = 0; index < count; index++) bytes[at + index] = source[start + index];
    this.length += count;
  }

  /** Copies earlier bytes, which may run on into the copy itself. */
  repeat(offset: number, count: number): void {
    this.#reserve(count);
    this.append(this.#bytes, this.length - offset, count);
  }

  #reserve(count: number): void {
    const needed = this.length + count;
    if (needed <= this.#bytes.length) return;
    if (needed > this.#maxBytes) throw tooLarge(this.#maxBytes);
    const grown = Buffer.allocUnsafe(Math.min(this.#maxBytes, 2 * needed));
    this.#bytes.copy(grown, 0, 0, this.length);
    this.#bytes = grown;
  }
}
