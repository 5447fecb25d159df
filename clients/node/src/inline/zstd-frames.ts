// Reads the headers of zstd frames and blocks (RFC 8878, 3.1), so that the output can be sized before any is made.

import { corrupt, tooLarge } from "./refusals";

const FRAME_MAGIC = 0xfd2fb528;
/** Its last hex digit is free. */
const SKIPPABLE_MAGIC = 0x184d2a50;
const MAGIC_BYTES = 4;
const CHECKSUM_BYTES = 4;
const BLOCK_HEADER_BYTES = 3;
const MAX_BLOCK_BYTES = 128 << 10;
const BLOCK = { run: 1, compressed: 2 };

/** What the headers of a body say. */
export interface Outline {
  /** A valid body inflates to no more than this. */
  mostBytes: number;
  /** The offset of each byte that declares a frame's window. */
  windows: number[];
}

/** Reads as far as the headers make sense. The decoder meets any fault in its turn, after what comes before it. */
export function outline(body: Buffer, maxBytes: number): Outline {
  const found: Outline = { mostBytes: 0, windows: [] };
  let at = 0;
  while (at + 2 * MAGIC_BYTES <= body.length) {
    const magic = body.readUInt32LE(at);
    at += MAGIC_BYTES;
    if (magic === FRAME_MAGIC) at = readFrame(body, at, found, maxBytes);
    else if ((magic & ~15) === SKIPPABLE_MAGIC) at += 4 + body.readUInt32LE(at);
    else break;
  }
  return found;
}

/** Adds the frame whose magic number ends at `start` to the outline, and returns where the frame ends. */
function readFrame(body: Buffer, start: number, found: Outline, maxBytes: number): number {
  const flags = body[start];
  const hasWindow = (flags & 0x20) === 0;
  const hasChecksum = (flags & 0x04) !== 0;
  const dictionaryBytes = [0, 1, 2, 4][flags & 3];
  const sizeBytes = [hasWindow ? 0 : 1, 2, 4, 8][flags >> 6];
  if (flags & 0x08) throw corrupt();
  if (hasWindow) found.windows.push(start + 1);

  let at = start + (hasWindow ? 2 : 1);
  if (readNumber(body, at, dictionaryBytes) !== 0) throw new Error("it needs a dictionary");
  at += dictionaryBytes;
  const statedSize = readNumber(body, at, sizeBytes) + (sizeBytes === 2 ? 256 : 0);
  if (statedSize > maxBytes) throw tooLarge(maxBytes);
  at += sizeBytes;

  let blocksSize = 0;
  let isLast = false;
  while (!isLast && at + BLOCK_HEADER_BYTES <= body.length) {
    const header = body.readUIntLE(at, BLOCK_HEADER_BYTES);
    const type = (header >> 1) & 3;
    const size = header >> 3;
    if (size > MAX_BLOCK_BYTES) throw corrupt();
    isLast = (header & 1) === 1;
    blocksSize += type === BLOCK.compressed ? MAX_BLOCK_BYTES : size;
    at += BLOCK_HEADER_BYTES + (type === BLOCK.run ? 1 : size);
  }
  found.mostBytes += sizeBytes > 0 ? statedSize : blocksSize;
  return at + (hasChecksum ? CHECKSUM_BYTES : 0);
}

function readNumber(body: Buffer, at: number, bytes: number): number {
  if (bytes === 0) return 0;
  return bytes === 8 ? Number(body.readBigUInt64LE(at)) : body.readUIntLE(at, bytes);
}
