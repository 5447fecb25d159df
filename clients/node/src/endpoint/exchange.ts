import type { IncomingMessage, ServerResponse } from "node:http";
import type { EndpointRequest } from "./options";
import type { Refusal } from "./refusal";
import { type Reply, refusalReply } from "./reply";
import { type Format, formatOf } from "./route";

/** A response of node:http or Express, or Fastify's wrapper of one. */
export type EndpointResponse = ServerResponse | { raw: ServerResponse; hijack(): unknown };

/** One request and its response, whichever framework they came through. */
export class Exchange<Request extends EndpointRequest> {
  /** The request as the host knows it. */
  readonly request: Request;
  readonly incoming: IncomingMessage;
  /** Undefined if the request's content type is not OTLP's. */
  readonly format: Format | undefined;
  readonly #response: ServerResponse;

  /** Takes the response over from its framework. */
  constructor(request: Request, response: EndpointResponse) {
    this.request = request;
    this.incoming = incomingOf(request);
    this.format = formatOf(this.incoming.headers["content-type"]);
    if ("hijack" in response) response.hijack();
    this.#response = "hijack" in response ? response.raw : response;
  }

  get replyFormat(): Format {
    return this.format ?? "protobuf";
  }

  /** What a body parser has made of the request, if one has run. */
  get parsedBody(): unknown {
    return (this.request as { body?: unknown }).body;
  }

  /** Whether a reply can still reach the sender. The host may have sent one itself, as after a timeout of its own. */
  get canReply(): boolean {
    return this.incoming.socket?.writable === true && !this.#response.headersSent;
  }

  /** Waits for a promise, but no longer than the sender does. */
  whileSenderWaits(promise: Promise<unknown>): Promise<void> {
    if (!this.canReply) return Promise.resolve();
    return new Promise((resolve) => {
      this.#response.once("close", resolve);
      // After a stall of the event loop, the news that the sender has left may be further on in this turn.
      const atEndOfTurn = (): unknown => setImmediate(resolve);
      promise.then(atEndOfTurn, atEndOfTurn);
    });
  }

  send({ status, headers, body }: Reply): void {
    if (this.canReply) this.#response.writeHead(status, headers).end(body);
  }

  refuse(refusal: Refusal): void {
    this.send(refusalReply(this.replyFormat, refusal));
  }
}

/** Returns the request of node:http. */
export function incomingOf(request: EndpointRequest): IncomingMessage {
  return "rawHeaders" in request ? request : request.raw;
}
