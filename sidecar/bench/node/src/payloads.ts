// The ways to handle OTLP payloads.
import { readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import { Piscina } from "piscina";
import { Outrigger } from "../../../../clients/node";
import { connect } from "./clickhouse";
import type { Job, Way } from "./job";
import { convert, type Task } from "./task";

type Handle = (body: Buffer) => Promise<unknown>;

/** Below this size the client decodes inline by design. */
const SMALL_BODY_BYTES = 8192;

function viaOutrigger(job: Job, bodies: Buffer[]): Pick<Way, "flush"> & { handle: Handle } {
  const refuse = (): never => {
    throw new Error("the client fell back, so the sidecar was not what was measured");
  };
  const small = bodies.some((body) => body.length < SMALL_BODY_BYTES);
  const outrigger = new Outrigger({ socket: job.socket, fallback: small ? {} : { decode: refuse } });
  const payload = { signal: job.signal, contentType: job.format, contentEncoding: job.encoding };
  if (job.work === "decode") return { handle: (body) => outrigger.decode({ ...payload, body }) };
  if (job.work === "rows") return { handle: (body) => outrigger.rows({ ...payload, body }) };
  return { handle: (body) => outrigger.insert({ ...payload, body }), flush: () => outrigger.flush() };
}

function viaInline(job: Job): Handle {
  // zlib's own threads inflate, which spares the main thread.
  const inflate = job.encoding === "gzip" ? promisify(gunzip) : async (body: Buffer): Promise<Buffer> => body;
  if (job.work !== "insert") return async (body) => convert(job, await inflate(body));
  const client = connect(job);
  return async (body) => {
    const tables = convert({ ...job, work: "rows" }, await inflate(body)) as Record<string, object[]>;
    for (const [table, rows] of Object.entries(tables)) {
      const clickhouse_settings = { async_insert: 0, deduplicate_insert: "disable" } as const;
      await client.insert({ table, values: Readable.from(rows), format: "JSONEachRow", clickhouse_settings });
    }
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
  const { handle, flush } =
    job.via === "Outrigger"
      ? viaOutrigger(job, bodies)
      : { handle: job.via === "inline" ? viaInline(job) : viaPool(job, job.via !== "worker pool"), flush: undefined };
  return { calls: bodies.length, call: (index) => handle(bodies[index]), flush };
}
