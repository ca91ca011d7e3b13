import { appendFileSync, readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { scratchPath } from '../../engine/duckdb/scratch.js';
import type { ReadOptions } from './options.js';
import type { SourceFile } from './source.js';

/** Opening a small file costs more than its rows do. So many of them are each read once, and joined in one copy. */

const SMALL_BYTES = 2 ** 18;
const MANY_FILES = 16;
const FLUSH_BYTES = 2 ** 20;

/** All that a small file holds; undefined for any other. */
export function smallContent({ path, gzip, size = Infinity }: SourceFile): Buffer | undefined {
  if (size > SMALL_BYTES) return undefined;
  const bytes = readFileSync(path);
  try {
    return gzip ? gunzipSync(bytes, { maxOutputLength: SMALL_BYTES }) : bytes;
  } catch {
    // It is too large or damaged, and reading it as a stream tells which.
    return undefined;
  }
}

/** A copy does not know which file a row is from. */
export function mayJoin(sources: readonly SourceFile[], { fileColumn }: ReadOptions): boolean {
  return sources.length >= MANY_FILES && !fileColumn;
}

/** A temporary file that grows piece by piece. It is complete after `flush`. */
export class JoinedCopy {
  readonly file: SourceFile;
  #pieces: Buffer[] = [];
  #bytes = 0;

  constructor(label: string) {
    this.file = { path: scratchPath(), label, gzip: false };
  }

  append(piece: Buffer): void {
    this.#pieces.push(piece);
    this.#bytes += piece.length;
    if (this.#bytes >= FLUSH_BYTES) this.flush();
  }

  flush(): void {
    appendFileSync(this.file.path, Buffer.concat(this.#pieces));
    [this.#pieces, this.#bytes] = [[], 0];
  }
}
