import { createHash } from "node:crypto";
import type { Payload } from "../types";
import type { RequestOptions } from "./options";

/** Exporters retry for five minutes at most, by default. */
const REMEMBER_MS = 10 * 60_000;
/** Past this many requests, the oldest is forgotten. */
const MAX_REMEMBERED = 10_000;

/** All that makes two requests the same. */
export interface Export {
  payload: Payload;
  options: RequestOptions;
}

interface Entry<Outcome> {
  size: number;
  digest: string;
  expiresAt: number;
  outcome: Outcome;
}

/**
 * Remembers the requests whose senders never learnt what became of them, so that a retry can be told
 * from a new request. Each is matched by one retry. While none has a body's size, that body is not hashed.
 */
export class Unanswered<Outcome> {
  /** Oldest first. */
  readonly #entries = new Set<Entry<Outcome>>();
  readonly #bySize = new Map<number, Set<Entry<Outcome>>>();

  /** Remembers a request. `outcome` must not lead to its body. */
  add(request: Export, outcome: Outcome): void {
    const size = request.payload.body.length;
    const entry = { size, digest: digestOf(request), expiresAt: performance.now() + REMEMBER_MS, outcome };
    this.#entries.add(entry);
    this.#bySize.set(size, (this.#bySize.get(size) ?? new Set()).add(entry));
    this.#forgetOld();
  }

  /** Returns the outcome of the request that this one repeats, if there is one, and forgets it. */
  take(request: Export): Outcome | undefined {
    this.#forgetOld();
    const candidates = this.#bySize.get(request.payload.body.length);
    if (!candidates) return undefined;
    const digest = digestOf(request);
    for (const entry of candidates) {
      if (entry.digest !== digest) continue;
      this.#forget(entry);
      return entry.outcome;
    }
    return undefined;
  }

  #forgetOld(): void {
    for (const entry of this.#entries) {
      if (this.#entries.size <= MAX_REMEMBERED && entry.expiresAt > performance.now()) return;
      this.#forget(entry);
    }
  }

  #forget(entry: Entry<Outcome>): void {
    this.#entries.delete(entry);
    const sameSize = this.#bySize.get(entry.size);
    sameSize?.delete(entry);
    if (sameSize?.size === 0) this.#bySize.delete(entry.size);
  }
}

function digestOf({ payload, options }: Export): string {
  const constants = Object.entries(options.constants ?? {}).sort(([a], [b]) => (a < b ? -1 : 1));
  const destination = JSON.stringify([payload.signal, payload.contentType, options.tenant, constants]);
  return createHash("sha256").update(destination).update(payload.body).digest("base64");
}
