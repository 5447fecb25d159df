import { Decompress } from "fzstd";
import { tooLarge } from "./limits";

export function unzstd(body: Buffer, maxBytes: number): Buffer {
  const pieces: Uint8Array[] = [];
  let total = 0;
  new Decompress((piece) => {
    total += piece.length;
    if (total > maxBytes) throw tooLarge(maxBytes);
    pieces.push(piece);
  }).push(body, true);
  return Buffer.concat(pieces, total);
}
