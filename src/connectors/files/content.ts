import { createHash } from 'node:crypto';
import { codeOf } from '../../support/errors.js';
import type { ReadOptions } from './options.js';
import { bytesOf, type SourceFile } from './source.js';

/** What a file holds, whether or not it is compressed. */

export interface Content {
  hash: string;
  bytes: number;
  /** Its first bytes: all, if they are few. */
  start: Buffer;
}

const DIGEST_LENGTH = 20;
const TELLING_BYTES = 64;

/** How long another file must be for it to be no chance that this one starts with it. A header tells nothing. */
export const tellingBytesOf = ({ start }: Content): number => start.indexOf('\n') + 1 + TELLING_BYTES;

/** A file's name as it was before it was compressed. */
export const unpackedName = (name: string): string => name.replace(/\.(gz|zstd?|zip)$/i, '');

const unpacked = async (file: SourceFile, options: ReadOptions): Promise<SourceFile[]> =>
  file.packing ? (await import('./unpack.js')).unpack(file, options) : [file];

async function* chunksOf(files: readonly SourceFile[]): AsyncGenerator<Buffer> {
  for (const file of files) yield* bytesOf(file);
}

async function hashed(files: readonly SourceFile[]): Promise<Content> {
  const hash = createHash('sha256');
  let [bytes, start] = [0, undefined as Buffer | undefined];
  for await (const chunk of chunksOf(files)) {
    hash.update(chunk);
    bytes += chunk.length;
    start ??= chunk;
  }
  return { hash: hash.digest('base64url').slice(0, DIGEST_LENGTH), bytes, start: start ?? Buffer.alloc(0) };
}

/** Of the bytes as they are on the disk. */
export const packedContentOf = (file: SourceFile): Promise<Content> => hashed([{ ...file, gzip: false }]);

export async function contentOf(file: SourceFile, options: ReadOptions): Promise<Content> {
  return hashed(await unpacked(file, options)).catch((error: unknown) => {
    // The reader says what is wrong with a damaged file.
    if (codeOf(error)?.startsWith('Z_')) return packedContentOf(file);
    throw error;
  });
}

/** The longest of these contents that the file consists of, with more lines after it. */
export async function grownFrom<Earlier extends Omit<Content, 'start'>>(
  file: SourceFile,
  { members }: Pick<ReadOptions, 'members'>,
  contents: readonly Earlier[],
): Promise<Earlier | undefined> {
  const waiting = [...contents].sort((a, b) => b.bytes - a.bytes);
  if (waiting.length === 0) return undefined;
  const hash = createHash('sha256');
  let [at, before] = [0, 0];
  let found: Earlier | undefined;
  for await (const chunk of chunksOf(await unpacked(file, { members }))) {
    let done = 0;
    for (let next = waiting.at(-1); next && next.bytes < at + chunk.length; next = waiting.at(-1)) {
      const end = next.bytes - at;
      hash.update(chunk.subarray(done, end));
      done = end;
      // In UTF-16, a line's last byte may be zero.
      const isAtLineEnd = /^[\r\n\0]|[\r\n]$/.test(String.fromCharCode(chunk[end - 1] ?? before, chunk[end] ?? 0));
      if (isAtLineEnd && hash.copy().digest('base64url').startsWith(next.hash)) found = next;
      waiting.pop();
    }
    if (waiting.length === 0) break;
    hash.update(chunk.subarray(done));
    [at, before] = [at + chunk.length, chunk.at(-1) ?? 0];
  }
  return found;
}
