import { connect, type Socket } from "node:net";
import { type FrameListener, FrameReader, type Header, type Hello, MAX_CHUNK_BYTES, VERSION } from "./frames";
import { Outbox, type OutboxListener } from "./outbox";
import type { Failure } from "./wire-call";

/** Silence is counted in ticks, not time, so that a host whose own loop stalls does not blame the sidecar. */
const TICKS_TO_HANG = 6;
const TICKS_TO_PING = 2;

/** What a Connection tells its link. Nothing follows `onLost`. */
export interface ConnectionListener extends FrameListener, OutboxListener {
  /** Whether any call waits for a reply. */
  readonly waiting: boolean;
  onHello(hello: Hello): void;
  onLost(failure: Failure): void;
}

/** One socket to the sidecar, from its hello to its end. It never keeps the process alive: calls do. */
export class Connection implements FrameListener {
  /** The sidecar's greeting, once it has come. */
  hello: Hello | undefined;
  readonly outbox: Outbox;
  readonly #path: string;
  readonly #hangTimeoutMs: number;
  readonly #listener: ConnectionListener;
  readonly #socket: Socket;
  readonly #reader = new FrameReader(this);
  #watchdog: NodeJS.Timeout | undefined;
  #silentTicks = 0;
  #ended = false;

  constructor(path: string, hangTimeoutMs: number, listener: ConnectionListener) {
    this.#path = path;
    this.#hangTimeoutMs = hangTimeoutMs;
    this.#listener = listener;
    const buffer = Buffer.allocUnsafeSlow(MAX_CHUNK_BYTES);
    this.#socket = connect({ path, onread: { buffer, callback: (length) => this.#read(buffer.subarray(0, length)) } })
      .on("error", (error) => this.#lose(explain(error), error))
      .on("end", () => this.#lose("closed the connection"))
      .unref();
    this.outbox = new Outbox(this.#socket, listener);
    this.outbox.sendUrgent({ type: "hello", hello: { version: VERSION } });
    this.watch();
  }

  /** Starts to expect signs of life, until nothing waits any more. */
  watch(): void {
    this.#watchdog ??= setInterval(() => this.#tick(), this.#hangTimeoutMs / TICKS_TO_HANG).unref();
    this.#silentTicks ||= 1;
  }

  /** Closes the socket without telling the listener. */
  destroy(): void {
    this.#ended = true;
    clearInterval(this.#watchdog);
    this.#socket.destroy();
  }

  onHeader(header: Header): void {
    if (this.#ended) return;
    if (header.error && !header.id) {
      this.#lose(`ended the connection: ${header.error.message}`, undefined, header.error.code === "busy");
    } else if (this.hello) {
      this.#listener.onHeader(header);
    } else if (header.hello?.version === VERSION) {
      this.hello = header.hello;
      this.outbox.features = new Set(header.hello.features);
      this.#listener.onHello(header.hello);
    } else {
      this.#lose(`does not speak protocol version ${VERSION}`);
    }
  }

  onBody(bytes: Buffer): void {
    if (!this.#ended) this.#listener.onBody(bytes);
  }

  #read(bytes: Buffer): boolean {
    this.#silentTicks = 0;
    try {
      this.#reader.push(bytes);
    } catch (error) {
      this.#lose(`broke the protocol: ${(error as Error).message}`, error);
    }
    return true;
  }

  #tick(): void {
    if (this.#silentTicks === 0 && !this.#listener.waiting) {
      clearInterval(this.#watchdog);
      this.#watchdog = undefined;
      return;
    }
    this.#silentTicks++;
    if (this.#silentTicks > TICKS_TO_HANG) {
      this.#lose(`has not answered for ${this.#hangTimeoutMs} ms (hangTimeoutMs)`);
    } else if (this.#silentTicks === TICKS_TO_PING + 1 && this.hello) {
      this.outbox.sendUrgent({ type: "ping", id: this.#listener.nextId() });
    }
  }

  #lose(what: string, cause?: unknown, busy = false): void {
    if (this.#ended) return;
    this.destroy();
    const message = `the sidecar at ${this.#path} ${what}`;
    this.#listener.onLost(
      busy ? { code: "busy", message } : { code: "unavailable", message, cause, divert: "unreachable" },
    );
  }
}

function explain({ code, message }: NodeJS.ErrnoException): string {
  switch (code) {
    case "ENOENT":
      return "is not there (ENOENT); start `outrigger serve`, or set `socket` or OUTRIGGER_SOCKET to its path";
    case "ECONNREFUSED":
      return "is not running: nothing listens at that path (ECONNREFUSED)";
    case "EACCES":
    case "EPERM":
      return (
        `is closed to this process: permission denied (${code}). User ${process.getuid?.()}, in groups ` +
        `${process.getgroups?.().join(", ")}, needs write permission on the socket and search permission on its ` +
        "directory; give host and sidecar a shared group"
      );
    default:
      return `is out of reach: ${message}`;
  }
}
