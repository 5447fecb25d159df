import { randomBytes } from "node:crypto";
import { RecentMap } from "./recent";

interface KeyedCall {
  readonly mayBeTaken: boolean;
}

/** Makes up keys, and remembers those that a sidecar may know: the fallback would store their rows again. */
export class Keys {
  readonly #prefix = `${randomBytes(12).toString("base64url")}-`;
  #made = 0;
  /** The open calls under each of the callers' keys. */
  readonly #open = new Map<string, Set<KeyedCall>>();
  readonly #stored = new RecentMap<true>();
  /** Kept apart, so that a run of successes does not push them out. */
  readonly #inDoubt = new RecentMap<true>();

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
    if (stored === "unknown") this.#inDoubt.set(name, true);
    if (stored !== "all") return;
    this.#inDoubt.delete(name);
    this.#stored.set(name, true);
  }

  /** Whether a sidecar may have taken rows under this name from a call other than `asker`. */
  known(name: string, asker: KeyedCall): boolean {
    if (this.#inDoubt.get(name) || this.#stored.get(name)) return true;
    for (const call of this.#open.get(name) ?? []) {
      if (call !== asker && call.mayBeTaken) return true;
    }
    return false;
  }
}
