import type { Breaker } from "../breaker";
import type { Settings } from "../options";
import type { State } from "../types";
import { Bounds } from "./bounds";
import { Connection, type ConnectionListener } from "./connection";
import { type Header, type Hello, MAX_HEADER_BYTES, NO_BYTES } from "./frames";
import { type Failure, promisesNotTaken, type WireCall } from "./wire-call";

const FIRST_BACKOFF_MS = 100;
const LONGEST_BACKOFF_MS = 1000;
/** Ids stay small integers, which V8 keeps unboxed. */
const MAX_ID = 2 ** 30 - 1;
/** The part of the sidecar's limit on calls that is kept for those that were given up here, and that it still counts. */
const SPARE_CALLS = 1 / 16;

/** No more are admitted until a sidecar has stated its limit, which is above this. */
const CALLS_BEFORE_HELLO = 16_384;

const SWITCHED_OFF: Failure = {
  code: "disabled",
  message: "the sidecar takes no new work (OUTRIGGER_THREADS=0)",
  divert: "disabled",
};
const SHARED_CPU: Failure = { code: "disabled", message: "the sidecar has no CPU of its own", divert: "shared_cpu" };

/** Carries calls to the sidecar: connects on demand, reconnects with backoff, and resends. */
export class Link implements ConnectionListener {
  readonly bounds: Bounds;
  /** The sidecar's limit on a body, or the client's until the two have met. */
  maxPayloadBytes: number;
  resent = 0;
  readonly #settings: Settings;
  readonly #breaker: Breaker;
  readonly #onState: (state: State, message?: string) => void;
  readonly #calls = new Map<number, WireCall>();
  #connection: Connection | undefined;
  /** Why the last connection ended, until the next one stands. */
  #outage: Failure | undefined;
  /** Connections that have ended since the sidecar last answered a call. */
  #losses = 0;
  #retryAt = 0;
  #retryTimer: NodeJS.Timeout | undefined;
  #lastId = 0;
  /** The call that the current frame's body belongs to. */
  #receiving: WireCall | undefined;
  #admitting = false;

  constructor(settings: Settings, breaker: Breaker, onState: (state: State, message?: string) => void) {
    this.#settings = settings;
    this.#breaker = breaker;
    this.#onState = onState;
    this.bounds = new Bounds(Math.min(settings.maxCalls, CALLS_BEFORE_HELLO), settings.maxBytes);
    this.maxPayloadBytes = settings.maxPayloadBytes;
  }

  get waiting(): boolean {
    return this.#calls.size > 0;
  }

  get connected(): boolean {
    return this.#connection?.hello !== undefined;
  }

