import { open } from 'node:fs/promises';
import { Matcher } from '../../../engine/inference/matcher.js';
import { currentScope } from '../../../support/scope.js';
import { bytesOf, type SourceFile } from '../source.js';
import type { CsvFile } from './file.js';
import { type CsvGrammar, type CsvRecord, isBlank } from './grammar.js';
import { CsvScanner } from './scanner.js';

/** Looks for rows that are no data before a file is surveyed: first at its end, and only then in every record. */

/** How much of a file's end is looked at. */
export const END_BYTES = 2 ** 20;

/** A search may be done after a small file's first rows. */
const FIRST_PIECE_BYTES = 512;
const [LF, CR] = [10, 13];

/** A file's last bytes, unless it is compressed. */
export async function lastBytes(source: SourceFile): Promise<Buffer | undefined> {
  if (source.gzip) return undefined;
  const handle = await open(source.path);
  try {
    const position = Math.max(0, (await handle.stat()).size - END_BYTES);
    const { buffer, bytesRead } = await handle.read({ buffer: Buffer.allocUnsafe(END_BYTES), position });
    return buffer.subarray(0, bytesRead);
  } finally {
    await handle.close();
  }
}

/** Where the record starts that ends at `to`. If its quotes do not pair up, it is taken to be one line. */
function recordStart(bytes: Buffer, to: number, quote: number): number {
  let [isQuoted, lineStart]: [boolean, number?] = [false];
  for (let at = to - 1; at > 0; at--) {
    if (bytes[at] === quote) isQuoted = !isQuoted;
    if (bytes[at - 1] !== LF && bytes[at - 1] !== CR) continue;
    if (!isQuoted) return at;
    lineStart ??= at;
  }
  return lineStart ?? 0;
}

/** The records in a file's last bytes that have a value, the last first. The first line is the header or is cut. */
export function* lastRecords(end: Buffer, grammar: CsvGrammar): Generator<CsvRecord['cells']> {
  for (let [from, to] = [0, end.length]; ; to = from) {
    from = recordStart(end, to, grammar.quote.charCodeAt(0));
    if (from === 0) return;
    const text = end.toString('utf8', from, to);
    // Quotes that are not meant as such may have paired up across lines.
    const records: CsvRecord[] = [];
    for (let at = 0; at < text.length; at += (records.at(-1) as CsvRecord).text.length)
      records.push(grammar.parse(text, at, true) as CsvRecord);
    for (const record of records.reverse()) if (!record.fault && !isBlank(record)) yield record.cells;
  }
}

/** Parses the records below the header, but for those that `matcher` skips. Returns false if `isDone` ended that early. */
export async function eachRecord(
  file: Pick<CsvFile, 'source' | 'content' | 'layout'>,
  onRecord: (record: CsvRecord, line: number) => void,
  isDone: () => boolean,
  matcher = new Matcher(() => undefined),
): Promise<boolean> {
  const visitor = { matcher, onRun() {}, onRecord };
  const scanner = new CsvScanner(file.layout, visitor, file.source.label);
  const { content, source } = file;
  const pieces = content && [content.subarray(0, FIRST_PIECE_BYTES), content.subarray(FIRST_PIECE_BYTES)];
  for await (const chunk of pieces ?? bytesOf(source)) {
    currentScope().signal.throwIfAborted();
    scanner.write(chunk as Buffer);
    if (isDone()) return false;
  }
  scanner.end();
  return true;
}

/** The first line, from `firstLine` on, in whose bytes a pattern finds something when they are read as Latin-1. */
export async function findInBytes(
  source: SourceFile,
  pattern: RegExp,
  firstLine = 1,
): Promise<{ line: number; text: string } | undefined> {
  // Counting lines costs more than the search does.
  if (!(await occursIn(source, pattern))) return undefined;
  const lineEnds = (text: string): number => text.match(/\r\n|\r|\n/g)?.length ?? 0;
  let line = 1;
  for await (const lines of wholeLines(source)) {
    let at = 0;
    for (const { index, 0: found } of lines.matchAll(new RegExp(pattern, 'g'))) {
      [line, at] = [line + lineEnds(lines.slice(at, index)), index];
      if (line >= firstLine) return { line, text: Buffer.from(found, 'latin1').toString() };
    }
    line += lineEnds(lines.slice(at));
  }
  return undefined;
}

async function occursIn(source: SourceFile, pattern: RegExp): Promise<boolean> {
  for await (const lines of wholeLines(source)) if (pattern.test(lines)) return true;
  return false;
}

async function* wholeLines(source: SourceFile): AsyncGenerator<string> {
  let rest = '';
  for await (const chunk of bytesOf(source) as AsyncIterable<Buffer>) {
    currentScope().signal.throwIfAborted();
    const end = chunk.lastIndexOf(LF) + 1 || chunk.subarray(0, -1).lastIndexOf(CR) + 1;
    if (end > 0) yield rest + chunk.toString('latin1', 0, end);
    rest = (end > 0 ? '' : rest) + chunk.toString('latin1', end);
  }
  yield rest;
}

/** Whether a byte order mark stands anywhere but at the start. */
export async function hasLaterMark(source: SourceFile): Promise<boolean> {
  let before: Buffer | undefined;
  for await (const chunk of bytesOf(source) as AsyncIterable<Buffer>) {
    currentScope().signal.throwIfAborted();
    if (chunk.includes('\uFEFF', 1)) return true;
    if (before && Buffer.concat([before, chunk.subarray(0, 3)]).includes('\uFEFF')) return true;
    before = chunk.subarray(-2);
  }
  return false;
}
