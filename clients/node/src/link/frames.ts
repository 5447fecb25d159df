import { Decoder, Encoder } from "@msgpack/msgpack";
import type { ErrorCode } from "../errors";
import type { CallName, Receipt, SidecarStats } from "../types";

/** The protocol version that this client speaks. */
export const VERSION = 1;
/** The limit on the header of one frame. */
export const MAX_HEADER_BYTES = 1 << 20;
/** The limit on the body of one frame. */
export const MAX_CHUNK_BYTES = 256 << 10;
/** The body of a frame that has none. */
export const NO_BYTES: Uint8Array = Buffer.alloc(0);

const PREFIX_BYTES = 8;
/** Copying a body this short costs less than giving it an entry of its own in a write. */
const COPY_BELOW_BYTES = 2048;

/** The first exchange on a connection. */
export interface Hello {
  version: number;
  release?: string;
  features?: string[];
  disabled?: boolean;
  decodeInline?: boolean;
  maxPayloadBytes?: number;
  maxCalls?: number;
}

/** The header of a frame, as docs/protocol.md describes it. */
export interface Header {
  type:
    | CallName
    | "hello"
    | "flush"
    | "stats"
    | "ping"
    | "chunk"
    | "cancel"
    | "ready"
    | "accepted"
    | "result"
    | "error";
  id?: number;
  size?: number;
  timeoutMs?: number;
  signal?: string;
  contentType?: string;
  contentEncoding?: string;
  tenant?: string;
  key?: string;
  madeUpKey?: boolean;
  ack?: "queued";
  onKeyReuse?: "duplicate";
  piece?: number;
  last?: boolean;
  resentAfterMs?: number;
  constants?: Record<string, string>;
  table?: string;
  columns?: string[];
  settings?: Record<string, string>;
  dedupToken?: string;
  skipBadRows?: boolean;
  hello?: Hello;
  receipt?: Partial<Receipt>;
  whole?: boolean;
  stats?: SidecarStats;
  error?: {
    code: ErrorCode;
    message: string;
    retryable?: boolean;
    written?: number;
    row?: number;
    clickhouseCode?: number;
    earlierStored?: boolean;
  };
}

const encoder = new Encoder({ ignoreUndefined: true });

/** Gathers frames for one write. Long bodies are referred to, not copied. */
export class FrameWriter {
  /** The length of the frames gathered so far. */
  bytes = 0;
  #parts: Uint8Array[] = [];
  #slab = Buffer.allocUnsafeSlow(64 << 10);
  #start = 0;
  #end = 0;

  /** Adds a frame, or returns false if its header is past the limit. */
  add(header: Header, body: Uint8Array = NO_BYTES): boolean {
    const encoded = encoder.encodeSharedRef(header);
    if (encoded.length > MAX_HEADER_BYTES) return false;
    const copied = body.length < COPY_BELOW_BYTES ? body.length : 0;
    const needed = PREFIX_BYTES + encoded.length + copied;
    if (this.#end + needed > this.#slab.length) {
      this.#endPart();
      this.#slab = Buffer.allocUnsafeSlow(Math.max(needed, this.#slab.length));
      this.#start = 0;
      this.#end = 0;
    }
    this.#slab.writeUInt32LE(encoded.length, this.#end);
    this.#slab.writeUInt32LE(body.length, this.#end + 4);
    this.#slab.set(encoded, this.#end + PREFIX_BYTES);
    this.#end += needed;
    if (copied > 0) {
      this.#slab.set(body, this.#end - copied);
    } else if (body.length > 0) {
      this.#endPart();
      this.#parts.push(body);
    }
    this.bytes += PREFIX_BYTES + encoded.length + body.length;
    return true;
  }

  /** Returns the frames as a list of buffers, which stay valid until the next `add`. */
  take(): Uint8Array[] {
    this.#endPart();
    const parts = this.#parts;
    this.#parts = [];
    this.bytes = 0;
    this.#start = 0;
    this.#end = 0;
    return parts;
  }

  #endPart(): void {
    if (this.#end > this.#start) this.#parts.push(this.#slab.subarray(this.#start, this.#end));
    this.#start = this.#end;
  }
}

/** Takes frames from a FrameReader. */
export interface FrameListener {
  onHeader(header: Header): void;
  /** The next bytes of the last header's body. They are only valid during the call. */
  onBody(bytes: Buffer): void;
}

/** Finds the frames in a stream, wherever its reads cut them. */
export class FrameReader {
  readonly #listener: FrameListener;
  readonly #decoder = new Decoder();
  /** The start of a frame whose header is incomplete. */
  #held: Buffer | undefined;
  #bodyLeft = 0;

  constructor(listener: FrameListener) {
    this.#listener = listener;
  }

  /** Reads the next bytes of the stream and keeps no reference to them. Throws on a bad frame. */
  push(read: Buffer): void {
    const bytes = this.#held ? Buffer.concat([this.#held, read]) : read;
    this.#held = undefined;
    let at = 0;
    while (at < bytes.length) {
      const next = this.#bodyLeft > 0 ? this.#readBody(bytes, at) : this.#readHeader(bytes, at);
      if (next === at) {
        this.#held = Buffer.from(bytes.subarray(at));
        return;
      }
      at = next;
    }
  }

  #readBody(bytes: Buffer, at: number): number {
    const end = Math.min(bytes.length, at + this.#bodyLeft);
    this.#bodyLeft -= end - at;
    this.#listener.onBody(bytes.subarray(at, end));
    return end;
  }

  #readHeader(bytes: Buffer, at: number): number {
    if (bytes.length - at < PREFIX_BYTES) return at;
    const headerBytes = bytes.readUInt32LE(at);
    const bodyBytes = bytes.readUInt32LE(at + 4);
    if (headerBytes > MAX_HEADER_BYTES || bodyBytes > MAX_CHUNK_BYTES) {
      throw new Error(`a frame with a header of ${headerBytes} bytes and a body of ${bodyBytes} is past the limits`);
    }
    const end = at + PREFIX_BYTES + headerBytes;
    if (end > bytes.length) return at;
    const header = this.#decoder.decode(bytes.subarray(at + PREFIX_BYTES, end)) as Header | null;
    if (typeof header?.type !== "string") throw new Error("a frame has no type");
    this.#bodyLeft = bodyBytes;
    this.#listener.onHeader(header);
    return end;
  }
}