  /** Takes a call. Its owner may hear of a failure before this returns. */
  submit(call: WireCall): void {
    const now = performance.now();
    const refusal = this.#refusal(call, now);
    if (refusal) {
      call.stage = "ended";
      call.owner.onFailure(call, refusal);
      return;
    }
    call.id = this.nextId();
    call.header.id = call.id;
    this.#calls.set(call.id, call);
    // This timer is also what keeps the process alive while the call waits.
    call.timer = setTimeout(this.#expire, Math.max(1, Math.round(call.deadline - now)), call);
    const admitted = this.bounds.enter(call);
    if (admitted) this.#send(call);
    if (!this.#connection) this.#reconnect(now);
  }

  /** Ends a call without the sidecar's verdict. `failure` applies if it was surely not taken. */
  withdraw(call: WireCall, failure: Failure): void {
    if (call.stage === "ended") return;
    const connection = this.#connection;
    const borrowed = call.writes && connection?.outbox.borrows(call);
    if (call.stage === "sent" && !call.accepted) connection?.outbox.sendUrgent({ type: "cancel", id: call.id });
    connection?.outbox.answered(call);
    // The caller may now reuse its Buffer, and the sidecar must not store what it then holds.
    if (borrowed) connection?.destroy();
    this.#fail(call, failure);
    if (borrowed) {
      this.#disconnect();
      this.#reconnect(performance.now());
    }
  }

  /** Sends a piece no more. One that is with the sidecar may still get its verdict, on this connection. */
  abandon(call: WireCall, failure: Failure): void {
    call.abandoned ??= failure;
    if (call.stage !== "sent") this.withdraw(call, failure);
  }

  /** Asks the sidecar to insert at once what it holds of this client's. */
  flush(): void {
    if (this.connected) this.#connection?.outbox.sendFlush();
  }

  /** Drops the connection for good. Every call has ended. */
  close(): void {
    clearTimeout(this.#retryTimer);
    this.#connection?.destroy();
    this.#connection = undefined;
  }

  nextId(): number {
    do this.#lastId = (this.#lastId % MAX_ID) + 1;
    while (this.#calls.has(this.#lastId));
    return this.#lastId;
  }

  onHello(hello: Hello): void {
    this.#outage = undefined;
    this.maxPayloadBytes = hello.maxPayloadBytes || this.maxPayloadBytes;
    this.bounds.maxCalls = Math.min(
      this.#settings.maxCalls,
      Math.ceil((hello.maxCalls || Infinity) * (1 - SPARE_CALLS)),
    );
    // Such a sidecar may get no call that could answer a probe.
    if (hello.disabled || hello.decodeInline) this.#served();
    this.#onState(hello.disabled ? "disabled" : "connected", hello.disabled ? SWITCHED_OFF.message : undefined);
    this.#review((call) => {
      const refusal = call.abandoned ?? refusalOf(hello, call);
      if (refusal) this.#fail(call, refusal);
      else if (call.stage === "admitted") this.#send(call);
    });
  }

  onLost(outage: Failure): void {
    this.#disconnect();
    this.#outage = outage;
    const backoff = Math.min(LONGEST_BACKOFF_MS, FIRST_BACKOFF_MS * (2 ** this.#losses - 1));
    this.#losses++;
    const now = performance.now();
    this.#retryAt = now + backoff * (0.5 + Math.random() / 2);
    this.#onState("unreachable", outage.message);
    // A sidecar that is busy is in reach, and an open breaker would send inserts to the fallback.
    if (outage.code !== "busy") this.#breaker.fail();
    this.#review((call) => {
      if (call.abandoned) this.#fail(call, call.abandoned);
      else if (!call.mayBeTaken && call.owner.givesUp(outage)) this.#fail(call, outage);
    });
    this.#reconnect(now);
  }

  onOversized(call: WireCall): void {
    this.#fail(call, { code: "too_large", message: `the call's options take more than ${MAX_HEADER_BYTES} bytes` });
  }

  onHeader(header: Header): void {
    const call = this.#calls.get(header.id ?? 0);
    this.#receiving = call;
    if (call?.stage !== "sent") return;
    this.#connection?.outbox.answered(call);
    if (header.type === "ready") {
      // The sidecar does not hold the body, though it may hold rows of it if it has accepted the call.
      call.delivered &&= call.accepted;
      this.#connection?.outbox.sendBody(call);
    } else if (header.type === "accepted") {
      this.#served();
      if (call.accepted) return;
      call.accepted = true;
      call.owner.onAccepted(call);
    } else if (header.type === "result" && header.size) {
      call.reply = { header, body: Buffer.allocUnsafeSlow(header.size), filled: 0 };
    } else if (header.type === "result") {
      this.#succeed(call, header, NO_BYTES);
    } else if (header.type === "error" && header.error) {
      this.#refused(call, header.error);
    }
  }

  onBody(bytes: Buffer): void {
    const call = this.#receiving;
    const reply = call?.reply;
    if (!reply) return;
    reply.body.set(bytes, reply.filled);
    reply.filled += bytes.length;
    if (reply.filled === reply.body.length) this.#succeed(call, reply.header, reply.body);
  }

  #refusal(call: WireCall, now: number): Failure | undefined {
    const hello = this.#connection?.hello;
    if (hello) {
      const refusal = refusalOf(hello, call);
      if (refusal) this.#served();
      return refusal;
    }
    if (!this.#outage || call.mayBeTaken || !call.owner.givesUp(this.#outage)) return undefined;
    if (this.#breaker.state === "probing") this.#retryAt = now;
    return now < this.#retryAt ? this.#outage : undefined;
  }

  #send(call: WireCall): void {
    const connection = this.#connection;
    if (!connection?.hello) return;
    if (call.takenEarlier && call.deliveredAt) this.resent++;
    connection.outbox.sendCall(call);
    connection.watch();
  }

  #reconnect(now: number): void {
    if (this.#connection || !this.waiting) return;
    if (now < this.#retryAt) {
      this.#retryTimer ??= setTimeout(() => {
        this.#retryTimer = undefined;
        this.#reconnect(Infinity);
      }, this.#retryAt - now).unref();
      return;
    }
    clearTimeout(this.#retryTimer);
    this.#retryTimer = undefined;
    this.#connection = new Connection(this.#settings.socket, this.#settings.hangTimeoutMs, this);
  }

  #disconnect(): void {
    this.#connection = undefined;
    this.#receiving = undefined;
    for (const call of this.#calls.values()) {
      if (call.stage !== "sent") continue;
      call.stage = "admitted";
      call.takenEarlier = call.mayBeTaken;
      call.delivered = false;
      call.reply = undefined;
    }
  }

  /** Visits every call. None is admitted meanwhile, so each is seen once, in the stage that it had. */
  #review(visit: (call: WireCall) => void): void {
    this.#admitting = true;
    for (const call of [...this.#calls.values()]) {
      if (call.stage !== "ended") visit(call);
    }
    this.#admitting = false;
    this.#admit();
  }

  #admit(): void {
    if (this.#admitting) return;
    for (let next = this.bounds.next(); next; next = this.bounds.next()) this.#send(next);
  }

  readonly #expire = (call: WireCall): void => {
    let failure: Failure = { code: "timeout", message: "the sidecar did not answer within the call's timeout" };
    if (!this.connected) failure = this.#outage ?? { ...failure, divert: "unreachable" };
    else if (call.stage === "queued") failure.message = "the call timed out waiting under maxCalls or maxBytes";
    // A sidecar that is alive answers a request like this one, if only to say that time is up.
    if (call.stage === "sent" && !call.writes) this.#breaker.fail();
    this.withdraw(call, failure);
  };

