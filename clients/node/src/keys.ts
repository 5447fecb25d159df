import { randomBytes } from "node:crypto";

/** Each memory holds at least this many of the latest keys, and at most twice as many. */
const GENERATION = 32_768;

interface KeyedCall {
  readonly mayBeTaken: boolean;
}

class RecentSet {
  #young = new Set<string>();
  #old = new Set<string>();

  has(item: string): boolean {
    return this.#young.has(item) || this.#old.has(item);
  }

  add(item: string): void {
    if (this.#young.size >= GENERATION) {
      this.#old = this.#young;
      this.#young = new Set();
    }
    this.#young.add(item);
  }

  delete(item: string): void {
    this.#young.delete(item);
    this.#old.delete(item);
  }
}

/** Makes up keys, and remembers those that a sidecar may know: the fallback would store their rows again. */
export class Keys {
  readonly #prefix = `${randomBytes(12).toString("base64url")}-`;
  #made = 0;
  /** The open calls under each of the callers' keys. */
  readonly #open = new Map<string, Set<KeyedCall>>();
  readonly #stored = new RecentSet();
  /** Kept apart, so that a run of successes does not push them out. */
  readonly #inDoubt = new RecentSet();

  /** Returns a key that no other call in any process has. */
  make(): string {
    return this.#prefix + (this.#made++).toString(36);
  }

  /** Notes that a call with a caller's key has begun. */
  open(name: string, call: KeyedCall): void {
    this.#open.set(name, (this.#open.get(name) ?? new Set()).add(call));
  }

  /** Notes that a call has ended, and what ClickHouse holds of its rows. */
  close(name: string, call: KeyedCall, stored: "all" | "none" | "unknown"): void {
    const calls = this.#open.get(name);
    calls?.delete(call);
    if (calls?.size === 0) this.#open.delete(name);
    if (stored === "unknown") this.#inDoubt.add(name);
    if (stored !== "all") return;
    this.#inDoubt.delete(name);
    this.#stored.add(name);
  }

  /** Whether a sidecar may have taken rows under this name from a call other than `asker`. */
  known(name: string, asker: KeyedCall): boolean {
    if (this.#inDoubt.has(name) || this.#stored.has(name)) return true;
    for (const call of this.#open.get(name) ?? []) {
      if (call !== asker && call.mayBeTaken) return true;
    }
    return false;
  }
}
