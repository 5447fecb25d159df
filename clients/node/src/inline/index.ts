import type { Payload } from "../types";
import { asBuffer } from "./encoding";
import { inflate } from "./inflate";
import { bodyIsJson, isJson, parseJson } from "./json";

export interface InlineOptions {
  /** Bounds the body, before and after inflation. */
  maxPayloadBytes: number;
}

/** Decodes a payload on this thread, with the sidecar's limits and error codes. */
export function decodeInline(payload: Payload, { maxPayloadBytes }: InlineOptions): unknown {
  const labelledJson = isJson(payload.contentType);
  const body = inflate(asBuffer(payload.body), payload.contentEncoding, maxPayloadBytes);
  if (bodyIsJson(body, labelledJson)) return parseJson(body);
  const { decodeProtobuf } = require("./protobuf") as typeof import("./protobuf");
  return decodeProtobuf(payload.signal, body);
}

/** Whether a payload really inflates to at most `maxBytes`. It inflates no more than that to find out. */
export function inflatesWithin(payload: Payload, maxBytes: number): boolean {
  try {
    inflate(asBuffer(payload.body), payload.contentEncoding, maxBytes);
    return true;
  } catch {
    return false;
  }
}