  #refused(call: WireCall, error: Failure): void {
    if (error.code === "closed" && call.header.type !== "decode" && !call.abandoned) {
      // The sidecar is about to exit. The call waits for that, and then fares like any other.
      call.stage = "admitted";
      call.takenEarlier ||= call.accepted;
      call.delivered = false;
      return;
    }
    this.#served();
    if (error.code === "disabled") {
      // A sidecar that is switched off still finishes the keys that it knows, so this one is new to it.
      call.takenEarlier = false;
      error.divert = "disabled";
    }
    call.delivered = false;
    this.#fail(call, error);
  }

  #served(): void {
    this.#losses = 0;
    this.#breaker.succeed();
  }

  #succeed(call: WireCall, header: Header, body: Uint8Array): void {
    this.#served();
    this.#end(call);
    call.owner.onResult(call, header, body);
  }

  #fail(call: WireCall, failure: Failure): void {
    this.#end(call);
    call.owner.onFailure(call, call.mayBeTaken && promisesNotTaken(failure.code) ? inDoubt(failure) : failure);
    // Queues drop an ended call only when it reaches their head.
    call.body = NO_BYTES;
  }

  #end(call: WireCall): void {
    clearTimeout(call.timer);
    call.reply = undefined;
    this.#calls.delete(call.id);
    this.bounds.leave(call);
    this.#admit();
  }
}

/** Restates a failure for a call whose rows the sidecar may hold, wholly or in part. */
export function inDoubt(failure: Failure): Failure {
  const message = `${failure.message}; some or all of the rows may be stored, so repeat the call with its key`;
  return { ...failure, code: "unknown_outcome", message, divert: undefined };
}

/** Why the sidecar that sent this greeting will not serve a call, if it will not. */
function refusalOf(hello: Hello, call: WireCall): Failure | undefined {
  const { type } = call.header;
  if (type === "stats") return undefined;
  if (hello.disabled && !call.hasCallersKey && !call.mayBeTaken) return SWITCHED_OFF;
  if (hello.decodeInline && type === "decode") return SHARED_CPU;
  const lacked = lackedBy(hello, call.header);
  if (!lacked) return undefined;
  return { code: "misconfigured", message: `the sidecar, version ${hello.release}, has no ${lacked}; upgrade it` };
}

/** Names what a call needs and this sidecar does not have, if anything. */
function lackedBy({ features }: Hello, { type, ack, skipBadRows, onKeyReuse }: Header): string | undefined {
  if (!features?.includes(type)) return `${type} call`;
  if (onKeyReuse && !features.includes("onKeyReuse")) return "onKeyReuse";
  if (features.includes("ack")) return undefined;
  if (ack) return "queue";
  return skipBadRows && type === "insert" ? "skipBadRows for insert" : undefined;
}
