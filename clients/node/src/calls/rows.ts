import { optional, readPayload, refuseUnknown, text, textMap } from "../arguments";
import type { Header } from "../link/frames";
import type { Failure, WireCall } from "../link/wire-call";
import type { Payload, RowsOptions, Tables } from "../types";
import { CALL_OPTIONS } from "./call";
import type { Context } from "./context";
import { Query } from "./query";

/** The options of `rows`. */
export const ROWS_OPTIONS = [...CALL_OPTIONS, "tenant", "constants"];

/** Checks the arguments that `rows` and `insert` share, and returns them as a request. */
export function mappingRequest(
  type: "rows" | "insert",
  payload: Payload,
  options: RowsOptions,
): { header: Header; body: Uint8Array } {
  const { signal, contentType, contentEncoding, body } = readPayload(payload);
  const tenant = optional("tenant", options.tenant, text);
  const constants = optional("constants", options.constants, textMap);
  return { header: { type, signal, contentType, contentEncoding, tenant, constants }, body };
}

/** `rows`: what `insert` would write. */
export class RowsCall extends Query<Tables> {
  readonly #request: { header: Header; body: Uint8Array };
  readonly #fallback: (() => Tables | Promise<Tables>) | undefined;

  constructor(context: Context, payload: Payload, options: RowsOptions) {
    refuseUnknown("rows", options, ROWS_OPTIONS);
    super(context, options);
    this.#request = mappingRequest("rows", payload, options);
    const { fallback } = context.settings;
    this.#fallback = fallback.rows?.bind(fallback, payload, options);
  }

  givesUp(outage: Failure): boolean {
    return (this.#fallback !== undefined && outage.divert !== undefined) || this.outOfPatience;
  }

  onResult(_: WireCall, __: Header, tape: Uint8Array): void {
    this.readTape(tape).then(
      (tables) => this.resolve(tables as Tables),
      (cause) => this.fail({ code: "unavailable", message: "the sidecar's reply cannot be read", cause }),
    );
  }

  onFailure(_: WireCall | undefined, failure: Failure): void {
    if (this.settled) return;
    if (failure.divert && this.#fallback) {
      this.context.fellBack("rows", failure.divert);
      this.follow(this.#fallback);
    } else {
      this.fail(this.restate(failure));
    }
  }

  protected run(): void {
    const detour = this.detour("rows", this.#fallback !== undefined);
    if (detour) this.onFailure(undefined, detour);
    else this.ask(this.#request.header, this.#request.body);
  }
}
