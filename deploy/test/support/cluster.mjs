import assert from "node:assert/strict";
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { join } from "node:path";
import { eventually, freePorts, root, run, scratch, start } from "./run.mjs";

export const chart = join(root, "deploy/chart");

/** A pod that the restricted Pod Security level admits, and that asks for the sidecar. */
export function hostPod({ labels = { "outrigger/inject": "true" }, annotations, securityContext, ...spec } = {}) {
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: "host", labels, annotations },
    spec: {
      securityContext: { runAsUser: 1000, runAsGroup: 1000, ...securityContext },
      containers: [container("app")],
      ...spec,
    },
  };
}

/** It meets the restricted level by itself, so that the sidecar gets no help from the pod's settings. */
export function container(name, fields) {
  const securityContext = {
    runAsNonRoot: true,
    allowPrivilegeEscalation: false,
    capabilities: { drop: ["ALL"] },
    seccompProfile: { type: "RuntimeDefault" },
  };
  return { name, image: "host", securityContext, ...fields };
}

export const sidecarOf = (pod) => pod.spec.initContainers?.find(({ name }) => name === "outrigger");
export const variablesOf = ({ env = [] }) => Object.fromEntries(env.map((v) => [v.name, v.value ?? v.valueFrom]));

/** Starts a real API server on loopback. Its namespace "shop" enforces the restricted level. */
export async function startCluster({ admissionPolicies = true } = {}) {
  const [clientPort, peerPort, port] = await freePorts(3);
  const token = randomUUID();
  const key = generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({ type: "sec1", format: "pem" });
  const kubeconfig = JSON.stringify({
    "current-context": "test",
    contexts: [{ name: "test", context: { cluster: "test", user: "test", namespace: "shop" } }],
    clusters: [
      { name: "test", cluster: { server: `https://127.0.0.1:${port}`, "certificate-authority": "apiserver.crt" } },
    ],
    users: [{ name: "test", user: { token } }],
  });
  const cwd = scratch({ tokens: `${token},admin,admin,system:masters`, key, kubeconfig });
  const etcdURL = `http://127.0.0.1:${clientPort}`;
  const etcd = start(
    [
      "etcd",
      `--listen-client-urls=${etcdURL}`,
      `--advertise-client-urls=${etcdURL}`,
      `--listen-peer-urls=http://127.0.0.1:${peerPort}`,
    ],
    { cwd },
  );
  const server = start(
    [
      "kube-apiserver",
      `--etcd-servers=${etcdURL}`,
      `--secure-port=${port}`,
      "--bind-address=127.0.0.1",
      "--advertise-address=127.0.0.1",
      "--endpoint-reconciler-type=none",
      "--cert-dir=.",
      "--token-auth-file=tokens",
      "--service-account-key-file=key",
      "--service-account-signing-key-file=key",
      "--service-account-issuer=test",
      "--disable-admission-plugins=ServiceAccount",
      `--feature-gates=MutatingAdmissionPolicy=${admissionPolicies}`,
      `--runtime-config=admissionregistration.k8s.io/v1beta1=${admissionPolicies}`,
    ],
    { cwd },
  );
  const env = { KUBECONFIG: join(cwd, "kubeconfig"), KUBECACHEDIR: join(cwd, "cache") };
  const kubectl = (args, input) => run(["kubectl", ...args], { env, input });
  const helm = (args, values = {}) => run(["helm", ...args, "--values=-"], { env, input: JSON.stringify(values) });
  await eventually(() => kubectl(["get", "--raw=/readyz"]));
  kubectl(["create", "namespace", "shop"]);
  kubectl(["label", "namespace", "shop", "pod-security.kubernetes.io/enforce=restricted"]);

  /** Returns an object, or YAML text, as the API server would store it. */
  function admit(object, namespace = "shop") {
    const input = typeof object === "string" ? object : JSON.stringify(object);
    const args = ["create", "--dry-run=server", "--warnings-as-errors", "--output=json", "--filename=-"];
    return JSON.parse(kubectl([...args, `--namespace=${namespace}`], input));
  }

  /** Installs or upgrades the chart, and waits until pods get this revision of it. */
  async function install(values = {}, source = chart) {
    const tag = randomUUID();
    const release = ["upgrade", "--install", "outrigger", source, "--namespace=outrigger", "--create-namespace"];
    helm(release, { ...values, image: { ...values.image, tag } });
    await eventually(() => assert.ok(sidecarOf(admit(hostPod()))?.image.endsWith(tag), server.output.slice(-2000)));
    await eventually(() => assert.throws(() => admit(hostPod({ annotations: { "outrigger/threads": "x" } }))));
    return tag;
  }

  const stop = () => Promise.all([server.stop("SIGKILL"), etcd.stop("SIGKILL")]);
  return { env, kubectl, helm, admit, install, stop };
}
