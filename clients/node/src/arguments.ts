// Checks of what callers pass. A value of the wrong type must stop here: in a header it would be a
// bad frame, and end the connection that all calls share.
import { types } from "node:util";
import { OutriggerError } from "./errors";
import type { Payload, Signal } from "./types";

/** The longest delay that a Node timer takes. */
export const MAX_TIMEOUT_MS = 2 ** 31 - 1;

/** A list and a map of this length still fit in one header. */
const MAX_ENTRIES = 20_000;

const SIGNALS: readonly Signal[] = ["traces", "logs", "metrics", "profiles"];

type Check<T> = (name: string, value: unknown) => T;

/** Runs a check unless the value is absent. */
export function optional<T>(name: string, value: unknown, check: Check<T>): T | undefined {
  return value === undefined || value === null ? undefined : check(name, value);
}

/** Checks for an object. */
export function object(name: string, value: unknown): object {
  if (typeof value !== "object" || value === null) throw new TypeError(`${name} must be an object`);
  return value;
}

/** Refuses an option that does not exist, so that a misspelt one is never ignored. */
export function refuseUnknown(owner: string, options: unknown, known: readonly string[]): void {
  for (const name in object("options", options)) {
    if (!known.includes(name)) throw new TypeError(`${owner} has no option "${name}"; it takes ${known.join(", ")}`);
  }
}

/** Checks for a string that is not empty. On the wire, an empty one would mean "absent". */
export function text(name: string, value: unknown): string {
  if (typeof value !== "string" || value === "") throw new TypeError(`${name} must be a string that is not empty`);
  return value;
}

/** Checks for a list of names, and copies it. */
export function textList(name: string, value: unknown): string[] {
  if (!Array.isArray(value)) throw new TypeError(`${name} must be an array of strings`);
  refuseLong(name, value);
  return Array.from(value, (item) => text(`each of ${name}`, item));
}

/** Checks for true or false. */
export function flag(name: string, value: unknown): boolean {
  if (typeof value !== "boolean") throw new TypeError(`${name} must be true or false`);
  return value;
}

/** Checks for one of the two answers, and returns it as a header has it: an older sidecar knows "stored" by no name. */
export function ack(name: string, value: unknown): "queued" | undefined {
  if (value !== "queued" && value !== "stored") throw new TypeError(`${name} must be "queued" or "stored"`);
  return value === "queued" ? value : undefined;
}

/** Checks what a reused key is to give, and returns it as a header has it: the default goes by no name. */
export function keyReuse(name: string, value: unknown): "duplicate" | undefined {
  if (value !== "error" && value !== "duplicate") throw new TypeError(`${name} must be "error" or "duplicate"`);
  return value === "duplicate" ? value : undefined;
}

/** Checks for a time to wait. */
export function milliseconds(name: string, value: unknown): number {
  if (typeof value !== "number" || !(value >= 0)) throw new TypeError(`${name} must be 0 or more milliseconds`);
  return value;
}

/** Turns an object of scalars into one of strings. */
export function textMap(name: string, value: unknown): Record<string, string> {
  const entries = types.isMap(value) ? [...value] : Object.entries(object(name, value));
  refuseLong(name, entries);
  return Object.fromEntries(
    entries.filter(([, item]) => item !== undefined).map(([key, item]) => [key, scalar(`${name}.${key}`, item)]),
  );
}

function refuseLong(name: string, { length }: unknown[]): void {
  if (length <= MAX_ENTRIES) return;
  throw new OutriggerError("too_large", `${name} has ${length} entries, and the limit is ${MAX_ENTRIES}`);
}

function scalar(name: string, value: unknown): string {
  if (types.isDate(value) && !Number.isNaN(value.getTime())) return value.toISOString();
  if (["string", "number", "bigint", "boolean"].includes(typeof value)) return String(value);
  throw new TypeError(`${name} must be a string, number, BigInt, boolean or valid Date`);
}

/** Checks a payload and returns it in its plain form. The body is not copied. */
export function readPayload(payload: Payload): Payload & { contentType?: string; contentEncoding?: string } {
  const { signal, body, contentType, contentEncoding } = object("the payload", payload) as Payload;
  if (!SIGNALS.includes(signal)) throw new OutriggerError("bad_payload", `signal must be one of ${SIGNALS.join(", ")}`);
  return {
    signal,
    body: bytes(body),
    contentType: optional("contentType", contentType || undefined, text),
    contentEncoding: optional("contentEncoding", contentEncoding || undefined, text),
  };
}

function bytes(body: unknown): Uint8Array {
  if (body instanceof Uint8Array) return body;
  if (ArrayBuffer.isView(body)) return new Uint8Array(body.buffer, body.byteOffset, body.byteLength);
  if (types.isAnyArrayBuffer(body)) return new Uint8Array(body);
  throw new OutriggerError("bad_payload", "body must be the request's raw bytes, in a Buffer or Uint8Array");
}
