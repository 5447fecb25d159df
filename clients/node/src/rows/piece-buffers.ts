// Buffers for pieces, shared by all calls. V8 runs a full collection for every 64 MiB of new ones.
import { PIECE_BYTES } from "./source";

/** A piece, and room for the row that shows it to be full. */
const BUFFER_BYTES = PIECE_BYTES + (16 << 10);

/** Held weakly, so that the next full collection frees them. */
let spare = new WeakRef<Buffer[]>([]);

/** Returns a buffer with room for a piece. */
export function takeBuffer(): Buffer {
  return spare.deref()?.pop() ?? Buffer.allocUnsafeSlow(BUFFER_BYTES);
}

/** Takes back the memory of a piece that nobody will read again. */
export function returnBuffer({ buffer }: Uint8Array): void {
  if (buffer.byteLength !== BUFFER_BYTES) return;
  const buffers = spare.deref();
  if (buffers) buffers.push(Buffer.from(buffer));
  else spare = new WeakRef([Buffer.from(buffer)]);
}
