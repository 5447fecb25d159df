// An OTLP/HTTP endpoint that stores what it receives in ClickHouse. PORT and HOST say where it listens.
import { createServer } from "node:http";
import { Outrigger, otlpEndpoint } from "outrigger-client";

const outrigger = new Outrigger();

const server = createServer(
  otlpEndpoint(outrigger, {
    // A sender is told nothing of the set-up, so the real cause goes in the log.
    onError: (error, request) => console.error(`${request.url.split("?")[0]}: ${error.message}`),
  }),
);

server.listen(Number(process.env.PORT ?? 4318), process.env.HOST ?? "127.0.0.1", () => {
  console.log(`listening on http://${server.address().address}:${server.address().port}`);
});

// Whatever was answered is in the sidecar's queue, so only open requests are waited for.
process.once("SIGTERM", () => {
  server.keepAliveTimeout = 1;
  server.close(() => outrigger.close());
});
