// A host whose workers each do a job, insert its row, and await the answer.
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { eventsWay } from "./events";
import { answerCommands, type Job, readJob } from "./job";

interface Round {
  /** The jobs that ended within it. */
  jobs: number;
  /** All that were inserted, the steady sender's too. */
  rows: number;
}

const job: Job = { ...readJob(), source: "fresh objects", rowsPerCall: 1, tables: 1 };
let nextRow = 0;

// Each has a connection of its own.
const workersClient = eventsWay(job);
const steadyClient = eventsWay(job);

/** Is spread evenly up to the longest job, and the same for every contestant. */
function jobMs(worker: number, turn: number): number {
  const noise = createHash("sha256").update(`${worker} ${turn}`).digest().readUInt32LE();
  return (job.longestJobMs * noise) / 2 ** 32;
}

/** Returns how many jobs the worker ended between the two times. */
async function work(worker: number, start: number, end: number): Promise<number> {
  let jobs = 0;
  for (let turn = 0; ; turn++) {
    if (job.longestJobMs > 0) await sleep(jobMs(worker, turn));
    await workersClient.call(nextRow++);
    if (performance.now() > end) return jobs;
    if (performance.now() > start) jobs++;
  }
}

/** Inserts a row on every tick until the returned function is called. */
async function startSteadySender(): Promise<() => Promise<unknown>> {
  const calls: Promise<unknown>[] = [];
  const send = (): number => calls.push(steadyClient.call(nextRow++));
  const timer = setInterval(send, job.steadyMs);
  send();
  await sleep(2 * job.steadyMs); // so that the workers find it under way
  return () => {
    clearInterval(timer);
    return Promise.all([...calls, steadyClient.flush?.()]);
  };
}

/** The warm-up runs straight into the round. */
async function round(): Promise<Round> {
  const stopSteadySender = job.steadyMs > 0 ? await startSteadySender() : undefined;
  const start = performance.now() + job.warmUpMs;
  const end = start + job.roundMs;
  const counts = await Promise.all(Array.from({ length: job.inFlight }, (_, worker) => work(worker, start, end)));
  await stopSteadySender?.();
  return { jobs: counts.reduce((sum, count) => sum + count), rows: nextRow };
}

answerCommands(async () => ({}), round);
