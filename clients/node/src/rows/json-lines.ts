import { types } from "node:util";
import { JsonText } from "./json-text";
import { type Name, Repeats } from "./repeats";

const MAX_DEPTH = 100;
/** A call of a few short rows is done before remembering its names could pay. */
const REPEATS_FROM_BYTES = 1024;

const NEWLINE = 0x0a;
const COMMA = 0x2c;
const COLON = 0x3a;
const OPEN_ARRAY = 0x5b;
const CLOSE_ARRAY = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;

type Fields = Record<string, unknown>;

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
 * throws on a BigInt, and turns NaN into null and a Map into {} without a word. To look for those
 * first costs more than it gains, so it gets only the strings that need escapes.
 */
export class JsonLines {
  /** Whether JSON.stringify would have lost no value so far. */
  plainJson = true;
  #text = new JsonText(Buffer.allocUnsafe(512));
  /** It points into the text, and so is dropped whenever some of that goes. */
  #repeats: Repeats | undefined;

  get length(): number {
    return this.#text.length;
  }

  /** Appends a row, or throws and leaves nothing of it. */
  add(row: unknown): void {
    const text = this.#text;
    const start = text.length;
    if (start >= REPEATS_FROM_BYTES) this.#repeats ??= new Repeats();
    try {
      this.#value(row, 0);
      const first = text.bytes[start];
      if (first !== OPEN_OBJECT && first !== OPEN_ARRAY) throw new ValueError("is neither an object nor an array");
      text.byte(NEWLINE);
    } catch (error) {
      this.truncate(start);
      throw error;
    }
  }

  /** Appends a row that is JSON already. */
  addLine(line: Uint8Array): void {
    this.#text.raw(line);
    this.#text.byte(NEWLINE);
  }

  /** Drops all but the first bytes. */
  truncate(length: number): void {
    this.#text.length = length;
    this.#repeats = undefined;
  }

  byteAt(offset: number): number {
    return this.#text.bytes[offset];
  }

  /** Returns all the lines. */
  all(): Buffer {
    return this.#text.bytes.subarray(0, this.length);
  }

  /** Returns the lines before `end`, and goes on with the rest in `next`. */
  cut(end: number, next: Buffer): Buffer {
    const full = this.all();
    this.#text = new JsonText(next);
    this.#repeats = undefined;
    this.#text.raw(full.subarray(end));
    return full.subarray(0, end);
  }

