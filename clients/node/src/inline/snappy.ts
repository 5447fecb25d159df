// Snappy, as a block or framed. The pure-JS package for it takes a block that is cut short and
// fills the rest with zeros, and it has no framing.

import { SNAPPY_MAGIC, startsWith } from "./encoding";
import { corrupt, tooLarge } from "./refusals";

/** What copies of 64 bytes, at 3 bytes each, come to. */
const MAX_RATIO = 22;
const MAX_CHUNK_BYTES = 65536;
const CHUNK = { compressed: 0, plain: 1, firstSkippable: 0x80 };

const CRC32C = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  return crc;
});

export function unsnappy(body: Buffer, maxBytes: number): Buffer {
  if (!startsWith(body, SNAPPY_MAGIC)) return readBlock(body, maxBytes, () => tooLarge(maxBytes));
  const pieces: Buffer[] = [];
  let total = 0;
  for (let at = 0; at < body.length; ) {
    const type = body[at];
    const end = at + 4 + body.readUIntLE(at + 1, 3);
    if (end > body.length) throw corrupt();
    if (type === CHUNK.compressed || type === CHUNK.plain) {
      const data = body.subarray(at + 8, end);
      const piece = type === CHUNK.plain ? data : readBlock(data, MAX_CHUNK_BYTES, corrupt);
      if (end < at + 8 || maskedCrc(piece) !== body.readInt32LE(at + 4)) throw corrupt();
      total += piece.length;
      if (total > maxBytes) throw tooLarge(maxBytes);
      if (piece.length > 0) pieces.push(piece);
    } else if (type < CHUNK.firstSkippable) {
      throw corrupt();
    }
    at = end;
  }
  return Buffer.concat(pieces, total);
}

function maskedCrc(data: Buffer): number {
  let crc = -1;
  for (let at = 0; at < data.length; at++) crc = CRC32C[(crc ^ data[at]) & 0xff] ^ (crc >>> 8);
  return (((~crc >>> 15) | (~crc << 17)) + 0xa282ead8) | 0;
}

function readBlock(block: Buffer, maxBytes: number, pastLimit: () => Error): Buffer {
  let at = 0;
  const take = (count: number): number => {
    at += count;
    return block.readUIntLE(at - count, count);
  };
  let size = 0;
  for (let more = true, scale = 1; more; scale *= 0x80) {
    const byte = take(1);
    size += (byte & 0x7f) * scale;
    more = byte >= 0x80;
    if (at > 5 || size > MAX_RATIO * block.length) throw corrupt();
  }
  if (size > maxBytes) throw pastLimit();

  const out = Buffer.allocUnsafe(size);
  let written = 0;
  while (at < block.length) {
    const tag = block[at++];
    const kind = tag & 3;
    let length = (tag >> 2) + 1;
    let source: Buffer = out;
    let from: number;
    if (kind === 0) {
      if (length > 60) length = take(length - 60) + 1;
      source = block;
      from = at;
      at += length;
    } else if (kind === 1) {
      length = ((tag >> 2) & 7) + 4;
      from = written - ((tag >> 5) << 8) - take(1);
    } else {
      from = written - take(kind === 2 ? 2 : 4);
    }
    if (at > block.length || written + length > size || from < 0 || (kind !== 0 && from === written)) throw corrupt();
    for (const end = written + length; written < end; ) out[written++] = source[from++];
  }
  if (written !== size) throw corrupt();
  return out;
}
