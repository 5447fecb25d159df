import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { join } from "node:path";
import { before, test } from "node:test";
import { hostPod, startCluster } from "./support/cluster.mjs";
import { bind, makeImage, nodeImage, openImage, startNetwork } from "./support/containers.mjs";
import { get, nodeHost, payload, spans, startClickHouse, user } from "./support/job.mjs";
import { podRunner } from "./support/kubelet.mjs";
import { eventually, root, run, scratch, version } from "./support/run.mjs";

const client = join(root, "clients/node");
const hostImage = nodeImage(bind(client, "/node_modules/outrigger-client", true), bind(payload, "/traces.pb", true));
const call = (name, options) => ["node", "-e", nodeHost(name, "/traces.pb", options)];

let cluster;
let image;
before(async () => {
  makeImage();
  image = openImage(`outrigger:${version}`);
  cluster = await startCluster();
  await cluster.install();
});

function create(t, kind, data) {
  const manifest = { apiVersion: "v1", kind, metadata: { name: "outrigger" } };
  manifest[kind === "Secret" ? "stringData" : "data"] = data;
  cluster.kubectl(["apply", "--filename=-"], JSON.stringify(manifest));
  t.after(() => cluster.kubectl(["delete", kind, "outrigger", "--ignore-not-found"]));
}

async function startPod(t, fields, claims) {
  const network = await startNetwork(t);
  const pod = podRunner(cluster, cluster.admit(hostPod(fields)), network, claims);
  return { network, pod, sidecar: await pod.startSidecar(image) };
}

async function assertInserts(pod, options) {
  const outcome = await pod.runHost(hostImage, call("insert", options));
  assert.equal(outcome.rows, spans, outcome.message);
}

for (const [name, securityContext, group] of [
  ["no fsGroup", {}, 64317],
  ["its own fsGroup", { fsGroup: 2000 }, 2000],
]) {
  test(`in a pod with ${name}, the sidecar serves a host that is another user`, async (t) => {
    // The newline is what `echo | base64` leaves in a Secret.
    create(t, "Secret", { url: `clickhouse://${user.name}:${user.password}@127.0.0.1:9000/otel\n` });
    const { network, pod, sidecar } = await startPod(t, { securityContext });
    const { uid, gid, mode } = statSync(join(pod.volumes["outrigger-socket"], "outrigger.sock"));
    assert.deepEqual([uid, gid, mode & 0o777], [64317, group, 0o660]);

    // ClickHouse is not up yet.
    assert.equal((await pod.runHost(hostImage, call("insert", { timeout: 500, key: "a" }))).retryable, true);
    sidecar.probe();
    for (const path of ["healthz", "readyz"]) get(`http://127.0.0.1:9747/${path}`, network.enter);

    const clickhouse = await startClickHouse(t, network);
    await assertInserts(pod, { key: "a" });
    const metrics = get("http://127.0.0.1:9747/metrics", network.enter);
    assert.equal(Number(metrics.match(/^outrigger_memory_budget_bytes (.*)$/m)[1]), 384 * 2 ** 20);
    assert.match(
      (await pod.runHost(hostImage, call("insert", { timeout: 500 }), { groups: [] })).message,
      /permission/i,
    );

    await sidecar.stop("SIGKILL");
    // A restarted kubelet gives the fsGroup its rights on each volume again.
    if (securityContext.fsGroup) run(["chmod", "-R", "g+rwX", pod.volumes["outrigger-state"]]);
    const restarted = await pod.startSidecar(image);
    assert.equal((await pod.runHost(hostImage, call("insert", { key: "a" }))).duplicate, true);
    assert.equal(clickhouse.countSpans(), spans);
    assert.equal(await restarted.stop(), 0, restarted.output);
  });
}

test("on a claim, a queued call outlives its pod, and the next pod stores it", async (t) => {
  create(t, "Secret", { url: `clickhouse://${user.name}:${user.password}@127.0.0.1:9000/otel` });
  const fields = { annotations: { "outrigger/state": "claim/queue" }, securityContext: { fsGroup: 2000 } };
  const claims = { queue: scratch() };
  const first = await startPod(t, fields, claims);
  const receipt = await first.pod.runHost(hostImage, call("insert", { ack: "queued" }));
  assert.equal(receipt.queued, true, receipt.message);
  await first.sidecar.stop("SIGKILL");

  const second = await startPod(t, fields, claims);
  const clickhouse = await startClickHouse(t, second.network);
  await eventually(() => assert.equal(clickhouse.countSpans(), spans), 60_000);
  assert.equal(await second.sidecar.stop(), 0, second.sidecar.output);
});

test("a namespace with no Secret and no ConfigMap starts its pods, and can add the ConfigMap later", async (t) => {
  const { network, pod, sidecar } = await startPod(t);
  assert.equal((await pod.runHost(hostImage, call("rows"))).otel_traces.length, spans);
  assert.equal((await pod.runHost(hostImage, call("insert"))).retryable, true);

  const clickhouse = await startClickHouse(t, network);
  create(t, "ConfigMap", { "config.yaml": "max-wiat: 1s" });
  pod.syncVolumes();
  await sidecar.printed(/max-wiat/);
  sidecar.probe();

  create(t, "ConfigMap", { "config.yaml": `clickhouse: ${clickhouse.url}` });
  pod.syncVolumes();
  await eventually(() => assertInserts(pod), 15_000);
  assert.equal(await sidecar.stop(), 0, sidecar.output);
});

test("each kill switch turns inserts away, and the sidecar stays healthy", async (t) => {
  create(t, "Secret", { url: "clickhouse://127.0.0.1:9000/otel" });
  for (const annotations of [{ "outrigger/threads": "0" }, { "outrigger/disabled": "true" }]) {
    const { pod, sidecar } = await startPod(t, { annotations });
    assert.equal((await pod.runHost(hostImage, call("insert"))).code, "disabled");
    sidecar.probe();
    assert.equal(await sidecar.stop(), 0, sidecar.output);
  }
});

test("with the URL in the values, a password that comes later needs no restart", async (t) => {
  // Over HTTP, because the embedded ClickHouse does not survive a wrong password over TCP.
  const clickhouse = { url: `http://${user.name}@127.0.0.1:8123/otel` };
  await cluster.install({ clickhouse, memory: "64Mi", disabled: false, settings: { "max-keys": 1000000 } });
  const { network, pod, sidecar } = await startPod(t);
  await startClickHouse(t, network);
  assert.equal((await pod.runHost(hostImage, call("insert", { timeout: 1000 }))).retryable, true);

  create(t, "Secret", { password: `${user.password}\n` });
  pod.syncVolumes();
  await eventually(() => assertInserts(pod), 15_000);
  assert.equal(await sidecar.stop(), 0, sidecar.output);
});
