// Zstandard (RFC 8878), without dictionaries. Node 20 has none. The pure-JS package for it trusts
// its input, so that a few crafted bytes hold the event loop for many seconds, and the WebAssembly
// ones cannot start synchronously.

import { corrupt, tooLarge } from "../refusals";
import { Forward } from "./bits";
import { type History, MAX_BLOCK_BYTES, readBlock } from "./block";
import { checksum } from "./checksum";
import { Output } from "./output";

const FRAME_MAGIC = 0xfd2fb528;
/** Its last hex digit is free. */
const SKIPPABLE_MAGIC = 0x184d2a50;
const BLOCK = { raw: 0, run: 1, compressed: 2 };

export function unzstd(body: Buffer, maxBytes: number): Buffer {
  const input = new Forward(body);
  const output = new Output(maxBytes);
  while (input.left > 0) {
    const magic = input.number(4);
    if (magic === FRAME_MAGIC) readFrame(input, output, maxBytes);
    else if ((magic & ~15) === SKIPPABLE_MAGIC) input.bytes(input.number(4));
    else throw corrupt();
  }
  return output.from(0);
}

function readFrame(input: Forward, output: Output, maxBytes: number): void {
  const [dictionaryFlag, hasChecksum, reserved, , oneSegment, sizeFlag] = [2, 1, 1, 1, 1, 2].map((n) => input.bits(n));
  // The window's size does not matter, as the whole output is at hand.
  if (!oneSegment) input.bytes(1);
  if (reserved) throw corrupt();
  if (input.number([0, 1, 2, 4][dictionaryFlag]) !== 0) throw new Error("it needs a dictionary");
  const sizeBytes = [oneSegment, 2, 4, 8][sizeFlag];
  const size = input.number(sizeBytes) + (sizeBytes === 2 ? 256 : 0);
  if (size > maxBytes) throw tooLarge(maxBytes);

  const history: History = { start: output.length, offsets: [1, 4, 8], tables: [] };
  for (let last = 0; !last; ) {
    last = input.bits(1);
    const type = input.bits(2);
    const bytes = input.bits(21);
    if (bytes > MAX_BLOCK_BYTES) throw corrupt();
    if (type === BLOCK.raw) output.append(input.bytes(bytes), 0, bytes);
    else if (type === BLOCK.run) output.append(Buffer.alloc(bytes, input.number(1)), 0, bytes);
    else if (type === BLOCK.compressed) readBlock(new Forward(input.bytes(bytes)), history, output);
    else throw corrupt();
  }
  const content = output.from(history.start);
  if (sizeBytes > 0 && content.length !== size) throw corrupt();
  if (hasChecksum && input.number(4) !== checksum(content)) throw new Error("its checksum does not match");
}
