// Real processes for the tests. Whatever a test file starts is stopped when it ends.
import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { Outrigger, OutriggerError } from "outrigger-client";
import { query } from "../../demo/database.mjs";
import { repositoryPath, startClickHouse, startSidecar, stopAll } from "../../demo/processes.mjs";

for (const name of Object.keys(process.env)) {
  if (name.startsWith("OUTRIGGER_")) delete process.env[name];
}

const directory = mkdtempSync(join(tmpdir(), "outrigger-"));
let names = 0;

after(async () => {
  await stopAll("SIGKILL");
  rmSync(directory, { recursive: true, force: true, maxRetries: 5 });
});

/** Returns a path that nothing has used. */
export const freshPath = (suffix = ".sock") => join(directory, `${++names}${suffix}`);

/** Starts a ClickHouse with `query(sql)`, `count(table)` and `table(columns)`, which makes a table and returns its name. */
export async function clickHouse() {
  const server = await startClickHouse(freshPath(".data"));
  server.query = (sql) => query(server.http, sql);
  server.count = async (table) => Number((await server.query(`SELECT count() FROM ${table}`))[0][0]);
  server.table = async (columns = "n UInt32, s String", name = `t${++names}`) => {
    const settings = "non_replicated_deduplication_window = 1000";
    await server.query(`CREATE TABLE ${name} (${columns}) ENGINE = MergeTree ORDER BY tuple() SETTINGS ${settings}`);
    return name;
  };
  return server;
}

/** Starts a sidecar that inserts promptly. `restart(env)` starts another on the same socket and state. */
export async function sidecar(url, env = {}, socket = freshPath()) {
  // An explicit count of threads keeps decode in the sidecar on a machine with one CPU.
  const started = await startSidecar(socket, url, { OUTRIGGER_MAX_WAIT: "20ms", OUTRIGGER_THREADS: "2", ...env });
  return Object.assign(started, {
    socket,
    signal: (signal) => started.child.kill(signal),
    restart: (changes) => sidecar(url, { ...env, ...changes }, socket),
  });
}

/** Makes a client that is closed when the test ends. Its `log` lists its events. */
export function client(t, options) {
  const outrigger = new Outrigger(options);
  outrigger.log = { state: [], breaker: [], fallback: [], mismatch: [] };
  for (const [name, list] of Object.entries(outrigger.log)) {
    outrigger.on(name, (event) => list.push(event.state ?? event.reason ?? event));
  }
  t.after(() => outrigger.close({ timeout: 0 }));
  return outrigger;
}

/** Returns what `make` returns while OUTRIGGER_DISABLED has this value. */
export function withKillSwitch(value, make) {
  process.env.OUTRIGGER_DISABLED = value;
  try {
    return make();
  } finally {
    delete process.env.OUTRIGGER_DISABLED;
  }
}

/** Returns a generated payload. */
export function payload(signal, { items = 50, kind = "typical", format = "pb" } = {}) {
  const args = ["-dir", freshPath(".otlp"), "-kind", kind, "-seeds", "1", "-items", `${items}`, "-signals", signal];
  const lines = execFileSync(repositoryPath("bin/otlpgen"), args, { encoding: "utf8" }).split("\n");
  const [path] = lines.find((line) => line.includes(`.${format}\t`)).split("\t");
  return { signal, body: readFileSync(path), contentType: format === "json" ? "application/json" : undefined };
}

/** Returns rows numbered from 0, of about `bytes` each. */
export const numbered = (count, bytes = 20) => Array.from({ length: count }, (_, n) => ({ n, s: "x".repeat(bytes) }));

/** Returns rows as a Buffer of JSON lines. */
export const jsonLines = (rows) => Buffer.from(rows.map((row) => `${JSON.stringify(row)}\n`).join(""));

/** Returns a whole receipt. */
export const receipt = (rows, rest) => ({ rows, rejected: [], duplicate: false, maybeDuplicated: false, ...rest });

/** Asserts that a call fails with this code, and returns its error. */
export async function failure(call, code) {
  const error = await call.then(
    () => assert.fail(`the call succeeded, and should fail with ${code}`),
    (reason) => reason,
  );
  assert.ok(error instanceof OutriggerError, error);
  assert.equal(error.code, code, error.message);
  return error;
}

/** Waits for a condition that has no event. */
export async function until(condition) {
  for (const deadline = Date.now() + 20_000; !(await condition()); await sleep(5)) {
    assert.ok(Date.now() < deadline, `still false: ${condition}`);
  }
}

/** Waits until a client's sidecar has stored all that it has queued. */
export const drained = (outrigger) => until(async () => (await outrigger.stats()).sidecar?.queue.calls === 0);

/** Runs Node in the package's folder, under a wrapping command if one is given. It must exit by itself, with code 0. */
export function node(args, env = {}, wrapper = []) {
  const options = { cwd: repositoryPath("clients/node"), env: { ...process.env, ...env }, timeout: 25_000 };
  const [command, ...rest] = [...wrapper, process.execPath, ...args];
  return promisify(execFile)(command, rest, options);
}
