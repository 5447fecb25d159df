import { Root } from "protobufjs/light";
import { OutriggerError } from "../errors";
import type { Signal } from "../types";
import descriptor from "./otlp.json";
import { tooDeep } from "./refusals";

const REQUESTS: Record<Signal, string> = {
  traces: "ExportTraceServiceRequest",
  logs: "ExportLogsServiceRequest",
  metrics: "ExportMetricsServiceRequest",
  profiles: "ExportProfilesServiceRequest",
};

const root = Root.fromJSON(descriptor);

export function decodeProtobuf(signal: Signal, body: Buffer): unknown {
  const request = root.lookupType(REQUESTS[signal]);
  try {
    return request.decode(body).toJSON();
  } catch (error) {
    if (error instanceof EvalError) {
      const message = "the sidecar did not decode this, and protobufjs cannot while code generation is disallowed";
      throw new OutriggerError("unavailable", message, { cause: error });
    }
    const { message } = error as Error;
    if (message.includes("nesting depth")) throw tooDeep();
    throw new OutriggerError("bad_payload", `invalid protobuf: ${message}`);
  }
}
