import assert from "node:assert/strict";
import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { bind, makeImage, nodeImage, openImage, startContainer, startNetwork } from "./support/containers.mjs";
import { get, payload, platforms, spans, startClickHouse, user } from "./support/job.mjs";
import { eventually, read, run, scratch, version } from "./support/run.mjs";

const name = `outrigger:${version}`;
const arches = platforms.filter((platform) => platform.startsWith("linux_")).map((platform) => platform.slice(6));
makeImage(`ARCHES=${arches.join(" ")}`);

for (const arch of arches) {
  test(`the ${arch} image holds only its binary and the CA roots, and runs as a user`, () => {
    const { rootfs: cwd, config, architecture } = openImage(name, `--arch=${arch}`);
    const files = run(["find", ".", "-type", "f"], { cwd }).trim().split("\n").sort();
    assert.deepEqual(files, ["./etc/ssl/certs/ca-certificates.crt", "./usr/local/bin/outrigger"]);
    const roots = read(cwd, files[0]).match(/-----BEGIN.*?END CERTIFICATE-----/gs);
    assert.ok(roots.some((pem) => new X509Certificate(pem).subject.includes("ISRG Root X1")));
    assert.ok(run(["go", "version", "-m", join(cwd, files[1])]).includes(`GOARCH=${arch}`));
    assert.deepEqual([architecture, config.User], [arch, "64317:64317"]);
  });
}

test("the Compose file's sidecar and host run the main job", async (t) => {
  const compose = ["docker-compose", "--file=deploy/examples/compose.yaml", "config", "--format=json"];
  const { clickhouse, outrigger, host } = JSON.parse(run(compose)).services;
  assert.equal(outrigger.image, name);
  const { CLICKHOUSE_USER, CLICKHOUSE_PASSWORD } = clickhouse.environment;
  assert.deepEqual({ name: CLICKHOUSE_USER, password: CLICKHOUSE_PASSWORD }, user);

  const network = await startNetwork(t);
  const hosts = bind(join(scratch({ hosts: "127.0.0.1 clickhouse\n" }), "hosts"), "/etc/hosts", true);
  const volumes = scratch();
  function up(image, service) {
    const [uid, gid] = service.user?.split(":").map(Number) ?? [];
    const mounts = service.volumes.map(({ type, source, target, read_only }) =>
      bind(type === "bind" ? source : join(volumes, source), target, read_only),
    );
    return startContainer(image, {
      args: service.command,
      variables: service.environment,
      uid,
      gid,
      groups: service.group_add?.map(Number),
      mounts: [hosts, ...mounts],
      network: network.path,
    });
  }

  const image = openImage(name);
  // Docker starts a new volume as a copy of the image's directory.
  for (const { source, target } of outrigger.volumes) run(["cp", "-a", image.rootfs + target, join(volumes, source)]);
  const sidecar = up(image, outrigger);
  await eventually(() => sidecar.exec(outrigger.healthcheck.test.slice(1)), 20_000);
  const endpoint = up(nodeImage(), host);
  await endpoint.printed(/listening/);
  const server = await startClickHouse(t, network);

  const post = `fetch("http://127.0.0.1:${host.ports[0].target}/v1/traces", { method: "POST", body: fs.readFileSync(0) })
    .then(async (response) => console.log(response.status, await response.text()))`;
  assert.equal(run([...network.enter, "node", "-e", post], { input: readFileSync(payload) }).trim(), "200");
  await eventually(() => assert.equal(server.countSpans(), spans), 20_000);
  assert.match(get(`http://127.0.0.1:${outrigger.ports[0].target}/metrics`, network.enter), /^outrigger_rows_total/m);
  assert.equal(await endpoint.stop(), 0, endpoint.output);
  assert.equal(await sidecar.stop(), 0, sidecar.output);
});
