/** A call that an AbortSignal can end. */
export interface Abortable {
  abort(reason: unknown): void;
}

// Thousands of calls may share a signal. A listener for each would be slow, and Node would warn of a leak.
const watchers = new WeakMap<AbortSignal, Set<Abortable>>();

function onAbort(this: AbortSignal): void {
  for (const call of watchers.get(this) ?? []) call.abort(this.reason);
}

/** Aborts the call when the signal fires. */
export function watchSignal(signal: AbortSignal, call: Abortable): void {
  const calls = watchers.get(signal) ?? new Set();
  if (calls.size === 0) signal.addEventListener("abort", onAbort);
  watchers.set(signal, calls.add(call));
}

/** Undoes `watchSignal`. */
export function unwatchSignal(signal: AbortSignal, call: Abortable): void {
  const calls = watchers.get(signal);
  calls?.delete(call);
  if (calls?.size === 0) signal.removeEventListener("abort", onAbort);
}
