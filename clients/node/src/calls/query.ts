import { type Header, NO_BYTES } from "../link/frames";
import { type Failure, Handoff, type Owner } from "../link/handoff";
import { Call } from "./call";

let tape: typeof import("../tape") | undefined;

/** A call of one handoff that writes nothing, and so can be repeated or dropped at will. */
export abstract class Query<T> extends Call<T> implements Owner {
  #handoff: Handoff | undefined;

  abstract givesUp(outage: Failure): boolean;
  abstract onResult(handoff: Handoff, header: Header, body: Uint8Array): void;
  abstract onFailure(handoff: Handoff, failure: Failure): void;

  onAccepted(): void {
    // Only inserts are accepted ahead of their result.
  }

  stop(failure: Failure): void {
    this.fail(failure);
    if (this.#handoff) this.context.link.withdraw(this.#handoff, failure);
  }

  protected ask(header: Header, body: Uint8Array = NO_BYTES): void {
    header.size = body.length || undefined;
    this.#handoff = new Handoff(this, header, body, header.type, performance.now() + this.timeout);
    this.context.link.submit(this.#handoff);
  }
}

/** Builds the value in a tape. The reader loads on first use. */
export async function readTape(bytes: Uint8Array): Promise<unknown> {
  tape ??= require("../tape") as typeof import("../tape");
  return tape.readTape(bytes as Buffer);
}
