// Sends the user's own OTLP files.
import { readFile, stat } from "node:fs/promises";
import { resolve, sep } from "node:path";
import protobuf from "protobufjs";

const AT_ONCE = 16;
const SIGNALS = { traces: /trace|span/, logs: /(?<![a-z])log/, metrics: /metric/, profiles: /profil/ };
const ENCODINGS = { gz: "gzip", zst: "zstd", sz: "snappy" };
/** A response has field 1, and a google.rpc.Status field 2, so one message reads both. */
const Reply = protobuf
  .parse(`syntax = "proto3";
    message Reply { PartialSuccess partial_success = 1; string message = 2; }
    message PartialSuccess { string error_message = 2; }`)
  .root.lookupType("Reply");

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

/** Posts files to an OTLP/HTTP endpoint, and returns a line for each one that it refused, wholly or in part. */
export async function sendFiles(url, files, progress) {
  const failures = [];
  const waiting = files.values();
  progress.start(files.length, files.length === 1 ? "file" : "files");
  const send = async () => {
    for (const { path, signal, headers } of waiting) {
      const body = await readFile(path);
      progress.sent();
      const response = await fetch(`${url}/v1/${signal}`, { method: "POST", headers, body });
      const complaint = await complaintOf(response);
      if (response.ok) progress.queued();
      if (complaint) failures.push(`${path}: ${complaint}`);
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, send));
  return failures;
}

/** Returns the message of a failure or a partial success. */
async function complaintOf(response) {
  const isJson = response.headers.get("content-type") === "application/json";
  const reply = isJson ? await response.json() : Reply.decode(new Uint8Array(await response.arrayBuffer()));
  return response.ok ? reply.partialSuccess?.errorMessage : reply.message;
}
