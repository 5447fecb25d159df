import type { IncomingMessage } from "node:http";
import type { Outrigger } from "../client";
import { OutriggerError } from "../errors";
import { promisesNotTaken } from "../link/wire-call";
import type { Signal } from "../types";
import { Bodies, type Share } from "./bodies";
import { type EndpointResponse, Exchange, incomingOf } from "./exchange";
import {
  type EndpointOptions,
  type EndpointRequest,
  type EndpointSettings,
  type RequestOptions,
  readEndpointSettings,
  readRequestOptions,
} from "./options";
import { refusalByHost, refusalOf } from "./refusal";
import { type Reply, refusalReply, successReply } from "./reply";
import { leftOut, report, warnOnce } from "./report";
import { checkExport, notFound, signalOf } from "./route";
import { type Export, Unanswered } from "./unanswered";

/** A handler for node:http, a middleware for Express, and an `onRequest` hook for Fastify. `next` gets other paths. */
export type OtlpHandler<Request extends EndpointRequest = IncomingMessage> = (
  request: Request,
  response: EndpointResponse,
  next?: () => void,
) => void;

/** What became of a request. It holds no error, whose stack would keep the body alive. */
interface Outcome {
  reply: Reply;
  /** Set if the request failed, and its rows may be stored under this key all the same. */
  key?: string;
}

/** Returns an OTLP/HTTP endpoint, which answers as soon as a request is in the sidecar's queue. */
export function otlpEndpoint<Request extends EndpointRequest = IncomingMessage>(
  outrigger: Outrigger,
  options: EndpointOptions<Request> = {},
): OtlpHandler<Request> {
  if (typeof outrigger?.insert !== "function") throw new TypeError("otlpEndpoint needs an Outrigger client");
  const settings = readEndpointSettings(options, warnOnce());
  const endpoint = new Endpoint(outrigger, settings);
  // It returns no promise: Fastify would take that for a second `next`.
  return (request, response, next) => {
    const signal = signalOf(incomingOf(request).url ?? "", settings.prefix);
    if (signal) endpoint.serve(new Exchange(request, response), signal);
    else if (next) next();
    else new Exchange(request, response).refuse(notFound());
  };
}

class Endpoint<Request extends EndpointRequest> {
  readonly #outrigger: Outrigger;
  readonly #settings: EndpointSettings<Request>;
  readonly #bodies: Bodies;
  readonly #unanswered = new Unanswered<Promise<Outcome>>();

  constructor(outrigger: Outrigger, settings: EndpointSettings<Request>) {
    this.#outrigger = outrigger;
    this.#settings = settings;
    this.#bodies = new Bodies(settings);
  }

  /** Takes a request from its headers to its reply. It never rejects. */
  async serve(exchange: Exchange<Request>, signal: Signal): Promise<void> {
    const share: Share = { bytes: 0 };
    try {
      checkExport(exchange.incoming, exchange.format);
      const options = await this.#authenticate(exchange);
      if (!options) return;
      const body = await this.#bodies.read(exchange.incoming, exchange.parsedBody, share);
      const contentEncoding = exchange.incoming.headers["content-encoding"];
      const payload = { signal, body, contentType: exchange.format, contentEncoding };
      await this.#storeOnce(exchange, { payload, options });
    } catch (error) {
      exchange.refuse(refusalOf(error));
      this.#report(exchange, error);
    } finally {
      this.#bodies.release(share);
    }
  }

  /** Returns the host's options for a request, or refuses it and returns nothing. */
  async #authenticate(exchange: Exchange<Request>): Promise<RequestOptions | undefined> {
    try {
      return readRequestOptions(await this.#settings.options(exchange.request));
    } catch (error) {
      exchange.refuse(refusalByHost(error));
      this.#report(exchange, error);
      return undefined;
    }
  }

  /** Stores a request and answers it. If its sender cannot know the outcome, the retry will find that. */
  async #storeOnce(exchange: Exchange<Request>, request: Export): Promise<void> {
    const outcome = this.#store(exchange, request, this.#unanswered.take(request));
    // The retry can come as soon as the sender has left, and so before there is an outcome.
    await exchange.whileSenderWaits(outcome);
    const hasLeft = !exchange.canReply;
    if (hasLeft) this.#unanswered.add(request, outcome);
    const { reply, key } = await outcome;
    if (key && !hasLeft) this.#unanswered.add(request, outcome);
    exchange.send(reply);
  }

  /** Queues a request, unless it repeats one that turns out to be queued. It never rejects. */
  async #store(exchange: Exchange<Request>, request: Export, repeated: Promise<Outcome> | undefined): Promise<Outcome> {
    const earlier = await repeated;
    if (earlier?.reply.status === 200) return earlier;
    const { payload, options } = request;
    try {
      const receipt = await this.#outrigger.insert(payload, {
        ...options,
        key: earlier?.key,
        ack: "queued",
        skipBadRows: true,
        timeout: this.#settings.timeout,
      });
      if (receipt.rejected.length > 0) this.#report(exchange, leftOut(receipt));
      return { reply: successReply(exchange.replyFormat, payload.signal, receipt) };
    } catch (error) {
      this.#report(exchange, error);
      return { reply: refusalReply(exchange.replyFormat, refusalOf(error)), key: keyForRetry(error, earlier?.key) };
    }
  }

  #report(exchange: Exchange<Request>, error: unknown): void {
    report(this.#settings.onError, error, exchange.request);
  }
}

/** Returns the key that the retry of a failed request must have, if some of its rows may be stored. */
function keyForRetry(error: unknown, earlierKey: string | undefined): string | undefined {
  if (!(error instanceof OutriggerError) || promisesNotTaken(error.code)) return earlierKey;
  return error.retryable ? error.key : undefined;
}
