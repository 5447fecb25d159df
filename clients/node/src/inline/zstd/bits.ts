import { corrupt } from "../refusals";

/** The place of the highest set bit. */
export function highBit(value: number): number {
  return 31 - Math.clz32(value);
}

/** Returns up to 24 bits from a bit offset on. Those outside the bytes are zero. */
function bitsAt(bytes: Uint8Array, offset: number, count: number): number {
  const at = offset >> 3;
  const four = bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[at + 3] << 24);
  return (four >>> (offset & 7)) & ((1 << count) - 1);
}

/** Reads bytes and bits from the start on, and fails at the end. */
export class Forward {
  readonly #bytes: Buffer;
  #offset = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  /** The whole bytes that are left. */
  get left(): number {
    return this.#bytes.length - Math.ceil(this.#offset / 8);
  }

  /** Reads up to 24 bits. */
  bits(count: number): number {
    this.#offset += count;
    if (this.left < 0) throw corrupt();
    return bitsAt(this.#bytes.subarray(Math.floor((this.#offset - count) / 8)), (this.#offset - count) % 8, count);
  }

  /** Reads bytes, from the next whole one on. */
  bytes(count: number): Buffer {
    const start = Math.ceil(this.#offset / 8);
    if (count < 0 || count > this.left) throw corrupt();
    this.#offset = 8 * (start + count);
    return this.#bytes.subarray(start, start + count);
  }

  /** Reads a little-endian number of this many bytes. */
  number(count: number): number {
    return this.bytes(count).reduceRight((sum, byte) => sum * 256 + byte, 0);
  }
}

/** Reads bits from the end back, starting below the last byte's highest set bit. */
export class Backward {
  readonly #bytes: Uint8Array;
  /** The bits that are left. It is negative after reading past the start. */
  left: number;

  constructor(bytes: Uint8Array) {
    const last = bytes.at(-1);
    if (!last) throw corrupt();
    this.#bytes = bytes;
    this.left = 8 * (bytes.length - 1) + highBit(last);
  }

  peek(count: number): number {
    return bitsAt(this.#bytes, this.left - count, count);
  }

  read(count: number): number {
    if (count > 24) return this.read(count - 16) * 0x10000 + this.read(16);
    this.left -= count;
    return bitsAt(this.#bytes, this.left, count);
  }
}
