import type { EventEmitter } from "node:events";
import { Breaker } from "../breaker";
import { FallbackKeys } from "../fallback/keys";
import { Keys } from "../keys";
import { Link } from "../link/link";
import type { Settings } from "../options";
import type { CallName, FallbackReason, OutriggerEvents, State, Stats } from "../types";
import type { Call } from "./call";

type Counters = Pick<Stats, "calls" | "errors" | "fallbacks" | "smallDecodes" | "compared" | "mismatches">;

/** What the calls of one client share. */
export class Context {
  state: State;
  /** When `close` was called, if it was. */
  closingAt: number | undefined;
  readonly breaker: Breaker;
  readonly link: Link;
  readonly keys = new Keys();
  readonly fallbackKeys = new FallbackKeys();
  /** The calls that have not settled. */
  readonly calls = new Set<Call<unknown>>();
  readonly counters: Counters = {
    calls: { decode: 0, rows: 0, insert: 0, insertRows: 0 },
    errors: {},
    fallbacks: {},
    smallDecodes: 0,
    compared: 0,
    mismatches: 0,
  };
  readonly #events: EventEmitter;

  constructor(
    readonly settings: Settings,
    events: EventEmitter<OutriggerEvents>,
  ) {
    this.#events = events as EventEmitter;
    this.state = settings.disabled.size === Object.keys(this.counters.calls).length ? "disabled" : "idle";
    this.breaker = new Breaker(settings.breaker, (state, previous) => this.emit("breaker", { state, previous }));
    this.link = new Link(settings, this.breaker, (state, message) => this.become(state, message));
  }

  /** Emits from a microtask, so that a listener never runs in the middle of the client's work. */
  emit<Name extends keyof OutriggerEvents>(name: Name, event: OutriggerEvents[Name][0]): void {
    if (this.#events.listenerCount(name) > 0) queueMicrotask(() => this.#events.emit(name, event));
  }

  become(state: State, message?: string): void {
    const previous = this.state;
    this.state = state;
    if (state !== previous) this.emit("state", { state, previous, message });
  }

  /** Records that a call runs in the host. */
  fellBack(call: CallName, reason: FallbackReason): void {
    this.counters.fallbacks[reason] = (this.counters.fallbacks[reason] ?? 0) + 1;
    this.emit("fallback", { call, reason });
  }
}
