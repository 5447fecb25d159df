/** From this length on, the native UTF-8 encoder beats a loop although calling it costs more. */
const LONG_STRING = 40;
/** From this length on, the native copy beats a loop. */
const LONG_COPY = 256;
/** Copies and searches go by whole words, and so may pass their end by this much. */
const WORD_BYTES = 8;

const SPACE = 0x20;
const QUOTE = 0x22;
const MINUS = 0x2d;
const ZERO = 0x30;
const BACKSLASH = 0x5c;
const LAST_ASCII = 0x7f;

const FOUR_ONES = 0x01010101;
const FOUR_SPACES = 0x20202020;
const FOUR_QUOTES = 0x22222222;
const FOUR_BACKSLASHES = 0x5c5c5c5c;
const FOUR_TOP_BITS = 0x80808080 | 0;

// V8 has a dozen kinds of string, and `text.charCodeAt` is looked up anew for each character once it has met five.
const { charCodeAt } = String.prototype;

/** JSON's strings and numbers as UTF-8, in a Buffer that grows. */
export class JsonText {
  length = 0;
  bytes: Buffer;
  #words: DataView | undefined;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
  }

  byte(value: number): void {
    this.#reserve(1)[this.length++] = value;
  }

  raw(value: Uint8Array): void {
    this.#reserve(value.length).set(value, this.length);
    this.length += value.length;
  }

  /** Appends some UTF-8 that it holds already. */
  repeat(from: number, count: number): void {
    const bytes = this.#reserve(count + WORD_BYTES);
    const to = this.length;
    this.length = to + count;
    if (count >= LONG_COPY) {
      bytes.copyWithin(to, from, from + count);
      return;
    }
    const words = this.#view();
    // A NaN may change on the way. No eight bytes of UTF-8 are one, but the last word can reach into other bytes.
    let i = 0;
    for (; i + WORD_BYTES <= count; i += WORD_BYTES) words.setFloat64(to + i, words.getFloat64(from + i, true), true);
    words.setInt32(to + i, words.getInt32(from + i, true), true);
    words.setInt32(to + i + 4, words.getInt32(from + i + 4, true), true);
  }

  ascii(value: string): void {
    const bytes = this.#reserve(value.length);
    const at = this.length;
    for (let i = 0; i < value.length; i++) bytes[at + i] = charCodeAt.call(value, i);
    this.length = at + value.length;
  }

  /** Appends a finite number. */
  number(value: number): void {
    if ((value | 0) === value && value !== -(2 ** 31)) this.#integer(value | 0);
    else this.ascii(`${value}`);
  }

  string(value: string): void {
    // This tells V8 that it is a string, so that its length needs no look-up either.
    const text = `${value}`;
    const count = text.length;
    if (count >= LONG_STRING) {
      this.#longString(text);
      return;
    }
    const bytes = this.#reserve(count + 2);
    let at = this.length;
    bytes[at++] = QUOTE;
    for (let i = 0; i < count; i++) {
      const code = charCodeAt.call(text, i);
      if (code < SPACE || code > LAST_ASCII || code === QUOTE || code === BACKSLASH) {
        this.#longString(text);
        return;
      }
      bytes[at++] = code;
    }
    bytes[at++] = QUOTE;
    this.length = at;
  }

  #integer(value: number): void {
    if (value < 0) this.byte(MINUS);
    let rest = Math.abs(value);
    let digits = 1;
    for (let bound = 10; bound <= rest; bound *= 10) digits++;
    const bytes = this.#reserve(digits);
    const start = this.length;
    this.length = start + digits;
    for (let at = start + digits - 1; at >= start; at--) {
      const tens = (rest / 10) | 0;
      bytes[at] = ZERO + rest - tens * 10;
      rest = tens;
    }
  }

  /** Writes the string as it is, and searches the bytes afterwards, which is faster than to search the string. */
  #longString(value: string): void {
    const start = this.length;
    this.byte(QUOTE);
    this.#utf8(value);
    if (!this.#needsEscape(start + 1)) {
      this.byte(QUOTE);
      return;
    }
    this.length = start;
    // Half a surrogate pair becomes U+FFFD. ClickHouse would refuse the escape that JSON.stringify gives it.
    this.#utf8(JSON.stringify(value.toWellFormed()));
  }

  /** Searches from `start` to the end for a quote, a backslash or a control character, four bytes at a time. */
  #needsEscape(start: number): boolean {
    this.#reserve(WORD_BYTES);
    const words = this.#view();
    const end = this.length;
    words.setInt32(end, FOUR_SPACES);
    for (let at = start; at < end; at += 4) {
      const word = words.getInt32(at, true);
      // Each subtraction sets the top bit of a byte that is too small for it.
      const control = (word - FOUR_SPACES) | 0;
      const quote = ((word ^ FOUR_QUOTES) - FOUR_ONES) | 0;
      const backslash = ((word ^ FOUR_BACKSLASHES) - FOUR_ONES) | 0;
      if (((control | quote | backslash) & ~word & FOUR_TOP_BITS) !== 0) return true;
    }
    return false;
  }

  #view(): DataView {
    this.#words ??= new DataView(this.bytes.buffer, this.bytes.byteOffset, this.bytes.length);
    return this.#words;
  }

  #utf8(value: string): void {
    const fits = this.length + value.length * 3 <= this.bytes.length;
    const bytes = fits ? this.bytes : this.#reserve(Buffer.byteLength(value));
    this.length += bytes.write(value, this.length);
  }

  #reserve(more: number): Buffer {
    return this.length + more <= this.bytes.length ? this.bytes : this.#grow(more);
  }

  #grow(more: number): Buffer {
    const grown = Buffer.allocUnsafe(Math.max(this.bytes.length * 2, this.length + more + 64));
    this.bytes.copy(grown, 0, 0, this.length);
    this.bytes = grown;
    this.#words = undefined;
    return grown;
  }
}
