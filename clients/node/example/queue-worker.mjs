// A queue worker that stores each job's events once, however often the queue delivers the job.
// Standard input stands in for the queue: a job a line, as {"id": "job-1", "events": [{...}, ...]}.
// CLICKHOUSE_URL is the HTTP address that the worker inserted to before it had a sidecar.
import { createInterface } from "node:readline";
import { createClient } from "@clickhouse/client";
import { clickhouseFallback, Outrigger } from "outrigger-client";

const CHUNK_ROWS = 10_000;
const clickhouse = createClient({ url: process.env.CLICKHOUSE_URL });

// The fallback runs only for rows that the sidecar surely has not taken.
const outrigger = new Outrigger({ fallback: clickhouseFallback(clickhouse) });
outrigger.on("state", ({ state, message }) => console.error("outrigger:", message ?? state));

async function handle(job) {
  const receipts = [];
  for (let chunk = 0; chunk * CHUNK_ROWS < job.events.length; chunk++) {
    const rows = job.events.slice(chunk * CHUNK_ROWS, (chunk + 1) * CHUNK_ROWS);
    receipts.push(outrigger.insertRows("events", rows, { key: `${job.id}:${chunk}` }));
  }
  // The job is acknowledged only when ClickHouse holds all of it.
  Promise.all(receipts).then(
    () => console.log(`ack ${job.id}`),
    (error) => console.log(`${error.retryable === false ? "dead-letter" : "retry"} ${job.id}: ${error.message}`),
  );
  // The next job is taken as soon as the sidecar has room, so that many jobs share one insert.
  await Promise.allSettled(receipts.map((receipt) => receipt.accepted));
}

for await (const line of createInterface({ input: process.stdin })) {
  if (line.trim()) await handle(JSON.parse(line));
}
await outrigger.close();
await clickhouse.close();
