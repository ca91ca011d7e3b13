import { closeSync, mkdirSync, openSync, read, writeFile, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { threadCount } from '../../../engine/duckdb/instance.js';
import { ROW_GROUP_ROWS } from '../../../engine/duckdb/row-groups.js';
import { scratchPath } from '../../../engine/duckdb/scratch.js';
import { escapeRegExp } from '../../../support/messages.js';
import { currentScope, defer } from '../../../support/scope.js';
import type { SourceFile } from '../source.js';
import type { CsvLayout } from './layout.js';

/**
 * Each of DuckDB's threads guesses where its first record starts, and the scan fails if a line in a cell misleads one.
 * A file with such lines is therefore read by one thread, or copied into parts that each have one. A part is exactly one
 * row group, which its thread stores as it is. Other sizes are merged first, the last of them by a single thread.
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

/** How much is copied at a time. */
const PIECE_BYTES = 2 ** 21;
/** A part of long rows ends early, so that a file of few rows has several parts too. */
const MAX_PART_BYTES = 2 ** 25;
/** A larger file would take too much of the temporary folder. */
const MAX_COPIED_BYTES = 2 ** 30;

export const isWorthCutting = ({ gzip, size = 0 }: SourceFile): boolean =>
  !gzip && size > 4 * PIECE_BYTES && size <= MAX_COPIED_BYTES && threadCount() > 1;

/** Copies a file of strict CSV in parts, in the background, while its survey goes on. */
export class Parts {
  readonly #source: SourceFile;
  readonly #layout: CsvLayout;
  readonly #header: Buffer;
  readonly #folder = scratchPath();
  /** The first is where the copy has got to. */
  readonly #cuts: Cut[] = [{ bytes: 0, rows: 0 }];
  readonly #parts: Part[] = [];
  #bytesInPart = 0;
  #partBytes = MAX_PART_BYTES;
  #copying: Promise<void> = Promise.resolve();
  /** One serves all pieces, since fresh memory costs more than the copy does. */
  #buffer = Buffer.alloc(0);

  /** Each part starts with `header`, in place of the file's own. */
  constructor(source: SourceFile, layout: CsvLayout, header: Buffer) {
    this.#source = source;
    this.#layout = layout;
    this.#header = header;
    // A survey that fails leaves the copy running, and it must end before its files are removed.
    defer(() => this.#copying.catch(() => {}));
  }

  /** Notes a place at which the file can be cut. */
  offer(cut: Cut): void {
    if (cut.bytes >= (this.#cuts.at(-1) as Cut).bytes + PIECE_BYTES) this.#cuts.push(cut);
  }

  /** Starts on all that has been offered. */
  copyAhead(): void {
    while (this.#cuts.length > 1) {
      const [start, end] = [this.#cuts.shift(), this.#cuts[0]] as [Cut, Cut];
      this.#copying = this.#copying.then(() => this.#copy(start, end));
      this.#copying.catch(() => {});
    }
  }

  /** All the parts of a file that has this many rows. */
  async finish(rows: number): Promise<Part[]> {
    this.#cuts.push({ bytes: this.#source.size ?? 0, rows });
    this.copyAhead();
    await this.#copying;
    return this.#parts;
  }

  async #copy(start: Cut, end: Cut): Promise<void> {
    currentScope().signal.throwIfAborted();
    let piece = await this.#read(start.bytes, end.bytes - start.bytes);
    const { lineEnd } = this.#layout;
    if (start.bytes === 0) piece = piece.subarray(piece.indexOf(lineEnd) + lineEnd.length);
    for (let rows = end.rows - start.rows; rows > 0; ) {
      const part = this.#partWithRoom(end.bytes - piece.length);
      const taken = Math.min(rows, ROW_GROUP_ROWS - part.rows);
      const length = taken === rows ? piece.length : lengthOf(taken, piece, this.#layout);
      await closing(openSync(part.file.path, 'a'), (copy) => promisify(writeFile)(copy, piece.subarray(0, length)));
      part.rows += taken;
      this.#bytesInPart += length;
      [rows, piece] = [rows - taken, piece.subarray(length)];
    }
  }

  async #read(position: number, length: number): Promise<Buffer> {
    if (this.#buffer.length < length) this.#buffer = Buffer.allocUnsafe(length + PIECE_BYTES);
    const { bytesRead } = await closing(openSync(this.#source.path, 'r'), (original) =>
      promisify(read)(original, this.#buffer, 0, length, position),
    );
    return this.#buffer.subarray(0, bytesRead);
  }

  #partWithRoom(position: number): Part {
    const last = this.#parts.at(-1);
    if (last && last.rows < ROW_GROUP_ROWS && this.#bytesInPart < this.#partBytes) return last;
    // What is left after the last whole part is shared out, so that no thread reads on alone.
    const rest = (this.#source.size ?? 0) - position;
    if (last?.rows === ROW_GROUP_ROWS && rest < this.#bytesInPart) this.#partBytes = rest / threadCount();
    mkdirSync(this.#folder, { recursive: true });
    const file = { path: join(this.#folder, `${this.#parts.length}.csv`), label: this.#source.label, gzip: false };
    const part = { file, rows: 0 };
    writeFileSync(file.path, this.#header);
    this.#parts.push(part);
    this.#bytesInPart = 0;
    return part;
  }
}

/** Each call in the background waits for the survey to yield, so only reading and writing are done there. */
const closing = <T>(descriptor: number, work: (descriptor: number) => Promise<T>): Promise<T> =>
  work(descriptor).finally(() => closeSync(descriptor));

/** How many bytes the first records take. In strict CSV, every quote opens or closes a value, or is one of a pair. */
function lengthOf(records: number, bytes: Buffer, { grammar, lineEnd }: CsvLayout): number {
  const [quote, last] = [escapeRegExp(grammar.quote), lineEnd.at(-1)];
  const bare = `[^${last}${quote}]*`;
  const record = new RegExp(`${bare}(?:${quote}[^${quote}]*${quote}${bare})*${last}`, 'y');
  const text = bytes.toString('latin1');
  for (let left = records; left > 0; left--) record.test(text);
  return record.lastIndex;
}
