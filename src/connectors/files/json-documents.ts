import { joinObjects } from '../../engine/inference/scanner.js';
import { MAX_RECORD_BYTES } from '../../engine/json/infer.js';
import { DataError } from '../../support/errors.js';
import { bytesOf, type SourceFile } from './source.js';

const TAB = 9;
const LF = 10;
const CR = 13;
const SPACE = 32;
const QUOTE = 34;
const COMMA = 44;
const COLON = 58;
const OPEN_LIST = 91;
const BACKSLASH = 92;
const CLOSE_LIST = 93;
const OPEN_OBJECT = 123;
const CLOSE_OBJECT = 125;

const isGap = (byte: number): boolean =>
  byte === SPACE || (byte >= TAB && byte <= CR) || byte === COMMA || byte === COLON;
const endsWord = (byte: number): boolean => isGap(byte) || '"[]{}'.includes(String.fromCharCode(byte));

/**
 * Rewrites a JSON array, or documents that span lines, as one record a line. It only finds where records start and
 * end; the survey checks what is in them. A line end and its indent become a tab, which is white space between values
 * and an error inside a string, just as the line end was.
 */
export class DocumentSplitter {
  /** Each record's line in the original. */
  readonly startLines: number[];
  readonly #file: string;
  #line = 1;
  #isInArray = false;
  /** Set inside a record that is a bare value, such as a number. */
  #isInWord = false;
  #isInString = false;
  #isEscaped = false;
  #depth = 0;
  #recordBytes = 0;
  #out = Buffer.alloc(0);
  #written = 0;

  constructor(file: string, startLines: number[] = []) {
    this.startLines = startLines;
    this.#file = file;
  }

  /** Returns the records' bytes in this chunk. A record may go on in the next one. */
  write(chunk: Buffer): Buffer {
    [this.#out, this.#written] = [Buffer.allocUnsafe(2 * chunk.length + 1), 0];
    for (let at = 0; at < chunk.length; )
      at = this.#depth > 0 || this.#isInString ? this.#copyRecord(chunk, at) : this.#betweenRecords(chunk, at);
    return this.#out.subarray(0, this.#written);
  }

  end(): void {
    if (this.#depth > 0 || this.#isInArray) this.#fail('not valid JSON (the file ends before a bracket is closed)');
  }

  #betweenRecords(chunk: Buffer, at: number): number {
    const byte = chunk[at] as number;
    if (this.#isInWord) {
      this.#isInWord = !endsWord(byte);
      this.#out[this.#written++] = this.#isInWord ? byte : LF;
      return this.#isInWord ? at + 1 : at;
    }
    const end = byte === OPEN_OBJECT ? this.#copyObjects(chunk, at) : at;
    if (end > at) return end;
    if (byte === LF) this.#line++;
    if (isGap(byte)) return at + 1;
    if (byte === (this.#isInArray ? CLOSE_LIST : OPEN_LIST)) this.#isInArray = !this.#isInArray;
    else if (byte === CLOSE_LIST || byte === CLOSE_OBJECT)
      this.#fail(`not valid JSON (an unexpected ${String.fromCharCode(byte)})`);
    else {
      this.startLines.push(this.#line);
      this.#out[this.#written++] = byte;
      this.#recordBytes = 0;
      if (byte === OPEN_OBJECT || byte === OPEN_LIST) this.#depth = 1;
      else if (byte === QUOTE) this.#isInString = true;
      else this.#isInWord = true;
    }
    return at + 1;
  }

  /** The fast path, for objects that are whole in this chunk. */
  #copyObjects(chunk: Buffer, start: number): number {
    const { end, bytes, startLines, lines } = joinObjects(chunk, start);
    for (const before of startLines) this.startLines.push(this.#line + before);
    this.#written += bytes.copy(this.#out, this.#written);
    this.#line += lines;
    return end;
  }

  #copyRecord(chunk: Buffer, start: number): number {
    const out = this.#out;
    const { length } = chunk;
    let written = this.#written;
    let depth = this.#depth;
    let isInString = this.#isInString;
    let isEscaped = this.#isEscaped;
    let at = start;
    while (at < length && (depth > 0 || isInString)) {
      let byte = chunk[at++] as number;
      if (isInString && !isEscaped) {
        while (byte !== QUOTE && byte !== BACKSLASH && byte !== LF && at < length) {
          out[written++] = byte;
          byte = chunk[at++] as number;
        }
      }
      out[written++] = byte;
      if (byte === LF) {
        // A string that is never closed ends with its line.
        isInString = isEscaped = false;
        this.#line++;
        if (out[written - 2] === CR) written--;
        out[written - 1] = TAB;
        while (at < length && (chunk[at] === SPACE || chunk[at] === TAB)) at++;
      } else if (isEscaped) isEscaped = false;
      else if (byte === QUOTE) isInString = !isInString;
      else if (isInString) isEscaped = byte === BACKSLASH;
      else if (byte === OPEN_OBJECT || byte === OPEN_LIST) depth++;
      else if (byte === CLOSE_OBJECT || byte === CLOSE_LIST) depth--;
    }
    if (depth === 0 && !isInString) out[written++] = LF;
    this.#recordBytes += written - this.#written;
    this.#written = written;
    this.#depth = depth;
    this.#isInString = isInString;
    this.#isEscaped = isEscaped;
    if (this.#recordBytes > MAX_RECORD_BYTES) this.#fail('the record is larger than the limit of 64 MiB');
    return at;
  }

  #fail(message: string): never {
    const line = this.#depth > 0 ? this.startLines.at(-1) : this.#line;
    throw new DataError(message, { place: { file: this.#file, line } });
  }
}

/** A file's records, one a line. `startLines` receives each record's line in the original. */
export async function* documentsAsLines(file: SourceFile, startLines: number[]): AsyncGenerator<Buffer> {
  const splitter = new DocumentSplitter(file.label, startLines);
  for await (const chunk of bytesOf(file)) yield splitter.write(chunk as Buffer);
  splitter.end();
}
