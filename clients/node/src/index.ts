export { Outrigger } from "./client";
export { type ErrorCode, OutriggerError } from "./errors";
export type { BreakerOptions, OutriggerOptions } from "./options";
export type * from "./otlp";
export type * from "./types";
