import type { Breaker } from "../breaker";
import type { Settings } from "../options";
import type { State } from "../types";
import { Bounds } from "./bounds";
import { Connection, type ConnectionListener } from "./connection";
import { type Header, type Hello, MAX_HEADER_BYTES, NO_BYTES } from "./frames";
import { type Failure, type Handoff, promisesNotTaken } from "./handoff";

const FIRST_BACKOFF_MS = 100;
const LONGEST_BACKOFF_MS = 1000;
/** Ids stay small integers, which V8 keeps unboxed. */
const MAX_ID = 2 ** 30 - 1;
/** The part of the sidecar's limit on calls that is kept for pings and flushes. */
const SPARE_CALLS = 1 / 16;

const SWITCHED_OFF: Failure = {
  code: "disabled",
  message: "the sidecar takes no new work (OUTRIGGER_THREADS=0)",
  divert: "disabled",
};
const SHARED_CPU: Failure = { code: "disabled", message: "the sidecar has no CPU of its own", divert: "shared_cpu" };

/** Carries handoffs to the sidecar: connects on demand, reconnects with backoff, and resends. */
export class Link implements ConnectionListener {
  readonly bounds: Bounds;
  /** The sidecar's limit on a body, or the client's until the two have met. */
  maxPayloadBytes: number;
  resent = 0;
  readonly #settings: Settings;
  readonly #breaker: Breaker;
  readonly #onState: (state: State, message?: string) => void;
  readonly #handoffs = new Map<number, Handoff>();
  #connection: Connection | undefined;
  /** Why the last connection ended, until the next one stands. */
  #outage: Failure | undefined;
  /** Connections that have ended since the sidecar last answered a call. */
  #losses = 0;
  #retryAt = 0;
  #retryTimer: NodeJS.Timeout | undefined;
  #lastId = 0;
  /** The handoff that the current frame's body belongs to. */
  #receiving: Handoff | undefined;
  #admitting = false;

  constructor(settings: Settings, breaker: Breaker, onState: (state: State, message?: string) => void) {
    this.#settings = settings;
    this.#breaker = breaker;
    this.#onState = onState;
    this.bounds = new Bounds(settings.maxCalls, settings.maxBytes);
    this.maxPayloadBytes = settings.maxPayloadBytes;
  }

  get waiting(): boolean {
    return this.#handoffs.size > 0;
  }

  get connected(): boolean {
    return this.#connection?.hello !== undefined;
  }

