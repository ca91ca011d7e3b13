import { writeFile } from 'node:fs';
import { open } from 'node:fs/promises';
import { promisify } from 'node:util';
import { threadCount } from '../../../engine/duckdb/instance.js';
import { scratchPath } from '../../../engine/duckdb/scratch.js';
import { currentScope, defer } from '../../../support/scope.js';
import type { SourceFile } from '../source.js';

/**
 * Each of DuckDB's threads guesses where its first record starts, and the scan fails if a line in a cell misleads one.
 * A file with such lines is therefore read by one thread, or copied into parts that each have one.
 */

/** The end of a record: how many bytes and rows come before it. */
interface Cut {
  bytes: number;
  rows: number;
}

interface Part {
  file: SourceFile;
  rows: number;
}

const PART_BYTES = 2 ** 22;
/** A larger file would take too much of the temporary folder. */
const MAX_COPIED_BYTES = 2 ** 30;

export const isWorthCutting = ({ gzip, size = 0 }: SourceFile): boolean =>
  !gzip && size > 2 * PART_BYTES && size <= MAX_COPIED_BYTES && threadCount() > 1;

/** Copies a file in parts, in the background, while its survey goes on. */
export class Parts {
  readonly #source: SourceFile;
  readonly #header: Buffer;
  readonly #cuts: Cut[] = [{ bytes: 0, rows: 0 }];
  readonly #parts: Part[] = [];
  #copying: Promise<void> = Promise.resolve();
  /** One serves all parts, since fresh memory costs more than the copy does. */
  #buffer: Buffer;

  /** The first part has the file's own header, and the others get `header`. */
  constructor(source: SourceFile, header: Buffer) {
    this.#source = source;
    this.#header = this.#buffer = header;
  }

  /** Notes a place at which the file can be cut. */
  offer(cut: Cut): void {
    if (cut.bytes >= (this.#cuts.at(-1) as Cut).bytes + PART_BYTES) this.#cuts.push(cut);
  }

  /** Starts on the parts whose ends are known. */
  copyAhead(): void {
    for (let index = this.#parts.length; index < this.#cuts.length - 1; index++) {
      const [start, end] = this.#cuts.slice(index) as [Cut, Cut];
      const file = { path: scratchPath(), label: this.#source.label, gzip: false };
      this.#parts.push({ file, rows: end.rows - start.rows });
      this.#copying = this.#copying.then(() => this.#copy(start.bytes, end.bytes, file.path));
      // A survey that fails leaves the copy running, and it must end before its file is removed.
      const settled = this.#copying.catch(() => {});
      defer(() => settled);
    }
  }

  /** All the parts of a file that has this many rows. */
  async finish(rows: number): Promise<Part[]> {
    this.#cuts.push({ bytes: this.#source.size ?? 0, rows });
    this.copyAhead();
    await this.#copying;
    return this.#parts;
  }

  async #copy(start: number, end: number, to: string): Promise<void> {
    currentScope().signal.throwIfAborted();
    const at = this.#header.length;
    if (this.#buffer.length < at + end - start)
      this.#buffer = Buffer.concat([this.#header], at + end - start + 2 ** 20);
    const original = await open(this.#source.path);
    const { bytesRead } = await original.read(this.#buffer, at, end - start, start).finally(() => original.close());
    // The promise API would write it in small pieces, each of which waits for the survey to yield.
    await promisify(writeFile)(to, this.#buffer.subarray(start === 0 ? at : 0, at + bytesRead));
  }
}
