import { type ClickHouseClient, ClickHouseLogLevel, createClient } from "@clickhouse/client";
import type { Job } from "./job";

/** The peers' client, which gzips what it sends. */
export function connect(job: Job): ClickHouseClient {
  return createClient({
    url: job.clickhouse,
    compression: { request: true },
    request_timeout: 300_000,
    log: { level: ClickHouseLogLevel.OFF },
  });
}
