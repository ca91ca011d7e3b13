import { syntaxFault } from '../../engine/json/infer.js';
import { type PathStep, valueAt } from '../../engine/json/path.js';
import { JSON_STRING, parseJson, stringifyJson } from '../../engine/json/text.js';
import { escapeRegExp } from '../../support/messages.js';

/** Records are handled as lines of JSON in Latin-1, which keeps their bytes and costs no decoding. */

export const linesIn = (block: Buffer): string[] =>
  block.length > 0 ? block.toString('latin1', 0, block.length - 1).split('\n') : [];

export const blockOf = (lines: readonly string[]): Buffer =>
  Buffer.from(lines.length > 0 ? `${lines.join('\n')}\n` : '', 'latin1');

/** Whether two lists of chunks make up the same bytes, wherever they are cut. */
export function haveSameBytes(ours: readonly Buffer[], theirs: readonly Buffer[]): boolean {
  let [index, start] = [0, 0];
  for (const chunk of ours) {
    for (let at = 0; at < chunk.length; ) {
      const other = theirs[index];
      if (!other) return false;
      const size = Math.min(chunk.length - at, other.length - start);
      if (chunk.compare(other, start, start + size, at, at + size) !== 0) return false;
      at += size;
      start += size;
      if (start === other.length) [index, start] = [index + 1, 0];
    }
  }
  return index === theirs.length;
}

/** Gives a value's text, or undefined for null or nothing. */
export type MemberReader = (line: string) => string | undefined;

const MAX_MATCHED_LINE = 2 ** 16;

/** A key at a record's top level is found without parsing the record, unless much nesting comes before it. */
export function memberReader(path: readonly PathStep[]): MemberReader {
  const skipped = (depth: number): string =>
    `(?:[^"{}]|${JSON_STRING}${depth > 0 ? `|\\{${skipped(depth - 1)}*\\}` : ''})`;
  const key = path.length === 1 ? escapeRegExp(JSON.stringify(path[0])) : '(?!)';
  const pattern = new RegExp(String.raw`^\s*\{${skipped(4)}*?${key}\s*:\s*(?:"([ !#-[\]-~]*)"|(-?\d[\d.eE+-]*))`);
  return (line) => {
    const match = line.length < MAX_MATCHED_LINE ? pattern.exec(line) : null;
    if (match) return match[1] ?? match[2];
    const text = Buffer.from(line, 'latin1').toString();
    // The survey reports a broken record.
    const value = syntaxFault(text) ? undefined : valueAt(parseJson(text), path);
    if (value === undefined || value === null) return undefined;
    return typeof value === 'string' ? value : stringifyJson(value);
  };
}

/** Gives a record's key as one text, or undefined if a part of it is missing. Unset if there is no key. */
export function keyReader(key: readonly string[]): MemberReader | undefined {
  if (key.length === 0) return undefined;
  const readers = key.map((name) => memberReader([name]));
  return (line) => {
    const parts = readers.map((read) => read(line));
    // The JSON is a copy, whereas a slice would keep its whole page in memory.
    return parts.includes(undefined) ? undefined : JSON.stringify(parts);
  };
}
