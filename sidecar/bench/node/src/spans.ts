// Rows as a host builds them from decoded traces: 40 or more strings, a map and an array.
// The strings come about as they do in such a program: joined, sliced, from Buffers, and now and then two-byte.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { convert } from "./task";

// biome-ignore lint/suspicious/noExplicitAny: protobufjs's trees have no types
type Tree = any;
type Attributes = Record<string, string>;

const hex = (base64 = ""): string => Buffer.from(base64, "base64").toString("hex");

function dateTime(milliseconds: number): string {
  const iso = new Date(milliseconds).toISOString();
  return `${iso.slice(0, 10)} ${iso.slice(11, 19)}`;
}

const dateTime64 = (nanoseconds: string): string =>
  `${dateTime(Number(nanoseconds.slice(0, -6)))}.${nanoseconds.slice(-9)}`;

/** Keys that are added one by one put an object in V8's dictionary mode. */
function flatten(into: Attributes, prefix: string, owner: Tree): Attributes {
  for (const { key, value } of owner?.attributes ?? []) {
    const [inner = ""] = Object.values(value ?? {});
    into[prefix + key] = typeof inner === "object" ? JSON.stringify(inner) : String(inner);
  }
  return into;
}

function rowOf(resource: Tree, scope: Tree, span: Tree): object {
  const attributes: Attributes = {};
  flatten(attributes, "resource.", resource);
  flatten(attributes, "scope.", scope);
  flatten(attributes, "", span);
  const service = attributes["resource.service.name"] ?? "unknown";
  const url = attributes["http.url"] ?? attributes["url.full"] ?? "";
  const failed = span.status?.code === "STATUS_CODE_ERROR";
  const now = Date.now();
  return {
    id: randomUUID(),
    createdAt: dateTime(now),
    expiresAt: dateTime(now + 15 * 86_400_000),
    project: "6512bd43d9caa6e02c990b0a",
    service,
    serviceKey: `${attributes["resource.service.namespace"] ?? "default"}/${service}`,
    host: attributes["resource.host.name"] ?? "",
    scope: `${scope?.name ?? ""}@${scope?.version ?? ""}`,
    traceId: hex(span.traceId),
    spanId: hex(span.spanId),
    parentSpanId: hex(span.parentSpanId),
    traceState: span.traceState ?? "",
    name: span.name ?? "",
    title: failed ? `${service} → ${span.name}` : `${service}: ${span.name}`,
    kind: String(span.kind ?? "SPAN_KIND_INTERNAL").slice("SPAN_KIND_".length),
    path: url.slice(url.indexOf("/", "https://".length)),
    startTime: dateTime64(span.startTimeUnixNano),
    endTime: dateTime64(span.endTimeUnixNano),
    startNanos: span.startTimeUnixNano,
    duration: Number(BigInt(span.endTimeUnixNano) - BigInt(span.startTimeUnixNano)),
    failed,
    statusMessage: span.status?.message ?? "",
    events: JSON.stringify((span.events ?? []).map((event: Tree) => flatten({ name: event.name }, "", event))),
    attributes,
    attributeKeys: Object.keys(attributes).sort(),
  };
}

/** Returns a row for each span of a gzipped protobuf file. suite/insertrows.go has their table. */
export function spanRows(file: string): object[] {
  const tree: Tree = convert({ work: "decode", signal: "traces", format: "protobuf" }, gunzipSync(readFileSync(file)));
  return tree.resourceSpans.flatMap(({ resource, scopeSpans }: Tree) =>
    scopeSpans.flatMap(({ scope, spans }: Tree) => spans.map((span: Tree) => rowOf(resource, scope, span))),
  );
}
