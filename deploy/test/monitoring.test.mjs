import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { chart } from "./support/cluster.mjs";
import { get, nodeHost, payload, serve, spans, startClickHouse } from "./support/job.mjs";
import { freePorts, read, root, run, scratch } from "./support/run.mjs";

const rules = read(chart, "monitoring/alerts.yaml");
const dashboard = JSON.parse(read(chart, "monitoring/dashboard.json"));
const queries = dashboard.panels.flatMap(({ targets = [] }) => targets.map(({ expr }) => expr));
const matches = (text, pattern) => [...new Set([...text.matchAll(pattern)].map((match) => match[1]))];

test("promtool accepts the rules, and each is tested and in the manual", () => {
  run(["promtool", "check", "rules", join(chart, "monitoring/alerts.yaml")]);
  run(["promtool", "test", "rules", join(root, "deploy/test/alerts.test.yaml")]);
  const alerts = matches(rules, /- alert: (\w+)/g);
  assert.deepEqual(matches(read(root, "deploy/test/alerts.test.yaml"), /- alertname: (\w+)/g), alerts);
  assert.deepEqual(matches(read(root, "docs/kubernetes.md"), /^\| `(Outrigger\w+)`/gm), alerts);
});

test("every dashboard query is valid PromQL", () => {
  const records = queries.map((query, i) => ({
    record: `panel${i}`,
    expr: query.replaceAll("$__rate_interval", "1m"),
  }));
  const cwd = scratch({ "rules.yaml": JSON.stringify({ groups: [{ name: "dashboard", rules: records }] }) });
  assert.match(run(["promtool", "check", "rules", "rules.yaml"], { cwd }), new RegExp(`${queries.length} rules found`));
});

test("promtool accepts a working sidecar's metrics, and they hold all that dashboard and rules name", async (t) => {
  const clickhouse = await startClickHouse(t);
  const [port] = await freePorts(1);
  const env = await serve(
    t,
    join(root, "bin/outrigger"),
    `--clickhouse=${clickhouse.url}`,
    `--metrics=127.0.0.1:${port}`,
  );
  const cwd = join(root, "clients/node");
  assert.equal(JSON.parse(run(["node", "-e", nodeHost("insert", payload)], { cwd, env })).rows, spans);
  // Some series appear with their first event: a skipped item, and a batch that is given up.
  const mishaps = `
    const outrigger = new (require("outrigger-client").Outrigger)();
    const body = Buffer.from('{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"name":"no data"}]}]}]}');
    Promise.allSettled([
      outrigger.insert({ signal: "metrics", body, contentType: "json" }),
      outrigger.insertRows("otel_traces", [{ Duration: 1 }], { settings: { no_such_setting: 1 } }),
    ]).then(() => outrigger.close());`;
  run(["node", "-e", mishaps], { cwd, env });

  const metrics = get(`http://127.0.0.1:${port}/metrics`);
  run(["promtool", "check", "metrics"], { input: metrics });

  const series = matches(metrics, /^(\w+)[{ ]/gm);
  const shown = [...queries, ...dashboard.templating.list.map(({ query }) => query)].join("\n");
  const named = matches(shown + rules, /\b((?:outrigger|process|go)_\w+)/g);
  assert.deepEqual(
    named.filter((name) => !series.includes(name)),
    [],
  );
  const unseen = matches(metrics, /^# TYPE (outrigger_\w+)/gm).filter((name) => !shown.includes(name));
  assert.deepEqual(unseen, ["outrigger_connections", "outrigger_last_batch_fill_ratio"]);

  for (const [, label, values] of (shown + rules).matchAll(/\b(call|code|type)=~?"([^"]+)"/g)) {
    for (const value of values.split("|")) assert.ok(metrics.includes(`${label}="${value}"`), `${label}="${value}"`);
  }
  for (const [, labels, name] of shown.matchAll(/sum by \(([^)]+)\) \(rate\((\w+)/g)) {
    for (const label of labels.split(", ")) assert.match(metrics, new RegExp(`^${name}\\{(.*,)?${label}="`, "m"));
  }
});
