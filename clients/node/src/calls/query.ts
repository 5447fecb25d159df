import { type Header, NO_BYTES } from "../link/frames";
import { type Failure, type Owner, WireCall } from "../link/wire-call";
import { Call } from "./call";

/** A shorter tape is built in a slice or two, and is not worth the cost of an AbortSignal. */
const LONG_TAPE_BYTES = 256 << 10;

let tape: typeof import("../tape") | undefined;

/** A call that writes nothing, and so can be repeated or dropped at will. */
export abstract class Query<T> extends Call<T> implements Owner {
  #wireCall: WireCall | undefined;
  #building: AbortController | undefined;

  abstract givesUp(outage: Failure): boolean;
  abstract onResult(wireCall: WireCall, header: Header, body: Uint8Array): void;
  abstract onFailure(wireCall: WireCall, failure: Failure): void;

  onAccepted(): void {
    // Only inserts are accepted ahead of their result.
  }

  stop(failure: Failure): void {
    this.fail(failure);
    this.#building?.abort();
    if (this.#wireCall) this.context.link.withdraw(this.#wireCall, failure);
  }

  protected ask(header: Header, body: Uint8Array = NO_BYTES): void {
    header.size = body.length || undefined;
    this.#wireCall = new WireCall(this, header, body, header.type, performance.now() + this.timeout);
    this.context.link.submit(this.#wireCall);
  }

  /** Builds the value in a tape, unless the call is stopped meanwhile. The reader loads on first use. */
  protected async readTape(bytes: Uint8Array): Promise<unknown> {
    if (bytes.length > LONG_TAPE_BYTES) this.#building = new AbortController();
    tape ??= require("../tape") as typeof import("../tape");
    return tape.readTape(bytes as Buffer, { abortSignal: this.#building?.signal });
  }
}
