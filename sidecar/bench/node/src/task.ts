// What a host without Outrigger does with a payload, on its main thread or in a worker.
import { gunzipSync } from "node:zlib";
import { Root } from "protobufjs";
import type { Job } from "./job";
import { buildRows } from "./rows";

type Work = Pick<Job, "work" | "signal" | "format">;

export interface Task extends Work, Pick<Job, "encoding"> {
  body: Uint8Array;
  /** Return JSON text, which the main thread parses faster than it receives objects. */
  asText: boolean;
}

const schema = Root.fromJSON(require("../../../../clients/node/dist/inline/otlp.json"));
const types = {
  traces: schema.lookupType("ExportTraceServiceRequest"),
  logs: schema.lookupType("ExportLogsServiceRequest"),
  metrics: schema.lookupType("ExportMetricsServiceRequest"),
  profiles: schema.lookupType("ExportProfilesServiceRequest"),
};

/** Returns an inflated payload's tree or rows. */
export function convert({ work, signal, format }: Work, bytes: Buffer): unknown {
  if (format === "json") return JSON.parse(bytes.toString());
  const message = types[signal].decode(bytes);
  return work === "rows" ? buildRows(message) : message.toJSON();
}

export function runInWorker(task: Task): unknown {
  const result = convert(task, task.encoding === "gzip" ? gunzipSync(task.body) : Buffer.from(task.body));
  return task.asText ? JSON.stringify(result) : result;
}
