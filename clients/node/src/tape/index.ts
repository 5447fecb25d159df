import { Fifo } from "../fifo";
import { inTurn } from "../turns";
import { build } from "./build";

/** No further step starts once a slice has lasted this long. */
const SLICE_MS = 1;
/** A tape up to this size is begun at once, as waiting for a turn would cost more than building it. */
const SMALL_BYTES = 4096;

export interface TapeOptions {
  /** Stops the work at its next slice, and rejects with the signal's reason. */
  abortSignal?: AbortSignal;
}

/** Works on a tape for one slice, and reports whether that has settled it. */
type Job = () => boolean;

/**
 * Builds tapes one after the other. The garbage collector copies every tree that is half built, so
 * taking turns between them would cost more than the building does.
 */
class Lane {
  readonly #jobs = new Fifo<Job>();

  constructor(readonly maxBytes: number) {}

  add(job: Job): void {
    if (this.#jobs.first === undefined) inTurn(this.#slice);
    this.#jobs.push(job);
  }

  readonly #slice = (): boolean => {
    if (this.#jobs.first?.()) this.#jobs.shift();
    if (this.#jobs.first !== undefined) inTurn(this.#slice);
    return false;
  };
}

/** The lanes do take turns, so a short tape passes a much longer one. */
const lanes = [64 << 10, 2 << 20, Number.POSITIVE_INFINITY].map((maxBytes) => new Lane(maxBytes));

/** Builds a tape's value, a slice per turn of the event loop. `bytes` must not change meanwhile. */
export function readTape(bytes: Buffer, { abortSignal }: TapeOptions = {}): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const steps = build(bytes);
    const job: Job = () => {
      try {
        abortSignal?.throwIfAborted();
        const deadline = performance.now() + SLICE_MS;
        let step = steps.next();
        while (!step.done && performance.now() < deadline) step = steps.next();
        if (!step.done) return false;
        resolve(step.value);
      } catch (error) {
        reject(error);
      }
      return true;
    };
    if (bytes.length > SMALL_BYTES || !job()) lanes.find((lane) => bytes.length <= lane.maxBytes)?.add(job);
  });
}
