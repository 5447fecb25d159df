import { Readable } from "node:stream";
import { ClickHouseLogLevel, createClient } from "@clickhouse/client";
import type { Job } from "./job";

type Insert = (table: string, rows: Iterable<object> | Buffer) => Promise<unknown>;

/** Returns the peers' way into ClickHouse: JSONEachRow through @clickhouse/client. */
export function connect(job: Job): Insert {
  const client = createClient({
    url: job.clickhouse,
    // Gzip would only slow down the one-row inserts of awaiting workers.
    compression: { request: job.work !== "await" },
    request_timeout: 300_000,
    log: { level: ClickHouseLogLevel.OFF },
    // Deduplication by content would drop a payload that the load repeats.
    clickhouse_settings: { async_insert: 0, deduplicate_insert: "disable" },
  });
  return async (table, rows) => {
    if (!Buffer.isBuffer(rows)) {
      const values = job.streams ? Readable.from(rows) : (rows as object[]);
      return client.insert({ table, values, format: "JSONEachRow" });
    }
    const values = Readable.from(rows, { objectMode: false });
    const { stream } = await client.exec({ query: `INSERT INTO ${table} FORMAT JSONEachRow`, values });
    return stream.toArray();
  };
}
