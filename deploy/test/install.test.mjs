import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { hostPod, sidecarOf, startCluster } from "./support/cluster.mjs";
import { native, nodeHost, payload, platforms, serve, spans, startClickHouse } from "./support/job.mjs";
import { manualBlock, root, run, scratch, version } from "./support/run.mjs";

/** Runs the block of docs/install.md that holds marker. */
const follow = (marker, cwd, env) => run(["sh", "-ec", manualBlock("install.md", marker)], { cwd, env });
const npmSettings = { npm_config_audit: "false", npm_config_fund: "false", npm_config_prefer_offline: "true" };

const goHost = `package main

import (
	"context"
	"fmt"
	"os"

	outrigger "outrigger/clients/go"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	payload := outrigger.Payload{Signal: "traces", Body: must(os.ReadFile(os.Args[1]))}
	pending := must(outrigger.New(outrigger.Options{}).Insert(ctx, payload, outrigger.InsertOptions{}))
	fmt.Print(must(pending.Wait(ctx)).Rows)
}
`;

/** Runs the main job from an installed binary and an installed Node client. */
async function mainJob(t, binary, app) {
  assert.match(run([binary, "version"]), new RegExp(`\\b${version}\\b`));
  const clickhouse = await startClickHouse(t);
  const env = await serve(t, binary, `--clickhouse=${clickhouse.url}`);
  assert.equal(JSON.parse(run(["node", "-e", nodeHost("insert", payload)], { cwd: app, env })).rows, spans);
  assert.equal(clickhouse.countSpans(), spans);

  const decode = (variables) => run(["node", "-e", nodeHost("decode", payload)], { cwd: app, env: variables });
  const tree = JSON.parse(decode(env));
  assert.ok(tree.resourceSpans.length > 0);
  assert.deepEqual(JSON.parse(decode({ OUTRIGGER_DISABLED: "1" })), tree, "the package holds the inline decoder");
  const imports =
    'import { Outrigger, OutriggerError } from "outrigger-client"; console.log(typeof Outrigger, typeof OutriggerError)';
  assert.equal(run(["node", "--input-type=module", "-e", imports], { cwd: app }), "function function\n");
  return { clickhouse, env };
}

test("the packages of make dist run the main job outside the checkout", async (t) => {
  const home = scratch({ "package.json": "{}" });
  const dist = join(home, "dist");
  run(["make", "dist", `DIST=${dist}`, `PLATFORMS=${platforms.join(" ")}`]);
  const archives = platforms.map((platform) => `outrigger_${version}_${platform}.tar.gz`);
  const packages = [...archives, `outrigger-client-${version}.tgz`, `outrigger-${version}.tgz`];
  assert.deepEqual(readdirSync(dist).sort(), [...packages, "SHA256SUMS"].sort());
  const checked = run(["sha256sum", "--check", "SHA256SUMS"], { cwd: dist }).trim().split("\n");
  assert.deepEqual(checked.sort(), packages.map((name) => `${name}: OK`).sort());

  for (const [i, platform] of platforms.entries()) {
    const cwd = scratch();
    run(["tar", "-xzf", join(dist, archives[i])], { cwd });
    const build = run(["go", "version", "-m", "outrigger"], { cwd });
    const [os, arch] = platform.split("_");
    for (const setting of [`GOOS=${os}`, `GOARCH=${arch}`, "CGO_ENABLED=0"])
      assert.ok(build.includes(setting), setting);
  }

  run(["tar", "-xzf", join(dist, `outrigger_${version}_${native}.tar.gz`)], { cwd: home });
  follow("npm install ./dist/", home, npmSettings);
  await mainJob(t, join(home, "outrigger"), home);

  const cluster = await startCluster();
  t.after(cluster.stop);
  await cluster.install({}, join(dist, `outrigger-${version}.tgz`));
  assert.equal(sidecarOf(cluster.admit(hostPod())).name, "outrigger");
});

test("the binary and both clients run the main job when installed from a git URL", async (t) => {
  const home = scratch({ "node-app/package.json": "{}", "go-app/go.mod": "module app\n", "go-app/main.go": goHost });
  const env = {
    ...npmSettings,
    REPOSITORY: `file://${root}`,
    CLONE: join(home, "outrigger"),
    PREFIX: join(home, "local"),
  };
  follow("git clone", home, env);
  follow("subtree split", join(home, "node-app"), env);
  const { clickhouse, env: socket } = await mainJob(t, join(home, "local/bin/outrigger"), join(home, "node-app"));

  const cwd = join(home, "go-app");
  follow("go mod edit", cwd, env);
  assert.equal(run(["go", "run", ".", payload], { cwd, env: socket }), `${spans}`);
  assert.equal(clickhouse.countSpans(), 2 * spans);
});
