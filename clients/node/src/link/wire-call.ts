import type { ErrorCode, ErrorDetails } from "../errors";
import type { FallbackReason } from "../types";
import type { Header } from "./frames";

/** Why a call failed. It is no Error, as a stack trace is wasted on a call that then falls back. */
export interface Failure extends ErrorDetails {
  code: ErrorCode;
  message: string;
  /** Set when the sidecar is off or out of reach, and surely has not taken the call. */
  divert?: FallbackReason;
}

/** The call of the public API that a WireCall belongs to. It gets exactly one `onResult` or `onFailure` for each. */
export interface Owner {
  /** Whether to fail a call that no sidecar has taken, rather than wait for a connection. */
  givesUp(outage: Failure): boolean;
  onAccepted(call: WireCall): void;
  onResult(call: WireCall, header: Header, body: Uint8Array): void;
  onFailure(call: WireCall, failure: Failure): void;
}

/** Whether a code promises that nothing was or will be written. */
export function promisesNotTaken(code: ErrorCode): boolean {
  return code === "busy" || code === "unavailable" || code === "timeout" || code === "closed" || code === "disabled";
}

/**
 * A call as the protocol has it, under one id: a whole call of the public API, or one piece of long rows.
 * It lives from its queue in the client to its reply, over as many connections as that takes.
 */
export class WireCall {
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
  /** It is the last piece of `insertRows`. */
  isLastPiece = false;
  /** Set when an earlier piece has failed. It is then never sent again, and ends with this if it has no verdict. */
  abandoned: Failure | undefined;
  /** A flush follows it, whenever it is sent. */
  wantsFlush = false;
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
    /** The calls that stall together: one tenant's table, or all decodes. */
    readonly queueName: string,
    /** On the clock of `performance.now()`. */
    readonly deadline: number,
  ) {}

  /** Its place among the pieces of its key. */
  get number(): number {
    return this.header.piece ?? 0;
  }

  /** Whether it writes rows. Other requests can be repeated or dropped at will. */
  get writes(): boolean {
    return this.header.key !== undefined;
  }

  get mayBeTaken(): boolean {
    return this.writes && (this.delivered || this.takenEarlier);
  }
}
