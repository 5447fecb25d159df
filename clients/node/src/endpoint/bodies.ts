import type { IncomingMessage } from "node:http";
import { overloaded, Refusal } from "./refusal";

/** A short chunk counts as this much, since the objects around its bytes take memory too. */
const MIN_CHUNK_BYTES = 256;
/** A body that has been arriving for this long gives way to others when there is no room. */
const SLOW_MS = 1000;

const CONSUMED =
  "otlpEndpoint needs the request's bytes, but they were already parsed or read; " +
  "mount it before any body parser, or after one that leaves a Buffer in request.body";

interface Limits {
  maxBodyBytes: number;
  maxHeldBytes: number;
  bodyTimeoutMs: number;
}

/** One request's part of the bytes that are held. */
export interface Share {
  bytes: number;
}

interface Arrival {
  startedAt: number;
  refuse(refusal: Refusal): void;
}

/** Reads the bodies of one endpoint, within its limits. Only bytes that have come are counted, never promised ones. */
export class Bodies {
  readonly #limits: Limits;
  /** The bodies that are not yet whole, oldest first. */
  readonly #arriving = new Map<Share, Arrival>();
  #heldBytes = 0;

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  /** Returns a request's body, which counts under `share` until its release. `parsed` is what a framework made of it. */
  async read(request: IncomingMessage, parsed: unknown, share: Share): Promise<Uint8Array> {
    if (parsed instanceof Uint8Array) {
      const refusal = this.#checkSize(parsed.length) ?? this.#hold(share, parsed.length);
      if (refusal) throw refusal;
      return parsed;
    }
    if (request.readableDidRead || request.readableEncoding) throw new TypeError(CONSUMED);
    if (request.readableEnded) return Buffer.alloc(0);
    if (request.destroyed) throw cutShort();
    const refusal = this.#checkSize(Number(request.headers["content-length"] ?? 0));
    if (refusal) throw refusal;
    return this.#receive(request, share);
  }

  /** Gives back what a request holds. */
  release(share: Share): void {
    this.#heldBytes -= share.bytes;
    share.bytes = 0;
  }

  #receive(request: IncomingMessage, share: Share): Promise<Uint8Array> {
    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      let size = 0;
      // The request flows on, so the rest of a refused body is dropped, and its sender gets to read the reply.
      const stop = (): void => {
        clearTimeout(timer);
        request.off("data", onData).off("end", onEnd).off("close", onClose);
        this.#arriving.delete(share);
      };
      const refuse = (refusal: Refusal): void => {
        stop();
        this.release(share);
        reject(refusal);
      };
      const onData = (chunk: Buffer): void => {
        size += chunk.length;
        const refusal = this.#checkSize(size) ?? this.#hold(share, Math.max(chunk.length, MIN_CHUNK_BYTES));
        if (refusal) refuse(refusal);
        else chunks.push(chunk);
      };
      const onEnd = (): void => {
        stop();
        resolve(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks, size));
      };
      const onClose = (): void => refuse(cutShort());
      const timer = setTimeout(() => refuse(tooSlow()), this.#limits.bodyTimeoutMs);
      this.#arriving.set(share, { startedAt: performance.now(), refuse });
      request.on("data", onData).on("end", onEnd).on("close", onClose).resume();
    });
  }

  #checkSize(bytes: number): Refusal | undefined {
    const { maxBodyBytes } = this.#limits;
    if (bytes <= maxBodyBytes) return undefined;
    return new Refusal(413, `the limit on a body is ${maxBodyBytes} bytes; send fewer items at a time`);
  }

  /** Counts more bytes under a share, or returns a refusal if there is no room for them. */
  #hold(share: Share, bytes: number): Refusal | undefined {
    if (!this.#fits(bytes)) this.#dropSlowBodies(share, bytes);
    if (!this.#fits(bytes)) return overloaded();
    share.bytes += bytes;
    this.#heldBytes += bytes;
    return undefined;
  }

  /** Makes room at the cost of slow bodies that began before the asker's, or a few stalled senders could shut out all. */
  #dropSlowBodies(asker: Share, bytes: number): void {
    const slowBefore = performance.now() - SLOW_MS;
    for (const [share, { startedAt, refuse }] of this.#arriving) {
      if (share === asker || startedAt > slowBefore || this.#fits(bytes)) return;
      if (share.bytes > 0) refuse(overloaded());
    }
  }

  #fits(bytes: number): boolean {
    return this.#heldBytes + bytes <= this.#limits.maxHeldBytes;
  }
}

function cutShort(): Refusal {
  return new Refusal(400, "the connection closed before the body was whole");
}

/** HTTP has 408 for this, but an exporter would drop its data. */
function tooSlow(): Refusal {
  return new Refusal(503, "the body took too long to arrive; try again");
}
