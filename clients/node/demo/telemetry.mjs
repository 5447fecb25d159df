// The telemetry of a small web shop, made and exported by the OpenTelemetry JS SDK.
import { setImmediate as nextTurn } from "node:timers/promises";
import { ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import { OTLPLogExporter } from "@opentelemetry/exporter-logs-otlp-proto";
import { OTLPMetricExporter } from "@opentelemetry/exporter-metrics-otlp-proto";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchLogRecordProcessor, LoggerProvider } from "@opentelemetry/sdk-logs";
import { AggregationType, MeterProvider, PeriodicExportingMetricReader } from "@opentelemetry/sdk-metrics";
import { BatchSpanProcessor, TracerProvider } from "@opentelemetry/sdk-trace";

const PODS = 20;
const REQUESTS_PER_POD = 1000;
const ROUTES = ["/cart", "/checkout", "/products", "/products/:id", "/search"];
const BATCH = { maxExportBatchSize: 4096, maxQueueSize: 4096, scheduledDelayMillis: 60_000 };

/** Starts the SDK for one pod of the shop. It exports everything when it is shut down. */
function startPod(url, pod, onError) {
  const resource = resourceFromAttributes({
    "service.name": "shop",
    "service.version": "1.4.2",
    "k8s.namespace.name": "demo",
    "k8s.pod.name": `shop-${pod}`,
  });
  const exporter = (Exporter, signal) =>
    reporting(new Exporter({ url: `${url}/v1/${signal}`, compression: "gzip", timeoutMillis: 20_000 }), onError);
  const traces = new TracerProvider({
    resource,
    spanProcessors: [new BatchSpanProcessor({ exporter: exporter(OTLPTraceExporter, "traces"), ...BATCH })],
  });
  const logs = new LoggerProvider({
    resource,
    processors: [new BatchLogRecordProcessor({ exporter: exporter(OTLPLogExporter, "logs"), ...BATCH })],
  });
  const metrics = new MeterProvider({
    resource,
    readers: [new PeriodicExportingMetricReader({ exporter: exporter(OTLPMetricExporter, "metrics") })],
    views: [{ instrumentName: "db.duration", aggregation: { type: AggregationType.EXPONENTIAL_HISTOGRAM } }],
  });
  const meter = metrics.getMeter("shop");
  return {
    tracer: traces.getTracer("shop"),
    logger: logs.getLogger("shop"),
    requests: meter.createCounter("http.server.requests"),
    duration: meter.createHistogram("http.server.duration", { unit: "ms" }),
    dbDuration: meter.createHistogram("db.duration", { unit: "ms" }),
    cartSize: meter.createGauge("cart.size"),
    shutdown: () => Promise.allSettled([traces.shutdown(), logs.shutdown(), metrics.shutdown()]),
  };
}

/** The SDK keeps a failed export to itself. */
function reporting(exporter, onError) {
  const send = exporter.export.bind(exporter);
  exporter.export = (items, done) =>
    send(items, (result) => {
      if (result.error) onError(result.error);
      done(result);
    });
  return exporter;
}

function serveRequest(pod, n) {
  const status = n % 49 === 0 ? 500 : 200;
  const route = ROUTES[n % ROUTES.length];
  const http = { "http.request.method": "GET", "http.route": route, "http.response.status_code": status };
  const user = { "user.id": `user-${(n * 7919) % 5000}` };
  const server = pod.tracer.startSpan(`GET ${route}`, { kind: SpanKind.SERVER, attributes: { ...http, ...user } });
  const context = trace.setSpan(ROOT_CONTEXT, server);
  for (const [system, text] of [
    ["redis", "GET session"],
    ["postgresql", "SELECT * FROM products WHERE id = $1"],
  ]) {
    const attributes = { "db.system.name": system, "db.query.text": text };
    pod.tracer.startSpan(system, { kind: SpanKind.CLIENT, attributes }, context).end();
    pod.dbDuration.record(0.2 + (n % 40) / 7, { "db.system.name": system });
  }
  if (status === 500) server.setStatus({ code: SpanStatusCode.ERROR }).recordException(new Error("out of stock"));
  const severity =
    status === 500 ? { severityNumber: 17, severityText: "ERROR" } : { severityNumber: 9, severityText: "INFO" };
  pod.logger.emit({ ...severity, context, body: `GET ${route} ${status}`, attributes: user });
  server.end();
  pod.requests.add(1, http);
  pod.duration.record(3 + (n % 200), http);
  pod.cartSize.record(n % 9, { "http.route": route });
}

/** Sends the shop's telemetry to an OTLP/HTTP endpoint, and returns a line for each export that failed. */
export async function sendTelemetry(url, progress) {
  const failures = new Set();
  const exports = [];
  progress.start(PODS, "pods");
  for (let number = 1; number <= PODS; number++) {
    let failed = false;
    const pod = startPod(url, number, (error) => {
      failed = true;
      failures.add(`An export failed: ${error.message}`);
    });
    for (let n = 0; n < REQUESTS_PER_POD; n++) serveRequest(pod, n);
    exports.push(pod.shutdown().then(() => failed || progress.queued()));
    progress.sent();
    await nextTurn();
  }
  await Promise.all(exports);
  return [...failures];
}
