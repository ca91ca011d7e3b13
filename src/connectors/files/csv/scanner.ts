import { isUtf8 } from 'node:buffer';
import type { Matcher } from '../../../engine/inference/matcher.js';
import type { NearFit, Run } from '../../../engine/inference/plan.js';
import { MAX_RECORD_BYTES } from '../../../engine/json/infer.js';
import { notEncodedAs } from '../../../support/decode.js';
import { DataError } from '../../../support/errors.js';
import { type CsvRecord, linesIn } from './grammar.js';
import type { CsvLayout } from './layout.js';

export interface CsvVisitor {
  matcher: Matcher;
  /** Consecutive records that the matcher accepted. Their bytes last only for the call. */
  onRun(run: Run, bytes: Buffer): void;
  onRecord(record: CsvRecord, line: number): void;
  /** Takes a record of which the matcher accepted all but some cells. If it returns false, `onRecord` gets it. */
  onNearFit?(record: NearFit): boolean;
  /** The next line on which a record starts that `onRecord` must see. */
  nextStop?(): number | undefined;
}

const BYTE_ORDER_MARK = Buffer.from('\uFEFF');
const MIN_WINDOW = 128;

/** Cuts a file's UTF-8 into records, and shows a visitor those below the header. */
export class CsvScanner {
  /** How many bytes the records take that have been passed. */
  passed = 0;
  readonly #layout: CsvLayout;
  readonly #visitor: CsvVisitor;
  readonly #file: string;
  #line = 1;
  /** The start of a record whose end has not come yet. */
  #rest: Buffer[] = [];
  #restBytes = 0;
  #joined = Buffer.alloc(0);
  /** A long record is tried again only once it has doubled, or the tries would take quadratic time. */
  #tryAt = 0;
  /** How many bytes are decoded to parse a record. */
  #window = MIN_WINDOW;

  constructor(layout: CsvLayout, visitor: CsvVisitor, file: string) {
    this.#layout = layout;
    this.#visitor = visitor;
    this.#file = file;
  }

  write(chunk: Buffer): void {
    this.#restBytes += chunk.length;
    const isDue = this.#restBytes >= this.#tryAt;
    // The caller may overwrite the chunk.
    this.#rest.push(isDue ? chunk : Buffer.from(chunk));
    if (!isDue) return;
    this.#consume(false);
    this.#tryAt = Math.min(this.#restBytes * 2, MAX_RECORD_BYTES);
    if (this.#restBytes <= MAX_RECORD_BYTES) return;
    throw new DataError('the record is larger than the limit of 64 MiB', {
      place: { file: this.#file, line: this.#line },
      hint: 'Look for a quote that is never closed.',
    });
  }

  end(): void {
    if (this.#restBytes > 0) this.#consume(true);
  }

  /** Passes over lines that look like records. It refuses inside a quoted value, where they are not. */
  skipRange(range: Run): boolean {
    if (this.#restBytes > 0 || this.#line < this.#layout.firstDataLine) return false;
    if ((this.#visitor.nextStop?.() ?? Infinity) < this.#line + range.lines) return false;
    this.#line += range.lines;
    this.passed = range.end;
    return true;
  }

  #consume(isFinal: boolean): void {
    const { matcher, onRun, onRecord, onNearFit, nextStop } = this.#visitor;
    const all = this.#rest.length === 1 ? (this.#rest[0] as Buffer) : this.#joinRest();
    const bytes = all.subarray(0, isFinal ? all.length : wholeCharacters(all));
    if (!isUtf8(bytes)) throw notEncodedAs({ label: this.#file });
    let at = this.#line === 1 && BYTE_ORDER_MARK.equals(bytes.subarray(0, 3)) ? 3 : 0;
    while (at < bytes.length) {
      const isData = this.#line >= this.#layout.firstDataLine;
      const untilStop = (nextStop?.() ?? Infinity) - this.#line;
      const run = isData ? matcher.skip(bytes, at, untilStop) : undefined;
      if (run) {
        onRun(run, bytes.subarray(at, run.end));
        [at, this.#line] = [run.end, this.#line + run.lines];
      }
      if (at === bytes.length) break;
      const mayFit = isData && onNearFit && this.#line !== nextStop?.();
      const near = mayFit ? matcher.nearFit(bytes, at) : undefined;
      if (near && onNearFit?.(near)) {
        matcher.inspected(near.cells.reduce((sum, { text }) => sum + text.length + 1, 0));
        [at, this.#line] = [near.end, this.#line + near.lines];
        continue;
      }
      const record = this.#parse(bytes, at, isFinal);
      if (!record) break;
      const size = Buffer.byteLength(record.text);
      if (isData) {
        onRecord(record, this.#line);
        matcher.inspected(size);
      }
      [at, this.#line, this.#window] = [at + size, this.#line + linesIn(record), MIN_WINDOW + 2 * size];
    }
    this.passed += at;
    this.#restBytes = all.length - at;
    this.#rest = this.#restBytes > 0 ? [Buffer.from(all.subarray(at))] : [];
  }

  /** In one buffer for all chunks, since fresh memory costs more than the copy does. */
  #joinRest(): Buffer {
    if (this.#joined.length < this.#restBytes) this.#joined = Buffer.allocUnsafe(2 * this.#restBytes);
    const end = this.#rest.reduce((at, piece) => at + piece.copy(this.#joined, at), 0);
    return this.#joined.subarray(0, end);
  }

  #parse(bytes: Buffer, start: number, isFinal: boolean): CsvRecord | undefined {
    for (let size = this.#window; ; size *= 2) {
      const isAll = start + size >= bytes.length;
      const record = this.#layout.grammar.parse(bytes.toString('utf8', start, start + size), 0, isFinal && isAll);
      if (record || isAll) return record;
    }
  }
}

/** How many bytes come before a last character that may be cut short. */
export function wholeCharacters(bytes: Buffer): number {
  for (let at = bytes.length - 1; at >= bytes.length - 3 && (bytes[at] ?? 0) >= 0x80; at--)
    if ((bytes[at] as number) >= 0xc0) return at;
  return bytes.length;
}
