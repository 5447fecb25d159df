import type { Failure } from "../link/wire-call";
import type { CallOptions } from "../types";
import { Call } from "./call";
import type { Context } from "./context";
import { Write } from "./write";

/** Flushes the inserts among some calls and waits until all have settled: the work of `flush` and `close`. */
export class Drain extends Call<void> {
  readonly #calls: Call<unknown>[];

  constructor(context: Context, calls: Call<unknown>[], options: CallOptions) {
    super(context, options);
    this.#calls = calls;
  }

  stop(failure: Failure): void {
    this.fail(failure);
  }

  protected run(): void {
    let open = this.#calls.length;
    if (open === 0) {
      this.resolve();
      return;
    }
    const timer = setTimeout(
      () => this.fail({ code: "timeout", message: `${open} earlier calls were still open after ${this.timeout} ms` }),
      this.timeout,
    );
    this.whenSettled(() => clearTimeout(timer));
    const countDown = (): void => {
      open--;
      // From a microtask, so that the handlers of the last call run first.
      if (open === 0) queueMicrotask(() => this.resolve());
    };
    for (const call of this.#calls) {
      call.whenSettled(countDown);
      if (call instanceof Write) call.flush();
    }
    this.context.link.flush();
  }
}
