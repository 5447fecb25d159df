// An OTLP/HTTP sender, for the tests of otlpEndpoint.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { buffer } from "node:stream/consumers";
import protobuf from "protobufjs";

export const JSON_TYPE = { "content-type": "application/json" };

const { root } = protobuf.parse(`syntax = "proto3";
  message Response { PartialSuccess partial_success = 1; }
  message PartialSuccess { int64 rejected = 1; string error_message = 2; }
  message Status { int32 code = 1; string message = 2; repeated Any details = 3; }
  message Any { string type_url = 1; BadRequest value = 2; }
  message BadRequest { repeated FieldViolation field_violations = 1; }
  message FieldViolation { string field = 1; string description = 2; }`);

/** Serves a handler until the test ends, and returns its URL. */
export async function serve(t, handler) {
  const server = createServer(handler);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** Begins a request on a connection of its own. Its `reply()` has `status`, `headers`, and the decoded `body`. */
export function begin(url, headers = {}, method = "POST") {
  const all = { "content-type": "application/x-protobuf", connection: "keep-alive", ...headers };
  const sending = request(url, { method, headers: all, agent: false });
  const responded = new Promise((resolve) => sending.on("response", resolve));
  sending.on("error", () => undefined);
  sending.reply = async () => readReply(await responded);
  return sending;
}

/** Sends a whole request, and returns its reply. */
export function post(url, body, headers) {
  return begin(url, headers).end(body).reply();
}

async function readReply(response) {
  const { statusCode: status, headers } = response;
  const bytes = await buffer(response);
  if (headers["content-type"] === "application/json") return { status, headers, body: JSON.parse(bytes) };
  assert.equal(headers["content-type"], "application/x-protobuf");
  return {
    status,
    headers,
    body: root
      .lookupType(status === 200 ? "Response" : "Status")
      .decode(bytes)
      .toJSON(),
  };
}
