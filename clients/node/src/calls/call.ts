import { AsyncResource } from "node:async_hooks";
import { MAX_TIMEOUT_MS, milliseconds, optional } from "../arguments";
import { OutriggerError } from "../errors";
import type { Failure } from "../link/wire-call";
import type { CallName, CallOptions, FallbackReason } from "../types";
import { unwatchSignal, watchSignal } from "./abort";
import type { Context } from "./context";

/** The options that every call takes. */
export const CALL_OPTIONS = ["timeout", "abortSignal"];

/** How long a closing client still looks for a sidecar, for calls that none has taken. */
const CLOSING_PATIENCE_MS = 1000;

class Outcome<T> {
  resolve!: (value: never) => void;
  reject!: (error: unknown) => void;
  readonly promise = new Promise<T>((resolve, reject) => {
    this.resolve = resolve;
    this.reject = reject;
  });
}

/** One call of the public API, from its arguments to its settled promise. */
export abstract class Call<T> {
  settled = false;
  protected readonly context: Context;
  protected readonly timeout: number;
  readonly #abortSignal: AbortSignal | undefined;
  readonly #scope = new AsyncResource("Outrigger");
  /**
   * Dropped when the call settles. V8 keeps a Set's outgrown tables, and so their calls, until a full
   * collection. If those led to their results, every tree would be copied into the old generation.
   */
  #outcome: Outcome<T> | undefined = new Outcome();
  #afterwards: (() => void)[] | undefined;

  constructor(context: Context, options: CallOptions) {
    this.context = context;
    const timeout = optional("timeout", options.timeout, milliseconds) ?? context.settings.timeout;
    this.timeout = Math.min(timeout, MAX_TIMEOUT_MS);
    this.#abortSignal = options.abortSignal ?? undefined;
    if (this.#abortSignal !== undefined && typeof this.#abortSignal.addEventListener !== "function") {
      throw new TypeError("abortSignal must be an AbortSignal");
    }
  }

  /** The promise of a call that has not settled. */
  protected get promise(): Promise<T> {
    return (this.#outcome as Outcome<T>).promise;
  }

  /** Starts the call, or with a refusal fails it. */
  start(refusal?: Failure): Promise<T> {
    const promise = this.promise;
    const signal = this.#abortSignal;
    if (refusal) {
      this.stop(refusal);
    } else if (signal?.aborted) {
      this.abort(signal.reason);
    } else {
      if (signal) watchSignal(signal, this);
      this.context.calls.add(this);
      this.run();
    }
    return promise;
  }

  /** Runs a function once the call has settled. Unlike `then`, it does not count as handling a rejection. */
  whenSettled(callback: () => void): void {
    this.#afterwards ??= [];
    this.#afterwards.push(callback);
  }

  abort(reason: unknown): void {
    this.stop({ code: "closed", message: "the call was aborted", cause: reason });
  }

  /** Settles the call now, with this failure if nothing was taken. */
  abstract stop(failure: Failure): void;

  protected abstract run(): void;

  protected resolve(value: T): void {
    this.#settle()?.resolve(value as never);
  }

  protected reject(error: unknown): void {
    const outcome = this.#settle();
    if (!outcome) return;
    const { errors } = this.context.counters;
    if (error instanceof OutriggerError) errors[error.code] = (errors[error.code] ?? 0) + 1;
    outcome.reject(error);
  }

  protected fail({ code, message, cause, retryable, key, written, row, clickhouseCode, earlierStored }: Failure): void {
    this.reject(
      new OutriggerError(code, message, { cause, retryable, key, written, row, clickhouseCode, earlierStored }),
    );
  }

  /** Settles the call with the outcome of work done in the host. That starts outside the client's own stack. */
  protected follow(work: () => T | Promise<T>): void {
    Promise.resolve()
      .then(() => this.inScope(work))
      .then(
        (value) => this.resolve(value),
        (error) => this.reject(error),
      );
  }

  /** Runs the host's code with the AsyncLocalStorage values of this call, not those of the one that opened the socket. */
  protected inScope<R>(work: () => R): R {
    return this.#scope.runInAsyncScope(work);
  }

  /** Why a call must not go to the sidecar, if it must not. */
  protected detour(name: CallName, hasFallback: boolean): (Failure & { divert: FallbackReason }) | undefined {
    if (this.context.settings.disabled.has(name)) {
      return { code: "disabled", message: `${name} is switched off by OUTRIGGER_DISABLED`, divert: "disabled" };
    }
    if (!hasFallback || this.context.breaker.allows()) return undefined;
    return { code: "unavailable", message: "the breaker is open", divert: "breaker" };
  }

  /** Whether the client is closing and has waited long enough for a sidecar. */
  protected get outOfPatience(): boolean {
    return performance.now() - (this.context.closingAt ?? Infinity) > CLOSING_PATIENCE_MS;
  }

  /** Says so if a call gave up on the sidecar because the client is closing. */
  protected restate(failure: Failure): Failure {
    if (failure.divert !== "unreachable" || !this.outOfPatience) return failure;
    return { ...failure, code: "closed", message: `the client was closed, and ${failure.message}` };
  }

  #settle(): Outcome<T> | undefined {
    const outcome = this.#outcome;
    if (!outcome) return undefined;
    this.#outcome = undefined;
    this.settled = true;
    this.context.calls.delete(this);
    if (this.#abortSignal) unwatchSignal(this.#abortSignal, this);
    if (this.#afterwards) for (const callback of this.#afterwards) callback();
    return outcome;
  }
}
