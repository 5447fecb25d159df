// Tells how a body is compressed, by the same rules as sidecar/internal/otlp/inflate.

import { OutriggerError } from "../errors";

export type Encoding = "none" | "gzip" | "deflate" | "zstd" | "snappy";

/** How many times a body may have been compressed. */
export const MAX_LAYERS = 3;
export const SNAPPY_MAGIC = "\xff\x06\x00\x00sNaPpY";
export const GZIP_MAGIC = "\x1f\x8b";
export const BYTE_ORDER_MARK = "\xef\xbb\xbf";
const ZSTD_MAGIC = "\x28\xb5\x2f\xfd";

const LABELS = new Map<string, Encoding>([
  ["", "none"],
  ["none", "none"],
  ["identity", "none"],
  ["utf-8", "none"],
  ["gzip", "gzip"],
  ["x-gzip", "gzip"],
  ["deflate", "deflate"],
  ["zlib", "deflate"],
  ["zstd", "zstd"],
  ["snappy", "snappy"],
  ["x-snappy-framed", "snappy"],
]);

/** Returns the compressions that a Content-Encoding header names, the outermost last. */
export function parseLabels(header: string | null | undefined): Encoding[] {
  const labels: Encoding[] = [];
  for (const name of header ? header.split(",") : []) {
    const label = LABELS.get(name.trim().toLowerCase());
    if (label === undefined) {
      const quoted = JSON.stringify(name.trim().slice(0, 40));
      const message = `the content encoding ${quoted} is not supported; use gzip, deflate, zstd, snappy or none`;
      throw new OutriggerError("bad_payload", message);
    }
    if (label !== "none") labels.push(label);
    if (labels.length > MAX_LAYERS) throw tooManyLayers();
  }
  return labels;
}

export function tooManyLayers(): OutriggerError {
  return new OutriggerError("bad_payload", `the body is compressed more than ${MAX_LAYERS} times over`);
}

/** A magic number counts for more than the label. */
export function detect(body: Uint8Array, label: Encoding): Encoding {
  if (body.length === 0) return "none";
  if (startsWith(body, GZIP_MAGIC)) return "gzip";
  if (startsWith(body, ZSTD_MAGIC)) return "zstd";
  if (startsWith(body, SNAPPY_MAGIC)) return "snappy";
  if (label !== "snappy" && startsWith(body, "x") && isZlib(body)) return "deflate";
  return label;
}

export function isZlib(body: Uint8Array): boolean {
  return body.length >= 2 && (body[0] & 0x8f) === 8 && ((body[0] << 8) | body[1]) % 31 === 0;
}

/** Whether the body starts as a request does, in protobuf or in JSON. */
export function looksPlain(body: Uint8Array): boolean {
  return ["\n", "\x12", "{", " ", "\t", "\r", BYTE_ORDER_MARK].some((start) => startsWith(body, start));
}

/** `prefix` has one character for each byte. */
export function startsWith(body: Uint8Array, prefix: string): boolean {
  for (let index = 0; index < prefix.length; index++) {
    if (body[index] !== prefix.charCodeAt(index)) return false;
  }
  return true;
}

/** Returns a Buffer over the same memory. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}