  /** Takes a handoff. Its owner may hear of a failure before this returns. */
  submit(handoff: Handoff): void {
    const now = performance.now();
    const refusal = this.#refusal(handoff, now);
    if (refusal) {
      handoff.stage = "ended";
      handoff.owner.onFailure(handoff, refusal);
      return;
    }
    handoff.id = handoff.header.id = this.nextId();
    this.#handoffs.set(handoff.id, handoff);
    // This timer is also what keeps the process alive while the handoff waits.
    handoff.timer = setTimeout(this.#expire, Math.max(1, Math.round(handoff.deadline - now)), handoff);
    if (this.bounds.enter(handoff)) this.#send(handoff);
    if (!this.#connection) this.#reconnect(now);
  }

  /** Ends a handoff without the sidecar's verdict. `failure` applies if it was surely not taken. */
  withdraw(handoff: Handoff, failure: Failure): void {
    if (handoff.stage === "ended") return;
    const connection = this.#connection;
    const borrowed = handoff.writes && connection?.outbox.borrows(handoff);
    if (handoff.stage === "sent" && !handoff.accepted)
      connection?.outbox.sendUrgent({ type: "cancel", id: handoff.id });
    connection?.outbox.answered(handoff);
    // The caller may now reuse its Buffer, and the sidecar must not store what it then holds.
    if (borrowed) connection?.destroy();
    this.#fail(handoff, failure);
    if (borrowed) {
      this.#disconnect();
      this.#reconnect(performance.now());
    }
  }

  /** Asks the sidecar to insert at once what it holds of this client's. */
  flush(): void {
    if (this.connected) this.#connection?.outbox.sendFlush();
  }

  /** Drops the connection for good. Every handoff has ended. */
  close(): void {
    clearTimeout(this.#retryTimer);
    this.#connection?.destroy();
    this.#connection = undefined;
  }

  nextId(): number {
    do this.#lastId = (this.#lastId % MAX_ID) + 1;
    while (this.#handoffs.has(this.#lastId));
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
    this.#review((handoff) => {
      const refusal = refusalOf(hello, handoff);
      if (refusal) this.#fail(handoff, refusal);
      else if (handoff.stage === "admitted") this.#send(handoff);
    });
  }

  onLost(outage: Failure): void {
    this.#disconnect();
    this.#outage = outage;
    const backoff = Math.min(LONGEST_BACKOFF_MS, FIRST_BACKOFF_MS * (2 ** this.#losses++ - 1));
    const now = performance.now();
    this.#retryAt = now + backoff * (0.5 + Math.random() / 2);
    this.#onState("unreachable", outage.message);
    // A sidecar that is busy is in reach, and an open breaker would send inserts to the fallback.
    if (outage.code !== "busy") this.#breaker.fail();
    this.#review((handoff) => {
      if (!handoff.mayBeTaken && handoff.owner.givesUp(outage)) this.#fail(handoff, outage);
    });
    this.#reconnect(now);
  }

  onOversized(handoff: Handoff): void {
    this.#fail(handoff, { code: "too_large", message: `the call's options take more than ${MAX_HEADER_BYTES} bytes` });
  }

  onHeader(header: Header): void {
    const handoff = this.#handoffs.get(header.id ?? 0);
    this.#receiving = handoff;
    if (handoff?.stage !== "sent") return;
    this.#connection?.outbox.answered(handoff);
    if (header.type === "ready") {
      // The sidecar does not hold the body, though it may hold rows of it if it has accepted the call.
      handoff.delivered &&= handoff.accepted;
      this.#connection?.outbox.sendBody(handoff);
    } else if (header.type === "accepted") {
      this.#served();
      if (handoff.accepted) return;
      handoff.accepted = true;
      handoff.owner.onAccepted(handoff);
    } else if (header.type === "result" && header.size) {
      handoff.reply = { header, body: Buffer.allocUnsafeSlow(header.size), filled: 0 };
    } else if (header.type === "result") {
      this.#succeed(handoff, header, NO_BYTES);
    } else if (header.type === "error" && header.error) {
      this.#refused(handoff, header.error);
    }
  }

  onBody(bytes: Buffer): void {
    const handoff = this.#receiving;
    const reply = handoff?.reply;
    if (!reply) return;
    reply.body.set(bytes, reply.filled);
    reply.filled += bytes.length;
    if (reply.filled === reply.body.length) this.#succeed(handoff, reply.header, reply.body);
  }

  #refusal(handoff: Handoff, now: number): Failure | undefined {
    const hello = this.#connection?.hello;
    if (hello) {
      const refusal = refusalOf(hello, handoff);
      if (refusal) this.#served();
      return refusal;
    }
    if (!this.#outage || handoff.mayBeTaken || !handoff.owner.givesUp(this.#outage)) return undefined;
    if (this.#breaker.state === "probing") this.#retryAt = now;
    return now < this.#retryAt ? this.#outage : undefined;
  }

  #send(handoff: Handoff): void {
    const connection = this.#connection;
    if (!connection?.hello) return;
    if (handoff.takenEarlier && handoff.deliveredAt) this.resent++;
    connection.outbox.sendCall(handoff);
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
    this.#connection = this.#receiving = undefined;
    for (const handoff of this.#handoffs.values()) {
      if (handoff.stage !== "sent") continue;
      handoff.stage = "admitted";
      handoff.takenEarlier = handoff.mayBeTaken;
      handoff.delivered = false;
      handoff.reply = undefined;
    }
  }

  /** Visits every handoff. None is admitted meanwhile, so each is seen once, in the stage that it had. */
  #review(visit: (handoff: Handoff) => void): void {
    this.#admitting = true;
    for (const handoff of [...this.#handoffs.values()]) {
      if (handoff.stage !== "ended") visit(handoff);
    }
    this.#admitting = false;
    this.#admit();
  }

  #admit(): void {
    if (this.#admitting) return;
    for (let next = this.bounds.next(); next; next = this.bounds.next()) this.#send(next);
  }

  readonly #expire = (handoff: Handoff): void => {
    let failure: Failure = { code: "timeout", message: "the sidecar did not answer within the call's timeout" };
    if (!this.connected) failure = this.#outage ?? { ...failure, divert: "unreachable" };
    else if (handoff.stage === "queued") failure.message = "the call timed out waiting under maxCalls or maxBytes";
    // A sidecar that is alive answers a request like this one, if only to say that time is up.
    if (handoff.stage === "sent" && !handoff.writes) this.#breaker.fail();
    this.withdraw(handoff, failure);
  };

  #refused(handoff: Handoff, error: Failure): void {
    if (error.code === "closed" && handoff.header.type !== "decode") {
      // The sidecar is about to exit. The handoff waits for that, and then fares like any other.
      handoff.stage = "admitted";
      handoff.takenEarlier ||= handoff.accepted;
      handoff.delivered = false;
      return;
    }
    this.#served();
    if (error.code === "disabled") {
      // A sidecar that is switched off still finishes the keys that it knows, so this one is new to it.
      handoff.takenEarlier = false;
      error.divert = "disabled";
    }
    handoff.delivered = false;
    this.#fail(handoff, error);
  }

  #served(): void {
    this.#losses = 0;
    this.#breaker.succeed();
  }

  #succeed(handoff: Handoff, header: Header, body: Uint8Array): void {
    this.#served();
    this.#end(handoff);
    handoff.owner.onResult(handoff, header, body);
  }

  #fail(handoff: Handoff, failure: Failure): void {
    this.#end(handoff);
    handoff.owner.onFailure(handoff, handoff.mayBeTaken && promisesNotTaken(failure.code) ? inDoubt(failure) : failure);
    // Queues drop an ended handoff only when it reaches their head.
    handoff.body = NO_BYTES;
  }

  #end(handoff: Handoff): void {
    clearTimeout(handoff.timer);
    handoff.reply = undefined;
    this.#handoffs.delete(handoff.id);
    this.bounds.leave(handoff);
    this.#admit();
  }
}

/** Restates a failure for a call whose rows the sidecar may hold, wholly or in part. */
export function inDoubt(failure: Failure): Failure {
  const message = `${failure.message}; some or all of the rows may be stored, so repeat the call with its key`;
  return { ...failure, code: "unknown_outcome", message, divert: undefined };
}

/** Why the sidecar that sent this greeting will not serve a handoff, if it will not. */
function refusalOf(hello: Hello, handoff: Handoff): Failure | undefined {
  const { type } = handoff.header;
  if (type === "stats") return undefined;
  if (hello.disabled) return handoff.hasCallersKey || handoff.mayBeTaken ? undefined : SWITCHED_OFF;
  if (hello.decodeInline && type === "decode") return SHARED_CPU;
  if (hello.features?.includes(type)) return undefined;
  return { code: "misconfigured", message: `the sidecar, version ${hello.release}, has no ${type} call; upgrade it` };
}
