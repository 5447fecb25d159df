import type { Socket } from "node:net";
import { Fifo } from "../fifo";
import { FrameWriter, type Header, MAX_CHUNK_BYTES, NO_BYTES } from "./frames";
import type { Handoff } from "./handoff";

/** One write holds about this much, which bounds how long a small call waits behind large ones. */
const WRITE_BYTES = 2 * MAX_CHUNK_BYTES;

/** With this much sent unasked and not yet answered, a sidecar is likely to drop further bodies and ask again. */
const UNASKED_BYTES = 4 << 20;
/** A body this short costs less to send twice than to announce. */
const ALWAYS_WHOLE_BYTES = 8 << 10;

/** What an Outbox needs from its link. */
export interface OutboxListener {
  nextId(): number;
  /** The handoff's options do not fit in a frame. */
  onOversized(handoff: Handoff): void;
}

/** Writes a connection's frames: all those of one turn of the event loop together, one write at a time. */
export class Outbox {
  readonly #socket: Socket;
  readonly #listener: OutboxListener;
  readonly #frames = new FrameWriter();
  readonly #urgent = new Fifo<Header>();
  readonly #calls = new Fifo<Handoff>();
  readonly #bodies = new Fifo<Handoff>();
  /** The handoffs whose last bytes are in the current write. */
  #delivering: Handoff[] = [];
  /** The lengths of the bodies that were sent unasked and have had no answer, and their sum. */
  readonly #unasked = new Map<Handoff, number>();
  #unaskedBytes = 0;
  #flushDue = false;
  #busy = false;

  constructor(socket: Socket, listener: OutboxListener) {
    this.#socket = socket;
    this.#listener = listener;
  }

  /** Sends a frame with no body ahead of the calls. */
  sendUrgent(header: Header): void {
    this.#urgent.push(header);
    this.#schedule();
  }

  /** Sends a call's frame, with its body if that fits. */
  sendCall(handoff: Handoff): void {
    this.#calls.push(handoff);
    this.#schedule();
  }

  /** Sends a body in chunks, in turn with other bodies. */
  sendBody(handoff: Handoff): void {
    handoff.offset = 0;
    this.#bodies.push(handoff);
    this.#schedule();
  }

  /** Sends a flush after the hurried calls that wait here. */
  sendFlush(): void {
    this.#flushDue = true;
    this.#schedule();
  }

  /** Notes that a handoff no longer waits in the sidecar for its turn. */
  answered(handoff: Handoff): void {
    this.#unaskedBytes -= this.#unasked.get(handoff) ?? 0;
    this.#unasked.delete(handoff);
  }

  /** Whether the socket has yet to read the end of this handoff's body from its caller's memory. */
  borrows(handoff: Handoff): boolean {
    return this.#socket.writableLength > 0 && this.#delivering.includes(handoff);
  }

  #schedule(): void {
    if (this.#busy) return;
    this.#busy = true;
    setImmediate(this.#write);
  }

  readonly #written = (): void => {
    this.#busy = false;
    this.#delivering = [];
    if (this.#urgent.first || this.#calls.first || this.#bodies.first || this.#flushDue) this.#schedule();
  };

  readonly #write = (): void => {
    const socket = this.#socket;
    if (socket.destroyed) return;
    const now = performance.now();
    this.#gather(now);
    const parts = this.#frames.take();
    const last = parts.pop();
    if (!last) {
      this.#written();
      return;
    }
    socket.cork();
    for (const part of parts) socket.write(part);
    socket.write(last, this.#written);
    socket.uncork();
    // A write that fails at once has sent no byte, so its handoffs can still fall back.
    if (socket.errored) return;
    for (const handoff of this.#delivering) {
      handoff.delivered = true;
      handoff.deliveredAt ||= now;
    }
  };

  #gather(now: number): void {
    const frames = this.#frames;
    for (let header = this.#urgent.shift(); header; header = this.#urgent.shift()) frames.add(header);
    do {
      this.#addChunk();
      while (this.#calls.first && frames.bytes < WRITE_BYTES) this.#addCall(this.#calls.shift() as Handoff, now);
    } while (this.#bodies.first && frames.bytes < WRITE_BYTES);
    if (this.#flushDue && !this.#calls.first?.hurried) {
      this.#flushDue = false;
      frames.add({ type: "flush", id: this.#listener.nextId() });
    }
  }

  #addCall(handoff: Handoff, now: number): void {
    if (handoff.stage !== "admitted") return;
    const { header, body } = handoff;
    header.timeoutMs = Math.max(1, Math.floor(handoff.deadline - now));
    if (handoff.takenEarlier && handoff.deliveredAt) header.resentAfterMs = Math.ceil(now - handoff.deliveredAt) || 1;
    const whole = body.length <= (this.#unaskedBytes < UNASKED_BYTES ? MAX_CHUNK_BYTES : ALWAYS_WHOLE_BYTES);
    if (!this.#frames.add(header, whole ? body : NO_BYTES)) {
      this.#listener.onOversized(handoff);
      return;
    }
    handoff.stage = "sent";
    if (whole) this.#delivering.push(handoff);
    if (whole && body.length > ALWAYS_WHOLE_BYTES) {
      this.#unasked.set(handoff, body.length);
      this.#unaskedBytes += body.length;
    }
    if (handoff.hurried) this.#flushDue = true;
  }

  #addChunk(): void {
    const handoff = this.#bodies.shift();
    if (handoff?.stage !== "sent") return;
    const chunk = handoff.body.subarray(handoff.offset, handoff.offset + MAX_CHUNK_BYTES);
    this.#frames.add({ type: "chunk", id: handoff.id }, chunk);
    handoff.offset += chunk.length;
    if (handoff.offset < handoff.body.length) this.#bodies.push(handoff);
    else this.#delivering.push(handoff);
  }
}
