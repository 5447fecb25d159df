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
  key?: string;
  written?: number;
  row?: number;
  clickhouseCode?: number;
  cause?: unknown;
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

  constructor(code: ErrorCode, message: string, { cause, ...details }: ErrorDetails = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    this.retryable = RETRYABLE[code] === true;
    for (const [name, value] of Object.entries(details)) {
      if (value !== undefined) Object.assign(this, { [name]: value });
    }
  }
}
