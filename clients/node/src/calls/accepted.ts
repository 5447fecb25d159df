import type { PendingReceipt, Receipt } from "../types";

const ACCEPTANCE = Symbol("acceptance");

const ACCEPTED: PropertyDescriptor = {
  get(this: { [ACCEPTANCE]: Acceptance }): Promise<void> {
    return this[ACCEPTANCE].promise;
  },
};

function ignore(): void {
  // The rejection reaches the caller by the other promise.
}

/** The `.accepted` of a receipt's promise. Most callers never look, so it is made on first use. */
export class Acceptance {
  readonly #receipt: Promise<Receipt>;
  #accepted = false;
  #promise: Promise<void> | undefined;
  #resolve: (() => void) | undefined;
  #reject: ((error: unknown) => void) | undefined;
  #refusal: { error: unknown } | undefined;

  constructor(receipt: Promise<Receipt>) {
    this.#receipt = receipt;
    (receipt as Promise<Receipt> & { [ACCEPTANCE]: Acceptance })[ACCEPTANCE] = this;
    Object.defineProperty(receipt, "accepted", ACCEPTED);
  }

  /** Returns the promise of a call that failed before it began. */
  static refused(error: unknown): PendingReceipt {
    const receipt = Promise.reject(error);
    new Acceptance(receipt).reject(error);
    return receipt as Promise<Receipt> as PendingReceipt;
  }

  get promise(): Promise<void> {
    if (this.#promise) return this.#promise;
    this.#promise = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    if (this.#accepted) this.resolve();
    if (this.#refusal) this.reject(this.#refusal.error);
    return this.#promise;
  }

  resolve(): void {
    this.#accepted = true;
    this.#resolve?.();
  }

  /** Passes on the receipt's failure, unless the rows were accepted. */
  reject(error: unknown): void {
    if (this.#accepted) return;
    this.#refusal = { error };
    if (!this.#reject) return;
    // One failure rejects both promises, and a caller that handles either has handled it.
    this.#receipt.catch(ignore);
    this.#promise?.catch(ignore);
    this.#reject(error);
  }
}
