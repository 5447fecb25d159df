import { Fifo } from "../fifo";
import type { WireCall } from "./wire-call";

/**
 * A queue may hold this many times what it leaves free: alone, four fifths of a bound. So however
 * many tables stall, each leaves room for the next.
 */
const QUEUE_SHARE = 4;

/** The calls of one tenant's table, or all decodes: those in flight, and those that wait. */
interface Queue {
  calls: number;
  bytes: number;
  waiting: Fifo<{ call: WireCall; turn: number }>;
}

/** Bounds the calls and bytes in flight. Of those that fit, the first to come is served first. */
export class Bounds {
  calls = 0;
  bytes = 0;
  queued = 0;
  readonly #queues = new Map<string, Queue>();
  readonly #blocked = new Set<Queue>();
  #turns = 0;

  constructor(
    public maxCalls: number,
    readonly maxBytes: number,
  ) {}

  /** Admits a call, or queues it and returns false. */
  enter(call: WireCall): boolean {
    let queue = this.#queues.get(call.queueName);
    if (!queue) {
      queue = { calls: 0, bytes: 0, waiting: new Fifo() };
      this.#queues.set(call.queueName, queue);
    }
    if (!this.#blocked.has(queue) && this.#fits(queue, call)) {
      this.#admit(queue, call);
      return true;
    }
    queue.waiting.push({ call, turn: this.#turns++ });
    this.#blocked.add(queue);
    this.queued++;
    return false;
  }

  /** Ends a call that entered, and frees its share or its place in the queue. */
  leave(call: WireCall): void {
    const queue = this.#queues.get(call.queueName) as Queue;
    if (call.stage === "queued") this.queued--;
    else this.#count(queue, -1, -call.body.length);
    call.stage = "ended";
    this.#tidy(queue);
    if (queue.calls === 0 && !queue.waiting.first) this.#queues.delete(call.queueName);
  }

  /** Admits and returns the oldest queued call that now fits. */
  next(): WireCall | undefined {
    if (this.queued === 0) return undefined;
    let oldest: Queue | undefined;
    let oldestTurn = Infinity;
    for (const queue of this.#blocked) {
      const first = queue.waiting.first;
      if (first && first.turn < oldestTurn && this.#fits(queue, first.call)) {
        oldest = queue;
        oldestTurn = first.turn;
      }
    }
    const call = oldest?.waiting.first?.call;
    if (!oldest || !call) return undefined;
    this.queued--;
    this.#admit(oldest, call);
    this.#tidy(oldest);
    return call;
  }

  #fits(queue: Queue, call: WireCall): boolean {
    // An idle queue takes one call of any size, or a large one could wait for ever.
    if (queue.calls === 0) return this.calls < this.maxCalls && this.bytes < this.maxBytes;
    const size = call.body.length;
    return (
      queue.calls < QUEUE_SHARE * (this.maxCalls - this.calls) &&
      queue.bytes + size <= QUEUE_SHARE * (this.maxBytes - this.bytes - size)
    );
  }

  #admit(queue: Queue, call: WireCall): void {
    call.stage = "admitted";
    this.#count(queue, 1, call.body.length);
  }

  #count(queue: Queue, calls: number, bytes: number): void {
    queue.calls += calls;
    queue.bytes += bytes;
    this.calls += calls;
    this.bytes += bytes;
  }

  #tidy(queue: Queue): void {
    while (queue.waiting.first && queue.waiting.first.call.stage !== "queued") queue.waiting.shift();
    if (!queue.waiting.first) this.#blocked.delete(queue);
  }
}
