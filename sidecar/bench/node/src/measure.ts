import { readFileSync } from "node:fs";
import { createHistogram, type PerformanceEntry, PerformanceObserver } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

const TICK_MS = 1;
const MEMORY_SAMPLE_MS = 100;

interface LoopFigures {
  delayMs: number;
  longestTurnMs: number;
}

interface Figures extends Partial<LoopFigures> {
  passes: number;
  mainNs: number;
  processNs: number;
  elapsedNs: number;
  peakBytes: number;
}

const nanoseconds = (usage: NodeJS.CpuUsage): number => (usage.user + usage.system) * 1000;

async function mainThreadNs(): Promise<number> {
  await sleep(1); // the kernel brings a thread's account up to date when it sleeps
  const { threadCpuUsage } = process as { threadCpuUsage?: () => NodeJS.CpuUsage };
  if (threadCpuUsage) return nanoseconds(threadCpuUsage());
  if (process.platform !== "linux") throw new Error("timing one thread needs Linux, or Node.js 22.19 or later");
  return Number.parseInt(readFileSync("/proc/thread-self/schedstat", "utf8"), 10);
}

/** Keeps the garbage of work that is off the clock out of the next round. */
export function collectGarbage(): void {
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc");
  collect();
  collect(); // this waits for the sweeping of the first
}

/** Watches the event loop until the returned function is called. */
function watchLoop(): () => Promise<LoopFigures> {
  const ticks = [performance.now()];
  const timer = setInterval(() => ticks.push(performance.now()), TICK_MS);
  const collections: PerformanceEntry[] = [];
  const observer = new PerformanceObserver((entries) => collections.push(...entries.getEntries()));
  observer.observe({ type: "gc" });

  return async () => {
    await sleep(10); // for the last tick, and the report of the last collection
    clearInterval(timer);
    observer.disconnect();
    const delaysUs = createHistogram();
    let longestTurnMs = 0;
    for (let i = 1; i < ticks.length; i++) {
      const [from, to] = [ticks[i - 1], ticks[i]];
      // Every tick that a long turn swallowed counts, as a request that came then would have waited too.
      let due = from + TICK_MS;
      do {
        delaysUs.record(Math.max(1, Math.round((to - due) * 1000)));
        due += TICK_MS;
      } while (due + TICK_MS <= to);
      const pauses = collections.filter(({ startTime }) => startTime >= from && startTime < to);
      longestTurnMs = Math.max(longestTurnMs, to - from - pauses.reduce((sum, { duration }) => sum + duration, 0));
    }
    return { delayMs: delaysUs.percentile(99) / 1000, longestTurnMs };
  };
}

/** Returns what some work costs this process. The work returns its number of passes. */
export async function measure(work: () => Promise<number>, watchesLoop: boolean): Promise<Figures> {
  let peakBytes = 0;
  const sampleMemory = (): void => {
    peakBytes = Math.max(peakBytes, process.memoryUsage.rss());
  };
  const sampler = setInterval(sampleMemory, MEMORY_SAMPLE_MS);
  const mainBefore = await mainThreadNs();
  const processBefore = process.cpuUsage();
  const stopWatching = watchesLoop ? watchLoop() : undefined;
  const start = performance.now();

  const passes = await work();

  const elapsedNs = (performance.now() - start) * 1e6;
  const processNs = nanoseconds(process.cpuUsage(processBefore));
  const mainNs = (await mainThreadNs()) - mainBefore;
  clearInterval(sampler);
  sampleMemory();
  return { passes, mainNs, processNs, elapsedNs, peakBytes, ...(await stopWatching?.()) };
}
