import { type ErrorCode, OutriggerError } from "../errors";

export const UNKNOWN_SETTING = 115;
const VIOLATED_CONSTRAINT = 469;
/** No such column, table, database or setting; a setting that may not be changed; no right to insert; a failed login. */
const SETUP_CODES = [16, 60, 81, UNKNOWN_SETTING, 164, 452, 497, 516];
/** No connection was made, so nothing was sent. */
const UNREACHED = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN"];

/** Returns ClickHouse's code, if an error of @clickhouse/client has one. */
export function clickhouseCodeOf(error: unknown): number | undefined {
  return Number((error as { code?: unknown } | undefined)?.code) || undefined;
}

/** Says what a failed insert means for its rows, which have these indexes in the call's input. */
export function insertFailure(cause: unknown, indexes: readonly number[], skipBadRows: boolean): OutriggerError {
  const clickhouseCode = clickhouseCodeOf(cause);
  const { message = "", code: systemCode = "" } = cause as { message?: string; code?: string };
  const rowInBatch = clickhouseCode ? Number(/\(at row (\d+)\)/.exec(message)?.[1]) : Number.NaN;
  const row = indexes[rowInBatch - 1] + 1 || undefined;

  let code: ErrorCode = "unknown_outcome";
  if (UNREACHED.includes(systemCode)) code = "unavailable";
  else if (SETUP_CODES.includes(clickhouseCode ?? 0) || (row && /Unknown field/.test(message))) code = "misconfigured";
  else if (row || clickhouseCode === VIOLATED_CONSTRAINT) code = "rejected";

  // ClickHouse quotes the rows that it cannot read, and those stay out of messages.
  let words = row ? `ClickHouse refused row ${row} with its code ${clickhouseCode}` : message || systemCode;
  if (clickhouseCode === VIOLATED_CONSTRAINT) words = "a row violates a constraint of the table";
  if (code === "misconfigured" && row) words = `row ${row} has a key that is no column`;
  if (code === "rejected" && skipBadRows) {
    code = "unavailable";
    words += ", and only the sidecar can skip such a row";
  }
  return new OutriggerError(code, `in the fallback: ${words}`, { row, clickhouseCode, cause });
}
