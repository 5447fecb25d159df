// Seeded payloads in the odd forms that protobuf and JSON allow.
import { readFileSync } from "node:fs";

const { nested: types } = JSON.parse(readFileSync(new URL("../../src/inline/otlp.json", import.meta.url)));

export const SIGNALS = ["traces", "logs", "metrics", "profiles"];

/** Returns a seeded source: `below(n)`, `pick(list)` and `some(most, make)`. */
export function random(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1) | 1;
  const below = (n) => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) % n;
  };
  return {
    below,
    pick: (list) => list[below(list.length)],
    some: (most, make) => Array.from({ length: below(most + 1) }, make),
  };
}

/** Yields seeds: `count` of them, or new ones for FUZZ_SECONDS. */
export function* seeds(count) {
  const end = Date.now() + 1000 * Number(process.env.FUZZ_SECONDS ?? 0);
  for (let seed = 0; seed < count; seed++) yield seed;
  for (let seed = Date.now() % 2 ** 30; Date.now() < end; seed++) yield seed;
}

/** Returns a copy with a few bytes changed, and at times cut short. */
export function damaged(bytes, { below, pick }) {
  const copy = Buffer.from(bytes);
  for (let left = 1 + below(2); left > 0 && copy.length > 0; left--) {
    copy[below(copy.length)] ^= pick([1 << below(8), below(256)]);
  }
  return below(8) === 0 ? copy.subarray(0, below(copy.length + 1)) : copy;
}

function varint(value) {
  const bytes = [];
  let rest = BigInt.asUintN(64, BigInt(value));
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return [...bytes, Number(rest)];
}

const tag = (id, wireType) => varint(id * 8 + wireType);

/** Returns the bytes of a length-delimited field. */
export const field = (id, content) => [tag(id, 2), varint(content.length), [...content]].flat();

const INTEGERS = [0, 0, 1, 2, 9, 99, -1, 2 ** 28, 2 ** 31, -(2 ** 31), 2 ** 32, 2n ** 53n + 1n, 2n ** 63n];
const DOUBLES = [0, -0, 1, -1.5, 2 ** 28, 1e300, 5e-324, Number.NaN, 1 / 0, -1 / 0];
const TEXT = [
  ...["a", "service.name", "é", "😀", "\ufeff", "\0", "x".repeat(600)].map((text) => [...Buffer.from(text)]),
  ...["ff", "80", "c0af", "e282", "e080", "eda080", "f09f98", "f490"].map((hex) => [...Buffer.from(hex, "hex")]),
];
const UNKNOWN = [
  [...tag(99, 0), 0x80, 1],
  field(1000, [1, 2]),
  [...tag(99, 3), ...tag(1, 5), 1, 2, 3, 4, ...tag(99, 4)],
];

function scalar(type, { pick }) {
  const bytesOf = (array) => [...new Uint8Array(array.buffer)];
  if (type === "double") return [1, bytesOf(Float64Array.of(pick(DOUBLES)))];
  if (type.endsWith("fixed64")) return [1, bytesOf(BigInt64Array.of(BigInt(pick(INTEGERS))))];
  if (type === "fixed32") return [5, bytesOf(Int32Array.of(Number(pick(INTEGERS))))];
  return [0, varint(type.endsWith("64") ? pick(INTEGERS) : BigInt.asIntN(32, BigInt(pick(INTEGERS))))];
}

function message(name, source, depth) {
  const { below, pick, some } = source;
  const fields = Object.values(types[name].fields);
  const one = () => {
    const { id, type, rule } = pick(fields);
    if (below(16) === 0) return pick(UNKNOWN);
    if (types[type]?.fields) return depth > 8 ? [] : field(id, message(type, source, depth + 1));
    if (type === "string" || type === "bytes") return field(id, some(3, () => pick(TEXT)).flat());
    if (rule && below(2)) return field(id, some(3, () => scalar(type, source)[1]).flat());
    const [wireType, bytes] = scalar(type, source);
    return [...tag(id, wireType), ...bytes];
  };
  return some(fields.length + (depth < 4 ? 4 : 1), one).flat();
}

/** Returns a request with its fields in any order: repeated, packed or not, unknown, zero, and with invalid UTF-8. */
export function oddProtobuf(signal, source) {
  const name = signal === "traces" ? "Trace" : signal[0].toUpperCase() + signal.slice(1);
  return Buffer.from(message(`Export${name}ServiceRequest`, source, 0));
}

const KEYS = ["key", "key", "value", "", "0", "10", "__proto__", "constructor", "\\u006bey", "\\ud800", "\u2028"];
const ESCAPES = ["\\n", '\\"', "\\\\", "\\/", "\\u0000", "\\u00e9", "\\ud83d", "\\ude00", "}"];
const BARE = ["0", "-0", "1.0", "1E2", "0.1", "268435456", "1700000000123456789", "1e999", "true", "false", "null"];

/** Returns JSON with duplicate and special keys, lone surrogates and invalid UTF-8. */
export function oddJson({ below, pick, some }) {
  const latin1 = (bytes) => Buffer.from(bytes).toString("latin1");
  const text = () => some(4, () => (below(2) ? pick(ESCAPES) : latin1(pick(TEXT)).replace("\0", ""))).join("");
  const object = (depth) => `{${some(5, () => `"${latin1(pick(KEYS))}":${value(depth + 1)}`)}}`;
  const value = (depth) => {
    const kinds = [
      () => pick(BARE),
      () => `"${text()}"`,
      () => object(depth),
      () => `[${some(4, () => value(depth + 1))}]`,
    ];
    return pick(["", "", " ", "\r\n\t"]) + kinds[below(depth > 4 ? 2 : 4)]();
  };
  return Buffer.from(object(0), "latin1");
}

/** Whether any object or array stands at two places in a value. */
export function sharesObjects(value, seen = new Set()) {
  if (typeof value !== "object" || value === null) return false;
  if (seen.has(value)) return true;
  seen.add(value);
  return Object.values(value).some((inner) => sharesObjects(inner, seen));
}
