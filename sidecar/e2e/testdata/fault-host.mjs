// The Node host of the fault run. Each line of input is a call, and each line of output its verdict.
import { createInterface } from "node:readline";
import client from "../../../clients/node/dist/index.js";

const outrigger = new client.Outrigger({ socket: process.argv[2] });

function send({ key, table, body, skipBadRows, ack }) {
  if (table === "otel_logs") {
    return outrigger.insert({ signal: "logs", body: Buffer.from(body), contentType: "json" }, { key, ack });
  }
  const lines = body.trimEnd().split("\n");
  const rows = lines.map((line) => JSON.parse(line));
  return outrigger.insertRows(table, rows, { key, skipBadRows, ack });
}

for await (const line of createInterface({ input: process.stdin })) {
  const call = JSON.parse(line);
  const tell = (verdict) => console.log(JSON.stringify({ key: call.key, ...verdict }));
  send(call).then(
    (receipt) => tell({ receipt }),
    ({ code, message, written, row }) => tell({ error: { code, message, written, row } }),
  );
}
await outrigger.close();
