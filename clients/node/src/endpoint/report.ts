// How a host hears of the causes that its senders are not shown.
import { OutriggerError } from "../errors";
import type { Receipt } from "../types";
import { Refusal, refusalByHost, refusalOf } from "./refusal";

/** Returns the default `onError`: a process warning for the first of each kind of fault that is not a sender's. */
export function warnOnce(): (error: unknown) => void {
  const kinds = new Set<string>();
  return (error) => {
    if (error instanceof Refusal || refusalOf(error).status !== 503 || refusalByHost(error).status !== 503) return;
    const kind = error instanceof OutriggerError ? error.code : String(Object(error).constructor?.name);
    if (kinds.has(kind)) return;
    kinds.add(kind);
    warn("otlpEndpoint answered 503 (pass onError to hear of each time)", error);
  };
}

/** Returns the cause of a partial success. */
export function leftOut({ rejected, unlisted = 0 }: Receipt): OutriggerError {
  const message = `items were left out, ${rejected.length + unlisted} in all; the first: ${rejected[0].message}`;
  return new OutriggerError("rejected", message);
}

/** Runs the host's `onError`, whose own failure must not cost a sender its reply or end the process. */
export async function report<Request>(
  onError: (error: unknown, request: Request) => void,
  error: unknown,
  request: Request,
): Promise<void> {
  try {
    await onError(error, request);
  } catch (failure) {
    warn("the onError of otlpEndpoint failed", failure);
  }
}

function warn(what: string, error: unknown): void {
  const cause = error instanceof Error ? error.message : "a value that is no Error was thrown";
  process.emitWarning(`${what}: ${cause}`, "OutriggerWarning");
}
