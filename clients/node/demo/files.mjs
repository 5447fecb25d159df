// Sends the user's own OTLP files.
import { readFile, stat } from "node:fs/promises";
import { resolve, sep } from "node:path";

const AT_ONCE = 16;
const SIGNALS = { traces: /trace|span/, logs: /(?<![a-z])log/, metrics: /metric/, profiles: /profil/ };
const ENCODINGS = { gz: "gzip", zst: "zstd", sz: "snappy" };

/** Checks a file, and works out from its name, or else its folder's, how to send it. */
export async function describeFile(path) {
  if (!(await stat(path).catch(() => undefined))?.isFile()) throw new Error(`${path}: there is no such file`);
  const [name, folder = ""] = resolve(path).toLowerCase().split(sep).reverse();
  const signal = signalOf(name) ?? signalOf(folder);
  if (!signal) throw new Error(`${path}: its name must say which one it holds: traces, logs, metrics or profiles`);
  const headers = {
    "content-type": /\.(nd)?jsonl?(\.|$)/.test(name) ? "application/json" : "application/x-protobuf",
    "content-encoding": ENCODINGS[name.split(".").pop()] ?? "identity",
  };
  return { path, signal, headers };
}

/** Returns the signal that a name mentions first. */
function signalOf(name) {
  return Object.entries(SIGNALS)
    .map(([signal, pattern]) => ({ signal, at: name.search(pattern) }))
    .filter(({ at }) => at >= 0)
    .sort((a, b) => a.at - b.at)[0]?.signal;
}

/** Posts files to an OTLP/HTTP endpoint, and returns a line for each one that it refused. */
export async function sendFiles(url, files, progress) {
  const failures = [];
  const waiting = files.values();
  progress.start(files.length, files.length === 1 ? "file" : "files");
  const send = async () => {
    for (const { path, signal, headers } of waiting) {
      const body = await readFile(path);
      progress.sent();
      const response = await fetch(`${url}/v1/${signal}`, { method: "POST", headers, body });
      const reply = Buffer.from(await response.arrayBuffer());
      if (response.ok) progress.stored();
      else failures.push(`${path}: ${messageOf(reply, headers["content-type"])}`);
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, send));
  return failures;
}

/** Reads the example host's google.rpc.Status, whose text follows a tag and a two-byte length. */
function messageOf(reply, contentType) {
  return contentType === "application/json" ? JSON.parse(reply).message : reply.subarray(3).toString();
}
