import type { BreakerOptions } from "./options";
import type { BreakerState } from "./types";

/** A probe that ends with no verdict, as an aborted one does, is replaced after this long. */
const PROBE_MS = 5000;

/** Keeps calls that have a fallback away from a sidecar that keeps failing. */
export class Breaker {
  state: BreakerState = "closed";
  readonly #options: Required<BreakerOptions>;
  readonly #onChange: (state: BreakerState, previous: BreakerState) => void;
  #failedAt: number[] = [];
  #nextProbeAt = 0;

  constructor(options: Required<BreakerOptions>, onChange: (state: BreakerState, previous: BreakerState) => void) {
    this.#options = options;
    this.#onChange = onChange;
  }

  /** Whether a call may try the sidecar. Once the breaker has been open long enough, that call is the probe. */
  allows(): boolean {
    if (this.state === "closed") return true;
    const now = performance.now();
    if (now < this.#nextProbeAt) return false;
    this.#nextProbeAt = now + PROBE_MS;
    this.#become("probing");
    return true;
  }

  /** Records that the sidecar answered a call. */
  succeed(): void {
    if (this.state === "probing") this.#become("closed");
  }

  /** Records a failure of the sidecar, as opposed to one of a payload or of ClickHouse. */
  fail(): void {
    if (this.state === "open") return;
    const now = performance.now();
    this.#failedAt = [...this.#failedAt.filter((at) => now - at < this.#options.windowMs), now];
    if (this.state === "closed" && this.#failedAt.length < this.#options.failures) return;
    this.#failedAt = [];
    this.#nextProbeAt = now + this.#options.openMs;
    this.#become("open");
  }

  #become(state: BreakerState): void {
    const previous = this.state;
    this.state = state;
    if (state !== previous) this.#onChange(state, previous);
  }
}
