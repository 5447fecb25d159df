// Tells JSON from protobuf and parses it, by the same rules as the sidecar.

import { OutriggerError } from "../errors";
import { BYTE_ORDER_MARK, startsWith } from "./encoding";
import { MAX_DEPTH, tooDeep } from "./refusals";

/** HTTP clients send these when they are told nothing. */
const GENERIC_TYPES = ["", "application/octet-stream", "text/plain", "application/x-www-form-urlencoded"];
/** Covers a first resource whose length is a bracket, and so the tags within it. */
const SNIFF_BYTES = 128;

/** Whether a Content-Type header means JSON rather than protobuf. */
export function isJson(contentType: string | null | undefined): boolean {
  const mediaType = (contentType ?? "").split(/[;,]/, 1)[0].trim().toLowerCase();
  if (/(^|[/+.-])(json|ndjson|jsonl)$/.test(mediaType)) return true;
  if (/(^|[/+.-])(protobuf|proto)$/.test(mediaType) || GENERIC_TYPES.includes(mediaType)) return false;
  const quoted = JSON.stringify(contentType?.slice(0, 60));
  const message = `the content type ${quoted} is not supported; use application/x-protobuf or application/json`;
  throw new OutriggerError("bad_payload", message);
}

/** Corrects the answer of `isJson` where the body's first bytes show it to be wrong. */
export function bodyIsJson(body: Buffer, labelledJson: boolean): boolean {
  if (utf16Of(body) !== undefined || startsWith(body, BYTE_ORDER_MARK)) return true;
  const start = skip(body, " \t\r\n");
  const opens = skip(body.subarray(start, start + 1), "{[") === 1;
  if (!startsWith(body, "\n")) return opens || labelledJson;
  // A line feed is also the tag of a protobuf request's first resource, and a bracket can be its length.
  if (!opens) return labelledJson && start === body.length;
  const key = skip(body, "{[ \t\r\n");
  if (body.toString("latin1", key, key + 4).toLowerCase() === '"res') return true;
  return labelledJson && !body.subarray(0, SNIFF_BYTES).some((byte) => byte === 0x12 || byte === 0x1a);
}

function skip(body: Buffer, characters: string): number {
  let at = 0;
  while (at < body.length && characters.includes(String.fromCharCode(body[at]))) at++;
  return at;
}

function utf16Of(body: Buffer): string | undefined {
  if (startsWith(body, "\xff\xfe")) return "utf-16le";
  return startsWith(body, "\xfe\xff") ? "utf-16be" : undefined;
}

export function parseJson(body: Buffer): unknown {
  const utf16 = utf16Of(body);
  const start = startsWith(body, BYTE_ORDER_MARK) ? BYTE_ORDER_MARK.length : 0;
  const text = utf16 ? new TextDecoder(utf16).decode(body) : body.toString("utf8", start);
  const tooDeepAt = findTooDeep(text);
  try {
    if (tooDeepAt < 0) return JSON.parse(text);
    // The first fault in the text decides the code, so what comes before must be valid so far.
    JSON.parse(text.slice(0, tooDeepAt + 1));
  } catch (error) {
    // The parser's own message quotes the payload.
    const { message } = error as SyntaxError;
    const position = /JSON at position (\d+)/.exec(message)?.[1];
    const cutShort = message.startsWith("Unexpected end") || Number(position) === tooDeepAt + 1;
    if (tooDeepAt < 0 || !cutShort) {
      const where = position === undefined ? "" : ` at character ${position}`;
      throw new OutriggerError("bad_payload", cutShort ? "the JSON is cut short" : `invalid JSON${where}`);
    }
  }
  throw tooDeep();
}

/**
 * Returns the offset of the first bracket past the nesting limit, or -1. An array counts only where
 * it is not a member of an object.
 */
function findTooDeep(text: string): number {
  const [quote, backslash, openArray, closeArray, openObject, closeObject] = Buffer.from('"\\[]{}');
  const open: number[] = [];
  let depth = -1;
  const counts = (bracket: number | undefined): boolean => bracket === openObject || open.at(-1) !== openObject;
  for (let at = 0; at < text.length; at++) {
    const char = text.charCodeAt(at);
    if (char === quote) {
      for (at++; at < text.length && text.charCodeAt(at) !== quote; at++) {
        if (text.charCodeAt(at) === backslash) at++;
      }
    } else if (char === openObject || char === openArray) {
      if (counts(char)) depth++;
      if (depth > MAX_DEPTH) return at;
      open.push(char);
    } else if (char === closeObject || char === closeArray) {
      const opener = open.pop();
      if (counts(opener)) depth--;
    }
  }
  return -1;
}
