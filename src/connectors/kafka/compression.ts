import { gunzipSync } from 'node:zlib';
import { WireReader } from './wire.js';

type Decompress = (bytes: Buffer) => Buffer;

const asBuffer = ({ buffer, byteOffset, length }: Uint8Array): Buffer => Buffer.from(buffer, byteOffset, length);

/** Java's producer writes snappy as blocks with their lengths, after this and two versions. Others write one bare block. */
const XERIAL = Buffer.from('\x82SNAPPY\0', 'latin1');

async function snappy(): Promise<Decompress> {
  const { uncompress } = (await import('snappyjs')).default;
  return (bytes) => {
    if (!XERIAL.equals(bytes.subarray(0, XERIAL.length))) return uncompress(bytes);
    const reader = new WireReader(bytes.subarray(XERIAL.length + 8));
    const blocks: Buffer[] = [];
    while (reader.left > 0) blocks.push(uncompress(reader.take(reader.int32())));
    return Buffer.concat(blocks);
  };
}

async function lz4(): Promise<Decompress> {
  const { decompress } = (await import('lz4js')).default;
  return (bytes) => asBuffer(decompress(bytes));
}

/** On damaged data the zstd decoder gives empty pieces for ever, rather than throw. */
const MAX_EMPTY_PIECES = 10_000;

async function zstd(): Promise<Decompress> {
  const decoder = new (await import('zstddec/stream')).ZSTDDecoder();
  await decoder.init();
  return (bytes) => {
    const pieces: Uint8Array[] = [];
    let emptyPieces = 0;
    for (const piece of decoder.decodeStreaming([bytes])) {
      if (piece.length > 0) pieces.push(piece);
      else if (++emptyPieces > MAX_EMPTY_PIECES) throw new Error('the zstd data is not valid');
    }
    return Buffer.concat(pieces);
  };
}

/** By their numbers in a batch's attributes. */
const CODECS: (() => Promise<Decompress>)[] = [async () => (bytes) => bytes, async () => gunzipSync, snappy, lz4, zstd];
const loaded = new Map<number, Promise<Decompress>>();

export async function decompressed(codec: number, bytes: Buffer): Promise<Buffer> {
  const decompress = loaded.get(codec) ?? CODECS[codec]?.();
  if (!decompress) throw new Error(`its compression, number ${codec}, is not known`);
  loaded.set(codec, decompress);
  return (await decompress)(bytes);
}
