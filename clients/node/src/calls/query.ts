import { type Header, NO_BYTES } from "../link/frames";
import { type Failure, Handoff, type Owner } from "../link/handoff";
import { Call } from "./call";

/** A shorter tape is built in a slice or two, and is not worth the cost of an AbortSignal. */
const LONG_TAPE_BYTES = 256 << 10;

let tape: typeof import("../tape") | undefined;

/** A call of one handoff that writes nothing, and so can be repeated or dropped at will. */
export abstract class Query<T> extends Call<T> implements Owner {
  #handoff: Handoff | undefined;
  #building: AbortController | undefined;

  abstract givesUp(outage: Failure): boolean;
  abstract onResult(handoff: Handoff, header: Header, body: Uint8Array): void;
  abstract onFailure(handoff: Handoff, failure: Failure): void;

  onAccepted(): void {
    // Only inserts are accepted ahead of their result.
  }

  stop(failure: Failure): void {
    this.fail(failure);
    this.#building?.abort();
    if (this.#handoff) this.context.link.withdraw(this.#handoff, failure);
  }

  protected ask(header: Header, body: Uint8Array = NO_BYTES): void {
    header.size = body.length || undefined;
    this.#handoff = new Handoff(this, header, body, header.type, performance.now() + this.timeout);
    this.context.link.submit(this.#handoff);
  }

  /** Builds the value in a tape, unless the call is stopped meanwhile. The reader loads on first use. */
  protected async readTape(bytes: Uint8Array): Promise<unknown> {
    if (bytes.length > LONG_TAPE_BYTES) this.#building = new AbortController();
    tape ??= require("../tape") as typeof import("../tape");
    return tape.readTape(bytes as Buffer, { abortSignal: this.#building?.signal });
  }
}
