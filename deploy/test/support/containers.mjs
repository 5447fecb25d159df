// Runs containers under runc as a kubelet or a Docker engine would, since tests have neither.
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { atExit, eventually, read, run, scratch, start } from "./run.mjs";

const storage = scratch();
const storageConfig = `[storage]\ndriver = "vfs"\nrunroot = "${storage}/run"\ngraphroot = "${storage}/images"\n`;
const env = { CONTAINERS_STORAGE_CONF: `${scratch({ "storage.conf": storageConfig })}/storage.conf` };
export const buildah = (...args) => run(["buildah", ...args], { env }).trim();
export const makeImage = (...variables) => run(["make", "image", "BUILDER=buildah", ...variables], { env });

/** The files and the configuration of a built image. */
export function openImage(name, ...flags) {
  const container = buildah("from", "--pull=never", ...flags, name);
  const { config, architecture } = JSON.parse(buildah("inspect", container)).OCIv1;
  return { rootfs: buildah("mount", container), config, architecture, mounts: [] };
}

export const bind = (source, destination, readOnly) => ({
  source,
  destination,
  type: "bind",
  options: ["bind", readOnly ? "ro" : "rw"],
});

/** Stands in for a host's image: this machine's Node.js and libraries. */
export function nodeImage(...mounts) {
  const rootfs = scratch();
  run(["chmod", "755", rootfs]);
  const system = ["/usr", "/lib", "/lib64"].filter(existsSync).map((path) => bind(path, path, true));
  const config = { Env: ["PATH=/opt:/usr/bin"], User: "0:0" };
  return { rootfs, config, mounts: [...system, bind(process.execPath, "/opt/node", true), ...mounts] };
}

const runc = ["runc", `--root=${scratch()}`];

/** Starts a container with a read-only root and no capabilities. Without a network it makes its own. */
export function startContainer(image, { args, variables = {}, uid, gid, groups, mounts = [], memoryBytes, network }) {
  const [imageUID, imageGID] = image.config.User.split(":").map(Number);
  const imageVariables = Object.fromEntries(image.config.Env.map((variable) => variable.split("=")));
  const spec = {
    ociVersion: "1.0.2",
    root: { path: image.rootfs, readonly: true },
    process: {
      args: args ?? [...image.config.Entrypoint, ...image.config.Cmd],
      env: Object.entries({ ...imageVariables, ...variables }).map((pair) => pair.join("=")),
      cwd: "/",
      user: { uid: uid ?? imageUID, gid: gid ?? imageGID, additionalGids: groups },
      capabilities: {},
      noNewPrivileges: true,
    },
    mounts: [
      { destination: "/proc", type: "proc", source: "proc" },
      { destination: "/dev", type: "tmpfs", source: "tmpfs", options: ["mode=755"] },
      { destination: "/sys", type: "sysfs", source: "sysfs", options: ["ro"] },
      { destination: "/sys/fs/cgroup", type: "cgroup", source: "cgroup", options: ["ro"] },
      ...image.mounts,
      ...mounts,
    ],
    linux: {
      namespaces: [{ type: "pid" }, { type: "mount" }, { type: "network", path: network }],
      resources: { memory: { limit: memoryBytes } },
    },
  };
  const bundle = scratch({ "config.json": JSON.stringify(spec) });
  const id = `outrigger-test-${randomUUID()}`;
  const container = start([...runc, "run", `--bundle=${bundle}`, `--pid-file=${bundle}/pid`, id]);
  atExit(() => run([...runc, "delete", "--force", id]));
  return Object.assign(container, {
    mainPID: () => eventually(() => Number(read(bundle, "pid")), 10_000),
    exec: (command) => run([...runc, "exec", id, ...command]),
    stop(signal = "SIGTERM") {
      run([...runc, "kill", id, signal]);
      return container.exited;
    },
  });
}

/** A network with nothing but its own loopback. enter is the prefix that runs a command in it. */
export async function startNetwork(t) {
  const holder = startContainer(nodeImage(), { args: ["sleep", "900"] });
  t.after(() => holder.stop("SIGKILL"));
  const path = `/proc/${await holder.mainPID()}/ns/net`;
  return { path, enter: ["nsenter", `--net=${path}`] };
}
