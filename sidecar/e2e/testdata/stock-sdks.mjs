// OpenTelemetry SDKs with their default settings. The arguments are an endpoint's URL, a duration in
// milliseconds, and each SDK's spans a second.
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

const require = createRequire(new URL("../../../clients/node/", import.meta.url));
const { OTLPTraceExporter } = require("@opentelemetry/exporter-trace-otlp-proto");
const { resourceFromAttributes } = require("@opentelemetry/resources");
const { BatchSpanProcessor, TracerProvider } = require("@opentelemetry/sdk-trace");

const TICK_MS = 10;
const [url, durationMs, ...rates] = process.argv.slice(2);

async function runSdk(perSecond, number) {
  const provider = new TracerProvider({
    resource: resourceFromAttributes({ "service.name": `service-${number}` }),
    spanProcessors: [new BatchSpanProcessor({ exporter: new OTLPTraceExporter({ url }) })],
  });
  const tracer = provider.getTracer("shop");
  const start = performance.now();
  for (let made = 0; made < (perSecond * durationMs) / 1000; made++) {
    while (performance.now() - start < (1000 * made) / perSecond) await sleep(TICK_MS);
    const attributes = {
      "http.request.method": "GET",
      "http.route": "/products/:id",
      "url.path": `/products/${made}`,
      "server.address": "frontend.shop.svc.cluster.local",
      "http.response.status_code": 200,
    };
    tracer.startSpan("GET /products/:id", { attributes }).end();
  }
  await provider.shutdown();
}

await Promise.all(rates.map(runSdk));
