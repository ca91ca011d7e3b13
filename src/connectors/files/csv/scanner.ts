import type { Matcher } from '../../../engine/inference/known-record-pattern.js';
import { MAX_RECORD_BYTES } from '../../../engine/json/infer.js';
import { DataError } from '../../../support/errors.js';
import { type CsvRecord, linesIn } from './grammar.js';
import type { CsvLayout } from './layout.js';

export interface CsvVisitor {
  matcher: Matcher;
  /** Consecutive records that the matcher accepted. */
  onRun(text: string, records: number): void;
  onRecord(record: CsvRecord, line: number): void;
}

/** Cuts a file's text into records, and shows a visitor those below the header. */
export class CsvScanner {
  readonly #layout: CsvLayout;
  readonly #visitor: CsvVisitor;
  readonly #file: string;
  #line = 1;
  /** The start of a record whose end has not come yet. */
  #rest = '';
  /** A long record is tried again only once it has doubled, or the tries would take quadratic time. */
  #tryAt = 0;

  constructor(layout: CsvLayout, visitor: CsvVisitor, file: string) {
    this.#layout = layout;
    this.#visitor = visitor;
    this.#file = file;
  }

  write(text: string): void {
    this.#rest += text;
    if (this.#rest.length < this.#tryAt) return;
    this.#consume(false);
    this.#tryAt = Math.min(this.#rest.length * 2, MAX_RECORD_BYTES);
    if (this.#rest.length <= MAX_RECORD_BYTES) return;
    throw new DataError('the record is larger than the limit of 64 MiB', {
      place: { file: this.#file, line: this.#line },
      hint: 'Look for a quote that is never closed.',
    });
  }

  end(): void {
    this.#consume(true);
  }

  /** Passes over lines that look like records. It refuses inside a quoted value, where they are not. */
  skipRange(lines: number): boolean {
    if (this.#rest !== '' || this.#line < this.#layout.firstDataLine) return false;
    this.#line += lines;
    return true;
  }

  #consume(isFinal: boolean): void {
    const { grammar, firstDataLine } = this.#layout;
    const { matcher, onRun, onRecord } = this.#visitor;
    const text = this.#rest;
    let [at, line] = [0, this.#line];
    while (at < text.length) {
      const [runStart, runLine] = [at, line];
      while (line >= firstDataLine && at < text.length) {
        const end = matcher.skip(text, at);
        if (end < 0) break;
        at = end;
        line++;
      }
      if (at > runStart) onRun(text.slice(runStart, at), line - runLine);
      const record = at < text.length ? grammar.parse(text, at, isFinal) : undefined;
      if (!record) break;
      if (line >= firstDataLine) onRecord(record, line);
      at += record.text.length;
      line += linesIn(record);
    }
    this.#rest = text.slice(at);
    this.#line = line;
  }
}
