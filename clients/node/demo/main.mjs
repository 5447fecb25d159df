// `make demo` and `make up`: ClickHouse, the sidecar and the example host, with telemetry flowing through them.
import { mkdtempSync, rmSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Outrigger } from "outrigger-client";
import { countRows, display, isHttp } from "./database.mjs";
import { describeFile, sendFiles } from "./files.mjs";
import { startClickHouse, startHost, startSidecar, stopAll } from "./processes.mjs";
import { Progress, report, say, sayField } from "./report.mjs";

/** The demo gives up on a queue that has not shrunk for this long. */
const STALL_MS = 20_000;

const directory = mkdtempSync(join(tmpdir(), "outrigger-"));
const socket = join(directory, "outrigger.sock");
const ownServer = process.env.OUTRIGGER_CLICKHOUSE?.trim();
const up = process.argv[2] === "--up";
let stopping = false;

process.on("exit", () => rmSync(directory, { recursive: true, force: true, maxRetries: 5 }));
process.stdout.on("error", () => process.exit(1));
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
  process.on(signal, () => {
    const code = up ? 0 : 128 + constants.signals[signal];
    if (signal !== "SIGHUP") say("Stopping.");
    // `make up` lets the sidecar store what it holds, unless a second signal comes.
    if (!up || stopping) process.exit(code);
    stop(code);
  });
}

async function stop(code) {
  stopping = true;
  await stopAll();
  process.exit(code);
}

async function start() {
  const embedded = ownServer && (up || isHttp(ownServer)) ? undefined : await startClickHouse(join(directory, "data"));
  const sidecar = await startSidecar(socket, ownServer || embedded.tcp);
  const host = await startHost(socket, up ? (process.env.PORT ?? 4318) : 0).catch((error) => {
    throw /EADDRINUSE/.test(error.message) ? new Error("The port is taken. Choose another: make up PORT=4319") : error;
  });
  const database = ownServer || embedded.http;
  say("Started");
  sayField("ClickHouse", `${display(database)}${ownServer ? "" : " (embedded)"}`, 14);
  sayField("Sidecar", socket, 14);
  sayField("Example host", host.url, 14);
  const count = () => countRows(database, ownServer && embedded?.http).catch(() => undefined);
  return { children: [embedded, sidecar, host].filter(Boolean), sidecar, host, database, count };
}

async function demo(paths) {
  const files = await Promise.all(paths.map(describeFile));
  const { sidecar, host, count } = await start();
  const outrigger = new Outrigger({ socket });
  const send =
    files.length > 0
      ? (url, progress) => sendFiles(url, files, progress)
      : (await import("./telemetry.mjs")).sendTelemetry;
  const rowsBefore = await count();
  const before = await sidecarStats(outrigger);
  await host.measure();

  say(`\nSending ${files.length > 0 ? "your files" : "a shop's telemetry from the OpenTelemetry JS SDK"}`);
  const progress = new Progress();
  const failures = await send(host.url, progress);
  progress.end();

  const delay = await host.measure();
  say("  Waiting until ClickHouse holds it all");
  const { tables, cpuMicros, queue } = await awaitDrain(outrigger);
  const rowsAfter = rowsBefore && (await count());
  const counts = rowsAfter && new Map([...rowsAfter].map(([name, rows]) => [name, rows - (rowsBefore.get(name) ?? 0)]));
  report({ counts, tables, cpuMicros: cpuMicros - before.cpuMicros, delay });
  await outrigger.close();
  // A sender is not told the real cause.
  if (failures.length > 0) failures.push(...endOfLog(host));
  const unstored = queue.calls + queue.refused;
  if (unstored > 0) failures.push(`Requests that were queued, and not stored: ${unstored}`, ...endOfLog(sidecar));
  if (failures.length > 0) throw new Error(`\n${failures.join("\n")}`);
}

function endOfLog({ name, output }) {
  return [`The log of ${name} ends:`, ...output.trim().split("\n").slice(-2)];
}

/** Returns the sidecar's stats once its queue is empty, or has stalled. */
async function awaitDrain(outrigger) {
  let fewest = Infinity;
  let deadline;
  for (;;) {
    const stats = await sidecarStats(outrigger);
    if (stats.queue.calls < fewest) {
      fewest = stats.queue.calls;
      deadline = Date.now() + STALL_MS;
    }
    if (fewest === 0 || Date.now() > deadline) return stats;
    await sleep(100);
  }
}

async function sidecarStats(outrigger) {
  const { sidecar } = await outrigger.stats();
  if (!sidecar) throw new Error("The sidecar is out of reach, or OUTRIGGER_DISABLED is set.");
  return sidecar;
}

async function stayUp() {
  const { children, host, database } = await start();
  say(`\nPoint an exporter at the host\n  export OTEL_EXPORTER_OTLP_ENDPOINT=${host.url}`);
  say("  export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf");
  say(`\nWatch the sidecar\n  bin/outrigger top --socket ${socket}`);
  if (!ownServer)
    say(`\nQuery ClickHouse\n  curl ${new URL(database).origin} -d 'SELECT count() FROM otel.otel_traces'`);
  say(`\nCtrl-C stops ${ownServer ? "both" : "all three, and deletes the data"}.`);
  const first = await Promise.race(children.map((child) => child.exited.then(() => child)));
  throw new Error(`${first.name} has stopped:\n${first.output.trim()}`);
}

try {
  await (up ? stayUp() : demo(process.argv.slice(2)));
  await stop(0);
} catch (error) {
  if (!stopping) {
    console.error(error.message);
    await stop(1);
  }
}
