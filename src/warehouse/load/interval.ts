import { countRows, hasRows } from '../../engine/duckdb/session.js';
import { findColumn } from '../../engine/frame/match-columns.js';
import type { Column } from '../../engine/frame/relation.js';
import { columnNamed } from '../../engine/frame/relation.js';
import { INSTANT, typeLabel } from '../../engine/types/rules.js';
import { ident, literal } from '../../sql/quote.js';
import { ConfigError, DataError } from '../../support/errors.js';
import { counted, someOf } from '../../support/messages.js';
import type { Scalar } from '../../support/scope.js';
import { type TableName, tableLabel, tableSql } from '../interface.js';
import type { Family } from '../metadata/managed-tables.js';
import type { Transaction } from '../transaction.js';
import { deleteWithChildren } from './delete-records.js';
import type { Rows } from './prepare-rows.js';
import { columnFor } from './prepare-rows.js';
import type { Circumstances } from './safety-stops.js';
import type { Placement } from './schema-evolution.js';

/** `mode: interval` replaces only the rows whose time lies between the vars `start` and `end`. */

export interface LoadInterval {
  column: string;
  start: string;
  end: string;
}

export function intervalOf(column: string | undefined, { start, end }: Readonly<Record<string, Scalar>>): LoadInterval {
  if (column === undefined)
    throw new ConfigError('mode interval needs time_column', { hint: 'Name the column that dates each row.' });
  const isTime = (value: unknown): value is string => typeof value === 'string' && /^\d{4}-\d\d-\d\d/.test(value);
  if (isTime(start) && isTime(end)) return { column, start, end };
  throw new ConfigError('mode interval needs the vars start and end, as dates or times', {
    hint: 'Run it with rowsmith backfill, or give both with --var.',
  });
}

/** A date or a time without a zone is compared with what the interval's own clocks show. */
function within(value: string, { name, type }: Column, { start, end }: LoadInterval): string {
  if (!/^(DATE|TIMESTAMP)/.test(type))
    throw new DataError(`the time column "${name}" is ${typeLabel(type)}, and not a date or time`);
  const bound = (time: string): string =>
    type === INSTANT
      ? `cast(${literal(time)} as timestamptz)`
      : `cast(${literal(time.replace(/(?<=:\d\d)(Z|[+-]\d\d(:\d\d)?)$/, ''))} as timestamp)`;
  return `${value} >= ${bound(start)} and ${value} < ${bound(end)}`;
}

/** No later run would replace a row from outside the interval, so a repeat would double it. */
export async function refuseStrayRows(rows: Rows, interval: LoadInterval): Promise<void> {
  if (rows.rows === 0) return;
  const column = columnFor(rows, interval.column);
  const strays = await countRows(
    `from (${rows.sql}) where (${within(ident(column.name), column, interval)}) is not true`,
  );
  if (strays > 0)
    throw new DataError(
      `"${column.name}" is null or outside ${interval.start} to ${interval.end} in ${counted(strays, 'row')}`,
      {
        hint: `Filter the input with ${ident(column.name)} >= $start and ${ident(column.name)} < $end.`,
      },
    );
}

/** An empty file is most often a failed export. */
export async function refuseEmptyingInterval(
  transaction: Transaction,
  table: TableName,
  rows: Rows,
  interval: LoadInterval,
  { emptyFiles = [] }: Circumstances,
): Promise<void> {
  const labels = emptyFiles.filter(({ isCut }) => !isCut).map(({ label }) => label);
  if (rows.rows > 0 || labels.length === 0) return;
  const column = findColumn((await transaction.columns(table)) ?? [], interval.column);
  if (!column || !(await hasRows(`select 1 from ${tableSql(table)}`, transaction))) return;
  const stored = `select 1 from ${tableSql(table)} where ${within(ident(column.name), column, interval)}`;
  const lost = await countRows(stored, transaction);
  if (lost > 0)
    throw new DataError(
      `${someOf(labels)} has no rows, and would remove the ${counted(lost, 'row')} that ${tableLabel(table)} has from ${interval.start} to ${interval.end}`,
      { hint: 'Nothing was changed. Check the file; if the interval should be empty, run with --force.' },
    );
}

export async function deleteInterval(
  transaction: Transaction,
  family: Family,
  rows: Rows,
  placements: readonly Placement[],
  interval: LoadInterval,
): Promise<number> {
  const stored = { columns: (await transaction.columns(family.table(family.root))) ?? [] };
  const incoming = rows.columns.length > 0 ? columnFor(rows, interval.column).name : interval.column;
  const column = columnNamed(
    stored,
    placements.find((placement) => placement.incoming.name === incoming)?.stored.name ?? incoming,
  );
  // A column that has only ever been empty has no type yet.
  if (!(await hasRows(`select 1 from ${tableSql(family.table(family.root))}`, transaction))) return 0;
  return deleteWithChildren(transaction, family, within(ident('stored', column.name), column, interval), rows.key);
}
