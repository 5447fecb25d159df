import { OutriggerError } from "../errors";

/** The request has depth 0, and each message or JSON object is one deeper than its holder. */
export const MAX_DEPTH = 100;

export function tooDeep(): OutriggerError {
  return new OutriggerError("too_large", `the payload's nesting depth is past the limit of ${MAX_DEPTH} messages`);
}

export function tooLarge(maxBytes: number): OutriggerError {
  const remedy = "send fewer items at a time or raise max-payload-bytes";
  const message = `the body is, or inflates to, more than the limit of ${maxBytes} bytes; ${remedy}`;
  return new OutriggerError("too_large", message);
}

/** The cause of a decompressor's failure. Its caller names the format. */
export function corrupt(): Error {
  return new Error("it is damaged or cut short");
}
