// An OTLP/HTTP endpoint that stores what it receives in ClickHouse. PORT and HOST say where it listens.
import { once } from "node:events";
import { createServer } from "node:http";
import { Outrigger, OutriggerError } from "outrigger-client";

const MAX_BODY_BYTES = 64 << 20;
const outrigger = new Outrigger();

const server = createServer(async (request, response) => {
  const { "content-type": contentType, "content-encoding": contentEncoding } = request.headers;
  const json = /json/i.test(contentType ?? "");
  const reply = (status, message) => {
    response.writeHead(status, { "content-type": json ? "application/json" : "application/x-protobuf" });
    response.end(json ? JSON.stringify({ message }) : message && protobufStatus(message));
  };
  const signal = /^\/v1(?:development)?\/(traces|logs|metrics|profiles)\/?(?:\?|$)/.exec(request.url)?.[1];
  if (!signal) return reply(404, "the paths are /v1/traces, /v1/logs, /v1/metrics and /v1development/profiles");
  if (request.method !== "POST") return reply(405, "use POST");
  try {
    await outrigger.insert({ signal, body: await readBody(request), contentType, contentEncoding });
    reply(200);
  } catch (error) {
    // An exporter retries after 429 and 503, and drops its data after any other status.
    reply({ busy: 429, too_large: 413 }[error.code] ?? (error.retryable === false ? 400 : 503), error.message);
  }
});

async function readBody(request) {
  const chunks = [];
  let bytes = 0;
  request.on("data", (chunk) => {
    bytes += chunk.length;
    if (bytes <= MAX_BODY_BYTES) chunks.push(chunk);
  });
  await once(request, "end");
  if (bytes > MAX_BODY_BYTES) throw new OutriggerError("too_large", `the limit on a body is ${MAX_BODY_BYTES} bytes`);
  return chunks.length === 1 ? chunks[0] : Buffer.concat(chunks);
}

/** Encodes a google.rpc.Status: the tag of its message field, a two-byte length, and the text. */
function protobufStatus(message) {
  const text = Buffer.from(message.slice(0, 4000));
  return Buffer.concat([Buffer.of(0x12, 0x80 | (text.length & 0x7f), text.length >> 7), text]);
}

server.listen(Number(process.env.PORT ?? 4318), process.env.HOST ?? "127.0.0.1", () => {
  console.log(`listening on http://${server.address().address}:${server.address().port}`);
});

process.once("SIGTERM", () => {
  server.keepAliveTimeout = 1;
  server.close(() => outrigger.close());
  outrigger.flush().catch(() => undefined);
});
