import { engine } from '../../engine/duckdb/session.js';
import { type Column, namesOf } from '../../engine/frame/relation.js';
import { isNumeric, TEXT } from '../../engine/types/rules.js';
import { ident, idents, literal } from '../../sql/quote.js';
import { folded } from '../../support/names.js';
import { ANY_NUMBER, type TableName, tableSql } from '../interface.js';
import type { Transaction } from '../transaction.js';
import type { Rows } from './prepare-rows.js';
import { asStored } from './schema-evolution.js';

/** Compares incoming rows with those that a table has. */

export interface Comparison {
  /** In lower case. Unless set, all columns are compared. */
  columns?: readonly string[];
  /** Counts only rows that are given once, and none if most stored rows recur. Such rows may come again by chance. */
  isDistinctive?: boolean;
}

const PROBED_ROWS = 100;

/** The incoming and stored rows as two queries that can be compared, over the `names` that both have. */
export async function comparable(
  transaction: Transaction,
  table: TableName,
  rows: Pick<Rows, 'sql' | 'columns'>,
  names: readonly string[],
): Promise<{ incoming: string; stored: string; names: string } | undefined> {
  const columns = (await transaction.columns(table)) ?? [];
  const pairs = rows.columns.flatMap((incoming) => {
    const stored = names.includes(incoming.name) && columns.find(({ name }) => folded(name) === folded(incoming.name));
    if (!stored) return [];
    const type = transaction.storedType(incoming);
    const areNumbers = [type, stored.type].every((one) => one === ANY_NUMBER || isNumeric(one));
    return [{ incoming, stored, type, isAlike: type === stored.type || areNumbers }];
  });
  if (pairs.length === 0) return undefined;
  const placements = pairs.map(({ incoming, stored, type }) => ({ incoming, stored: { name: stored.name, type } }));
  const items = pairs.map(
    ({ stored: { name, type }, isAlike }, at) =>
      `${isAlike && type !== 'JSON' ? ident(name) : `cast(${ident(name)} as text)`} as c${at}`,
  );
  const staged = await transaction.stage(asStored(rows, placements));
  return {
    incoming: `select ${items.join(', ')} from ${staged} as incoming`,
    stored: `select ${items.join(', ')} from ${tableSql(table)}`,
    names: idents(pairs.map((_, at) => `c${at}`)),
  };
}

/** How many of the incoming rows the table has already. Undefined if it has none of the columns. */
export async function countStoredRows(
  transaction: Transaction,
  table: TableName,
  rows: Rows,
  { columns, isDistinctive }: Comparison,
): Promise<number | undefined> {
  const compared = namesOf(rows.columns).filter((name) => columns?.includes(folded(name)) ?? true);
  const sides = await comparable(transaction, table, rows, compared);
  if (!sides) return undefined;
  const { incoming, stored, names } = sides;
  const [total] = await transaction.rows<{ found: string | null }>(`
    select sum(least(had, coming)) ${isDistinctive ? 'filter (where coming = 1)' : ''} as found
    from (
      select sum(side) as had, sum(1 - side) as coming
      from (select *, 0 as side from (${incoming}) as incoming union all select *, 1 from (${stored}) as stored) as sides
      group by ${names}
    ) as counts
    ${isDistinctive ? 'having sum(case when had = 1 then 2 else 0 end) >= sum(had)' : ''}`);
  return Number(total?.found ?? 0);
}

export const isTime = ({ type }: Column): boolean => /^(DATE|TIMESTAMP)/.test(type);

/** The columns, in lower case, that hold a time since `startedAt`, or with `countsToday` the day's date. */
export async function findStamps(rows: Rows, startedAt: string, countsToday: boolean): Promise<string[]> {
  const names = namesOf(rows.columns.filter((column) => isTime(column) || column.type === TEXT));
  if (names.length === 0) return [];
  const start = `cast(${literal(startedAt)} as timestamptz)`;
  const tests = names.map((name, at) => {
    const time = `try_cast(${ident(name)} as timestamptz)`;
    const isToday = countsToday ? ` or ${time} in (current_date, cast(${start} as date))` : '';
    const isNow = `${time} between ${start} - interval 1 minute and now() + interval 1 minute`;
    return `cast(bool_and(coalesce(${isNow}${isToday}, false)) as varchar) as c${at}`;
  });
  const [found] = await engine.rows<Record<string, string>>(
    `select ${tests.join(', ')} from (from (${rows.sql}) limit ${PROBED_ROWS})`,
  );
  return names.filter((_, at) => found?.[`c${at}`] === 'true').map(folded);
}
