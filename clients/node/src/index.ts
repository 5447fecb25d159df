export { Outrigger } from "./client";
export { type OtlpHandler, otlpEndpoint } from "./endpoint/handler";
export type { EndpointOptions, EndpointRequest, RequestOptions } from "./endpoint/options";
export { type ErrorCode, OutriggerError } from "./errors";
export {
  type ClickHouseClientLike,
  type ClickHouseFallback,
  type ClickHouseFallbackOptions,
  clickhouseFallback,
} from "./fallback/clickhouse";
export type { BreakerOptions, OutriggerOptions } from "./options";
export type * from "./otlp";
export type * from "./types";
