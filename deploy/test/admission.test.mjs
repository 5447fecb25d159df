import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { before, describe, test } from "node:test";
import { chart, container, hostPod, sidecarOf, startCluster, variablesOf } from "./support/cluster.mjs";
import { manualBlock, root, run, scratch } from "./support/run.mjs";

const socket = "/run/outrigger/outrigger.sock";
const names = (list) => list.map(({ name }) => name);
const annotated = (annotations, fields) => {
  const entries = Object.entries(annotations).map(([name, value]) => [`outrigger/${name}`, value]);
  return hostPod({ annotations: Object.fromEntries(entries), ...fields });
};

const stateMountOf = (pod) => sidecarOf(pod).volumeMounts.find(({ mountPath }) => mountPath === "/var/lib/outrigger");
const claim = (name, claimName) => ({ name, persistentVolumeClaim: { claimName } });
const withFsGroup = { securityContext: { fsGroup: 2000 } };

function workload(kind, { metadata, spec }, fields) {
  return {
    apiVersion: "apps/v1",
    kind,
    metadata: { name: "app" },
    spec: { selector: { matchLabels: metadata.labels }, template: { metadata, spec }, ...fields },
  };
}

function job({ metadata, spec }, fields) {
  const template = { metadata, spec: { ...spec, restartPolicy: "Never" } };
  return { apiVersion: "batch/v1", kind: "Job", metadata: { name: "app" }, spec: { template, ...fields } };
}

function cronJob({ spec }, fields) {
  const timed = { schedule: "@daily", jobTemplate: { spec }, ...fields };
  return { apiVersion: "batch/v1", kind: "CronJob", metadata: { name: "app" }, spec: timed };
}

const evictable = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
const evictableOf = (pod) => pod.metadata.annotations?.[evictable];
const limits = { cpu: "500m", memory: "1Gi" };
const sized = (resources, fields) => hostPod({ containers: [container("app", { resources })], ...fields });

function hostChart(template) {
  const directory = scratch({
    "Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0, dependencies: [{name: outrigger}]}",
    "templates/host.yaml": template,
  });
  cpSync(chart, join(directory, "charts/outrigger"), { recursive: true });
  return directory;
}

const podChart = hostChart(`{{ include "outrigger.inject" (list .Subcharts.outrigger (toYaml .Values.pod)) }}`);
let cluster;
let values;
before(async () => {
  cluster = await startCluster();
});

function install(given) {
  before(async () => {
    values = { ...given, image: { ...given.image, tag: await cluster.install(given) }, policy: { enabled: false } };
  });
}

const byTemplate = (pod) => cluster.helm(["template", podChart], { pod, outrigger: values });

/** Admits the pod by both ways in, which must agree. */
function inject(pod, namespace) {
  const admitted = cluster.admit(pod, namespace);
  const templated = cluster.admit(byTemplate(pod), namespace);
  assert.deepEqual([templated.spec, evictableOf(templated)], [admitted.spec, evictableOf(admitted)]);
  return admitted;
}

