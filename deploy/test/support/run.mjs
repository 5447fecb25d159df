import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("../../..", import.meta.url));
export const read = (...path) => readFileSync(join(...path), "utf8");
export const { version } = JSON.parse(read(root, "clients/node/package.json"));

// What the surrounding make, test runner or user set must not reach the programs under test.
const inherited = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(OUTRIGGER_|MAKE|MFLAGS|NODE_TEST_|HELM_|KUBE)/.test(name)),
);

const cleanups = [];
function cleanUp() {
  while (cleanups.length > 0) cleanups.pop()();
}
// What a failed test left running would keep this process from exiting.
after(cleanUp);
process.on("exit", cleanUp);
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
export const atExit = (cleanup) => cleanups.push(cleanup);

/** A directory outside the checkout, holding the given files. */
export function scratch(files = {}) {
  const directory = mkdtempSync(join(tmpdir(), "deploy-"));
  atExit(() => rmSync(directory, { recursive: true, force: true, maxRetries: 5 }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), content);
  }
  return directory;
}

/** Runs a command to its end and returns its standard output. A failure throws all that it printed. */
export function run([command, ...args], { env, ...options } = {}) {
  const result = spawnSync(command, args, {
    cwd: root,
    encoding: "utf8",
    timeout: 900_000,
    maxBuffer: 1 << 26,
    env: { ...inherited, ...env },
    ...options,
  });
  if (result.error) throw result.error;
  if (result.status !== 0)
    throw new Error(`${command} exited with ${result.status}:\n${result.stdout}${result.stderr}`);
  return result.stdout;
}

/** Starts a command that ends with this process at the latest. */
export function start([command, ...args], { env, ...options } = {}) {
  const child = spawn(command, args, { cwd: root, env: { ...inherited, ...env }, ...options });
  atExit(() => child.kill("SIGKILL"));
  const started = {
    pid: child.pid,
    output: "",
    exited: once(child, "close").then(([code]) => code),
    stop(signal = "SIGTERM") {
      child.kill(signal);
      return started.exited;
    },
    /** Waits for the output to match, and returns the match. */
    printed: (pattern) =>
      eventually(() => started.output.match(pattern) ?? fail(`no ${pattern} in:\n${started.output}`)),
  };
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (text) => {
      started.output += text;
    });
  }
  return started;
}

function fail(message) {
  throw new Error(message);
}

/** Retries until attempt no longer throws. */
export async function eventually(attempt, timeoutMs = 60_000) {
  for (const deadline = Date.now() + timeoutMs; ; await sleep(100)) {
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

export async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** The text of the fenced block in a page of the manual that holds marker. */
export function manualBlock(page, marker) {
  const blocks = [...read(root, "docs", page).matchAll(/^```\w*\n(.*?)^```/gms)].map((match) => match[1]);
  return blocks.find((block) => block.includes(marker)) ?? fail(`no block in ${page} has ${marker}`);
}
