import { OutriggerError } from "../errors";
import { JsonLines } from "../rows/json-lines";
import { rowsIn } from "../rows/line-source";
import type { Rejection, Rows } from "../types";

/** Longer rows are several inserts. The cuts depend on the bytes alone, so a repeated call makes the same ones. */
const BATCH_BYTES = 16 << 20;

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const OPEN_ARRAY = 0x5b;
const CLOSE_ARRAY = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;

/** The JSON lines of one insert, and the index of each in the call's input. */
export interface Batch {
  body: Buffer;
  indexes: number[];
}

/** How rows are checked and cut. */
export interface BatchOptions {
  /** The rows are arrays, and not objects. */
  hasColumns: boolean;
  uncut: boolean;
  /** Takes the rows that are left out. Without it, the first is an error. */
  skipped: Rejection[] | undefined;
}

/** Cuts rows into batches that have exactly one row on each line, so that the count of lines is true. */
export async function* batchesOf(rows: Rows, { hasColumns, uncut, skipped }: BatchOptions): AsyncGenerator<Batch> {
  const isText = ArrayBuffer.isView(rows);
  let lines = new JsonLines();
  let indexes: number[] = [];
  let index = 0;
  for await (const row of isText ? rowsIn(rows) : rows) {
    const start = lines.length;
    try {
      if (isText) lines.addLine(oneValue(row as Uint8Array));
      else lines.add(row);
      checkKind(lines.byteAt(start), hasColumns);
      indexes.push(index);
    } catch (cause) {
      lines.truncate(start);
      const message = cause instanceof Error ? cause.message : String(cause);
      if (!skipped) throw badRow(index + 1, message, cause);
      skipped.push({ index, message });
    }
    index++;
    if (uncut || lines.length < BATCH_BYTES) continue;
    yield { body: lines.all(), indexes };
    lines = new JsonLines();
    indexes = [];
  }
  if (indexes.length > 0) yield { body: lines.all(), indexes };
}

/** A row that has JSON, but not of a row. The sidecar calls that `rejected`. */
class ShapeError extends Error {}

function badRow(row: number, message: string, cause: unknown): OutriggerError {
  const code = cause instanceof ShapeError ? "rejected" : "bad_payload";
  return new OutriggerError(code, `row ${row}: ${message}`, { row, cause });
}

function checkKind(first: number, hasColumns: boolean): void {
  if (first === (hasColumns ? OPEN_ARRAY : OPEN_OBJECT)) return;
  throw new ShapeError("a row is a JSON object or, with columns, a JSON array");
}

/** Returns a line whose first bracket closes at its end. */
function oneValue(line: Uint8Array): Uint8Array {
  let depth = 0;
  let inString = false;
  for (let at = 0; at < line.length; at++) {
    const byte = line[at];
    if (byte === QUOTE) inString = !inString;
    else if (inString && byte === BACKSLASH) at++;
    else if (!inString && (byte === OPEN_OBJECT || byte === OPEN_ARRAY)) depth++;
    else if (!inString && (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY)) depth--;
    if (depth > 0) continue;
    if (at === line.length - 1) return line;
    break;
  }
  throw new ShapeError("the line is not one whole row; rows are one a line");
}
