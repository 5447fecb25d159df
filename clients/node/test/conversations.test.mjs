// Plays the conversations that every client must pass. The file itself explains their steps.
import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { describe, it } from "node:test";
import { decode } from "@msgpack/msgpack";
import { Outrigger } from "outrigger-client";
import { parse } from "yaml";
import { repositoryPath } from "../demo/processes.mjs";
import { sender } from "./support/mock.mjs";
import { failure, freshPath, receipt, withKillSwitch } from "./support/stack.mjs";

const HELLO = { version: 1, features: ["insert", "insertRows", "last"], maxCalls: 100, maxPayloadBytes: 64 << 20 };
const FELL_BACK = { rows: -1 };

function assertWithin(name, value, least, most) {
  assert.ok(value >= least && value <= most, `${name} is ${value}, and not from ${least} to ${most}`);
}

/** Items that wait for their reader, or the other way round. */
class Mailbox {
  items = [];
  #events = new EventEmitter();

  put(item) {
    this.items.push(item);
    this.#events.emit("put");
  }

  async take() {
    if (this.items.length === 0) await once(this.#events, "put");
    return this.items.shift();
  }
}

/** The sidecar's end of one connection. */
function peerOf(socket, mayFlush) {
  const peer = { socket, send: sender(socket), frames: new Mailbox(), muted: false };
  const onFrame = (frame) => {
    const { type, id } = frame.header;
    if (type === "ping" || type === "stats") {
      if (!peer.muted) peer.send({ type: "result", id });
    } else if (type !== "flush" || !mayFlush) {
      peer.frames.put(frame);
    }
  };
  let unread = Buffer.alloc(0);
  socket.on("error", () => undefined);
  socket.on("data", (bytes) => {
    unread = Buffer.concat([unread, bytes]);
    while (unread.length >= 8) {
      const bodyStart = 8 + unread.readUInt32LE(0);
      const end = bodyStart + unread.readUInt32LE(4);
      if (unread.length < end) return;
      onFrame({ header: decode(unread.subarray(8, bodyStart)), body: unread.subarray(bodyStart, end) });
      unread = unread.subarray(end);
    }
  });
  return peer;
}

/** Has a method for each kind of step, named after the step's first key. */
class Player {
  /** The step that is being played, until all have been. */
  at = "the start";
  #path = freshPath();
  #peers = new Mailbox();
  #losses = new Mailbox();
  #calls = new Map();
  #t;
  #conversation;
  #client;
  #server;
  #peer;
  #greetedAt;

