import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

/** What a host does in each round. suite/node.go writes it. */
export interface Job {
  work: "decode" | "rows" | "insert" | "insertRows" | "await";
  via: "Outrigger" | "inline" | "worker pool" | "worker pool, JSON text" | "@clickhouse/client";
  /** The most calls that run at once. */
  inFlight: number;
  /** Calls start this far apart; at 0, as soon as they can. */
  intervalMs: number;
  /** The warm-up and a round repeat their calls for at least this long, so that a fast way meets its share of GC. */
  warmUpMs: number;
  roundMs: number;
  /** Watching the event loop costs CPU, so only the jobs that ask for it pay. */
  watchLoop: boolean;
  /** A peer gives @clickhouse/client its rows as a stream, and not as an array. */
  streams: boolean;
  socket: string;
  clickhouse: string;

  /** For OTLP, and rows of spans: the payload of each call. */
  files: string[];
  /** For insert: a tiny payload to warm up with. */
  primer: string;
  signal: "traces" | "logs" | "metrics" | "profiles";
  format: "protobuf" | "json";
  encoding: "gzip" | "";

  /** For insertRows: the form of the rows, and how many go where. */
  source: "objects" | "fresh objects" | "buffer" | "iterable" | "spans";
  calls: number;
  rowsPerCall: number;
  tables: number;

  /** For awaiting workers: a job takes from 0 ms to this long before it inserts its row. */
  longestJobMs: number;
  /** Unless 0, another client inserts a row this often, and awaits none. */
  steadyMs: number;
}

/** One way to do a job. */
export interface Way {
  calls: number;
  call(index: number): Promise<unknown>;
  /** Runs before the warm-up. */
  prime?(): Promise<unknown>;
  /** Runs before each round, off the clock. */
  prepare?(): void;
  /** Runs once the last call has started. */
  flush?(): Promise<void>;
  /** Runs after a round, and throws if the work took another way than this. */
  check?(): Promise<void>;
}

/** Reads the job from the file in the program's argument. */
export const readJob = (): Job => JSON.parse(readFileSync(process.argv[2], "utf8"));

/** Answers each line of input with a line of JSON, and exits at the end of the input. */
export async function answerCommands(warmUp: () => Promise<object>, round: () => Promise<object>): Promise<void> {
  for await (const command of createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await (command === "warm up" ? warmUp() : round())));
  }
  process.exit();
}
