import type { ErrorCode, ErrorDetails } from "../errors";
import type { FallbackReason } from "../types";
import type { Header } from "./frames";

/** Why a handoff failed. It is no Error, as a stack trace is wasted on a call that then falls back. */
export interface Failure extends ErrorDetails {
  code: ErrorCode;
  message: string;
  /** Set when the sidecar is off or out of reach, and surely has not taken the handoff. */
  divert?: FallbackReason;
}

/** The call that a handoff belongs to. It gets exactly one `onResult` or `onFailure` for each. */
export interface Owner {
  /** Whether to fail a handoff that no sidecar has taken, rather than wait for a connection. */
  givesUp(outage: Failure): boolean;
  onAccepted(handoff: Handoff): void;
  onResult(handoff: Handoff, header: Header, body: Uint8Array): void;
  onFailure(handoff: Handoff, failure: Failure): void;
}

/** Whether a code promises that nothing was or will be written. */
export function promisesNotTaken(code: ErrorCode): boolean {
  return code === "busy" || code === "unavailable" || code === "timeout" || code === "closed" || code === "disabled";
}

/** One request to the sidecar, from its queue in the client to its reply, over as many connections as that takes. */
export class Handoff {
  /** `queued` for the client's bounds, `admitted` until its frame is written, `sent` on this connection, `ended`. */
  stage: "queued" | "admitted" | "sent" | "ended" = "queued";
  id = 0;
  accepted = false;
  /** Its whole body went out on this connection. */
  delivered = false;
  /** A sidecar may have taken it over an earlier connection, or from an earlier call with its key. */
  takenEarlier = false;
  /** Even a sidecar that is switched off may know its key, and so must be asked. */
  hasCallersKey = false;
  /** A flush follows it, whenever it is sent. */
  hurried = false;
  /** When its body first went out, if it did. */
  deliveredAt = 0;
  /** How much of its body has been put in chunks. */
  offset = 0;
  timer: NodeJS.Timeout | undefined;
  /** A result whose body is still arriving. */
  reply: { header: Header; body: Buffer; filled: number } | undefined;

  constructor(
    readonly owner: Owner,
    readonly header: Header,
    public body: Uint8Array,
    /** The handoffs that stall together: one tenant's table, or all decodes. */
    readonly lane: string,
    /** On the clock of `performance.now()`. */
    readonly deadline: number,
  ) {}

  /** Whether it writes rows. Other requests can be repeated or dropped at will. */
  get writes(): boolean {
    return this.header.key !== undefined;
  }

  get mayBeTaken(): boolean {
    return this.writes && (this.delivered || this.takenEarlier);
  }
}
