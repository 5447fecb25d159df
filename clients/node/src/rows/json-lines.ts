import { types } from "node:util";

const MAX_DEPTH = 100;
/** From this length on, the native UTF-8 encoder beats a loop although calling it costs more. */
const LONG_STRING = 96;
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the characters that JSON escapes.
const NEEDS_ESCAPE = /["\\\x00-\x1f]/;

const NEWLINE = 0x0a;
const SPACE = 0x20;
const QUOTE = 0x22;
const COMMA = 0x2c;
const COLON = 0x3a;
const BACKSLASH = 0x5c;
const OPEN_ARRAY = 0x5b;
const CLOSE_ARRAY = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;
const LAST_ASCII = 0x7f;

/** A value that has no form in a row. Its message gains the field's path on the way up. */
class ValueError extends Error {
  #path = "";
  readonly #problem: string;

  constructor(problem: string) {
    super(`the row ${problem}`);
    this.#problem = problem;
  }

  within(key: string): void {
    this.#path = this.#path ? `${key}.${this.#path}` : key;
    this.message = `${this.#path.slice(0, 200)} ${this.#problem}`;
  }
}

/**
 * Writes rows as JSON lines for ClickHouse, straight into a Buffer. JSON.stringify will not do: it
 * throws on a BigInt, and turns NaN into null and a Map into {} without a word.
 */
export class JsonLines {
  length = 0;
  #bytes: Buffer = Buffer.allocUnsafe(512);

  /** Appends a row, or throws and leaves nothing of it. */
  add(row: unknown): void {
    const start = this.length;
    try {
      this.#value(row, 0);
      const first = this.#bytes[start];
      if (first !== OPEN_OBJECT && first !== OPEN_ARRAY) throw new ValueError("is neither an object nor an array");
      this.#byte(NEWLINE);
    } catch (error) {
      this.length = start;
      throw error;
    }
  }

  /** Returns all the lines. */
  all(): Buffer {
    return this.#bytes.subarray(0, this.length);
  }

  /** Returns the lines before `end`, and goes on with the rest in `next`. */
  cut(end: number, next: Buffer): Buffer {
    const full = this.all();
    this.#bytes = next;
    this.length = 0;
    this.#raw(full.subarray(end));
    return full.subarray(0, end);
  }

  #value(value: unknown, depth: number): void {
    if (typeof value === "string") this.#string(value);
    // ClickHouse reads "NaN" and "Infinity" into a float, and refuses them for an integer.
    else if (typeof value === "number") this.#ascii(Number.isFinite(value) ? `${value}` : `"${value}"`);
    else if (value === null || value === undefined) this.#ascii("null");
    else if (typeof value === "object") this.#object(value, depth + 1);
    else if (typeof value === "boolean" || typeof value === "bigint") this.#ascii(`${value}`);
    else throw new ValueError(`is a ${typeof value}, which has no value in ClickHouse`);
  }

  #object(value: object, depth: number): void {
    if (depth > MAX_DEPTH) throw new ValueError(`is nested more than ${MAX_DEPTH} deep, or holds itself`);
    const { toJSON } = value as { toJSON?: unknown };
    if (toJSON === undefined && value.constructor === Object) this.#fields(value, depth);
    else if (Array.isArray(value)) this.#list(value, depth);
    else if (value instanceof Date || types.isDate(value)) this.#date(value);
    else if (types.isUint8Array(value)) this.#binary(value);
    else if (typeof toJSON === "function") this.#value(toJSON.call(value), depth);
    else if (types.isMap(value)) this.#map(value, depth);
    else if (types.isSet(value) || types.isTypedArray(value)) this.#list([...value], depth);
    else this.#instance(value, depth);
  }

  #instance(value: object, depth: number): void {
    const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
    if (kind !== "Object") throw new ValueError(`is of the type ${kind}, which has no value in ClickHouse`);
    this.#fields(value, depth);
  }

  #fields(fields: object, depth: number): void {
    const start = this.length;
    let key = "";
    try {
      for (key in fields) {
        // biome-ignore lint/suspicious/noPrototypeBuiltins: V8 makes this form free inside for-in, but not Object.hasOwn.
        if (!Object.prototype.hasOwnProperty.call(fields, key)) continue;
        const value = (fields as Record<string, unknown>)[key];
        if (value !== undefined) this.#field(key, value, depth);
      }
    } catch (error) {
      if (error instanceof ValueError) error.within(key);
      throw error;
    }
    this.#enclose(start, OPEN_OBJECT, CLOSE_OBJECT);
  }

  #map(map: ReadonlyMap<unknown, unknown>, depth: number): void {
    const start = this.length;
    for (const [key, value] of map) {
      if (!["string", "number", "bigint", "boolean"].includes(typeof key)) {
        throw new ValueError("is a Map with a key that is no string, number, BigInt or boolean");
      }
      if (value !== undefined) this.#field(String(key), value, depth);
    }
    this.#enclose(start, OPEN_OBJECT, CLOSE_OBJECT);
  }

  #field(key: string, value: unknown, depth: number): void {
    this.#byte(COMMA);
    this.#string(key);
    this.#byte(COLON);
    this.#value(value, depth);
  }

  #list(items: readonly unknown[], depth: number): void {
    const start = this.length;
    for (let i = 0; i < items.length; i++) {
      this.#byte(COMMA);
      this.#value(items[i], depth);
    }
    this.#enclose(start, OPEN_ARRAY, CLOSE_ARRAY);
  }

  /** Puts brackets around members that each begin with a comma. The first comma becomes the opening one. */
  #enclose(start: number, open: number, close: number): void {
    if (this.length === start) this.#byte(open);
    else this.#bytes[start] = open;
    this.#byte(close);
  }

  #date(date: Date): void {
    if (Number.isNaN(date.getTime())) throw new ValueError("is an invalid Date");
    this.#string(date.toISOString());
  }

  /** ClickHouse's strings are bytes, and its JSON reader takes any byte between quotes as it is. */
  #binary(value: Uint8Array): void {
    const latin1 = Buffer.from(value.buffer, value.byteOffset, value.length).toString("latin1");
    this.#raw(Buffer.from(JSON.stringify(latin1), "latin1"));
  }

  #string(value: string): void {
    if (value.length >= LONG_STRING) {
      this.#longString(value);
      return;
    }
    const bytes = this.#reserve(value.length + 2);
    let at = this.length;
    bytes[at++] = QUOTE;
    for (let i = 0; i < value.length; i++) {
      const code = value.charCodeAt(i);
      if (code < SPACE || code > LAST_ASCII || code === QUOTE || code === BACKSLASH) {
        this.#longString(value);
        return;
      }
      bytes[at++] = code;
    }
    bytes[at++] = QUOTE;
    this.length = at;
  }

  #longString(value: string): void {
    // Half a surrogate pair becomes U+FFFD. ClickHouse would refuse the escape that JSON.stringify gives it.
    const escaped = NEEDS_ESCAPE.test(value) ? JSON.stringify(value.toWellFormed()).slice(1, -1) : value;
    const most = escaped.length * 3 + 2;
    const fits = this.length + most <= this.#bytes.length;
    const bytes = fits ? this.#bytes : this.#reserve(Buffer.byteLength(escaped) + 2);
    bytes[this.length++] = QUOTE;
    this.length += bytes.write(escaped, this.length);
    bytes[this.length++] = QUOTE;
  }

  #ascii(value: string): void {
    const bytes = this.#reserve(value.length);
    const at = this.length;
    for (let i = 0; i < value.length; i++) bytes[at + i] = value.charCodeAt(i);
    this.length = at + value.length;
  }

  #raw(value: Uint8Array): void {
    this.#reserve(value.length).set(value, this.length);
    this.length += value.length;
  }

  #byte(value: number): void {
    this.#reserve(1)[this.length++] = value;
  }

  #reserve(more: number): Buffer {
    return this.length + more <= this.#bytes.length ? this.#bytes : this.#grow(more);
  }

  #grow(more: number): Buffer {
    const grown = Buffer.allocUnsafe(Math.max(this.#bytes.length * 2, this.length + more + 64));
    this.#bytes.copy(grown, 0, 0, this.length);
    this.#bytes = grown;
    return grown;
  }
}
