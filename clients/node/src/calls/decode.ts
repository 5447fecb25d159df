import { readPayload, refuseUnknown } from "../arguments";
import { OutriggerError } from "../errors";
import { inflatedSize } from "../inline/size";
import type { Header } from "../link/frames";
import type { Failure, Handoff } from "../link/handoff";
import { inTurn } from "../turns";
import type { CallOptions, FallbackReason, Payload } from "../types";
import { CALL_OPTIONS } from "./call";
import type { Context } from "./context";
import { firstDifference } from "./difference";
import { Query, readTape } from "./query";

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

  onResult(_: Handoff, __: Header, tape: Uint8Array): void {
    readTape(tape).then(
      (tree) => {
        if (this.#sampled()) this.follow(() => this.#compare(tree).then(() => tree));
        else this.resolve(tree);
      },
      () => {
        this.context.breaker.fail();
        this.#fallBack("failed");
      },
    );
  }

  onFailure(_: Handoff, failure: Failure): void {
    const { code, divert } = failure;
    if (code !== "bad_payload" && code !== "too_large") {
      this.#fallBack(divert ?? (code === "timeout" || code === "busy" ? code : "failed"));
    } else if (this.#sampled()) {
      this.inScope(() => this.#compare(undefined)).then(() => this.fail(failure));
    } else {
      this.fail(failure);
    }
  }

  protected run(): void {
    const { settings, counters } = this.context;
    const least = settings.inlineBelowBytes;
    if (this.#payload.body.length >= least || inflatedSize(this.#payload) >= least) {
      this.#handOver();
      return;
    }
    counters.smallDecodes++;
    if (settings.fallback.decode) this.follow(() => this.#inline());
    else this.#decodeSmall(Math.min(least, this.context.link.maxPayloadBytes));
  }

  #decodeSmall(limit: number): void {
    try {
      this.resolve(decodeInline(this.#payload, limit));
    } catch (error) {
      if (error instanceof OutriggerError && error.code === "bad_payload") {
        this.reject(error);
        return;
      }
      // The payload is larger than its trailer says, or this process may not run protobufjs's generated code.
      this.context.counters.smallDecodes--;
      this.#handOver();
    }
  }

  #handOver(): void {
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
    return decodeInline(this.#payload, link.maxPayloadBytes);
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

/** The inline decoder loads on first use. */
function decodeInline(payload: ReturnType<typeof readPayload>, maxPayloadBytes: number): unknown {
  inline ??= require("../inline") as typeof import("../inline");
  return inline.decodeInline(payload, { maxPayloadBytes });
}
