import { createHash } from 'node:crypto';
import { parsePath } from '../../engine/json/path.js';
import { DataError } from '../../support/errors.js';
import { excerpt } from '../../support/messages.js';
import { epochUnit, isTimeName } from '../shared/epoch.js';
import { EASTMOST, hasZone, isTime, type Overlap, rankOf, stepBack, WESTMOST } from './cursor-value.js';
import { pointerOn } from './next-page.js';
import type { Page } from './page.js';
import { serverTime } from './rate-limits.js';
import { linesIn, type MemberReader, memberReader } from './record-text.js';

/** Where one request goes on from. */
export interface CursorPosition {
  /** The highest value up to which the records are known to be complete. */
  value?: string;
  /** What the next run asks from: `value` less the overlap, or the API's own token. */
  since?: string;
  /** The hashes of the delivered records that it may be given again. */
  seen: string[];
  /** A higher value that has been met, up to which the next run's records will be complete. */
  pending?: string;
}

/** Follows the cursor through the pages of one request. */
export interface Tracker {
  see(page: Page): void;
  /** Whether the source seems to have gone back to before the stored position. */
  readonly isBehind: boolean;
  /**
   * The next position, and a test of whether a record is new. It takes the record's index, and must meet them in order.
   * It notes nothing in the position of those before `firstNoted`.
   */
  finish(): { position: CursorPosition; firstNoted: number; isNew(index: number, line: () => string): boolean };
}

/** For an API that says itself where the next run goes on, with a token or a link on its last page. */
export class TokenTracker implements Tracker {
  readonly isBehind = false;
  readonly #place: string;
  readonly #records: string | undefined;
  #token: string | undefined;
  #isCurrent = true;

