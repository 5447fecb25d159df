import { EventEmitter } from "node:events";
import { refuseUnknown } from "./arguments";
import { Acceptance } from "./calls/accepted";
import { CALL_OPTIONS, type Call } from "./calls/call";
import { Context } from "./calls/context";
import { DecodeCall } from "./calls/decode";
import { Drain } from "./calls/drain";
import { InsertCall } from "./calls/insert";
import { InsertRowsCall } from "./calls/insert-rows";
import { RowsCall } from "./calls/rows";
import { StatsCall } from "./calls/stats";
import { Write } from "./calls/write";
import { OutriggerError } from "./errors";
import type { Failure } from "./link/wire-call";
import { type OutriggerOptions, readSettings } from "./options";
import type { OtlpTrees } from "./otlp";
import type {
  CallName,
  CallOptions,
  InsertOptions,
  InsertRowsOptions,
  OutriggerEvents,
  Payload,
  PendingReceipt,
  Rows,
  RowsOptions,
  Signal,
  Stats,
  Tables,
} from "./types";

const CLOSED: Failure = { code: "closed", message: "the client was closed" };

/** A host's handle on the sidecar. It connects on first use, and never keeps an idle process alive. */
export class Outrigger extends EventEmitter<OutriggerEvents> {
  readonly #context: Context;

  constructor(options: OutriggerOptions = {}) {
    super();
    this.#context = new Context(readSettings(options), this);
  }

  /** Returns the tree that protobufjs's `decode().toJSON()`, or `JSON.parse`, gives for an OTLP request. */
  decode<S extends Signal>(payload: Payload<S>, options: CallOptions = {}): Promise<OtlpTrees[S]> {
    return this.#start("decode", () => new DecodeCall(this.#context, payload, options)) as Promise<OtlpTrees[S]>;
  }

  /** Returns the rows that `insert` would write, by table. */
  rows(payload: Payload, options: RowsOptions = {}): Promise<Tables> {
    return this.#start("rows", () => new RowsCall(this.#context, payload, options));
  }

  /** Stores an OTLP request. The receipt comes when ClickHouse holds its rows, unless `ack` is "queued". */
  insert(payload: Payload, options: InsertOptions = {}): PendingReceipt {
    return this.#write("insert", options, () => new InsertCall(this.#context, payload, options));
  }

  /** Stores rows in a table that exists. The receipt comes when ClickHouse holds them, unless `ack` is "queued". */
  insertRows(table: string, rows: Rows, options: InsertRowsOptions = {}): PendingReceipt {
    return this.#write("insertRows", options, () => new InsertRowsCall(this.#context, table, rows, options));
  }

  /**
   * Has every earlier insert sent to ClickHouse at once, and resolves when each has its own receipt or error.
   * It does not wait for the sidecar's queue to drain.
   */
  async flush(options: CallOptions = {}): Promise<void> {
    refuseUnknown("flush", options, CALL_OPTIONS);
    const inserts = [...this.#context.calls].filter((call) => call instanceof Write);
    return new Drain(this.#context, inserts, options).start();
  }

  /** Returns the client's state and counters, and the sidecar's if it can be reached. */
  async stats(options: CallOptions = {}): Promise<Stats> {
    refuseUnknown("stats", options, CALL_OPTIONS);
    return new StatsCall(this.#context, options).start();
  }

  /** Refuses new calls, flushes, and lets open calls finish until the timeout. When it resolves, all have settled. */
  async close(options: CallOptions = {}): Promise<void> {
    refuseUnknown("close", options, CALL_OPTIONS);
    const context = this.#context;
    const drain = new Drain(context, [...context.calls], options);
    context.closingAt ??= performance.now();
    // A second call may have less patience than the first. Whichever ends first ends both.
    await drain.start().catch(() => undefined);
    for (const call of context.calls) {
      if (!(call instanceof Drain)) call.stop(CLOSED);
    }
    context.link.close();
    context.become("closed");
  }

  #write(name: CallName, options: Pick<InsertOptions, "key">, make: () => Write): PendingReceipt {
    return this.#start(name, make, (error) => {
      if (error instanceof OutriggerError)
        Object.assign(error, { key: options.key ?? this.#context.keys.make(), written: 0 });
      return Acceptance.refused(error);
    }) as PendingReceipt;
  }

  #start<T>(name: CallName, make: () => Call<T>, refuse?: (error: unknown) => Promise<T>): Promise<T> {
    let call: Call<T>;
    try {
      call = make();
    } catch (error) {
      return refuse?.(error) ?? Promise.reject(error);
    }
    this.#context.counters.calls[name]++;
    return call.start(this.#context.closingAt === undefined ? undefined : CLOSED);
  }
}