describe("with the default values", () => {
  install({});

  test("the namespace really enforces the restricted level", () => {
    assert.throws(() => cluster.admit(hostPod({ containers: [{ name: "app", image: "host" }] })), /PodSecurity/);
  });

  test("a labelled pod gets a native sidecar, and its host the socket", () => {
    const pod = inject(hostPod());
    const sidecar = sidecarOf(pod);
    assert.equal(sidecar.restartPolicy, "Always");
    assert.equal(sidecar.readinessProbe, undefined);
    assert.deepEqual(variablesOf(sidecar), {
      OUTRIGGER_SOCKET: socket,
      OUTRIGGER_STATE_DIR: "/var/lib/outrigger/state",
      OUTRIGGER_CONFIG: "/etc/outrigger/config.yaml",
      OUTRIGGER_CLICKHOUSE: { secretKeyRef: { name: "outrigger", key: "url", optional: true } },
      OUTRIGGER_METRICS: ":9747",
    });
    assert.deepEqual(sidecar.resources, { limits: { memory: "512Mi" }, requests: { cpu: "50m", memory: "64Mi" } });
    const [host] = pod.spec.containers;
    assert.deepEqual(variablesOf(host), { OUTRIGGER_SOCKET: socket });
    assert.deepEqual(host.volumeMounts, [{ name: "outrigger-socket", mountPath: "/run/outrigger", readOnly: true }]);
    assert.deepEqual(pod.spec.securityContext, { runAsUser: 1000, runAsGroup: 1000, supplementalGroups: [64317] });
  });

  test("other pods are untouched, whatever their annotations", () => {
    for (const labels of [undefined, { app: "shop" }, { "outrigger/inject": "false" }]) {
      const pod = annotated({ threads: "many" });
      pod.metadata.labels = labels;
      const { spec } = labels?.["outrigger/inject"] ? inject(pod) : cluster.admit(pod);
      assert.deepEqual(spec.securityContext, pod.spec.securityContext);
      const [{ env, volumeMounts }] = spec.containers;
      assert.deepEqual([spec.initContainers, spec.volumes, env, volumeMounts], Array(4).fill(undefined));
    }
  });

  test("a pod keeps its own init containers, volumes, variables and groups", () => {
    const own = { env: [{ name: "A", value: "$(B) 'c'" }], volumeMounts: [{ name: "data", mountPath: "/data" }] };
    const { spec } = inject(
      hostPod({
        securityContext: { supplementalGroups: [7] },
        initContainers: [container("migrate"), container("proxy", { restartPolicy: "Always" })],
        containers: [container("app", own), container("worker")],
        volumes: [{ name: "data", emptyDir: {} }],
      }),
    );
    assert.deepEqual(names(spec.initContainers), ["migrate", "proxy", "outrigger"]);
    assert.deepEqual(names(spec.volumes), ["data", "outrigger-socket", "outrigger-state", "outrigger-config"]);
    assert.deepEqual(spec.containers.map(variablesOf), [
      { A: "$(B) 'c'", OUTRIGGER_SOCKET: socket },
      { OUTRIGGER_SOCKET: socket },
    ]);
    assert.deepEqual(names(spec.containers[0].volumeMounts), ["data", "outrigger-socket"]);
    assert.deepEqual(spec.securityContext.supplementalGroups, [7, 64317]);
  });

  test("a pod's fsGroup is enough, and a group is not added twice", () => {
    for (const securityContext of [{ fsGroup: 2000 }, { fsGroup: 0 }, { supplementalGroups: [64317] }]) {
      const pod = hostPod({ securityContext });
      assert.deepEqual(inject(pod).spec.securityContext, pod.spec.securityContext);
    }
  });

  test("a pod with no security context at all is injected", () => {
    const pod = hostPod();
    delete pod.spec.securityContext;
    assert.deepEqual(inject(pod).spec.securityContext, { supplementalGroups: [64317] });
  });

  test("a pod that has the sidecar gets no second one", () => {
    const { spec } = cluster.admit(hostPod());
    assert.deepEqual(inject(hostPod(spec)).spec, spec);
    const byHand = inject(hostPod({ containers: [container("app"), container("outrigger")] }));
    assert.deepEqual([byHand.spec.initContainers, byHand.spec.volumes], [undefined, undefined]);
  });

  test("what a pod has prepared for the sidecar is kept", () => {
    const own = {
      env: [{ name: "OUTRIGGER_DISABLED", value: "decode" }],
      volumeMounts: [{ name: "outrigger-socket", mountPath: "/run/outrigger" }],
    };
    const volumes = [{ name: "outrigger-state", persistentVolumeClaim: { claimName: "state" } }];
    const { spec } = inject(annotated({ disabled: "true" }, { containers: [container("app", own)], volumes }));
    assert.deepEqual(variablesOf(spec.containers[0]), { OUTRIGGER_DISABLED: "decode", OUTRIGGER_SOCKET: socket });
    assert.deepEqual(spec.containers[0].volumeMounts, own.volumeMounts);
    assert.deepEqual(names(spec.volumes), ["outrigger-state", "outrigger-socket", "outrigger-config"]);
    assert.deepEqual(spec.volumes[0], volumes[0]);
  });

  test("annotations tune one workload", () => {
    const containers = ["app", "proxy", "worker"].map((name) => container(name));
    const given = { threads: "0", memory: "1Gi", disabled: "insert, insertRows", containers: "app, worker" };
    const pod = inject(
      annotated({ ...given, secret: "mine", "config-map": "ours", "metrics-port": "9100" }, { containers }),
    );
    const sidecar = sidecarOf(pod);
    const { OUTRIGGER_THREADS, OUTRIGGER_MEMORY, OUTRIGGER_METRICS, OUTRIGGER_CLICKHOUSE } = variablesOf(sidecar);
    assert.deepEqual([OUTRIGGER_THREADS, OUTRIGGER_MEMORY, OUTRIGGER_METRICS], ["0", "1Gi", ":9100"]);
    assert.equal(OUTRIGGER_CLICKHOUSE.secretKeyRef.name, "mine");
    assert.deepEqual(sidecar.resources, { limits: { memory: "2112Mi" }, requests: { cpu: "50m", memory: "1Gi" } });
    assert.deepEqual(pod.spec.volumes[2].projected.sources.slice(1), [
      { configMap: { name: "ours", optional: true } },
      { secret: { name: "mine", optional: true } },
    ]);
    const host = { OUTRIGGER_SOCKET: socket, OUTRIGGER_DISABLED: "insert, insertRows" };
    assert.deepEqual(pod.spec.containers.map(variablesOf), [host, {}, host]);
    assert.equal(pod.spec.containers[1].volumeMounts, undefined);
  });

  test("an empty annotation is the same as none", () => {
    assert.deepEqual(inject(annotated({ threads: "", memory: "", secret: "" })).spec, cluster.admit(hostPod()).spec);
  });

  test("the sidecar takes no port that the host or the node may want", () => {
    const portOf = (pod) => {
      const sidecar = sidecarOf(inject(pod, "default"));
      return [sidecar.ports?.[0].containerPort, variablesOf(sidecar).OUTRIGGER_METRICS];
    };
    const none = [undefined, undefined];
    assert.deepEqual(portOf(hostPod({ containers: [container("app", { ports: [{ containerPort: 9747 }] })] })), none);
    assert.deepEqual(portOf(hostPod({ hostNetwork: true })), none);
    assert.deepEqual(portOf(annotated({ "metrics-port": "0" })), none);
    assert.deepEqual(portOf(annotated({ "metrics-port": "9100" }, { hostNetwork: true })), [9100, ":9100"]);
  });

  test("a mistake is refused by name, by both ways in", () => {
    for (const [pod, message] of [
      [annotated({ threads: "-1" }), /outrigger\/threads must be a whole number/],
      [annotated({ memory: "256" }), /outrigger\/memory must be whole MiB or GiB/],
      [annotated({ memory: "32Mi" }), /at least 64MiB/],
      [annotated({ disabled: "inserts" }), /outrigger\/disabled must be true, false, or calls/],
      [annotated({ secret: "My Secret" }), /must be the name of a Secret|secretKeyRef.name: Invalid value/],
      [annotated({ "metrics-port": "http" }), /outrigger\/metrics-port must be a port/],
      [annotated({ state: "queue" }), /must be emptyDir, claim\/NAME or volume\/NAME/],
      [annotated({ state: "claim/queue" }), /needs securityContext.fsGroup/],
      [annotated({ containers: "web" }), /names a container that the pod lacks/],
      [annotated({ thread: "2" }), /outrigger\/thread is unknown; the annotations are .*outrigger\/threads/],
      [hostPod({ labels: { "outrigger/inject": "enabled" } }), /must be "true" or "false"/],
    ]) {
      assert.throws(() => cluster.admit(pod), message);
      assert.throws(() => byTemplate(pod), message);
    }
  });

  test("a mistake in a Deployment is refused when it is applied", () => {
    assert.throws(
      () => cluster.admit(workload("Deployment", annotated({ memory: "lots" }))),
      /outrigger\/memory must be/,
    );
  });

  test("a mistake in a Job or a CronJob is refused when it is applied", () => {
    const mistaken = job(annotated({ memory: "lots" }));
    assert.throws(() => cluster.admit(mistaken), /outrigger\/memory must be/);
    assert.throws(() => cluster.admit(cronJob(mistaken)), /outrigger\/memory must be/);
    cluster.admit(job(hostPod()));
    cluster.admit(cronJob(job(hostPod())));
  });

  test("jobs are refused if two of their pods could share a claim", () => {
    const pod = annotated({ state: "claim/queue" }, withFsGroup);
    const forbid = { concurrencyPolicy: "Forbid" };
    cluster.admit(job(pod));
    cluster.admit(cronJob(job(pod), forbid));
    const parallel = job(pod, { parallelism: 2 });
    for (const shared of [parallel, cronJob(parallel, forbid), cronJob(job(pod))]) {
      assert.throws(() => cluster.admit(shared), /one pod at a time/);
    }
  });

  test("the Cluster Autoscaler may evict our emptyDir, and no volume of the pod's own", () => {
    assert.equal(evictableOf(inject(hostPod())), "outrigger-state");
    for (const [given, expected] of [
      ["cache,tmp", "cache,tmp,outrigger-state"],
      ["outrigger-state,tmp", "outrigger-state,tmp"],
      ["", "outrigger-state"],
    ]) {
      assert.equal(evictableOf(inject(hostPod({ annotations: { [evictable]: given } }))), expected);
    }
    assert.equal(evictableOf(inject(hostPod({ volumes: [{ name: "outrigger-state", emptyDir: {} }] }))), undefined);
    assert.equal(evictableOf(inject(annotated({ state: "claim/queue" }, withFsGroup))), undefined);
  });

  test("a Guaranteed pod stays Guaranteed, however it writes its resources", () => {
    for (const requests of [undefined, limits, { cpu: 0.5, memory: "1024Mi" }, { memory: 1073741824 }]) {
      const pod = inject(sized({ limits, requests }));
      assert.equal(pod.status.qosClass, "Guaranteed");
      const own = { cpu: "500m", memory: "512Mi" };
      assert.deepEqual(sidecarOf(pod).resources, { limits: own, requests: own });
    }
    const budgeted = inject(sized({ limits }, { annotations: { "outrigger/memory": "256MiB" } }));
    assert.deepEqual(
      [budgeted.status.qosClass, sidecarOf(budgeted).resources.requests.memory],
      ["Guaranteed", "576Mi"],
    );
  });

  test("any other pod pays only the sidecar's small requests", () => {
    for (const pod of [
      sized({ limits, requests: { cpu: "100m" } }),
      sized({ limits, requests: { cpu: 0 } }),
      sized({ limits: { memory: "1Gi" } }),
      sized({ limits }, { initContainers: [container("migrate")] }),
      sized({ limits }, { resources: { limits: { cpu: 2, memory: "2Gi" }, requests: { cpu: 2, memory: "2Gi" } } }),
    ]) {
      assert.deepEqual(sidecarOf(inject(pod)).resources.requests, { cpu: "50m", memory: "64Mi" });
    }
  });

  test("the manual's autoscaler is admitted, and reads the host's container alone", () => {
    const { spec } = cluster.admit(manualBlock("kubernetes.md", "HorizontalPodAutoscaler"));
    assert.equal(spec.metrics[0].containerResource.container, "app");
  });

  test("the state is in an emptyDir that no size limit can evict, in a claim, or in a volume of the pod", () => {
    const mountPath = "/var/lib/outrigger";
    const plain = inject(hostPod());
    assert.deepEqual(plain.spec.volumes[1], { name: "outrigger-state", emptyDir: {} });
    assert.deepEqual(stateMountOf(plain), { name: "outrigger-state", mountPath });

    const claimed = inject(annotated({ state: "claim/queue" }, withFsGroup));
    assert.deepEqual(claimed.spec.volumes[1], claim("outrigger-state", "queue"));
    assert.deepEqual(stateMountOf(claimed), { name: "outrigger-state", mountPath, subPath: "outrigger" });

    const own = inject(annotated({ state: "volume/data" }, { ...withFsGroup, volumes: [claim("data", "data-0")] }));
    assert.deepEqual(names(own.spec.volumes), ["data", "outrigger-socket", "outrigger-config"]);
    assert.deepEqual(stateMountOf(own), { name: "data", mountPath, subPath: "outrigger" });
  });

  test("a workload is refused if two of its pods would share a claim, or it lacks the volume", () => {
    const recreate = { strategy: { type: "Recreate" } };
    const byClaim = annotated({ state: "claim/queue" }, withFsGroup);
    const byVolume = annotated({ state: "volume/data" }, { ...withFsGroup, volumes: [claim("data", "queue")] });
    for (const pod of [byClaim, byVolume]) {
      cluster.admit(workload("Deployment", pod, recreate));
      cluster.admit(workload("StatefulSet", pod));
      for (const shared of [
        workload("Deployment", pod),
        workload("Deployment", pod, { ...recreate, replicas: 2 }),
        workload("StatefulSet", pod, { replicas: 2 }),
        workload("DaemonSet", pod),
      ]) {
        assert.throws(() => cluster.admit(shared), /one pod at a time/);
      }
    }
    const mistyped = annotated({ state: "volume/dta" }, withFsGroup);
    assert.throws(() => cluster.admit(workload("StatefulSet", mistyped)), /names a volume that the pod lacks/);
    assert.throws(() => cluster.admit(mistyped), /Not found: "dta"/);
    assert.throws(() => cluster.admit(byTemplate(mistyped)), /Not found: "dta"/);
  });

  test("the manual's StatefulSet is admitted, by both ways in", () => {
    const given = cluster.admit(manualBlock("kubernetes.md", "volumeClaimTemplates"), "default");
    const { metadata, spec } = given.spec.template;
    // The controller gives each pod the volume of its claim.
    const volumes = [claim("queue", "queue-app-0")];
    assert.equal(stateMountOf(inject(hostPod({ ...metadata, ...spec, volumes }), "default")).name, "queue");

    const setChart = hostChart(`
      {{- $pod := include "outrigger.inject" (list .Subcharts.outrigger (toYaml .Values.given.spec.template)) }}
      {{- $_ := set .Values.given.spec "template" (fromYaml $pod) }}
      {{- toYaml .Values.given }}`);
    const admitted = cluster.admit(cluster.helm(["template", setChart], { given, outrigger: values }), "default");
    assert.equal(stateMountOf(admitted.spec.template).name, "queue");
  });

  test("the example's app and worker are admitted with the sidecar", () => {
    cluster.kubectl(["apply", "--warnings-as-errors", "--filename", join(root, "deploy/examples/kubernetes.yaml")]);
    const { items } = JSON.parse(cluster.kubectl(["get", "deployments", "--output=json"]));
    const threads = items.map(({ metadata: { name }, spec: { template } }) => {
      const pod = inject({
        apiVersion: "v1",
        kind: "Pod",
        metadata: { ...template.metadata, name },
        spec: template.spec,
      });
      return [name, variablesOf(sidecarOf(pod)).OUTRIGGER_THREADS];
    });
    assert.deepEqual(Object.fromEntries(threads), { app: undefined, worker: "2" });
  });
});

