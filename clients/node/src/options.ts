import { MAX_TIMEOUT_MS, object, optional, refuseUnknown, text } from "./arguments";
import type { CallName, Fallback } from "./types";

/** When the breaker opens, and for how long. */
export interface BreakerOptions {
  /** Failures within `windowMs` that open it. Default 5. */
  failures?: number;
  /** Default 30,000. */
  windowMs?: number;
  /** How long it stays open before one call probes the sidecar. Default 60,000. */
  openMs?: number;
}

/** Options of a client. */
export interface OutriggerOptions {
  /** Default: `OUTRIGGER_SOCKET`, else /run/outrigger/outrigger.sock. */
  socket?: string;
  /** The host's own calls, for when the sidecar is off or out of reach. */
  fallback?: Fallback;
  /** Milliseconds that a call waits unless it has its own `timeout`. Default 30,000. */
  timeout?: number;
  /** Payloads under this size, once inflated, are decoded inline. Default 4,096; 0 sends all to the sidecar. */
  inlineBelowBytes?: number;
  /** The share of decodes, 0 to 1, that is also done inline and compared. Default 0. */
  compare?: number;
  /** Calls in flight, where each piece of long rows is one; further ones wait their turn. Default 16,384. */
  maxCalls?: number;
  /** Bytes in flight; further calls wait their turn. Default 256 MiB. */
  maxBytes?: number;
  /** Past it, `too_large`. The sidecar's own limit replaces it once the two have met. Default 64 MiB. */
  maxPayloadBytes?: number;
  /** A sidecar that answers nothing for this long, pings included, counts as lost. Default 3,000. */
  hangTimeoutMs?: number;
  breaker?: BreakerOptions;
}

/** A client's options, checked and with every default filled in. */
export interface Settings extends Required<OutriggerOptions> {
  breaker: Required<BreakerOptions>;
  /** The calls that the kill switch names. */
  disabled: ReadonlySet<CallName>;
}

const CALL_NAMES: readonly CallName[] = ["decode", "rows", "insert", "insertRows"];
const NO_WORDS = ["", "0", "false", "no", "off"];
const YES_WORDS = ["1", "true", "yes", "on", "all"];

/** Each number's default, least and greatest value. */
type Ranges<Name extends string> = Record<Name, readonly [number, number, number]>;

const CLIENT_NUMBERS = {
  timeout: [30_000, 1, Infinity],
  inlineBelowBytes: [4096, 0, Infinity],
  compare: [0, 0, 1],
  maxCalls: [16_384, 1, Infinity],
  maxBytes: [256 << 20, 1, Infinity],
  maxPayloadBytes: [64 << 20, 1, 2 ** 31],
  hangTimeoutMs: [3000, 1, MAX_TIMEOUT_MS],
} as const;

const BREAKER_NUMBERS = {
  failures: [5, 1, Infinity],
  windowMs: [30_000, 1, Infinity],
  openMs: [60_000, 1, Infinity],
} as const;

/** Checks a client's options and reads its environment. A TypeError names a bad one. */
export function readSettings(options: OutriggerOptions): Settings {
  refuseUnknown("the client", options, [...Object.keys(CLIENT_NUMBERS), "socket", "fallback", "breaker"]);
  const breaker = options.breaker ?? {};
  refuseUnknown("breaker", breaker, Object.keys(BREAKER_NUMBERS));
  return {
    ...readNumbers(options, CLIENT_NUMBERS),
    socket:
      optional("socket", options.socket, text) ??
      (process.env.OUTRIGGER_SOCKET?.trim() || "/run/outrigger/outrigger.sock"),
    fallback: readFallback(options.fallback ?? {}),
    breaker: readNumbers(breaker, BREAKER_NUMBERS),
    disabled: readKillSwitch(process.env.OUTRIGGER_DISABLED ?? ""),
  };
}

/** Checks some numeric options, and fills in their defaults. */
export function readNumbers<Name extends string>(
  given: Partial<Record<NoInfer<Name>, number>>,
  ranges: Ranges<Name>,
): Record<Name, number> {
  const numbers = {} as Record<Name, number>;
  for (const name in ranges) {
    const [preset, least, greatest] = ranges[name];
    const value = given[name] ?? preset;
    if (typeof value !== "number" || !(value >= least && value <= greatest)) {
      throw new TypeError(`${name} must be a number from ${least} to ${greatest}`);
    }
    numbers[name] = value;
  }
  return numbers;
}

function readFallback(fallback: Fallback): Fallback {
  object("fallback", fallback);
  for (const name of CALL_NAMES) {
    if (fallback[name] !== undefined && typeof fallback[name] !== "function") {
      throw new TypeError(`fallback.${name} must be a function`);
    }
  }
  return fallback;
}

/** A word that is neither a call nor a "no" means all calls: whoever set it wanted something off. */
function readKillSwitch(value: string): Set<CallName> {
  const plain = value.toLowerCase().replace(/[_-]/g, "");
  const disabled = new Set<CallName>();
  for (const word of plain.split(/[\s,]+/)) {
    if (NO_WORDS.includes(word)) continue;
    const name = CALL_NAMES.find((known) => known.toLowerCase() === word);
    if (name) {
      disabled.add(name);
      continue;
    }
    if (!YES_WORDS.includes(word)) {
      const remedy = `use 1, 0 or a list of ${CALL_NAMES.join(", ")}`;
      const message = `OUTRIGGER_DISABLED has the unknown word "${word}", so every call is switched off; ${remedy}`;
      process.emitWarning(message, "OutriggerWarning");
    }
    return new Set(CALL_NAMES);
  }
  return disabled;
}
