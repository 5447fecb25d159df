import type { Socket } from "node:net";
import { Fifo } from "../fifo";
import { FrameWriter, type Header, MAX_CHUNK_BYTES, NO_BYTES } from "./frames";
import type { WireCall } from "./wire-call";

/** One write holds about this much, which bounds how long a small call waits behind large ones. */
const WRITE_BYTES = 2 * MAX_CHUNK_BYTES;

/** With this much sent unasked and not yet answered, a sidecar is likely to drop further bodies and ask again. */
const UNASKED_BYTES = 4 << 20;
/** A body this short costs less to send twice than to announce. */
const ALWAYS_WHOLE_BYTES = 8 << 10;

/** What an Outbox needs from its link. */
export interface OutboxListener {
  nextId(): number;
  /** The call's options do not fit in a frame. */
  onOversized(call: WireCall): void;
}

/** Writes a connection's frames: all those of one turn of the event loop together, one write at a time. */
export class Outbox {
  /** What the sidecar's hello lists. It would refuse a call with a key that it does not know. */
  features: ReadonlySet<string> = new Set();
  readonly #socket: Socket;
  readonly #listener: OutboxListener;
  readonly #frames = new FrameWriter();
  readonly #urgent = new Fifo<Header>();
  readonly #calls = new Fifo<WireCall>();
  readonly #bodies = new Fifo<WireCall>();
  /** The calls whose last bytes are in the current write. */
  #delivering: WireCall[] = [];
  /** The lengths of the bodies that were sent unasked and have had no answer, and their sum. */
  readonly #unasked = new Map<WireCall, number>();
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
  sendCall(call: WireCall): void {
    this.#calls.push(call);
    this.#schedule();
  }

  /** Sends a body in chunks, in turn with other bodies. */
  sendBody(call: WireCall): void {
    call.offset = 0;
    this.#bodies.push(call);
    this.#schedule();
  }

  /** Sends a flush, after the calls here that want one. */
  sendFlush(): void {
    this.#flushDue = true;
    this.#schedule();
  }

  /** Notes that a call no longer waits in the sidecar for its turn. */
  answered(call: WireCall): void {
    this.#unaskedBytes -= this.#unasked.get(call) ?? 0;
    this.#unasked.delete(call);
  }

  /** Whether the socket has yet to read the end of this call's body from its caller's memory. */
  borrows(call: WireCall): boolean {
    return this.#socket.writableLength > 0 && this.#delivering.includes(call);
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
    // A write that fails at once has sent no byte, so its calls can still fall back.
    if (socket.errored) return;
    for (const call of this.#delivering) {
      call.delivered = true;
      call.deliveredAt ||= now;
    }
  };

  #gather(now: number): void {
    const frames = this.#frames;
    for (let header = this.#urgent.shift(); header; header = this.#urgent.shift()) frames.add(header);
    do {
      this.#addChunk();
      while (this.#calls.first && frames.bytes < WRITE_BYTES) this.#addCall(this.#calls.shift() as WireCall, now);
    } while (this.#bodies.first && frames.bytes < WRITE_BYTES);
    if (this.#flushDue && !this.#calls.first?.wantsFlush) {
      this.#flushDue = false;
      frames.add({ type: "flush", id: this.#listener.nextId() });
    }
  }

  #addCall(call: WireCall, now: number): void {
    if (call.stage !== "admitted") return;
    const { header, body } = call;
    header.timeoutMs = Math.max(1, Math.floor(call.deadline - now));
    if (call.takenEarlier && call.deliveredAt) header.resentAfterMs = Math.ceil(now - call.deliveredAt) || 1;
    if (call.isLastPiece) header.last = this.features.has("last") || undefined;
    if (call.writes && !call.hasCallersKey) header.madeUpKey = this.features.has("madeUpKey") || undefined;
    const whole = body.length <= (this.#unaskedBytes < UNASKED_BYTES ? MAX_CHUNK_BYTES : ALWAYS_WHOLE_BYTES);
    const fits = this.#frames.add(header, whole ? body : NO_BYTES);
    if (!fits) {
      this.#listener.onOversized(call);
      return;
    }
    call.stage = "sent";
    if (whole) this.#delivering.push(call);
    if (whole && body.length > ALWAYS_WHOLE_BYTES) {
      this.#unasked.set(call, body.length);
      this.#unaskedBytes += body.length;
    }
    if (call.wantsFlush) this.#flushDue = true;
  }

  #addChunk(): void {
    const call = this.#bodies.shift();
    // A second `ready` in mid-body puts a call here twice.
    if (call?.stage !== "sent" || call.offset === call.body.length) return;
    const chunk = call.body.subarray(call.offset, call.offset + MAX_CHUNK_BYTES);
    this.#frames.add({ type: "chunk", id: call.id }, chunk);
    call.offset += chunk.length;
    if (call.offset < call.body.length) this.#bodies.push(call);
    else this.#delivering.push(call);
  }
}