describe("with most values set", () => {
  install({
    image: { repository: "registry.example:5000/outrigger", pullSecrets: ["ours", "shared"] },
    threads: 0,
    memory: "128MiB",
    disabled: false,
    metricsPort: 0,
    state: "claim/queue",
    clickhouse: { url: "https://writer@clickhouse.example:8443/otel?a='b'&c=\"\\d\"" },
    settings: { "max-keys": 1000000, "create-tables": false, "batch-bytes": 0, "max-wait": "2s", grace: null },
    resources: { limits: { cpu: 2 } },
    runAsUser: null,
    runAsGroup: null,
    policy: { namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": "shop" } } },
  });

  test("each is rendered as it was typed, 0 and false too", () => {
    const pod = inject(hostPod({ imagePullSecrets: [{ name: "shared" }] }));
    const sidecar = sidecarOf(pod);
    assert.deepEqual(variablesOf(sidecar), {
      OUTRIGGER_SOCKET: socket,
      OUTRIGGER_STATE_DIR: "/var/lib/outrigger/state",
      OUTRIGGER_CONFIG: "/etc/outrigger/config.yaml",
      OUTRIGGER_CLICKHOUSE: values.clickhouse.url,
      OUTRIGGER_PASSWORD_FILE: "/etc/outrigger/password",
      OUTRIGGER_THREADS: "0",
      OUTRIGGER_MEMORY: "128MiB",
      OUTRIGGER_MAX_KEYS: "1000000",
      OUTRIGGER_CREATE_TABLES: "false",
      OUTRIGGER_BATCH_BYTES: "0",
      OUTRIGGER_MAX_WAIT: "2s",
    });
    assert.equal(variablesOf(pod.spec.containers[0]).OUTRIGGER_DISABLED, "false");
    assert.deepEqual(sidecar.resources.limits, { cpu: "2", memory: "320Mi" });
    assert.deepEqual(pod.spec.volumes[1], claim("outrigger-state", "queue"));
    assert.deepEqual(names(pod.spec.imagePullSecrets), ["shared", "ours"]);
    assert.deepEqual(
      [sidecar.securityContext.runAsUser, pod.spec.securityContext.supplementalGroups],
      [undefined, undefined],
    );
  });

  test("an annotation beats a value", () => {
    const pod = inject(annotated({ threads: "3", memory: "64Mi", state: "emptyDir" }));
    const sidecar = sidecarOf(pod);
    assert.deepEqual(pod.spec.volumes[1], { name: "outrigger-state", emptyDir: {} });
    assert.equal(variablesOf(sidecar).OUTRIGGER_THREADS, "3");
    assert.equal(sidecar.resources.limits.memory, "192Mi");
  });

  test("in a Guaranteed pod the sidecar requests the CPU limit of the values", () => {
    assert.deepEqual(sidecarOf(inject(sized({ limits }))).resources.requests, { cpu: "2", memory: "320Mi" });
  });

  test("namespaces outside the selector are left alone", () => {
    assert.equal(sidecarOf(cluster.admit(annotated({ threads: "many" }), "default")), undefined);
  });
});

describe("without CPU for Guaranteed pods", () => {
  install({ guaranteedCpu: 0 });

  test("they become Burstable", () => {
    assert.equal(inject(sized({ limits })).status.qosClass, "Burstable");
  });
});

test("a cluster without admission policies is told of the template, and takes the manual's example", async (t) => {
  const older = await startCluster({ admissionPolicies: false });
  t.after(older.stop);
  assert.throws(() => older.helm(["install", "outrigger", chart]), /set policy.enabled=false and include the template/);

  const shop = hostChart(manualBlock("kubernetes.md", '"outrigger.inject"'));
  const input = manualBlock("kubernetes.md", "enabled: false");
  run(["helm", "install", "shop", shop, "--values=-", "--namespace=default"], { env: older.env, input });
  const deployment = JSON.parse(older.kubectl(["get", "deployment", "shop", "--namespace=default", "--output=json"]));
  assert.equal(sidecarOf(deployment.spec.template).restartPolicy, "Always");
  assert.throws(() => run(["helm", "template", shop, "--kube-version=1.28.0"]), /needs Kubernetes 1.29 or later/);
});
