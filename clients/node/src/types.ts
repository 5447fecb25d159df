/** A kind of OTLP telemetry. */
export type Signal = "traces" | "logs" | "metrics" | "profiles";

/** The calls that can have a fallback or be switched off. */
export type CallName = "decode" | "rows" | "insert" | "insertRows";

/** An OTLP export request, as it came. Leave `body` untouched until the call settles. */
export interface Payload<S extends Signal = Signal> {
  signal: S;
  body: Uint8Array;
  /** The Content-Type header, or `json` or `protobuf`. Protobuf if absent. */
  contentType?: string | null;
  /** The Content-Encoding header, or `none`. */
  contentEncoding?: string | null;
}

/** Options that every call takes. */
export interface CallOptions {
  /** Milliseconds to wait for the sidecar. The default is the client's `timeout`. */
  timeout?: number;
  /** Ends the call with `closed`, or with `unknown_outcome` once the sidecar may have taken it. */
  abortSignal?: AbortSignal;
}

/** A value that is sent as text. */
export type Scalar = string | number | bigint | boolean | Date;

/** Options of `rows`. */
export interface RowsOptions extends CallOptions {
  /** A destination named in the sidecar's config file. */
  tenant?: string;
  /** The per-call values of a mapping. */
  constants?: Record<string, Scalar | undefined>;
}

/** When an insert has its receipt: once ClickHouse holds the rows, or once they are checked and on the sidecar's disk. */
export type Ack = "stored" | "queued";

/** Options of `insert`. */
export interface InsertOptions extends RowsOptions {
  /** Names the call, so that a repeated call stores nothing twice. Made up if absent. */
  key?: string;
  /** What a call gets if an earlier one with its key had other bytes, and is stored. Default "error". */
  onKeyReuse?: "error" | "duplicate";
  /** Default "stored". */
  ack?: Ack;
  /** Stores the good rows or items, and lists the others in the receipt. */
  skipBadRows?: boolean;
  /** ClickHouse settings for the insert. */
  settings?: Record<string, Scalar | undefined>;
}

/** Options of `insertRows`. */
export interface InsertRowsOptions extends Omit<InsertOptions, "constants"> {
  /** The column of each position, for rows that are arrays. */
  columns?: readonly string[];
  /** Makes the rows one insert under this token, which holds across pods. */
  dedupToken?: string;
}

/** Objects or arrays, or a Buffer of JSON lines. */
export type Rows = Iterable<object> | AsyncIterable<object> | Uint8Array;

/** The rows that `insert` would write, by table. */
export type Tables = Record<string, Record<string, unknown>[]>;

/** A row or an OTLP item that `skipBadRows` left out. */
export interface Rejection {
  /** Counted from 0 over the call's whole input. */
  index: number;
  message: string;
  /** An OTLP item's place, such as `resourceLogs[0].scopeLogs[1].logRecords[7]`. */
  path?: string;
}

/** Says that ClickHouse holds a call's rows or, with `queued`, that the sidecar's queue does. */
export interface Receipt {
  rows: number;
  rejected: Rejection[];
  /** An earlier call with this key had already stored the rows. */
  duplicate: boolean;
  /** Some rows were sent twice, and ClickHouse may hold both copies. */
  maybeDuplicated: boolean;
  /** Some or all of the rows are in the sidecar's queue, and not yet in ClickHouse. Absent if none is. */
  queued?: boolean;
  /** How many of `rows` are past their table's TTL, so that ClickHouse deletes them. Absent if 0. */
  expired?: number;
  /** How many items were left out beyond those in `rejected`. Absent if 0. */
  unlisted?: number;
}

/** The promise of a receipt. */
export interface PendingReceipt extends Promise<Receipt> {
  /** Settles when the sidecar has room for all the rows: flow control, not durability. */
  readonly accepted: Promise<void>;
}

/** The host's own way to do each call. An insert's result is laid over an empty receipt, and should have `rows`. */
export interface Fallback {
  decode?(payload: Payload, options: CallOptions): unknown;
  rows?(payload: Payload, options: RowsOptions): Tables | Promise<Tables>;
  insert?(payload: Payload, options: InsertOptions): unknown;
  insertRows?(table: string, rows: Rows, options: InsertRowsOptions): unknown;
}

/** How the client last found the sidecar. */
export type State = "idle" | "connected" | "unreachable" | "disabled" | "closed";

/** While the breaker is not `closed`, calls that have a fallback use it. */
export type BreakerState = "closed" | "open" | "probing";

/** Why a call ran in the host. Only `decode` does so for the last four. */
export type FallbackReason = "disabled" | "unreachable" | "breaker" | "timeout" | "busy" | "failed" | "shared_cpu";

/** The events of a client, with their arguments. */
export interface OutriggerEvents {
  state: [{ state: State; previous: State; message?: string }];
  breaker: [{ state: BreakerState; previous: BreakerState }];
  fallback: [{ call: CallName; reason: FallbackReason }];
  /** `compare` found two trees that differ, first at `path`. */
  mismatch: [{ signal: Signal; path: string }];
}

/** The client's counters, from its start, and the sidecar's. */
export interface Stats {
  state: State;
  breaker: BreakerState;
  /** Calls that hold a share of the client's bounds, and their bytes. */
  inFlight: { calls: number; bytes: number };
  /** Calls that wait for a share. The queue on disk is `sidecar.queue`. */
  queued: number;
  calls: Record<CallName, number>;
  /** Failed calls, by code. */
  errors: Record<string, number>;
  /** Calls that ran in the host although they were meant for the sidecar, by reason. */
  fallbacks: Partial<Record<FallbackReason, number>>;
  /** Payloads that were decoded inline for being small. */
  smallDecodes: number;
  compared: number;
  mismatches: number;
  /** Calls that were sent again after a lost connection. */
  resent: number;
  /** Null while the sidecar is out of reach or the kill switch is set. */
  sidecar: SidecarStats | null;
}

/** The sidecar's state. Counters run from its start. */
export interface SidecarStats {
  release: string;
  pid: number;
  uptimeMs: number;
  threads: number;
  goroutines: number;
  connections: number;
  cpuMicros: number;
  residentBytes: number;
  memoryBytes: number;
  memoryBudgetBytes: number;
  calls: Record<string, number>;
  errors: Record<string, number>;
  skipped: Record<string, number>;
  tables: TableStats[];
  queue: QueueStats;
}

/** The queued calls on the sidecar's disk. */
export interface QueueStats {
  /** Calls that wait to be stored, and the age of the oldest. */
  calls: number;
  oldestMs: number;
  /** The disk that they and the refused calls take, and the limit on that. */
  bytes: number;
  maxBytes: number;
  /** Calls that are kept because they cannot be stored. */
  refused: number;
  /** Since the sidecar's start: calls that were refused, and calls that may be stored twice. */
  refusedTotal: number;
  maybeDuplicatedTotal: number;
}

/** The sidecar's inserts into one table. */
export interface TableStats {
  tenant: string;
  table: string;
  rows: number;
  bytes: number;
  batches: number;
  /** The last batch's size as a share of the table's Compact limit. */
  fill: number;
  compactParts: number;
  wideParts: number;
  retries: number;
  errors: number;
}
