// The main job, for every way of installing: a host hands over spans, and ClickHouse holds them.
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { eventually, root, run, scratch, start } from "./run.mjs";

export const native = run(["go", "env", "GOHOSTOS", "GOHOSTARCH"]).trim().replace("\n", "_");
export const platforms = (process.env.TEST_PLATFORMS ?? native).split(" ");

export const spans = 200;
const flags = ["-kind", "typical", "-seeds", "1", "-items", `${spans}`, "-signals", "traces"];
const generated = run([join(root, "bin/otlpgen"), "-dir", scratch(), ...flags]);
export const payload = generated.match(/^(.*\.pb)\t/m)[1];
// Hosts read it as other users.
chmodSync(payload, 0o644);

/** A script for `node -e` that makes one call with the payload at path, and prints the outcome. */
export const nodeHost = (call, path, options = {}) => `
  const { Outrigger } = require("outrigger-client");
  const outrigger = new Outrigger();
  outrigger.${call}({ signal: "traces", body: require("node:fs").readFileSync(${JSON.stringify(path)}) }, ${JSON.stringify(options)})
    .catch(({ code, retryable, message }) => ({ code, retryable, message }))
    .then((outcome) => console.log(JSON.stringify(outcome)))
    .finally(() => outrigger.close());`;

export const user = { name: "outrigger", password: "outrigger" };

/** Starts ClickHouse with that user; in a network of its own it has the usual ports. */
export async function startClickHouse(t, network) {
  const enter = network?.enter ?? [];
  const flags = network ? ["--tcp-port=9000", "--http-port=8123"] : [];
  const access = `<password>${user.password}</password><networks><ip>127.0.0.1</ip></networks>`;
  const cwd = scratch({
    "users.xml": `<clickhouse><users><${user.name}>${access}</${user.name}></users></clickhouse>`,
  });
  const command = [join(root, "bin/outrigger-clickhouse"), `--dir=${cwd}/data`, `--users=${cwd}/users.xml`];
  const server = start([...enter, ...command, "--exit-with-stdin", ...flags]);
  t.after(() => server.stop("SIGKILL"));
  const { tcp, http } = JSON.parse((await server.printed(/^\{"(tcp|http)".*\}$/m))[0]);
  const query = `${new URL(http).origin}/?query=SELECT count() FROM otel.otel_traces`;
  return { url: tcp, countSpans: () => Number(get(query, enter)) };
}

/** The body at url, as seen from the network that enter leads to. */
export function get(url, enter = []) {
  const script =
    "fetch(process.argv[1]).then(async (r) => { process.exitCode = +!r.ok; process.stdout.write(await r.text()) })";
  return run([...enter, process.execPath, "-e", script, url]);
}

/** Starts an installed binary, and returns the variables that lead a client to it. */
export async function serve(t, binary, ...flags) {
  const cwd = scratch();
  const env = { OUTRIGGER_SOCKET: join(cwd, "outrigger.sock") };
  const sidecar = start([binary, "serve", ...flags], { cwd, env });
  t.after(() => sidecar.stop());
  await eventually(() => run([binary, "ping"], { cwd, env }), 20_000);
  return env;
}
