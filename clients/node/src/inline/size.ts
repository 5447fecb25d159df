import type { Payload } from "../types";
import { asBuffer, detect, GZIP_MAGIC, parseLabels, startsWith } from "./encoding";

/**
 * Estimates a payload's size once inflated, without inflating it. A sender can make the estimate
 * too low, so a decode that relies on it must be given the threshold as its limit: it then stops
 * there with `too_large`.
 */
export function inflatedSize({ body, contentEncoding }: Payload): number {
  try {
    const encoding = detect(body, parseLabels(contentEncoding).pop() ?? "none");
    if (encoding === "gzip" && startsWith(body, GZIP_MAGIC)) {
      return Math.max(body.length, asBuffer(body).readUInt32LE(body.length - 4));
    }
    // The other formats are cheap to try against the limit, or state their size before anything else.
    return body.length;
  } catch {
    // The decode will name what is wrong with it.
    return body.length;
  }
}
