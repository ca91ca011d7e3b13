import { engine } from '../../engine/duckdb/session.js';
import { findColumn } from '../../engine/frame/match-columns.js';
import { isNumeric, TEXT } from '../../engine/types/rules.js';
import { literal } from '../../sql/quote.js';
import { ConfigError, DataError } from '../../support/errors.js';
import { ISO_TIME, NUMBER, rankSql, type TextOrder } from './cursor-order.js';

/** What is stored of a cursor, and how it is carried over when a user moves it or its column changes type. */

export type Kind = 'numbers' | 'times' | 'text' | 'other values';

export interface Position {
  cursor: string;
  /** The value from which the next run reads, as text: all rows below it have been delivered. */
  value?: string;
  /** The value that it moves to once these transactions have ended. */
  pending?: { value: string; open: string[] };
  isNumber?: boolean;
  /** What the source's column holds. Format 1 did not record it, and compared all text as text. */
  holds?: Kind;
  order?: TextOrder;
  /** A user gave the value, so the rows that have it are still to be read. */
  isMoved?: boolean;
  /** The columns that the hashes cover. */
  columns: string[];
  /** A hash for each row of the edge, separated by spaces. Identical rows repeat it. */
  seen: string;
  /** The hashes cover what the cursor stands for rather than its spelling, so they outlast a change of type. */
  hashesRank?: boolean;
}

export const WAYS_ON = 'Move the position with rowsmith state move, or start again with --full-refresh.';

export function kindOf(type: string): Kind {
  if (isNumeric(type)) return 'numbers';
  if (/^(DATE|TIMESTAMP)/.test(type)) return 'times';
  return type === TEXT ? 'text' : 'other values';
}

const isWhole = (pattern: string, value: string): boolean => new RegExp(`^(?:${pattern})$`).test(value);

export function parsePosition(cursor: string, stored: string | undefined): Position | undefined {
  const last = stored === undefined ? undefined : (JSON.parse(stored) as Position);
  if (!last || findColumn([{ name: last.cursor }], cursor)) return last;
  throw new ConfigError(`the stored position is for the cursor "${last.cursor}", not "${cursor}"`, { hint: WAYS_ON });
}

/** The position from which the next run reads every row whose cursor is at or above a value that a user typed. */
export function positionAt(cursor: string, value: string, stored: string | undefined): string {
  const earlier = stored === undefined ? undefined : (JSON.parse(stored) as Position);
  const last = earlier && findColumn([{ name: earlier.cursor }], cursor) ? earlier : undefined;
  const { order, holds, isNumber, columns = [], seen = '', hashesRank } = last ?? {};
  const prefix = order?.by === 'number' ? order.prefix : '';
  const bare = value.startsWith(prefix) ? value.slice(prefix.length) : value;
  // The column may be one whose type has just changed, in which case the next run judges the value.
  const fits = { number: isWhole(NUMBER, bare), time: isWhole(ISO_TIME, value), collation: true, nothing: false };
  if ((isNumber || holds === 'times' || order) && order?.by !== 'collation' && !fits.number && !fits.time) {
    throw new ConfigError(`the cursor "${cursor}" cannot be moved to "${value}"`, {
      hint: 'Give a number, or a time such as 2024-03-05 or 2024-03-05T14:30:00Z.',
    });
  }
  const kept = order && fits[order.by] ? { order, holds, value: prefix + bare } : { value };
  return JSON.stringify({ cursor, ...kept, isMoved: true, columns, seen, hashesRank } satisfies Position);
}

export function cannotFollow({ cursor, value, isMoved }: Position, holds: Kind): DataError {
  const position = value === undefined ? 'its position' : `its position, "${value}"`;
  return new DataError(
    `the cursor "${cursor}" ${isMoved ? '' : 'now '}holds ${holds} that cannot be compared with ${position}`,
    { hint: WAYS_ON },
  );
}

/** The same position for a column that now holds this kind of value. */
export async function carriedOver(last: Position, holds: Kind): Promise<Position> {
  const { value, order, isMoved } = last;
  const held = last.holds ?? (last.isNumber ? 'numbers' : undefined);
  if (held === holds || (value === undefined && !order)) return last;
  if (!held && !isMoved && holds !== 'numbers') return last;
  const carried = { ...last, holds, isNumber: holds === 'numbers', order: undefined, pending: undefined };
  if (holds === 'text' && held === 'numbers') return { ...carried, order: { by: 'number', prefix: '' } };
  if (holds === 'text' && held === 'times') return { ...carried, order: { by: 'time' } };
  if (isMoved && (holds === 'text' || holds === 'other values')) return carried;
  if (holds === 'numbers' && (isMoved || order?.by === 'number') && isWhole(NUMBER, value ?? '')) return carried;
  if (holds === 'times' && (isMoved || order?.by === 'time')) {
    const [{ instant = null } = {}] = await engine.rows<{ instant?: string | null }>(
      `select ${rankSql({ by: 'time' }, literal(value ?? ''))}::timestamp::varchar as instant`,
    );
    if (instant !== null) return { ...carried, value: instant };
  }
  throw cannotFollow(last, holds);
}
