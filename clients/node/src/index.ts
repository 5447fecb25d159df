export { type ErrorCode, OutriggerError } from "./errors";
