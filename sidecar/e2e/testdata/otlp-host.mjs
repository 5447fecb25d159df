// An OTLP/HTTP endpoint for traces. Its arguments are the sidecar's socket, a port and a handler's name.
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import client from "../../../clients/node/dist/index.js";

const [socket, port, handler] = process.argv.slice(2);
const outrigger = new client.Outrigger({ socket });

/** What a host writes by itself. A failure ends the process, and so the test. */
async function awaitInsert(request, response) {
  await outrigger.insert({ signal: "traces", body: await buffer(request) });
  response.writeHead(200, { "content-type": "application/x-protobuf" }).end();
}

const handlers = { otlpEndpoint: client.otlpEndpoint(outrigger), awaitInsert };
createServer(handlers[handler]).listen(Number(port), "127.0.0.1", () => console.log("listening"));
