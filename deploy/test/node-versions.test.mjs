import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { root, run } from "./support/run.mjs";

for (const directory of process.env.TEST_NODES.split(" ")) {
  const env = { PATH: `${directory}:${process.env.PATH}` };
  const major = directory.match(/node-(\d+)\/bin$/)[1];

  test(`the Node client passes its tests on Node.js ${major}`, () => {
    assert.ok(run(["node", "--version"], { env }).startsWith(`v${major}.`));
    assert.match(run(["npm", "test"], { cwd: join(root, "clients/node"), env }), /^. pass [1-9]/m);
  });
}
