import { createHash, randomUUID } from "node:crypto";
import { Readable } from "node:stream";
import { text as readText } from "node:stream/consumers";
import { object, optional, refuseUnknown, textMap } from "../arguments";
import { OutriggerError } from "../errors";
import { inDoubt } from "../link/link";
import { promisesNotTaken } from "../link/wire-call";
import type { InsertRowsOptions, Receipt, Rows } from "../types";
import { type Batch, batchesOf } from "./batches";
import { clickhouseCodeOf, insertFailure, UNKNOWN_SETTING } from "./failure";
import { insertSettings, isOnlyOurs } from "./settings";
import { insertStatement } from "./statement";

/** What the fallback uses of an @clickhouse/client. */
export interface ClickHouseClientLike {
  exec(params: { query: string; values: Readable; abort_signal?: AbortSignal }): Promise<{ stream: Readable }>;
}

/** Options of `clickhouseFallback`. */
export interface ClickHouseFallbackOptions {
  /** A client for each tenant of the sidecar's config file. A call for any other is refused. */
  tenants?: Record<string, ClickHouseClientLike>;
}

/** A fallback for `insertRows`. */
export interface ClickHouseFallback {
  insertRows(table: string, rows: Rows, options?: InsertRowsOptions): Promise<Receipt>;
}

/** Makes a fallback that sends ClickHouse, through the host's own client, what the sidecar would be sent. */
export function clickhouseFallback(
  client: ClickHouseClientLike,
  options: ClickHouseFallbackOptions = {},
): ClickHouseFallback {
  refuseUnknown("clickhouseFallback", options, ["tenants"]);
  const destinations = new Map([["", new Destination("the client", client)]]);
  for (const [tenant, own] of Object.entries(optional("tenants", options.tenants, object) ?? {})) {
    destinations.set(tenant, new Destination(`tenants.${tenant}`, own));
  }
  return {
    async insertRows(table: string, rows: Rows, call: InsertRowsOptions | undefined): Promise<Receipt> {
      const { tenant, key } = call ?? {};
      const destination = destinations.get(tenant ?? "");
      if (destination) return destination.insertRows(table, rows, call ?? {});
      const message = `clickhouseFallback has no client for the tenant ${JSON.stringify(tenant)}; add one to its tenants`;
      throw new OutriggerError("misconfigured", message, { key, written: 0 });
    },
  };
}

class Destination {
  readonly #client: ClickHouseClientLike;
  /** Those of our settings that this server is too old or too new for. */
  readonly #lacked = new Set<string>();

  constructor(name: string, client: ClickHouseClientLike) {
    if (typeof client?.exec !== "function") throw new TypeError(`${name} must be an @clickhouse/client`);
    this.#client = client;
  }

  async insertRows(table: string, rows: Rows, options: InsertRowsOptions): Promise<Receipt> {
    const receipt: Receipt = { rows: 0, rejected: [], duplicate: false, maybeDuplicated: false };
    // A caller may well empty its array and fill it again.
    const batches = batchesOf(Array.isArray(rows) ? rows.slice() : rows, {
      hasColumns: Boolean(options.columns?.length),
      uncut: Boolean(options.dedupToken),
      skipped: options.skipBadRows ? receipt.rejected : undefined,
    });
    try {
      for await (const batch of batches) {
        await this.#insert(table, batch, options);
        receipt.rows += batch.indexes.length;
      }
    } catch (error) {
      throw callFailure(error, options.key, receipt.rows);
    }
    return receipt;
  }

  async #insert(table: string, batch: Batch, options: InsertRowsOptions): Promise<void> {
    const own = optional("settings", options.settings, textMap) ?? {};
    const token = options.dedupToken ?? tokenOf(batch, options);
    for (;;) {
      const settings = insertSettings(own, this.#lacked).set("insert_deduplication_token", token);
      try {
        return await this.#send(insertStatement(table, options.columns ?? [], settings), batch, options.abortSignal);
      } catch (error) {
        const unknown = unknownSetting(error, settings);
        if (!unknown || !isOnlyOurs(unknown, own))
          throw insertFailure(error, batch.indexes, options.skipBadRows === true);
        this.#lacked.add(unknown);
      }
    }
  }

  async #send(query: string, { body }: Batch, signal: AbortSignal | undefined): Promise<void> {
    const values = Readable.from([body], { objectMode: false });
    const { stream } = await this.#client.exec({ query, values, abort_signal: signal });
    // A server that has sent progress headers can only report a failure in its body.
    const reply = await readText(stream);
    if (reply.trim() === "") return;
    throw Object.assign(new Error(reply.trim().slice(0, 2000)), { code: /Code: (\d+)/.exec(reply)?.[1] });
  }
}

/**
 * Lets ClickHouse drop the repeat of a keyed call, from any process. The token covers the bytes, as it must
 * never drop other rows. A call without a key has one too, or equal rows would count as a repeat.
 */
function tokenOf({ body, indexes }: Batch, { key, columns }: InsertRowsOptions): string {
  if (!key) return randomUUID();
  return createHash("sha256")
    .update(JSON.stringify([key, columns, indexes[0]]))
    .update(body)
    .digest("hex");
}

/** Returns the setting that the server does not know. Its message may go on to suggest others. */
function unknownSetting(error: unknown, settings: Map<string, string>): string | undefined {
  if (clickhouseCodeOf(error) !== UNKNOWN_SETTING) return undefined;
  return (error as Error).message.match(/\w+/g)?.find((word) => settings.has(word));
}

function callFailure(error: unknown, key: string | undefined, written: number): OutriggerError {
  if (!(error instanceof OutriggerError)) {
    const message = `reading the rows failed: ${error instanceof Error ? error.message : String(error)}`;
    return new OutriggerError("bad_payload", message, { key, written, cause: error });
  }
  const { row, clickhouseCode, cause } = error;
  const failure = { code: error.code, message: error.message };
  const { code, message } = written > 0 && promisesNotTaken(error.code) ? inDoubt(failure) : failure;
  return new OutriggerError(code, message, { key, written, row, clickhouseCode, cause });
}
