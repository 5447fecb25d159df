import type { IncomingMessage } from "node:http";
import { MAX_TIMEOUT_MS, optional, refuseUnknown, text, textMap } from "../arguments";
import { readNumbers } from "../options";
import type { RowsOptions } from "../types";

/** A request of node:http or Express, or Fastify's wrapper of one. */
export type EndpointRequest = IncomingMessage | { raw: IncomingMessage };

/** Where one request's rows go. */
export type RequestOptions = Pick<RowsOptions, "tenant" | "constants">;

/** Options of `otlpEndpoint`. */
export interface EndpointOptions<Request extends EndpointRequest = IncomingMessage> {
  /**
   * Authenticates a request, before its body is read. To refuse it, throw an error with a `status`
   * from 400 to 499. Anything else that is thrown is a 503, which the sender retries.
   */
  options?(request: Request): RequestOptions | undefined | Promise<RequestOptions | undefined>;
  /** Hears the real cause of each refusal or partial success. By default, each kind of 503 is one process warning. */
  onError?(error: unknown, request: Request): void;
  /** What comes before `/v1/traces` in the path, unless a framework has removed it. Default: nothing. */
  prefix?: string;
  /** The limit on one body as it is sent; past it, 413. Default 64 MiB. */
  maxBodyBytes?: number;
  /** The limit on all bodies that are held at one time; past it, 429. Default 256 MiB. */
  maxHeldBytes?: number;
  /** How long a body may take to arrive; past it, 503. Default 30,000. */
  bodyTimeoutMs?: number;
  /** Milliseconds to wait for the sidecar; past it, 503. Default 5,000, as exporters give up after 10,000. */
  timeout?: number;
}

/** An endpoint's options, checked and with every default filled in. */
export type EndpointSettings<Request extends EndpointRequest> = Required<EndpointOptions<Request>>;

const NUMBERS = {
  maxBodyBytes: [64 << 20, 1, 2 ** 31],
  maxHeldBytes: [256 << 20, 1, Infinity],
  bodyTimeoutMs: [30_000, 1, MAX_TIMEOUT_MS],
  timeout: [5000, 1, MAX_TIMEOUT_MS],
} as const;

/** Checks an endpoint's options. A TypeError names a bad one. */
export function readEndpointSettings<Request extends EndpointRequest>(
  given: EndpointOptions<Request>,
  defaultOnError: (error: unknown) => void,
): EndpointSettings<Request> {
  refuseUnknown("otlpEndpoint", given, ["options", "onError", "prefix", ...Object.keys(NUMBERS)]);
  const { options = () => undefined, onError = defaultOnError, prefix = "" } = given;
  if (typeof options !== "function") throw new TypeError("options must be a function of the request");
  if (typeof onError !== "function") throw new TypeError("onError must be a function");
  if (typeof prefix !== "string" || !/^(\/|$)/.test(prefix)) throw new TypeError("prefix must start with a slash");
  const numbers = readNumbers(given, NUMBERS);
  // A body that could never be held is too large, and its sender must not be told to try again.
  const maxBodyBytes = Math.min(numbers.maxBodyBytes, numbers.maxHeldBytes);
  return { ...numbers, maxBodyBytes, options, onError, prefix: prefix.replace(/\/$/, "") };
}

/** Checks what the host's `options` returned, and copies it. */
export function readRequestOptions(given: RequestOptions = {}): RequestOptions {
  if (typeof given !== "object" || given === null) {
    throw new TypeError("options must return an object or nothing; to refuse a request, throw an error with a status");
  }
  refuseUnknown("the result of options", given, ["tenant", "constants"]);
  return {
    tenant: optional("tenant", given.tenant, text),
    constants: optional("constants", given.constants, textMap),
  };
}
