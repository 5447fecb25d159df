/** Whether the same call can succeed later, by code. */
const RETRYABLE = {
  bad_payload: false,
  too_large: false,
  rejected: false,
  key_reused: false,
  busy: true,
  unavailable: true,
  timeout: true,
  closed: true,
  disabled: true,
  misconfigured: true,
  unknown_outcome: true,
} as const;

/** The stable name of a failure. */
export type ErrorCode = keyof typeof RETRYABLE;

/** What an error says beside its code and message. */
export interface ErrorDetails {
  /** The sidecar's word, which matters for a code that is newer than this client. */
  retryable?: boolean;
  key?: string;
  written?: number;
  row?: number;
  clickhouseCode?: number;
  earlierStored?: boolean;
  cause?: unknown;
}

/** Whether the same call can succeed later. An older sidecar never says, so a known code speaks for itself. */
export function isRetryable(code: ErrorCode, sidecarSays: boolean | undefined): boolean {
  return sidecarSays === true || RETRYABLE[code] === true;
}

/** A failed call. Branch on `code`; the message is for people. */
export class OutriggerError extends Error {
  override readonly name = "OutriggerError";
  readonly code: ErrorCode;
  /** Whether the same call can succeed later. */
  readonly retryable: boolean;
  /** The key of an insert. Repeat the call with it, and no row is stored twice. */
  declare readonly key?: string;
  /** How many rows of an insert ClickHouse is known to hold. */
  declare readonly written?: number;
  /** The refused row, counted from 1 over the call's whole input. */
  declare readonly row?: number;
  /** ClickHouse's own error code. */
  declare readonly clickhouseCode?: number;
  /** Set with `key_reused` if ClickHouse holds all of the earlier call with this key. */
  declare readonly earlierStored?: boolean;

  constructor(code: ErrorCode, message: string, { cause, retryable, ...details }: ErrorDetails = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    this.retryable = isRetryable(code, retryable);
    for (const [name, value] of Object.entries(details)) {
      if (value !== undefined) Object.assign(this, { [name]: value });
    }
  }
}
