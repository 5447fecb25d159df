// Runs an admitted pod from its spec alone, by the kubelet's rules for volumes, variables and users.
import assert from "node:assert/strict";
import {
  chmodSync,
  chownSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { basename, join } from "node:path";
import { sidecarOf } from "./cluster.mjs";
import { bind, startContainer } from "./containers.mjs";
import { eventually, scratch } from "./run.mjs";

/** `claims` has the directory of each PersistentVolumeClaim. */
export function podRunner(cluster, { metadata, spec }, network, claims = {}) {
  const { fsGroup, supplementalGroups = [] } = spec.securityContext;

  function dataOf(kind, { name, optional }) {
    const found = cluster.kubectl(["get", kind, name, "--output=json", `--ignore-not-found=${Boolean(optional)}`]);
    const entries = Object.entries(found ? JSON.parse(found).data : {});
    return Object.fromEntries(entries.map(([key, value]) => [key, kind === "secret" ? atob(value) : value]));
  }

  function filesOf({ secret, configMap, downwardAPI }) {
    if (!downwardAPI) return secret ? dataOf("secret", secret) : dataOf("configmap", configMap);
    const annotation = ({ fieldPath }) => metadata.annotations?.[fieldPath.match(/annotations\['(.*)'\]/)[1]] ?? "";
    return Object.fromEntries(downwardAPI.items.map(({ path, fieldRef }) => [path, annotation(fieldRef)]));
  }

  // Each file is a link through ..data, and an update swaps that one link.
  function project(directory, { sources, defaultMode }) {
    const files = Object.assign({}, ...sources.map(filesOf));
    const generation = mkdtempSync(`${directory}/..`);
    chmodSync(generation, 0o755);
    for (const [name, content] of Object.entries(files)) {
      writeFileSync(join(generation, name), content, { mode: defaultMode });
      const link = join(directory, name);
      if (!lstatSync(link, { throwIfNoEntry: false })) symlinkSync(`..data/${name}`, link);
    }
    symlinkSync(basename(generation), join(directory, "..next"));
    renameSync(join(directory, "..next"), join(directory, "..data"));
  }

  const volumes = {};
  for (const { name, persistentVolumeClaim } of spec.volumes) {
    volumes[name] = persistentVolumeClaim ? claims[persistentVolumeClaim.claimName] : scratch();
    // A new disk is root's alone, where an emptyDir is everyone's.
    const mode = persistentVolumeClaim ? 0o755 : 0o777;
    chownSync(volumes[name], 0, fsGroup ?? 0);
    chmodSync(volumes[name], fsGroup === undefined ? mode : mode | 0o2070);
  }

  // A subPath is created with its volume's mode.
  function mount({ name, mountPath, subPath = "", readOnly }) {
    const source = join(volumes[name], subPath);
    if (mkdirSync(source, { recursive: true })) chmodSync(source, lstatSync(volumes[name]).mode);
    return bind(source, mountPath, readOnly);
  }

  function syncVolumes() {
    for (const { name, projected } of spec.volumes) if (projected) project(volumes[name], projected);
  }
  syncVolumes();

  function start(image, container, overrides) {
    const { runAsUser, runAsGroup } = { ...spec.securityContext, ...container.securityContext };
    const textOf = ({ value, valueFrom }) =>
      value ?? dataOf("secret", valueFrom.secretKeyRef)[valueFrom.secretKeyRef.key];
    const variables = container.env.map((variable) => [variable.name, textOf(variable)]);
    const limit = container.resources.limits?.memory;
    return startContainer(image, {
      args: container.command,
      variables: Object.fromEntries(variables.filter(([, value]) => value !== undefined)),
      uid: runAsUser,
      gid: runAsGroup,
      groups: [...supplementalGroups, ...(fsGroup === undefined ? [] : [fsGroup])],
      mounts: container.volumeMounts.map(mount),
      memoryBytes: limit && Number(limit.match(/^(\d+)Mi$/)[1]) * 2 ** 20,
      network: network.path,
      ...overrides,
    });
  }

  return {
    volumes,
    syncVolumes,

    /** Resolves once the startup probe has passed. */
    async startSidecar(image) {
      const container = sidecarOf({ spec });
      const sidecar = start(image, container);
      await eventually(() => sidecar.exec(container.startupProbe.exec.command), 20_000).catch((cause) => {
        throw new Error(`the sidecar did not start:\n${sidecar.output}`, { cause });
      });
      return Object.assign(sidecar, { probe: () => sidecar.exec(container.livenessProbe.exec.command) });
    },

    /** Runs a command as the pod's first container, and returns the JSON that it prints. */
    async runHost(image, args, overrides) {
      const host = start(image, spec.containers[0], { args, ...overrides });
      assert.equal(await host.exited, 0, host.output);
      return JSON.parse(host.output);
    },
  };
}
