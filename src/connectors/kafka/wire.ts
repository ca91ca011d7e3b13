/** Reads the numbers and strings of Kafka's protocol. */
export class WireReader {
  readonly #bytes: Buffer;
  #at = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  get left(): number {
    return this.#bytes.length - this.#at;
  }

  /** Moves on, and returns where it was. */
  skip(length: number): number {
    this.#at += length;
    return this.#at - length;
  }

  int8(): number {
    return this.#bytes.readInt8(this.skip(1));
  }

  int16(): number {
    return this.#bytes.readInt16BE(this.skip(2));
  }

  int32(): number {
    return this.#bytes.readInt32BE(this.skip(4));
  }

  int64(): bigint {
    return this.#bytes.readBigInt64BE(this.skip(8));
  }

  unsignedVarint(): number {
    for (let [value, scale] = [0, 1]; ; scale *= 128) {
      const byte = this.#bytes.readUInt8(this.skip(1));
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  }

  varint(): number {
    const zigzag = this.unsignedVarint();
    return zigzag % 2 === 0 ? zigzag / 2 : -(zigzag + 1) / 2;
  }

  /** A negative length stands for null, which gives no bytes. */
  take(length: number): Buffer {
    return this.#bytes.subarray(this.skip(Math.max(0, length)), this.#at);
  }

  list<T>(length: number, item: () => T): T[] {
    return Array.from({ length }, item);
  }

  compactString(): string {
    return this.take(this.unsignedVarint() - 1).toString();
  }

  compactList<T>(item: () => T): T[] {
    return this.list(this.unsignedVarint() - 1, item);
  }

  skipTaggedFields(): void {
    for (let left = this.unsignedVarint(); left > 0; left--) {
      this.unsignedVarint();
      this.skip(this.unsignedVarint());
    }
  }
}
