import { Fifo } from "../fifo";
import type { Handoff } from "./handoff";

/**
 * A lane may hold this many times what it leaves free: alone, four fifths of a bound. So however
 * many tables stall, each leaves room for the next.
 */
const LANE_SHARE = 4;

interface Lane {
  calls: number;
  bytes: number;
  waiting: Fifo<{ handoff: Handoff; turn: number }>;
}

/** Bounds the handoffs and bytes in flight. Of those that fit, the first to come is served first. */
export class Bounds {
  calls = 0;
  bytes = 0;
  queued = 0;
  readonly #lanes = new Map<string, Lane>();
  readonly #blocked = new Set<Lane>();
  #turns = 0;

  constructor(
    public maxCalls: number,
    readonly maxBytes: number,
  ) {}

  /** Admits a handoff, or queues it and returns false. */
  enter(handoff: Handoff): boolean {
    let lane = this.#lanes.get(handoff.lane);
    if (!lane) {
      lane = { calls: 0, bytes: 0, waiting: new Fifo() };
      this.#lanes.set(handoff.lane, lane);
    }
    if (!this.#blocked.has(lane) && this.#fits(lane, handoff)) {
      this.#admit(lane, handoff);
      return true;
    }
    lane.waiting.push({ handoff, turn: this.#turns++ });
    this.#blocked.add(lane);
    this.queued++;
    return false;
  }

  /** Ends a handoff that entered, and frees its share or its place in the queue. */
  leave(handoff: Handoff): void {
    const lane = this.#lanes.get(handoff.lane) as Lane;
    if (handoff.stage === "queued") this.queued--;
    else this.#count(lane, -1, -handoff.body.length);
    handoff.stage = "ended";
    this.#tidy(lane);
    if (lane.calls === 0 && !lane.waiting.first) this.#lanes.delete(handoff.lane);
  }

  /** Admits and returns the oldest queued handoff that now fits. */
  next(): Handoff | undefined {
    if (this.queued === 0) return undefined;
    let oldest: Lane | undefined;
    let oldestTurn = Infinity;
    for (const lane of this.#blocked) {
      const first = lane.waiting.first;
      if (first && first.turn < oldestTurn && this.#fits(lane, first.handoff)) {
        oldest = lane;
        oldestTurn = first.turn;
      }
    }
    const handoff = oldest?.waiting.first?.handoff;
    if (!oldest || !handoff) return undefined;
    this.queued--;
    this.#admit(oldest, handoff);
    this.#tidy(oldest);
    return handoff;
  }

  #fits(lane: Lane, handoff: Handoff): boolean {
    // An idle lane takes one handoff of any size, or a large one could wait for ever.
    if (lane.calls === 0) return this.calls < this.maxCalls && this.bytes < this.maxBytes;
    const size = handoff.body.length;
    return (
      lane.calls < LANE_SHARE * (this.maxCalls - this.calls) &&
      lane.bytes + size <= LANE_SHARE * (this.maxBytes - this.bytes - size)
    );
  }

  #admit(lane: Lane, handoff: Handoff): void {
    handoff.stage = "admitted";
    this.#count(lane, 1, handoff.body.length);
  }

  #count(lane: Lane, calls: number, bytes: number): void {
    lane.calls += calls;
    lane.bytes += bytes;
    this.calls += calls;
    this.bytes += bytes;
  }

  #tidy(lane: Lane): void {
    while (lane.waiting.first && lane.waiting.first.handoff.stage !== "queued") lane.waiting.shift();
    if (!lane.waiting.first) this.#blocked.delete(lane);
  }
}
