import { OutriggerError } from "../errors";
import { RecentMap } from "../recent";
import type { Receipt } from "../types";

/** As with the sidecar's default, a key that comes again after this long is a new call. */
const WINDOW_MS = 3_600_000;

/** What a fallback has stored. */
export interface Stored {
  receipt: Receipt;
  /** Stands for the call's bytes, if they are known. */
  digest: string | undefined;
}

/** What is kept of that. */
export interface StoredEarlier extends Pick<Receipt, "rows" | "maybeDuplicated">, Pick<Stored, "digest"> {}

/** Remembers the keys that the fallback was given. The sidecar knows nothing of them, and would store their rows again. */
export class FallbackKeys {
  readonly #runs = new RecentMap<{ at: number; outcome: Promise<StoredEarlier | undefined> }>();
  readonly #inDoubt = new RecentMap<true>();

  /** Notes that the fallback has begun on a key. */
  begin(name: string, run: Promise<Stored>): void {
    const onStored = ({ receipt, digest }: Stored): StoredEarlier => ({
      rows: receipt.rows,
      maybeDuplicated: receipt.maybeDuplicated || this.inDoubt(name),
      digest,
    });
    const onFailure = (error: unknown): undefined => {
      this.#runs.delete(name);
      const mayHaveRows = error instanceof OutriggerError && (error.code === "unknown_outcome" || error.written);
      if (mayHaveRows) this.#inDoubt.set(name, true);
    };
    this.#runs.set(name, { at: performance.now(), outcome: run.then(onStored, onFailure) });
  }

  /** Returns the outcome of a fallback that has stored the key or is at work on it. That is empty if it then fails. */
  find(name: string): Promise<StoredEarlier | undefined> | undefined {
    const run = this.#runs.get(name);
    return run && performance.now() - run.at < WINDOW_MS ? run.outcome : undefined;
  }

  /** Whether a fallback that failed may have stored rows under the key. */
  inDoubt(name: string): boolean {
    return this.#inDoubt.get(name) === true;
  }
}