  #value(value: unknown, depth: number): void {
    if (typeof value === "string") this.#text.string(value);
    else if (typeof value === "number") this.#number(value);
    else if (value === null || value === undefined) this.#text.ascii("null");
    else if (typeof value === "object") this.#object(value, depth + 1);
    else if (typeof value === "boolean") this.#text.ascii(value ? "true" : "false");
    else if (typeof value === "bigint") this.#text.ascii(`${value}`);
    else throw new ValueError(`is a ${typeof value}, which has no value in ClickHouse`);
  }

  #number(value: number): void {
    if (Number.isFinite(value)) {
      this.#text.number(value);
      return;
    }
    this.plainJson = false;
    // ClickHouse reads "NaN" and "Infinity" into a float, and refuses them for an integer.
    this.#text.string(`${value}`);
  }

  #object(value: object, depth: number): void {
    if (depth > MAX_DEPTH) throw new ValueError(`is nested more than ${MAX_DEPTH} deep, or holds itself`);
    const { toJSON } = value as { toJSON?: unknown };
    if (toJSON === undefined && value.constructor === Object) this.#fields(value as Fields, depth);
    else if (Array.isArray(value)) this.#list(value, depth);
    else if (value instanceof Date || types.isDate(value)) this.#date(value);
    else if (types.isUint8Array(value)) this.#binary(value);
    else if (typeof toJSON === "function") this.#value(toJSON.call(value), depth);
    else if (types.isMap(value)) this.#map(value, depth);
    else if (types.isSet(value) || types.isTypedArray(value)) this.#collection(value, depth);
    else this.#instance(value, depth);
  }

  #instance(value: object, depth: number): void {
    const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
    if (kind !== "Object") throw new ValueError(`is of the type ${kind}, which has no value in ClickHouse`);
    this.#fields(value as Fields, depth);
  }

  #fields(fields: Fields, depth: number): void {
    const start = this.length;
    let key = "";
    try {
      if (depth > 1) {
        // Within a row, an object is mostly a dictionary, where for-in would look each key up three times.
        const keys = Object.keys(fields);
        for (let i = 0; i < keys.length; i++) {
          key = keys[i];
          this.#field(key, fields[key], depth);
        }
      } else {
        for (key in fields) {
          // biome-ignore lint/suspicious/noPrototypeBuiltins: V8 makes this form free inside for-in, but not Object.hasOwn.
          if (Object.prototype.hasOwnProperty.call(fields, key)) this.#field(key, fields[key], depth);
        }
      }
    } catch (error) {
      if (error instanceof ValueError) error.within(key);
      throw error;
    }
    this.#enclose(start, OPEN_OBJECT, CLOSE_OBJECT);
  }

  #map(map: ReadonlyMap<unknown, unknown>, depth: number): void {
    this.plainJson = false;
    const start = this.length;
    for (const [key, value] of map) {
      if (!["string", "number", "bigint", "boolean"].includes(typeof key)) {
        throw new ValueError("is a Map with a key that is no string, number, BigInt or boolean");
      }
      this.#field(String(key), value, depth);
    }
    this.#enclose(start, OPEN_OBJECT, CLOSE_OBJECT);
  }

  #collection(items: Iterable<unknown>, depth: number): void {
    this.plainJson = false;
    this.#list([...items], depth);
  }

  #field(key: string, value: unknown, depth: number): void {
    if (value === undefined) return;
    const text = this.#text;
    text.byte(COMMA);
    const name = this.#repeats?.find(key);
    if (typeof value === "string" && name?.stillHas(value)) {
      text.repeat(name.at, name.fieldBytes);
      return;
    }
    const start = text.length;
    this.#name(key, name);
    text.byte(COLON);
    if (typeof value !== "string" || !name) {
      this.#value(value, depth);
      return;
    }
    text.string(value);
    name.at = start;
    name.value = value;
    name.fieldBytes = text.length - start;
  }

  #name(value: string, name: Name | undefined): void {
    const text = this.#text;
    if (name !== undefined && name.bytes > 0) {
      text.repeat(name.at, name.bytes);
      return;
    }
    const start = text.length;
    text.string(value);
    if (!name) return;
    name.at = start;
    name.bytes = text.length - start;
  }

  #list(items: readonly unknown[], depth: number): void {
    const start = this.length;
    for (let i = 0; i < items.length; i++) {
      const item = items[i];
      this.#text.byte(COMMA);
      // An array that is a row holds values of every kind, and one within a row often holds keys or tags.
      if (typeof item === "string" && depth > 1) this.#name(item, this.#repeats?.find(item));
      else this.#value(item, depth);
    }
    this.#enclose(start, OPEN_ARRAY, CLOSE_ARRAY);
  }

  /** Puts brackets around members that each begin with a comma. The first comma becomes the opening one. */
  #enclose(start: number, open: number, close: number): void {
    if (this.length === start) this.#text.byte(open);
    else this.#text.bytes[start] = open;
    this.#text.byte(close);
  }

  #date(date: Date): void {
    if (Number.isNaN(date.getTime())) throw new ValueError("is an invalid Date");
    this.#text.string(date.toISOString());
  }

  /** ClickHouse's strings are bytes, and its JSON reader takes any byte between quotes as it is. */
  #binary(value: Uint8Array): void {
    this.plainJson = false;
    const latin1 = Buffer.from(value.buffer, value.byteOffset, value.length).toString("latin1");
    this.#text.raw(Buffer.from(JSON.stringify(latin1), "latin1"));
  }
}
