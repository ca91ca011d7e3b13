import { closeSync, createReadStream, createWriteStream, existsSync, openSync, readSync, statSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { isAbsolute, relative, resolve, sep } from 'node:path';
import { pipeline as connect, type Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { type FileVersion, versionOf } from '../../engine/duckdb/file-versions.js';
import { scratchPath } from '../../engine/duckdb/scratch.js';
import { BLOCK_BYTES } from '../../engine/inference/parallel-scan-protocol.js';
import { decoderFor } from '../../support/decode.js';
import { DataError } from '../../support/errors.js';
import { currentScope } from '../../support/scope.js';
import { isLockFile, withLiteralBrackets } from './glob.js';

/** One file to read. */
export interface SourceFile {
  path: string;
  /** What messages call it. */
  label: string;
  /** What a file column calls it, if not `label`. */
  name?: string;
  gzip: boolean;
  size?: number;
  /** The encoding that its server names, if it is not UTF-8. */
  charset?: string;
  /** Set if it must be unpacked before it is read. */
  packing?: 'zip' | 'zstd';
  /** For a rewritten copy: the original's line for one of its own. */
  lineOf?(line: number): number;
  /** The file as it was when it was opened, unless it is a private copy. */
  version?: FileVersion;
}

const CHUNK_BYTES = 2 ** 19;
/** By a file's first four bytes. An empty zip archive and the output of pzstd have their own. */
const PACKINGS: Record<string, SourceFile['packing']> = {
  '504b0304': 'zip',
  '504b0506': 'zip',
  '28b52ffd': 'zstd',
  '502a4d18': 'zstd',
};

/** A path for messages: relative to the working folder if it is inside it. */
export function shownPath(path: string): string {
  const short = relative(process.cwd(), path);
  return short.startsWith('..') || isAbsolute(short) ? path : short || '.';
}

/** A path from the project's folder if it is inside it, so that it is the same wherever the command runs. */
export function nameInProject(path: string, directory = currentScope().directory ?? '.'): string {
  const short = relative(directory, path);
  return (short.split(sep)[0] === '..' || isAbsolute(short) ? path : short).replaceAll(sep, '/');
}

let collator: Intl.Collator | undefined;

/** Puts part-2 before part-10, since the last row of a key wins. */
export function byName(a: string, b: string): number {
  collator ??= new Intl.Collator('en', { numeric: true });
  return collator.compare(a, b);
}

/** The files that a path or glob names, in order of name. A file whose name looks like a glob is itself. */
export async function matchingPaths(pattern: string, cwd = currentScope().directory ?? '.'): Promise<string[]> {
  return (await unsortedPaths(pattern, cwd)).sort(byName);
}

export async function unsortedPaths(pattern: string, cwd: string): Promise<string[]> {
  const path = resolve(cwd, pattern);
  const found = await stat(path).catch(() => undefined);
  if (found?.isDirectory())
    throw new DataError(`${pattern} is a folder`, { hint: `Name its files, as in ${pattern}/*.csv.` });
  if (found) return [path];
  const { glob } = await import('tinyglobby');
  // An existing folder is taken literally too, such as `reports [2024]`.
  const parts = pattern.split('/');
  const folderOf = (count: number): string => resolve(cwd, count > 0 ? `${parts.slice(0, count).join('/')}/` : '');
  let literal = parts.length - 1;
  while (literal > 0 && !existsSync(folderOf(literal))) literal--;
  const rest = withLiteralBrackets(parts.slice(literal).join('/'));
  // macOS stores an accent apart from its letter. A path that is no glob names one file, and never its namesakes.
  const spellings = [...new Set([rest, rest.normalize('NFC'), rest.normalize('NFD')])];
  const caseSensitiveMatch = !/[*?{[]/.test(rest);
  const paths = await glob(spellings, {
    cwd: folderOf(literal),
    absolute: true,
    expandDirectories: false,
    caseSensitiveMatch,
  });
  return paths.filter((one) => !isLockFile(one, rest));
}

export async function sourceFile(path: string, label = shownPath(path)): Promise<SourceFile> {
  // Waiting for each of these calls would take several times as long, which counts with thousands of files.
  const found = statSync(path);
  // A pipe can be read only once, and a file is read twice.
  if (!found.isFile()) return spool(createReadStream(path), label);
  const version = versionOf(resolve(path), label);
  const [descriptor, start] = [openSync(path, 'r'), Buffer.alloc(4)];
  try {
    readSync(descriptor, start);
  } finally {
    closeSync(descriptor);
  }
  const [gzip, packing] = [start.readUInt16BE() === 0x1f8b, PACKINGS[start.toString('hex')]];
  return { path, label, gzip, size: found.size, packing, version };
}

/** Saves a stream as a temporary file. */
export async function spool(source: AsyncIterable<Uint8Array | string>, label: string): Promise<SourceFile> {
  const path = scratchPath();
  await pipeline(source, createWriteStream(path), { signal: currentScope().signal });
  return { ...(await sourceFile(path, label)), version: undefined };
}

export function bytesOf({ path, gzip }: SourceFile, start?: number): Readable {
  const bytes = createReadStream(path, { start, highWaterMark: CHUNK_BYTES });
  // An error reaches whoever reads the last stream.
  return gzip ? connect(bytes, createGunzip({ chunkSize: CHUNK_BYTES }), () => {}) : bytes;
}

export async function firstBytes(file: SourceFile): Promise<Buffer> {
  for await (const chunk of bytesOf(file)) return chunk as Buffer;
  return Buffer.alloc(0);
}

/** The file's text, piece by piece. */
export async function* textOf(file: SourceFile, encoding?: string): AsyncGenerator<string> {
  const decode = decoderFor({ label: file.label, encoding });
  for await (const chunk of bytesOf(file) as AsyncIterable<Buffer>) {
    currentScope().signal.throwIfAborted();
    for (let at = 0; at < chunk.length; at += BLOCK_BYTES) yield decode(chunk.subarray(at, at + BLOCK_BYTES));
  }
  yield decode();
}
