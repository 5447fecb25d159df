import { STATUS_CODES } from "node:http";
import { OutriggerError } from "../errors";

/** A field's place in an OTLP request, which is the sender's own knowledge. */
const FIELD_PATH = /\bresource(?:Spans|Logs|Metrics|Profiles)\[\d+\](?:\.[a-zA-Z]+(?:\[\d+\])?){0,30}/;

interface RefusalDetails {
  headers?: Record<string, string>;
  /** The place of the bad data. */
  field?: string;
}

/** A failure in words that a sender may read. Any other error's message can show our set-up, and is never sent. */
export class Refusal extends Error {
  override readonly name = "Refusal";
  readonly headers: Record<string, string> | undefined;
  readonly field: string | undefined;

  constructor(
    readonly status: number,
    message: string,
    { headers, field }: RefusalDetails = {},
  ) {
    super(message);
    this.headers = headers;
    this.field = field;
  }
}

/** Refuses a request for want of room. */
export function overloaded(): Refusal {
  return new Refusal(429, "the server has no room for the request now; try again later");
}

/** Refuses a request for a fault that is not the sender's. */
export function unavailable(): Refusal {
  return new Refusal(503, "the server cannot take the request now; try again later");
}

/** Restates the failure of reading or inserting a request. An exporter retries 429 and 503, and else drops its data. */
export function refusalOf(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  if (!(error instanceof OutriggerError)) return unavailable();
  if (error.code === "busy") return overloaded();
  // The sender did not choose the key.
  if (error.retryable || error.code === "key_reused") return unavailable();
  if (error.code === "too_large") {
    return new Refusal(413, "the request is past a limit on its size or nesting; send fewer items at a time");
  }
  const field = FIELD_PATH.exec(error.message)?.[0];
  const fault =
    error.code === "bad_payload"
      ? "the body is not a valid OTLP request of this signal"
      : "the request has data that cannot be stored";
  return new Refusal(400, field ? `${fault}, at ${field}` : fault, { field });
}

/** Restates what the host's `options` threw. Its fields are those of the package http-errors, and `retryAfter`. */
export function refusalByHost(error: unknown): Refusal {
  const { status, expose, message, retryAfter } = Object(error) as Record<string, unknown>;
  if (typeof status !== "number" || !Number.isInteger(status) || status < 400 || status > 499) return unavailable();
  const headers: Record<string, string> = {};
  if (status === 401) headers["www-authenticate"] = "Bearer";
  if (typeof retryAfter === "number" && retryAfter >= 0) headers["retry-after"] = String(Math.ceil(retryAfter));
  const said = expose === true && typeof message === "string" ? message : STATUS_CODES[status];
  return new Refusal(status, said ?? "the request is refused", { headers });
}
