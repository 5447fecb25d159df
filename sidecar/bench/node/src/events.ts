// The ways to insert a host's own rows.
import { Outrigger } from "../../../../clients/node";
import { connect } from "./clickhouse";
import type { Job, Way } from "./job";
import { collectGarbage } from "./measure";
import { spanRows } from "./spans";

const NAMES = ["view", "click", "scroll", "submit", "purchase"];
const COUNTRIES = ["US", "DE", "JP", "BR", "IN", "FR", "GB"];
const SYSTEMS = ["ios", "mac", "win"];

/** Rows of about 200 bytes of JSON in 20 columns. suite/insertrows.go has their table. */
function* events(firstId: number, count: number): Generator<object> {
  for (let id = firstId; id < firstId + count; id++) {
    const noise = Math.imul(id, 0x9e3779b1) >>> 0;
    yield {
      id,
      ts: 1_768_478_400 + (id >>> 10),
      org: noise % 200,
      usr: noise.toString(36),
      ev: NAMES[noise % NAMES.length],
      url: `/shop/p/${noise % 9973}`,
      ms: (noise % 50_000) / 100,
      ok: noise % 17 > 0,
      cc: COUNTRIES[noise % COUNTRIES.length],
      os: SYSTEMS[noise % SYSTEMS.length],
      a: noise % 1921,
      b: noise % 1081,
      c: noise % 601,
      d: noise % 11,
      e: noise % 13,
      f: noise % 2,
      g: (noise % 23) - 11,
      h: noise % 4,
      i: noise % 9,
      j: noise % 101,
    };
  }
}

/** Returns each call's rows. Only an iterable's and fresh objects are made while the clock runs. */
function source(job: Job): (index: number) => Iterable<object> | Buffer {
  const generate = (index: number): Iterable<object> => events(index * job.rowsPerCall, job.rowsPerCall);
  if (job.source === "iterable") return generate;
  if (job.source === "fresh objects") return (index) => [...generate(index)];
  const ready = Array.from({ length: job.calls }, (_, index) => {
    if (job.source === "spans") return spanRows(job.files[index]);
    const rows = [...generate(index)];
    return job.source === "buffer" ? Buffer.from(rows.map((row) => `${JSON.stringify(row)}\n`).join("")) : rows;
  });
  return (index) => ready[index];
}

export function eventsWay(job: Job): Way {
  let rowsOf = source(job);
  // Whoever reads a joined string first pays for flattening it, so no round gets the rows of another.
  const prepare = (): void => {
    if (job.source !== "spans") return;
    rowsOf = source(job);
    collectGarbage();
  };
  const tableOf = (index: number): string => `events_${index % job.tables}`;
  if (job.via === "Outrigger") {
    const outrigger = new Outrigger({ socket: job.socket });
    return {
      calls: job.calls,
      prepare,
      call: (index) => outrigger.insertRows(tableOf(index), rowsOf(index), { timeout: 300_000 }),
      flush: () => outrigger.flush(),
    };
  }
  const insert = connect(job);
  return { calls: job.calls, prepare, call: (index) => insert(tableOf(index), rowsOf(index)) };
}
