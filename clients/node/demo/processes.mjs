// Starts ClickHouse, the sidecar and the example host. The demo and the tests share this.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const START_MS = 30_000;
const STOP_MS = 10_000;
const OUTPUT_CHARS = 16 << 10;

/** Returns the path of a file in the repository. */
export function repositoryPath(path) {
  return fileURLToPath(new URL(`../../../${path}`, import.meta.url));
}

const running = new Set();
process.on("exit", () => {
  for (const { child } of running) child.kill("SIGKILL");
});

/** A child process. It has a process group of its own, so that Ctrl-C reaches only the parent, which stops it. */
export class Child {
  /** The end of what it has printed. */
  output = "";

  constructor(command, args, { env, ipc, name = basename(command) } = {}) {
    this.name = name;
    const stdio = ["pipe", "pipe", "pipe", ...(ipc ? ["ipc"] : [])];
    this.child = spawn(command, args, { stdio, detached: true, env: { ...process.env, ...env } });
    const record = (text) => {
      this.output = (this.output + text).slice(-OUTPUT_CHARS);
    };
    this.child.stdout.setEncoding("utf8").on("data", record);
    this.child.stderr.setEncoding("utf8").on("data", record);
    this.child.on("error", (error) => record(`${error.message}; run \`make build\` first`));
    running.add(this);
    this.exited = new Promise((resolve) => this.child.on("close", resolve)).finally(() => running.delete(this));
  }

  /** Polls until `check` gives a value, and returns it. */
  async ready(check) {
    for (const deadline = Date.now() + START_MS; running.has(this) && Date.now() < deadline; await sleep(10)) {
      const value = await check();
      if (value) return value;
    }
    throw new Error(`${this.name} did not start:\n${this.output.trim()}`);
  }

  /** Sends a signal and waits for the exit code, killing a process that takes too long. */
  async stop(signal = "SIGTERM") {
    this.child.kill(signal);
    const timer = setTimeout(() => this.child.kill("SIGKILL"), STOP_MS);
    return this.exited.finally(() => clearTimeout(timer));
  }
}

/** Stops every child that still runs, the youngest first, so that each can finish its work with the next. */
export async function stopAll(signal) {
  for (const child of [...running].reverse()) await child.stop(signal);
}

/** Starts the embedded ClickHouse. Its `http` and `tcp` are URLs of the database `otel`. */
export async function startClickHouse(directory) {
  const server = new Child(repositoryPath("bin/outrigger-clickhouse"), ["--dir", directory, "--exit-with-stdin"]);
  return Object.assign(server, JSON.parse(await server.ready(() => /^(\{"http".*)\n/m.exec(server.output)?.[1])));
}

/** Starts `outrigger serve`. The URL travels in the environment, which keeps its password out of `ps`. */
export async function startSidecar(socket, clickhouse = "", env = {}) {
  const sidecar = new Child(repositoryPath("bin/outrigger"), ["serve", "--socket", socket], {
    env: { OUTRIGGER_CLICKHOUSE: clickhouse, ...env },
  });
  await sidecar.ready(async () => {
    const probe = connect(socket);
    const listens = await once(probe, "connect").catch(() => undefined);
    probe.destroy();
    return listens;
  });
  return sidecar;
}

/** Starts the example OTLP endpoint. Its `url` says where, and `measure()` what it did since the last call. */
export async function startHost(socket, port = 0) {
  const args = [
    "--import",
    new URL("probe.mjs", import.meta.url).href,
    repositoryPath("clients/node/example/otlp-endpoint.mjs"),
  ];
  const env = { OUTRIGGER_SOCKET: socket, PORT: String(port), HOST: "127.0.0.1" };
  const host = new Child(process.execPath, args, { env, ipc: true, name: "the example host" });
  host.url = await host.ready(() => /listening on (\S+)\n/.exec(host.output)?.[1]);
  host.measure = async () => {
    host.child.send("measure");
    return (await once(host.child, "message"))[0];
  };
  return host;
}
