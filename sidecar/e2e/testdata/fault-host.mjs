// The Node host of the fault run. Each line of input is a call, and each line of output its verdict.
import { createInterface } from "node:readline";
import client from "../../../clients/node/dist/index.js";

const outrigger = new client.Outrigger({ socket: process.argv[2] });

function send({ key, first, count, logs }) {
  if (logs) return outrigger.insert({ signal: "logs", body: Buffer.from(logs), contentType: "json" }, { key });
  const rows = Array.from({ length: count }, (_, i) => ({ n: first + i }));
  return outrigger.insertRows("numbers", rows, { key });
}

for await (const line of createInterface({ input: process.stdin })) {
  const call = JSON.parse(line);
  send(call).then(
    (receipt) => console.log(JSON.stringify({ key: call.key, receipt })),
    (error) => console.log(JSON.stringify({ key: call.key, error: { code: error.code, message: error.message } })),
  );
}
await outrigger.close();
