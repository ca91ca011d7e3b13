import { engine } from '../../engine/duckdb/session.js';
import { columnNamed, type Relation } from '../../engine/frame/relation.js';
import { INSTANT } from '../../engine/types/rules.js';
import { ident, literal } from '../../sql/quote.js';
import { epochUnit, isTimeName } from '../shared/epoch.js';
import type { BaseSqlClient } from './client.js';
import { carriedOver, type Kind, kindOf, type Position, parsePosition } from './cursor-position.js';
import { type Dialect, sourceLiteral } from './dialect.js';
import type { OpenTransaction } from './driver.js';
import { isAmong } from './open-transactions.js';

/**
 * How far a cursor may move. That is settled before the rows are read: no further than its highest value then, nor
 * than the source's present, and not at all while a transaction that was open then may still add a lower one.
 */

export interface CursorState {
  /** In the source's SQL: what follows FROM, and the cursor in it. */
  source: string;
  column: string;
  name: string;
  /** Undefined if the cursor has no values. */
  holds: Kind | undefined;
  saved: Position | undefined;
  /** The saved position, for what the column holds now. */
  last: Position | undefined;
  /** The source's clock. */
  present: number;
  /** For numbers and times, the highest value that is not in the future. */
  reach?: string;
  /** The position is above every value, or far in the future. */
  isBehind: boolean;
}

/** More than any zone is ahead of UTC. */
export const DAY = 86_400_000;

export const isComparable = (kind: Kind | undefined): boolean => kind === 'numbers' || kind === 'times';
export const timeText = (instant: number): string => new Date(instant).toISOString().replace('T', ' ').slice(0, -1);

/** Every source's session is in UTC, and MySQL would not take the offset. */
export const storedText = (text: string, type: string): string => (type === INSTANT ? text.replace(/\+00$/, '') : text);

export const boundSql = (dialect: Dialect, value: string, isNumber: boolean | undefined): string =>
  isNumber ? value : sourceLiteral(dialect, value);

/** A quoted name must have the source's letter case. A client of the user's own names no columns without rows. */
export async function nameAtSource(client: BaseSqlClient, source: string, cursor: string): Promise<string> {
  const empty = await client.relation(`select * from ${source} where 1 = 0`);
  return empty.columns.length > 0 ? columnNamed(empty, cursor).name : cursor;
}

export async function inspectCursor(
  client: BaseSqlClient,
  source: string,
  name: string,
  stored: string | undefined,
): Promise<CursorState> {
  const column = `source.${client.dialect.ident(name)}`;
  const highestOf = async (condition = ''): Promise<{ text: string; kind: Kind } | undefined> =>
    onlyValue(await client.relation(`select max(${column}) as highest from ${source} ${condition}`));
  const saved = parsePosition(name, stored);
  // In SQLite, text is above any number, so a mixture counts as text.
  const highest = await highestOf();
  const holds = highest?.kind;
  const last = saved && holds ? await carriedOver(saved, holds) : saved;
  const present = ((await client.driver?.present?.()) ?? Date.now()) + 1;
  const state = { source, column, name, holds, saved, last, present, isBehind: false };
  if (!highest || !isComparable(holds)) return state;

  const isNumber = holds === 'numbers';
  const isAbove = async (a: string, b: string): Promise<boolean> => {
    const [x, y] = [a, b].map((text) =>
      isNumber && /^[-\d.e+]+$/.test(text) ? text : `${literal(text)}::${isNumber ? 'double' : 'timestamp'}`,
    );
    return Boolean((await engine.rows<{ above: boolean }>(`select ${x} > ${y} as above`))[0]?.above);
  };
  const unit = isNumber && isTimeName(name) ? epochUnit(highest.text) : undefined;
  const at = (instant: number): string | undefined =>
    (isNumber ? unit && `${Math.floor(instant / unit)}` : timeText(instant)) || undefined;
  const [now, tomorrow] = [at(present), at(present + DAY)];
  const isFuture = now !== undefined && (await isAbove(highest.text, now));
  const reach = isFuture
    ? (await highestOf(`where ${column} <= ${boundSql(client.dialect, now, isNumber)}`))?.text
    : highest.text;
  if (last?.value === undefined) return { ...state, reach };
  const isBehind =
    !last.isMoved &&
    ((await isAbove(last.value, highest.text)) || (tomorrow !== undefined && (await isAbove(last.value, tomorrow))));
  return {
    ...state,
    isBehind,
    reach: reach !== undefined && !isBehind && (await isAbove(last.value, reach)) ? undefined : reach,
  };
}

async function onlyValue({ sql, columns: [column] }: Relation): Promise<{ text: string; kind: Kind } | undefined> {
  if (!column) return undefined;
  const [row] = await engine.rows<{ text: string | null }>(
    `select ${ident(column.name)}::varchar as text from (${sql})`,
  );
  return typeof row?.text === 'string'
    ? { text: storedText(row.text, column.type), kind: kindOf(column.type) }
    : undefined;
}

/** A query whose result differs while a row that the cursor could pass is not yet committed. */
export function probeSql(dialect: Dialect, { source, column, last, reach, holds }: CursorState): string {
  const bounds = [
    isComparable(holds) && last?.value !== undefined && `${column} >= ${boundSql(dialect, last.value, last.isNumber)}`,
    reach !== undefined && `${column} <= ${boundSql(dialect, reach, holds === 'numbers')}`,
  ];
  return `select count(*), sum(crc32(${column})) from ${source} where ${bounds.filter(Boolean).join(' and ') || '1 = 1'}`;
}

/** A transaction takes its time as it begins, but a number only as it writes. */
export const endangers =
  ({ holds, name }: CursorState) =>
  ({ hasWritten }: OpenTransaction): boolean =>
    hasWritten || holds !== 'numbers' || isTimeName(name);

/** Where the position goes, given that the rows reach a value. It waits at `pending` for the open transactions to end. */
export function advance(
  last: Position | undefined,
  reach: string | undefined,
  open: readonly string[],
): Pick<Position, 'value' | 'pending'> {
  if (open.length === 0) return { value: reach ?? last?.value };
  const { value, pending } = last ?? {};
  if (pending && open.some((id) => isAmong(pending.open, id))) return { value, pending };
  return {
    value: pending?.value ?? value,
    pending: reach === undefined ? undefined : { value: reach, open: [...open] },
  };
}
