// The replies of OTLP/HTTP, in both formats.
import type { Writer } from "protobufjs/minimal";
import type { Receipt, Signal } from "../types";
import type { Refusal } from "./refusal";
import type { Format } from "./route";

const MAX_PATHS_SHOWN = 3;
const BAD_REQUEST_TYPE = "type.googleapis.com/google.rpc.BadRequest";

const REJECTED_FIELDS: Record<Signal, string> = {
  traces: "rejectedSpans",
  metrics: "rejectedDataPoints",
  logs: "rejectedLogRecords",
  profiles: "rejectedProfiles",
};

/** An HTTP response, ready to be written. */
export interface Reply {
  status: number;
  headers: Record<string, string | number>;
  body: Uint8Array | string;
}

/** The items of a request that were left out. */
interface PartialSuccess {
  rejected: number;
  message: string;
}

/** Returns what a sender is told of a receipt's rejections. Their own messages name tables and columns. */
function partialSuccessOf({ rejected, unlisted = 0 }: Receipt, signal: Signal): PartialSuccess | undefined {
  if (rejected.length + unlisted === 0) return undefined;
  const paths = rejected.flatMap(({ path }) => path ?? []);
  const shown = paths.slice(0, MAX_PATHS_SHOWN).join(", ");
  const fault = "some items were left out, for values that cannot be stored, such as a time that is out of range";
  return {
    rejected: signal === "profiles" ? countProfiles(paths) : rejected.length + unlisted,
    message: shown ? `${fault}; see ${shown}` : fault,
  };
}

/** The items of profiles are samples, but OTLP counts the profiles that they belong to. */
function countProfiles(paths: string[]): number {
  const profiles = new Set(paths.map((path) => path.replace(/\.samples\[.*/, "")));
  return Math.max(1, profiles.size);
}

/** Returns a 200, with an Export*ServiceResponse. */
export function successReply(format: Format, signal: Signal, receipt: Receipt): Reply {
  const partial = partialSuccessOf(receipt, signal);
  if (!partial) return reply(200, format, format === "json" ? "{}" : "");
  const { rejected, message } = partial;
  if (format === "json") {
    const partialSuccess = { [REJECTED_FIELDS[signal]]: String(rejected), errorMessage: message };
    return reply(200, format, JSON.stringify({ partialSuccess }));
  }
  // Response { partial_success = 1 }, PartialSuccess { rejected = 1, error_message = 2 }
  const partialSuccess = newMessage().uint32(varintTag(1)).int64(rejected).uint32(bytesTag(2)).string(message);
  return reply(200, format, wrap(1, partialSuccess).finish());
}

/** Returns a failure, with a google.rpc.Status. */
export function refusalReply(format: Format, refusal: Refusal): Reply {
  const { status } = refusal;
  const answer = reply(status, format, format === "json" ? jsonStatus(refusal) : protobufStatus(refusal));
  // The spread keeps the senders that one fault turned away from coming back together.
  if (status === 429 || status === 503) answer.headers["retry-after"] = 1 + Math.floor(Math.random() * 3);
  Object.assign(answer.headers, refusal.headers);
  return answer;
}

function reply(status: number, format: Format, body: Uint8Array | string): Reply {
  const contentType = format === "json" ? "application/json" : "application/x-protobuf";
  return { status, headers: { "content-type": contentType, "content-length": Buffer.byteLength(body) }, body };
}

function jsonStatus({ message, field }: Refusal): string {
  if (!field) return JSON.stringify({ message });
  const badRequest = { "@type": BAD_REQUEST_TYPE, fieldViolations: [{ field, description: message }] };
  return JSON.stringify({ message, details: [badRequest] });
}

// Status { message = 2, details = 3 }, Any { type_url = 1, value = 2 },
// BadRequest { field_violations = 1 }, FieldViolation { field = 1, description = 2 }
function protobufStatus({ message, field }: Refusal): Uint8Array {
  const status = newMessage().uint32(bytesTag(2)).string(message);
  if (!field) return status.finish();
  const violation = newMessage().uint32(bytesTag(1)).string(field).uint32(bytesTag(2)).string(message);
  const badRequest = wrap(1, violation);
  const detail = wrap(2, badRequest, newMessage().uint32(bytesTag(1)).string(BAD_REQUEST_TYPE));
  return wrap(3, detail, status).finish();
}

/** Loads protobufjs on first use. A full success needs none of it. */
function newMessage(): Writer {
  const protobuf = require("protobufjs/minimal") as typeof import("protobufjs/minimal");
  return protobuf.Writer.create();
}

/** Adds a message as a field of another. */
function wrap(field: number, inner: Writer, outer: Writer = newMessage()): Writer {
  return outer.uint32(bytesTag(field)).bytes(inner.finish());
}

function varintTag(field: number): number {
  return field << 3;
}

function bytesTag(field: number): number {
  return (field << 3) | 2;
}
