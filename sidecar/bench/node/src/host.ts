// A Node host under measurement.
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { eventsWay } from "./events";
import { answerCommands, type Job, readJob, type Way } from "./job";
import { measure } from "./measure";
import { payloadsWay } from "./payloads";

/** Makes a job's first `calls` calls. */
async function run(job: Job, way: Way, calls: number): Promise<void> {
  const start = performance.now();
  let next = 0;
  let started = 0;
  const caller = async (): Promise<void> => {
    for (let index = next++; index < calls; index = next++) {
      if (job.intervalMs > 0) await sleep(start + index * job.intervalMs - performance.now());
      const call = way.call(index);
      await (++started === calls ? Promise.all([call, way.flush?.()]) : call);
    }
  };
  await Promise.all(Array.from({ length: Math.min(job.inFlight, calls) }, caller));
}

/** Runs the calls once, and again until `forMs` have passed. Returns the number of passes. */
async function repeat(job: Job, way: Way, calls: number, forMs: number): Promise<number> {
  let passes = 0;
  for (const end = performance.now() + forMs; passes === 0 || performance.now() < end; passes++)
    await run(job, way, calls);
  return passes;
}

/** Evens out what rows may spell as they like: the order of keys, numbers as text, and times. */
function canonical(key: string, value: unknown): unknown {
  if (typeof value !== "object") return key.endsWith("Timestamp") ? "" : String(value);
  if (Array.isArray(value)) return key.endsWith("Timestamp") ? value.length : value;
  return Object.fromEntries(Object.entries(value as object).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Warms a way up, and returns a digest of its first result if that is a tree or rows. */
async function warmUp(job: Job, way: Way): Promise<string> {
  if (job.source === "iterable") return ""; // its one call is long enough to warm itself up
  await way.prime?.();
  const calls = Math.min(way.calls, Math.max(job.tables, 4, Math.ceil(way.calls / 10)));
  await repeat({ ...job, intervalMs: 0 }, way, calls, job.warmUpMs);
  if (job.work.startsWith("insert")) return "";
  const text = JSON.stringify(await way.call(0), job.work === "rows" ? canonical : undefined);
  return createHash("sha256").update(text).digest("hex");
}

function main(): Promise<void> {
  const job = readJob();
  const way = job.work === "insertRows" ? eventsWay(job) : payloadsWay(job);
  return answerCommands(
    async () => ({ digest: await warmUp(job, way) }),
    async () => {
      way.prepare?.();
      const figures = await measure(() => repeat(job, way, way.calls, job.roundMs), job.watchLoop);
      await way.check?.();
      return figures;
    },
  );
}

main();