  constructor(place: string, records: string | undefined, stored: CursorPosition | undefined) {
    [this.#place, this.#records, this.#token] = [place, records, stored?.since];
  }

  see(page: Page): void {
    const token = pointerOn(page, this.#place, this.#records);
    if (token !== undefined) this.#token = String(token);
    if (token !== undefined || page.count > 0) this.#isCurrent = token !== undefined;
  }

  finish(): ReturnType<Tracker['finish']> {
    if (this.#isCurrent) return { position: { since: this.#token, seen: [] }, firstNoted: Infinity, isNew: () => true };
    throw new DataError(`the last page has nothing at ${this.#place} for the next run to go on from`, {
      hint: 'Check cursor.',
    });
  }
}

export interface ColumnCursor {
  column: string;
  overlap?: Overlap;
  key: readonly string[];
  /** The records are loaded by a key, so one may come twice. */
  mayRepeat: boolean;
  /** The request may ask from further back than the position, since its format is coarser or it starts afresh. */
  asksEarlier: boolean;
}

/**
 * An API may give its records in any order, so the cursor moves only once every page has been read. The next run asks
 * again from just before that value, and knows the records that it already has by their hashes.
 */
export class ColumnTracker implements Tracker {
  readonly #cursor: ColumnCursor;
  readonly #stored: CursorPosition | undefined;
  readonly #cursorOf: MemberReader;
  readonly #began = performance.now();
  /** NaN for a record without a value. */
  readonly #ranks: number[] = [];
  #highestRank = Number.NEGATIVE_INFINITY;
  /** The highest value that is not in the future. */
  #highest = { text: undefined as string | undefined, rank: Number.NEGATIVE_INFINITY };
  #firstPage: { highest: string | undefined; present: number } | undefined;
  /** The highest rank that was surely in the past when the reading began. */
  #ceiling: number | undefined;
  #pages = 0;

  constructor(cursor: ColumnCursor, stored: CursorPosition | undefined) {
    this.#cursor = cursor;
    this.#stored = stored;
    this.#cursorOf = memberReader(cursor.column.startsWith('$') ? parsePath(cursor.column) : [cursor.column]);
  }

  see({ lines, headers, count }: Page): void {
    const present = this.#firstPage?.present ?? serverTime(headers) - (performance.now() - this.#began);
    for (const line of linesIn(lines)) {
      const text = this.#cursorOf(line);
      const rank = text ? this.#rank(text) : Number.NaN;
      this.#ranks.push(rank);
      if (!text) continue;
      this.#ceiling ??= this.#rankAt(present, text, -WESTMOST);
      if (rank > this.#highestRank) this.#highestRank = rank;
      if (rank > this.#highest.rank && rank <= this.#ceiling) this.#highest = { text, rank };
    }
    this.#firstPage ??= { highest: this.#highest.text, present };
    if (count > 0) this.#pages++;
  }

  get isBehind(): boolean {
    const { value, since } = this.#stored ?? {};
    if (value === undefined || since === undefined || !this.#firstPage) return false;
    // A minute's grace, for a source with several clocks.
    if (this.#rank(value) > this.#rankAt(this.#firstPage.present + 60_000, value, EASTMOST)) return true;
    // Having asked from before the value, its own record should have come again.
    return this.#rank(since) < this.#rank(value) && this.#highestRank < this.#rank(value);
  }

  finish(): ReturnType<Tracker['finish']> {
    const { overlap, mayRepeat, asksEarlier } = this.#cursor;
    const stored = this.isBehind && mayRepeat ? undefined : this.#stored;
    const { value, pending } = this.#completeUpTo(stored);
    // It never moves back, even if the overlap grows, since the records before it are no longer known.
    const since = this.#highestOf([stored?.since, value && stepBack(value, overlap)]);
    const position: CursorPosition = { value, since, seen: [], pending };
    const [from, nextFrom] = [stored?.since, since].map((text) =>
      text ? this.#rank(text) : Number.NEGATIVE_INFINITY,
    ) as [number, number];
    const delivered = new Map<string, number>();
    for (const hash of stored?.seen ?? []) delivered.set(hash, (delivered.get(hash) ?? 0) + 1);
    const isNew = (index: number, line: () => string): boolean => {
      const rank = this.#ranks[index] as number;
      // The server ignored the parameter. Only a merge can take such a record twice.
      if (rank < from) return mayRepeat && !asksEarlier;
      if (rank < nextFrom && delivered.size === 0) return true;
      const hash = createHash('sha1').update(line().trim()).digest('base64').slice(0, 16);
      if (!(rank < nextFrom)) position.seen.push(hash);
      const copies = delivered.get(hash) ?? 0;
      if (copies > 0) delivered.set(hash, copies - 1);
      return copies === 0;
    };
    // A server that leaves out the records at the cursor today may give them tomorrow.
    if (this.#ranks.length === 0) position.seen = stored?.seen ?? [];
    const firstNoted = this.#ranks.findIndex((rank) => !(rank < nextFrom));
    return { position, firstNoted: firstNoted < 0 ? Infinity : firstNoted, isNew };
  }

  /**
   * A record on a page that was already read may have changed, earlier than one on a later page did. A time that
   * predates the reading is below every such change. Of a version number, that is known only once a run has passed.
   */
  #completeUpTo(stored: CursorPosition | undefined): Pick<CursorPosition, 'value' | 'pending'> {
    const { column, key } = this.#cursor;
    if (this.#ceiling === undefined && this.#ranks.length > 0 && stored?.value === undefined)
      throw new DataError(`no record has a value for the cursor "${column}"`, {
        hint: 'Give its key as the API spells it, or a path such as $.fields.updated.',
      });
    const { text } = this.#highest;
    const isVersion = this.#ceiling === Number.POSITIVE_INFINITY && key.length > 0 && !key.includes(column);
    if (!isVersion || this.#pages < 2) return { value: this.#highestOf([stored?.value, text]) };
    const reached = stored?.pending && this.#rank(stored.pending) <= this.#highestRank ? stored.pending : undefined;
    return { value: this.#highestOf([stored?.value, reached, this.#firstPage?.highest]), pending: text };
  }

  /** The rank of an instant among values like `example`, whose zone, if they name none, is taken to have `offset`. */
  #rankAt(instant: number, example: string, offset: number): number {
    if (isTime(example)) return instant + (hasZone(example) ? 0 : offset);
    const unit = isTimeName(this.#cursor.column) && epochUnit(example);
    return unit ? instant / unit : Number.POSITIVE_INFINITY;
  }

  #highestOf(values: readonly (string | undefined)[]): string | undefined {
    return values.reduce((best, value) => (value && (!best || this.#rank(value) > this.#rank(best)) ? value : best));
  }

  #rank(text: string): number {
    const rank = rankOf(text);
    if (!Number.isNaN(rank)) return rank;
    throw new DataError(`the cursor "${this.#cursor.column}" is ${excerpt(text)}, which cannot be put in order`, {
      hint: 'A cursor is a number, or a date or time in ISO 8601.',
    });
  }
}
