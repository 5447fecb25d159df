// A stand-in for the sidecar, for the replies that a real one cannot be made to give.
import { once } from "node:events";
import { createServer } from "node:net";
import { FrameReader, FrameWriter } from "../../dist/link/frames.js";
import { freshPath } from "./stack.mjs";

const FEATURES = ["decode", "rows", "insert", "insertRows", "flush", "stats", "ping", "ack"];

/** Returns a function that writes a frame to a socket. */
export const sender = (socket) => (header, body) => {
  const writer = new FrameWriter();
  writer.add(header, body);
  socket.write(Buffer.concat(writer.take()));
};

/** Listens, greets, answers pings and stats, and passes any other header to `onCall(header, send, socket)`. */
export async function mockSidecar(t, onCall, greeting = {}) {
  const mock = { socket: freshPath(), connections: 0, headers: [] };
  const server = createServer((socket) => {
    mock.connections++;
    t.after(() => socket.destroy());
    const send = sender(socket);
    const onHeader = (header) => {
      const { type, id } = header;
      if (type === "hello")
        return send(greeting.error ? greeting : { type, hello: { version: 1, features: FEATURES, ...greeting } });
      if (type === "ping" || type === "stats") return send({ type: "result", id });
      mock.headers.push(header);
      return onCall(header, send, socket);
    };
    const reader = new FrameReader({ onHeader, onBody: () => undefined });
    socket.on("data", (bytes) => reader.push(bytes)).on("error", () => undefined);
  });
  await once(server.listen(mock.socket), "listening");
  t.after(() => server.close());
  return mock;
}