  constructor(t, conversation) {
    this.#t = t;
    this.#conversation = conversation;
    const fallback = conversation.fallback ? { insert: () => FELL_BACK, insertRows: () => FELL_BACK } : {};
    const warn = t.mock.method(process, "emitWarning", () => undefined);
    try {
      this.#client = withKillSwitch(
        conversation.killSwitch ?? "",
        () => new Outrigger({ socket: this.#path, fallback }),
      );
      assert.equal(warn.mock.callCount(), conversation.warns ? 1 : 0);
    } finally {
      warn.mock.restore();
    }
    this.#client.on("state", ({ state }) => state === "unreachable" && this.#losses.put(state));
    t.after(() => this.#client.close({ timeout: 0 }));
  }

  async play() {
    if (!this.#conversation.absent) await this.#listen();
    for (const [index, step] of this.#conversation.steps.entries()) {
      const [[kind, value]] = Object.entries(step);
      this.at = `step ${index + 1}, ${JSON.stringify(step)}`;
      await this[kind](value, step);
    }
    this.at = "the end";
    if (this.#peer) await this.client("quiet");
    this.at = undefined;
  }

  insert(name, step) {
    const body = Buffer.alloc(step.bytes ?? 4, "0123456");
    const header = { type: "insert", signal: "logs" };
    this.#insert(name, step, header, body, (options) => this.#client.insert({ signal: "logs", body }, options));
  }

  insertRows(name, step) {
    const text = (line) => (typeof line === "number" ? `{"a":"${"x".repeat(line - 9)}"}` : line);
    const lines = Array(step.times ?? 1)
      .fill((step.lines ?? ["{}"]).map(text))
      .flat();
    const body = Buffer.from(lines.map((line) => `${line}\n`).join(""));
    const rows = step.values ? lines.map((line) => JSON.parse(line)) : body;
    const header = { type: "insertRows", table: "t" };
    this.#insert(name, step, header, body, (options) => this.#client.insertRows("t", rows, options));
  }

  flush(name) {
    this.#start(name, {}, (abortSignal) => this.#client.flush({ abortSignal }));
  }

  close(name) {
    this.#start(name, {}, (abortSignal) => this.#client.close({ abortSignal }));
  }

  cancel(name) {
    this.#calls.get(name).controller.abort();
  }

  accepted(name) {
    return this.#calls.get(name).promise.accepted;
  }

  waiting(name) {
    assert.ok(!this.#calls.get(name).ended, "the call has ended");
  }

  async outcome(name, step) {
    const call = this.#calls.get(name);
    if (!step.error) {
      const wanted = step.fallback ? FELL_BACK : step.receipt;
      assert.deepEqual(await call.promise, wanted && receipt(0, wanted));
      return;
    }
    const { message = "", ...wanted } = step.error;
    const error = await failure(call.promise, wanted.code);
    const key = call.key ?? error.key;
    assert.deepEqual({ ...error }, { name: "OutriggerError", retryable: false, written: 0, key, ...wanted });
    assert.ok(key && error.message.includes(message), error.message);
  }

  hello(changes) {
    return this.#greet({ type: "hello", hello: { ...HELLO, ...changes } }, (changes.version ?? 1) === 1);
  }

  turnAway(error) {
    return this.#greet({ type: "error", error }, false);
  }

  async expect(name, { piece = 0, last, madeUpKey, resent = false, announced, size: wantedSize }) {
    const call = this.#calls.get(name);
    const { header, body } = await this.#peer.frames.take();
    const { id, timeoutMs, resentAfterMs = 0, size = 0, piece: number = 0, ...rest } = header;
    call.key ??= header.key;
    assert.deepEqual(rest, { ...call.header, key: call.key, ...(last && { last }), ...(madeUpKey && { madeUpKey }) });
    assert.deepEqual([number, resentAfterMs > 0, size], [piece, resent, wantedSize ?? size]);
    assert.ok(call.key);

    // The client's times must fit between the moments seen here, give or take their rounding.
    const now = performance.now();
    const age = now - call.startedAt;
    const firstSeenAt = call.pieces[piece]?.firstSeenAt ?? now;
    assertWithin("timeoutMs", timeoutMs, call.timeout - age - 1, call.timeout);
    if (resent) assertWithin("resentAfterMs", resentAfterMs, this.#greetedAt - firstSeenAt - 1, age + 1);

    const start = piece === 0 ? 0 : call.pieces[piece - 1].end;
    call.pieces[piece] = { id, firstSeenAt, end: start + size, body: call.body.subarray(start, start + size) };
    if (last || header.type === "insert") assert.equal(start + size, call.body.length);
    assert.ok(announced ? body.length === 0 : body.equals(call.pieces[piece].body), "another body");
  }

  async expectChunks(name, { piece = 0 }) {
    const { id, body } = this.#calls.get(name).pieces[piece];
    let got = Buffer.alloc(0);
    while (got.length < body.length) {
      const chunk = await this.#peer.frames.take();
      assert.deepEqual(chunk.header, { type: "chunk", id });
      got = Buffer.concat([got, chunk.body]);
    }
    assert.ok(got.equals(body), "another body");
  }

  async expectCancel(name, { piece = 0 }) {
    const { id } = this.#calls.get(name).pieces[piece];
    assert.deepEqual((await this.#peer.frames.take()).header, { type: "cancel", id });
  }

  async expectFlush() {
    assert.equal((await this.#peer.frames.take()).header.type, "flush");
  }

  to(name, { piece = 0, send }) {
    const { id } = this.#calls.get(name).pieces[piece];
    this.#peer.send({ type: send.error ? "error" : "result", id, ...send });
  }

  async sidecar(action) {
    if (action === "listen") {
      await this.#listen();
    } else if (action === "mute") {
      this.#peer.muted = true;
    } else {
      assert.match(action, /^(hangUp|exit)$/);
      if (action === "exit") this.#server.close();
      this.#peer.socket.destroySoon();
      this.#peer = undefined;
    }
  }

  async client(state) {
    if (state === "disconnected") {
      await this.#losses.take();
      return;
    }
    assert.equal(state, "quiet");
    // Each round trip gives a frame that is on its way the time to come.
    for (let trips = 0; trips < 5; trips++) await this.#client.stats();
    assert.deepEqual(
      this.#peer.frames.items.map(({ header }) => header),
      [],
    );
  }

  async #listen() {
    const server = createServer((socket) => {
      this.#t.after(() => socket.destroy());
      this.#peers.put(peerOf(socket, this.#conversation.mayFlush));
    });
    this.#server = server;
    this.#t.after(() => server.close());
    await once(server.listen(this.#path), "listening");
  }

  async #greet(answer, stays) {
    const peer = await this.#peers.take();
    assert.deepEqual((await peer.frames.take()).header, { type: "hello", hello: { version: 1 } });
    this.#greetedAt = performance.now();
    peer.send(answer);
    if (stays) this.#peer = peer;
    else peer.socket.destroySoon();
  }

  #insert(name, { options, keyOf, timeoutMs: timeout }, header, body, run) {
    const key = this.#calls.get(keyOf)?.key ?? options?.key;
    const known = { header: { ...header, ...options }, body, key, timeout: timeout ?? 30_000, pieces: [] };
    if (known.header.ack === "stored") delete known.header.ack;
    this.#start(name, known, (abortSignal) => run({ ...options, key, timeout, abortSignal }));
  }

  #start(name, known, run) {
    const controller = new AbortController();
    const call = { ...known, controller, startedAt: performance.now(), promise: run(controller.signal), ended: false };
    const end = () => {
      call.ended = true;
    };
    call.promise.then(end, end);
    this.#calls.set(name, call);
  }
}

const conversations = parse(readFileSync(repositoryPath("protocol/testdata/conversations.yaml"), "utf8"));
assert.ok(conversations.length > 0);

describe("conversations", { concurrency: 4 }, () => {
  for (const conversation of conversations) {
    it(conversation.name, { timeout: 20_000 }, async (t) => {
      const player = new Player(t, conversation);
      t.after(() => player.at && t.diagnostic(`stopped at ${player.at}`));
      await player.play();
    });
  }
});
