// A Node host under measurement. It reads a job from the file in its argument,
// then answers each line of input with a line of JSON.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { eventsWay } from "./events";
import type { Job, Way } from "./job";
import { measure } from "./measure";
import { payloadsWay } from "./payloads";

/** Makes the first `calls` calls, and returns the result of the very first. */
async function run(job: Job, way: Way, calls: number): Promise<unknown> {
  const start = performance.now();
  let next = 0;
  let started = 0;
  let first: unknown;
  const caller = async (): Promise<void> => {
    for (let index = next++; index < calls; index = next++) {
      if (job.intervalMs > 0) await sleep(start + index * job.intervalMs - performance.now());
      const call = way.call(index);
      const [result] = await Promise.all([call, ++started === calls && way.flush?.()]);
      if (index === 0) first = result;
    }
  };
  await Promise.all(Array.from({ length: Math.min(job.inFlight, calls) }, caller));
  return first;
}

/** Stands for a result: a tree by its text, and rows, whose spelling is free, by their number of values. */
function digest({ work }: Job, result: unknown): string {
  const values = (node: unknown): number =>
    typeof node === "object" && node ? Object.values(node).reduce((sum: number, child) => sum + values(child), 1) : 1;
  return work === "decode"
    ? createHash("sha256").update(JSON.stringify(result)).digest("hex")
    : `${values(result)} values`;
}

async function main(): Promise<void> {
  const job: Job = JSON.parse(readFileSync(process.argv[2], "utf8"));
  const way = job.work === "insertRows" ? eventsWay(job) : payloadsWay(job);
  for await (const command of createInterface({ input: process.stdin })) {
    if (command === "warm up") {
      await way.prime?.();
      // An iterable's one call is long enough to warm itself up.
      const calls = job.source === "iterable" ? 0 : Math.ceil(way.calls / (job.work === "insertRows" ? 10 : 2));
      const result = await run({ ...job, intervalMs: 0 }, way, calls);
      console.log(JSON.stringify({ digest: digest(job, result) }));
    } else {
      const figures = await measure(() => run(job, way, way.calls), job.watchLoop);
      await way.check?.();
      console.log(JSON.stringify(figures));
    }
  }
  process.exit();
}

main();
