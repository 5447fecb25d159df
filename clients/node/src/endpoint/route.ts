// What a request's line and headers say, before its body is read.
import type { IncomingMessage } from "node:http";
import { parseLabels } from "../inline/encoding";
import { isJson } from "../inline/json";
import type { Signal } from "../types";
import { Refusal } from "./refusal";

const SIGNALS = new Map<string, Signal>([
  ["/v1/traces", "traces"],
  ["/v1/metrics", "metrics"],
  ["/v1/logs", "logs"],
  ["/v1development/profiles", "profiles"],
  ["/v1/profiles", "profiles"],
]);

/** No exporter sends these, and any web page may, without a preflight. */
const FORM_TYPES = /^(text\/plain|application\/x-www-form-urlencoded)/i;

/** The two encodings of OTLP/HTTP. */
export type Format = "protobuf" | "json";

/** Returns the signal that a request's target names, if it names one. */
export function signalOf(url: string, prefix: string): Signal | undefined {
  const [path] = url.split("?", 1);
  if (!path.startsWith(prefix)) return undefined;
  return SIGNALS.get(path.slice(prefix.length, path.endsWith("/") ? -1 : undefined));
}

/** Returns the format that a Content-Type header names, if it names one. */
export function formatOf(contentType = ""): Format | undefined {
  if (FORM_TYPES.test(contentType)) return undefined;
  try {
    return isJson(contentType) ? "json" : "protobuf";
  } catch {
    return undefined;
  }
}

/** Refuses a request for another path. */
export function notFound(): Refusal {
  return new Refusal(404, "the paths are /v1/traces, /v1/metrics, /v1/logs and /v1development/profiles");
}

/** Throws a Refusal unless a request's method and headers are those of an export. */
export function checkExport({ method, headers }: IncomingMessage, format: Format | undefined): void {
  if (method !== "POST") throw new Refusal(405, "the method must be POST", { headers: { allow: "POST" } });
  if (!format) throw new Refusal(415, "the content type must be application/x-protobuf or application/json");
  try {
    parseLabels(headers["content-encoding"]);
  } catch (error) {
    const accepted = { "accept-encoding": "gzip, deflate, zstd, snappy" };
    throw new Refusal(415, (error as Error).message, { headers: accepted });
  }
}
