// The ways to handle OTLP payloads.
import { deepStrictEqual } from "node:assert";
import { readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import { Piscina } from "piscina";
import { Outrigger } from "../../../../clients/node";
import { connect } from "./clickhouse";
import type { Job, Way } from "./job";
import { convert, type Task } from "./task";

type Handle = (body: Buffer) => Promise<unknown>;

/** The client's code runs once a call and a peer's once an item, so it needs more calls before V8 optimizes it. */
const PRIMING_CALLS = 5000;

function viaOutrigger(job: Job): Omit<Way, "calls" | "call"> & { handle: Handle } {
  const outrigger = new Outrigger({ socket: job.socket });
  const payload = { signal: job.signal, contentType: job.format, contentEncoding: job.encoding };
  if (job.work === "insert") {
    const handle: Handle = (body) => outrigger.insert({ ...payload, body });
    const flush = (): Promise<void> => outrigger.flush();
    const primer = readFileSync(job.primer);
    const prime = (): Promise<unknown> =>
      Promise.all([...Array.from({ length: PRIMING_CALLS }, () => handle(primer)), flush()]);
    return { handle, flush, prime };
  }
  return {
    handle: (body) =>
      job.work === "rows" ? outrigger.rows({ ...payload, body }) : outrigger.decode({ ...payload, body }),
    check: async () => deepStrictEqual((await outrigger.stats()).fallbacks, {}),
  };
}

function viaInline(job: Job): Handle {
  // zlib's own threads inflate, which spares the main thread.
  const inflate = job.encoding === "gzip" ? promisify(gunzip) : async (body: Buffer): Promise<Buffer> => body;
  if (job.work !== "insert") return async (body) => convert(job, await inflate(body));
  const insert = connect(job);
  return async (body) => {
    const tables = convert({ ...job, work: "rows" }, await inflate(body)) as Record<string, object[]>;
    for (const [table, rows] of Object.entries(tables)) await insert(table, rows);
  };
}

/** Workers start early, never idle out, and leave one CPU to the main thread. */
function viaPool({ work, signal, format, encoding }: Job, asText: boolean): Handle {
  const threads = Math.min(4, Math.max(1, availableParallelism() - 1));
  const pool = new Piscina<Task, unknown>({
    filename: join(__dirname, "task.js"),
    name: "runInWorker",
    minThreads: threads,
    maxThreads: threads,
    recordTiming: false,
  });
  return async (body) => {
    const result = await pool.run({ work, signal, format, encoding, body, asText });
    return asText ? JSON.parse(result as string) : result;
  };
}

export function payloadsWay(job: Job): Way {
  // A small Buffer is a view of a shared block, all of which would be copied to a worker.
  const read = (file: string): Buffer => Buffer.from(new Uint8Array(readFileSync(file)).buffer);
  const files = new Map([...new Set(job.files)].map((file) => [file, read(file)]));
  const bodies = job.files.map((file) => files.get(file) as Buffer);
  const { handle, ...hooks } =
    job.via === "Outrigger"
      ? viaOutrigger(job)
      : { handle: job.via === "inline" ? viaInline(job) : viaPool(job, job.via !== "worker pool") };
  return { calls: bodies.length, call: (index) => handle(bodies[index]), ...hooks };
}
