import assert from "node:assert/strict";
import { test } from "node:test";
import { chart } from "./support/cluster.mjs";
import { read, root, run, version } from "./support/run.mjs";

const render = (values, ...flags) =>
  run(["helm", "template", "outrigger", chart, "--values=-", ...flags], { input: JSON.stringify(values) });
const kinds = (manifests) => [...manifests.matchAll(/^kind: (\w+)$/gm)].map((match) => match[1]);
const schema = JSON.parse(read(chart, "values.schema.json"));

test("the chart passes helm lint, and has the project's version", () => {
  run(["helm", "lint", "--strict", chart]);
  const description = run(["helm", "show", "chart", chart]).split("\n");
  assert.ok(description.includes(`version: ${version}`) && description.includes(`appVersion: ${version}`));
});

test("with no values it renders the policies alone, in the API version of the cluster", () => {
  const policies = ["Mutating", "Validating"].flatMap((k) => [`${k}AdmissionPolicy`, `${k}AdmissionPolicyBinding`]);
  assert.deepEqual(kinds(run(["helm", "template", chart])), policies);
  assert.match(render({}, "--kube-version=1.36.0"), /k8s.io\/v1\nkind: MutatingAdmissionPolicy\n/);
  assert.match(render({}, "--kube-version=1.34.0"), /k8s.io\/v1beta1\nkind: MutatingAdmissionPolicy\n/);
});

test("monitoring is rendered on request", () => {
  const monitoring = { podMonitor: true, alerts: true, dashboard: true, labels: { release: "prometheus" } };
  const manifests = render({ policy: { enabled: false }, monitoring });
  assert.deepEqual(kinds(manifests).sort(), ["ConfigMap", "PodMonitor", "PrometheusRule"]);
  assert.equal(manifests.match(/"release":"prometheus"/g).length, 3);
  assert.match(manifests, /^ {6}.*- alert: OutriggerDown$/m);
  const dashboard = JSON.parse(manifests.match(/outrigger.json: (.*)/)[1]);
  assert.equal(dashboard, read(chart, "monitoring/dashboard.json"));
});

test("the schema refuses an unknown key at every level, and a value that would stop the sidecar", () => {
  const objects = Object.keys(schema.properties).filter((key) => schema.properties[key].properties);
  for (const values of [{ typo: 1 }, ...objects.map((key) => ({ [key]: { typo: 1 } }))]) {
    assert.throws(() => render(values), /typo/);
  }
  for (const [values, name] of [
    [{ threads: -1 }, /threads/],
    [{ memory: 256 }, /memory/],
    [{ memory: "32MiB" }, /memory/],
    [{ disabled: "inserts" }, /disabled/],
    [{ state: "my-claim" }, /state/],
    [{ runAsUser: 0 }, /runAsUser/],
    [{ settings: { "max-wait": 5 } }, /max-wait/],
    [{ resources: { limits: { memory: null } } }, /memory/],
    [{ clickhouse: { url: "clickhouse:9000" } }, /url/],
    [{ clickhouse: { url: "clickhouse://user:password@clickhouse:9000" } }, /url/],
    [{ clickhouse: { url: "http://clickhouse:8123/?password=p" } }, /url/],
  ]) {
    assert.throws(() => render(values), name);
  }
});

test("the chart knows every flag of serve", () => {
  const flags = [
    ...run([`${root}/bin/outrigger`, "serve", "--help"])
      .split("Flags:")[1]
      .matchAll(/^ +--([a-z-]+)/gm),
  ].map((m) => m[1]);
  const setByChart = ["socket", "clickhouse", "config", "threads", "memory", "state-dir", "metrics", "password-file"];
  // These need something that a pod may lack, so they belong in its own config file.
  const leftToConfig = ["profiling", "ca-file", "cert-file", "key-file", "token-file"];
  const known = [...setByChart, ...leftToConfig, ...Object.keys(schema.properties.settings.properties)];
  assert.deepEqual(flags.filter((flag) => flag !== "help").sort(), known.sort());
});
