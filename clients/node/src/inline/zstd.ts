// Zstandard, which Node 20 lacks, by the WebAssembly build of libzstd in the package zstddec.
//
// That package's own `decode` turns every error into an empty result and never frees its memory, so
// this file takes the compiled module from it and calls libzstd. The package hands the module out only
// once, so package.json installs it under an alias, as a copy that the host's code does not share.

import { OutriggerError } from "../errors";
import { corrupt, tooLarge } from "./refusals";
import { outline } from "./zstd-frames";

/** The part of the global that is used here. Node's types leave it out. */
declare const WebAssembly: { Instance: new (module: object, imports: object) => { exports: Libzstd } };

interface Libzstd {
  memory: { buffer: ArrayBuffer };
  malloc(bytes: number): number;
  free(pointer: number): void;
  /** Returns the length of the output, or a negative error code. */
  ZSTD_decompress(output: number, capacity: number, input: number, length: number): number;
}

/** From zstd_errors.h. */
const ERROR = { checksumWrong: -22, outputTooSmall: -70 };
/** Declares a window of 1 GiB, the most that a 32-bit libzstd takes. */
const WIDEST_WINDOW = (30 - 10) << 3;
const IMPORTS = { env: { emscripten_notify_memory_growth: (): void => undefined } };

let compiled: object | undefined;
let loading: Promise<void> | undefined;
/** An instance whose memory has never grown. WebAssembly cannot give memory back, so others are dropped. */
let spare: Libzstd | undefined;

/** Whether `unzstd` can be called. */
export function zstdIsLoaded(): boolean {
  return compiled !== undefined;
}

/** Compiles the decoder, once. */
export function loadZstd(): Promise<void> {
  loading ??= compile().catch((cause) => {
    const message = "the sidecar did not decode this, and the WebAssembly decoder for zstd cannot be loaded";
    throw new OutriggerError("unavailable", message, { cause });
  });
  return loading;
}

async function compile(): Promise<void> {
  const { ZSTDDecoder } = await import("own-zstddec");
  const decoder = new ZSTDDecoder();
  decoder._init = ({ module }: { module: object }): void => {
    compiled = module;
  };
  await decoder.init();
  if (!compiled) throw new Error("other code has loaded this copy of zstddec");
}

/** Inflates one frame or several. It never makes room for more than `maxBytes`. */
export function unzstd(body: Buffer, maxBytes: number): Buffer {
  const { mostBytes, windows } = outline(body, maxBytes);
  const capacity = Math.min(mostBytes, maxBytes);
  return withLibzstd(body.length + capacity, (libzstd, input) => {
    const heap = Buffer.from(libzstd.memory.buffer);
    const output = input + body.length;
    heap.set(body, input);
    // The whole output is at hand, so the size of a window means nothing.
    for (const at of windows) heap[input + at] = Math.min(body[at], WIDEST_WINDOW);

    const length = libzstd.ZSTD_decompress(output, capacity, input, body.length);
    if (length === ERROR.outputTooSmall && mostBytes > maxBytes) throw tooLarge(maxBytes);
    if (length === ERROR.checksumWrong) throw new Error("its checksum does not match");
    if (length < 0) throw corrupt();
    // libzstd's own allocations may have grown the memory, which detaches `heap`.
    return Buffer.from(new Uint8Array(libzstd.memory.buffer, output, length));
  });
}

/** Lends an instance, and the address of this many bytes in its memory. */
function withLibzstd(bytes: number, work: (libzstd: Libzstd, pointer: number) => Buffer): Buffer {
  const libzstd = spare ?? new WebAssembly.Instance(compiled as object, IMPORTS).exports;
  const sizeBefore = libzstd.memory.buffer.byteLength;
  const pointer = libzstd.malloc(bytes);
  if (pointer === 0) throw new OutriggerError("unavailable", `the zstd decoder cannot get ${bytes} bytes of memory`);
  try {
    return work(libzstd, pointer);
  } finally {
    libzstd.free(pointer);
    spare = libzstd.memory.buffer.byteLength === sizeBefore ? libzstd : undefined;
  }
}
