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

/** Builds a tape's value, a slice per turn of the event loop. `bytes` must not change meanwhile. */
export function readTape(bytes: Buffer, { abortSignal }: TapeOptions = {}): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const steps = build(bytes);
    const slice = (): boolean => {
      try {
        abortSignal?.throwIfAborted();
        const deadline = performance.now() + SLICE_MS;
        let step = steps.next();
        while (!step.done && performance.now() < deadline) step = steps.next();
        if (step.done) resolve(step.value);
        else inTurn(slice);
      } catch (error) {
        reject(error);
      }
      return false;
    };
    if (bytes.length <= SMALL_BYTES) slice();
    else inTurn(slice);
  });
}
