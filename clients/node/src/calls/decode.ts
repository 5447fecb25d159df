import { readPayload, refuseUnknown } from "../arguments";
import { isRetryable, OutriggerError } from "../errors";
import { inflatedSize } from "../inline/size";
import type { Header } from "../link/frames";
import type { Failure, WireCall } from "../link/wire-call";
import { inTurn } from "../turns";
import type { CallOptions, FallbackReason, Payload } from "../types";
import { CALL_OPTIONS } from "./call";
import type { Context } from "./context";
import { firstDifference } from "./difference";
import { Query } from "./query";

let inline: typeof import("../inline") | undefined;

/** `decode`: in the sidecar where that pays and works, else inline. */
export class DecodeCall extends Query<unknown> {
  readonly #given: Payload;
  readonly #payload: ReturnType<typeof readPayload>;
  readonly #options: CallOptions;

  constructor(context: Context, payload: Payload, options: CallOptions) {
    refuseUnknown("decode", options, CALL_OPTIONS);
    super(context, options);
    this.#given = payload;
    this.#payload = readPayload(payload);
    this.#options = options;
  }

  givesUp(): boolean {
    return true;
  }

  onResult(_: WireCall, __: Header, tape: Uint8Array): void {
    this.readTape(tape).then(
      (tree) => {
        if (this.#sampled()) this.follow(() => this.#compare(tree).then(() => tree));
        else this.resolve(tree);
      },
      () => {
        if (!this.settled) this.context.breaker.fail();
        this.#fallBack("failed");
      },
    );
  }

  onFailure(_: WireCall, failure: Failure): void {
    const { code, retryable, divert } = failure;
    // A final refusal is the payload's fault, and the inline decoder would only repeat it.
    if (isRetryable(code, retryable)) {
      this.#fallBack(divert ?? (code === "timeout" || code === "busy" ? code : "failed"));
    } else if (this.#sampled()) {
      this.inScope(() => this.#compare(undefined)).then(() => this.fail(failure));
    } else {
      this.fail(failure);
    }
  }

  protected run(): void {
    const { settings, link } = this.context;
    const least = settings.inlineBelowBytes;
    const maybeSmall = this.#payload.body.length < least && inflatedSize(this.#payload) < least;
    if (maybeSmall) this.#trySmall(Math.min(least, link.maxPayloadBytes));
    else this.#askSidecar();
  }

  #trySmall(limit: number): void {
    try {
      const result = this.context.settings.fallback.decode
        ? loadInline().inflateWithin(this.#payload, limit)
        : loadInline().decodeInline(this.#payload, { maxPayloadBytes: limit });
      if (result instanceof Promise) {
        result.then(
          (late) => this.#onSmall(late),
          (error) => this.#onNotSmall(error),
        );
      } else {
        this.#onSmall(result);
      }
    } catch (error) {
      this.#onNotSmall(error);
    }
  }

  #onSmall(tree: unknown): void {
    if (this.settled) return;
    this.context.counters.smallDecodes++;
    if (this.context.settings.fallback.decode) this.follow(() => this.#inline());
    else this.resolve(tree);
  }

  /** The payload is bad, or it inflates past the limit after all, or this process may not run its decoder. */
  #onNotSmall(error: unknown): void {
    if (this.settled) return;
    const isBad = error instanceof OutriggerError && error.code === "bad_payload";
    if (isBad && !this.context.settings.fallback.decode) {
      this.context.counters.smallDecodes++;
      this.reject(error);
    } else {
      this.#askSidecar();
    }
  }

  #askSidecar(): void {
    const { signal, contentType, contentEncoding, body } = this.#payload;
    const detour = this.detour("decode", true);
    if (detour) this.#fallBack(detour.divert);
    else this.ask({ type: "decode", signal, contentType, contentEncoding }, body);
  }

  #fallBack(reason: FallbackReason): void {
    if (this.settled) return;
    this.context.fellBack("decode", reason);
    // A lost connection sends many payloads here at once, and the host must get its turns between them.
    inTurn(() => {
      if (!this.settled) this.follow(() => this.#inline());
      return true;
    });
  }

  async #inline(): Promise<unknown> {
    const { settings, link } = this.context;
    if (settings.fallback.decode) return settings.fallback.decode(this.#given, this.#options);
    return loadInline().decodeInline(this.#payload, { maxPayloadBytes: link.maxPayloadBytes });
  }

  #sampled(): boolean {
    return !this.settled && Math.random() < this.context.settings.compare;
  }

  /** Holds the sidecar's tree against the inline one. On either side, undefined is a refusal. */
  async #compare(tree: unknown): Promise<void> {
    const path = firstDifference(tree, await this.#inline().catch(() => undefined));
    this.context.counters.compared++;
    if (path === undefined) return;
    this.context.counters.mismatches++;
    this.context.emit("mismatch", { signal: this.#payload.signal, path: `$${path}` });
  }
}

function loadInline(): typeof import("../inline") {
  inline ??= require("../inline") as typeof import("../inline");
  return inline;
}
