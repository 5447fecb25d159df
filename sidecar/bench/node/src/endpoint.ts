// The ready OTLP/HTTP endpoint. Its arguments are the sidecar's socket and a port.
import { createServer } from "node:http";
import { Outrigger, otlpEndpoint } from "../../../../clients/node";

const [socket, port] = process.argv.slice(2);

createServer(otlpEndpoint(new Outrigger({ socket }))).listen(Number(port), "127.0.0.1", () => console.log("listening"));
