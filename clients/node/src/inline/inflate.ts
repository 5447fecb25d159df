import { gunzipSync, inflateRawSync, inflateSync, type ZlibOptions } from "node:zlib";
import { OutriggerError } from "../errors";
import { detect, type Encoding, isZlib, looksPlain, MAX_LAYERS, parseLabels, tooManyLayers } from "./encoding";
import { tooLarge } from "./refusals";
import { unsnappy } from "./snappy";
import { loadZstd, unzstd, zstdIsLoaded } from "./zstd";

/** Returns the body without its compression. It returns a promise only while the zstd decoder loads. */
export function inflate(
  given: Buffer,
  contentEncoding: string | null | undefined,
  maxBytes: number,
): Buffer | Promise<Buffer> {
  const labels = parseLabels(contentEncoding);
  let body = given;
  if (body.length > maxBytes) throw tooLarge(maxBytes);
  for (let layers = 0; ; ) {
    const label = labels.pop() ?? "none";
    const encoding = detect(body, label);
    if (encoding === "none") return body;
    if (layers === MAX_LAYERS) throw tooManyLayers();
    if (encoding === "zstd" && !zstdIsLoaded()) return loadZstd().then(() => inflate(given, contentEncoding, maxBytes));
    try {
      body = inflateOnce(body, encoding, maxBytes);
      layers++;
    } catch (error) {
      if (error instanceof OutriggerError) throw error;
      const { code, message } = error as NodeJS.ErrnoException;
      if (code === "ERR_BUFFER_TOO_LARGE") throw tooLarge(maxBytes);
      // Raw deflate and snappy blocks have no magic number, so only trying them shows a wrong label.
      if (!looksPlain(body)) throw new OutriggerError("bad_payload", `the body is not valid ${encoding}: ${message}`);
    }
  }
}

function inflateOnce(body: Buffer, encoding: Exclude<Encoding, "none">, maxBytes: number): Buffer {
  switch (encoding) {
    case "gzip":
      return unzip(gunzipSync, body, maxBytes);
    case "deflate":
      return unzip(isZlib(body) ? inflateSync : inflateRawSync, body, maxBytes);
    case "zstd":
      return unzstd(body, maxBytes);
    case "snappy":
      return unsnappy(body, maxBytes);
  }
}

function unzip(method: (body: Buffer, options: ZlibOptions) => unknown, body: Buffer, maxBytes: number): Buffer {
  const result = method(body, { maxOutputLength: maxBytes, info: true });
  const { buffer, engine } = result as { buffer: Buffer; engine: { bytesWritten: number } };
  // Zero bytes are padding. Any others may be data, which must not be dropped in silence.
  if (body.subarray(engine.bytesWritten).some((byte) => byte !== 0)) throw new Error("stray bytes follow its end");
  return buffer;
}
