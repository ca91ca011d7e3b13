import { createHash } from 'node:crypto';
import { syntaxFault } from '../../engine/json/infer.js';
import { type PathStep, parsePath, valueAt } from '../../engine/json/path.js';
import { JSON_STRING, parseJson } from '../../engine/json/text.js';
import { DataError } from '../../support/errors.js';
import { escapeRegExp, excerpt } from '../../support/messages.js';
import { warn } from '../../support/scope.js';
import { isTime, type Overlap, rankOf, stepBack } from './cursor-value.js';
import type { Page } from './page.js';

/**
 * An API may give its records in any order, so the cursor moves only once every page has been read. The next run asks
 * again from that value, and knows the records that it already has by their hashes.
 */

export interface CursorOptions {
  column: string;
  param: string;
  overlap?: Overlap;
}

/** Where one request goes on from. */
export interface CursorPosition {
  /** The highest value up to which the records are known to be complete. */
  value?: string;
  /** The value that the next run asks from: `value` less the overlap. */
  since?: string;
  /** The hashes of the delivered records that it may be given again. */
  seen: string[];
}

/** Follows the cursor through the pages of one request. Records are lines of JSON, as Latin-1. */
export class CursorTracker {
  readonly #options: CursorOptions;
  readonly #stored: CursorPosition | undefined;
  readonly #hasKey: boolean;
  readonly #cursorOf: MemberReader;
  /** Set if pages are counted off, so that a record which moves shifts the others. */
  readonly #keyOf: MemberReader[] | undefined;
  readonly #keys = new Set<string>();
  #hasShifted = false;
  /** NaN for a record without a value. */
  readonly #ranks: number[] = [];
  #highest = { text: undefined as string | undefined, rank: Number.NEGATIVE_INFINITY };
  #firstPage: { highest: string | undefined; date: number } | undefined;
  #pages = 0;
  readonly #began = performance.now();
  #elapsed = 0;

  constructor(options: CursorOptions, stored: CursorPosition | undefined, key: readonly string[], isCounted: boolean) {
    this.#options = options;
    this.#stored = stored;
    this.#hasKey = key.length > 0;
    this.#cursorOf = memberReader(options.column.startsWith('$') ? parsePath(options.column) : [options.column]);
    this.#keyOf = isCounted && this.#hasKey ? key.map((name) => memberReader([name])) : undefined;
  }

  get records(): number {
    return this.#ranks.length;
  }

  see({ lines, headers, count }: Page): void {
    for (const line of count > 0 ? lines.toString('latin1', 0, lines.length - 1).split('\n') : []) {
      const text = this.#cursorOf(line);
      const rank = text ? this.#rank(text) : Number.NaN;
      this.#ranks.push(rank);
      if (rank > this.#highest.rank) this.#highest = { text, rank };
      const key = this.#keyOf?.map((read) => read(line));
      // The JSON is a copy, whereas a slice would keep its whole page in memory.
      if (key && !key.includes(undefined))
        this.#hasShifted ||= this.#keys.size === this.#keys.add(JSON.stringify(key)).size;
    }
    this.#firstPage ??= { highest: this.#highest.text, date: Date.parse(headers.date ?? '') };
    if (count > 0) this.#pages++;
    this.#elapsed = performance.now() - this.#began;
  }

  /** The next position, and a test to be given each record in order, which fills that position's `seen`. */
  finish(): { position: CursorPosition; isNew(line: string): boolean } {
    const value = this.#completeUpTo();
    // It never moves back, even if the overlap grows, since the records before it are no longer known.
    const since = this.#highestOf([this.#stored?.since, value && stepBack(value, this.#options.overlap)]);
    const position: CursorPosition = { value, since, seen: [] };
    const [from, nextFrom] = [this.#stored?.since, since].map((text) =>
      text ? this.#rank(text) : Number.NEGATIVE_INFINITY,
    ) as [number, number];
    const delivered = new Map<string, number>();
    for (const hash of this.#stored?.seen ?? []) delivered.set(hash, (delivered.get(hash) ?? 0) + 1);
    let index = 0;
    const isNew = (line: string): boolean => {
      const rank = this.#ranks[index++] as number;
      // The server ignored the parameter. Only a merge can take such a record twice.
      if (rank < from) return this.#hasKey;
      if (rank < nextFrom && delivered.size === 0) return true;
      const hash = createHash('sha1').update(line.trim()).digest('base64').slice(0, 16);
      if (!(rank < nextFrom)) position.seen.push(hash);
      const copies = delivered.get(hash) ?? 0;
      if (copies > 0) delivered.set(hash, copies - 1);
      return copies === 0;
    };
    // A server that leaves out the records at the cursor today may give them tomorrow.
    if (this.records === 0) position.seen = this.#stored?.seen ?? [];
    return { position, isNew };
  }

  #completeUpTo(): string | undefined {
    const [{ text, rank }, stored] = [this.#highest, this.#stored?.value];
    if (text === undefined && this.records > 0 && stored === undefined)
      throw new DataError(`no record has a value for the cursor "${this.#options.column}"`, {
        hint: 'Give its key as the API spells it, or a path such as $.fields.updated.',
      });
    if (this.#hasShifted) {
      warn(
        'records moved between pages while they were read, so some may be missing; the cursor stays, and the next run reads them again',
      );
      return stored;
    }
    // A record on a page that was already read may have changed, earlier than one on a later page did. No such change
    // is older than the first page's records, nor than the highest value less the time that the pages took.
    const predatesRun = /(Z|:\d\d(\.\d+)?[+-]\d\d(:?\d\d)?)$/.test(text ?? '') && rank < (this.#firstPage?.date ?? 0);
    const isSafe = text === undefined || !isTime(text) || this.#pages === 1 || predatesRun;
    const bounds = isSafe ? [text] : [this.#firstPage?.highest, stepBack(text, { milliseconds: this.#elapsed })];
    return this.#highestOf([stored, ...bounds]);
  }

  #highestOf(values: readonly (string | undefined)[]): string | undefined {
    return values.reduce((best, value) => (value && (!best || this.#rank(value) > this.#rank(best)) ? value : best));
  }

  #rank(text: string): number {
    const rank = rankOf(text);
    if (!Number.isNaN(rank)) return rank;
    throw new DataError(`the cursor "${this.#options.column}" is ${excerpt(text)}, which cannot be put in order`, {
      hint: 'A cursor is a number, or a date or time in ISO 8601.',
    });
  }
}

/** Gives a scalar's text, or undefined for null or nothing. */
type MemberReader = (line: string) => string | undefined;

const MAX_MATCHED_LINE = 2 ** 16;

/** A key at a record's top level is found without parsing the record, unless much nesting comes before it. */
function memberReader(path: readonly PathStep[]): MemberReader {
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
    return value === undefined || value === null ? undefined : String(value);
  };
}
