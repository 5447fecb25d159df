import type { Payload, Signal } from "../types";
import { asBuffer } from "./encoding";
import { inflate } from "./inflate";
import { bodyIsJson, isJson, parseJson } from "./json";

export interface InlineOptions {
  /** Bounds the body, before and after inflation. */
  maxPayloadBytes: number;
}

/**
 * Decodes a payload on this thread, with the sidecar's limits and error codes. It returns the tree,
 * or a promise of it while the zstd decoder loads.
 */
export function decodeInline(payload: Payload, { maxPayloadBytes }: InlineOptions): unknown {
  const labelledJson = isJson(payload.contentType);
  const body = inflate(asBuffer(payload.body), payload.contentEncoding, maxPayloadBytes);
  if (body instanceof Promise) return body.then((plain) => parse(payload.signal, plain, labelledJson));
  return parse(payload.signal, body, labelledJson);
}

function parse(signal: Signal, body: Buffer, labelledJson: boolean): unknown {
  if (bodyIsJson(body, labelledJson)) return parseJson(body);
  const { decodeProtobuf } = require("./protobuf") as typeof import("./protobuf");
  return decodeProtobuf(signal, body);
}

/** Throws or rejects unless a payload really inflates to at most `maxBytes`. It inflates no more than that. */
export function inflateWithin(payload: Payload, maxBytes: number): Buffer | Promise<Buffer> {
  return inflate(asBuffer(payload.body), payload.contentEncoding, maxBytes);
}
