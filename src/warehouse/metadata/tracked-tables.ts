import type { Queryable } from '../../engine/duckdb/session.js';
import { literal, literals } from '../../engine/sql/quote.js';
import type { TableName } from '../interface.js';
import { tableSql } from '../interface.js';

/** The tables whose changes are recorded for models, and how far each model has read. */

export interface TrackedTable {
  id: string;
  /** Rises with each write. */
  version: number;
  /** The changed rows are on record for each version after this one. */
  resetVersion: number;
  /** Why those up to it are not, as words that follow the table's name. */
  resetReason: string;
  keepsRows: boolean;
  /** Beyond this many unread rows, a rebuild is cheaper, and the records are dropped. */
  rowLimit: number;
  loggedRows: number;
  /** Shows a change that left no record, in a form of the adapter's own. */
  seal: string | null;
}

const MIN_ROW_LIMIT = 10_000;

export const rowLimitFor = (rows: number): number => Math.max(MIN_ROW_LIMIT, Math.round(rows / 5));

export const RESET_REASONS = {
  large: 'has changed too much',
  rebuilt: 'was rebuilt',
  erased: 'has had records erased',
  retyped: 'has had its columns changed',
  unrecorded: 'was changed by something other than a load',
  started: 'has no change records yet',
};

/** It has `__version`, `__sign`, and then the table's own columns. */
export const changeLogOf = (id: string): TableName => ({ schema: 'rowsmith', name: `changes_${id}` });

export const createChangeLog = (id: string, table: TableName): string => `
  create table ${tableSql(changeLogOf(id))} as
  select cast(0 as bigint) as __version, cast(0 as smallint) as __sign, * from ${tableSql(table)} limit 0`;

export const dropChangeLog = (id: string): string => `drop table if exists ${tableSql(changeLogOf(id))}`;

/** All of them, unless `ids` says which. */
export async function readTracked(database: Queryable, ids?: readonly string[]): Promise<Map<string, TrackedTable>> {
  const rows = await database.rows<TrackedTable>(`
    select table_id as id, version, reset_version as "resetVersion", reset_reason as "resetReason",
      keeps_rows as "keepsRows", row_limit as "rowLimit", logged_rows as "loggedRows", seal
    from rowsmith.tracked_table
    ${ids ? `where table_id in (${literals(['', ...ids])})` : ''}`);
  return new Map(
    rows.map((row) => {
      const [version, resetVersion] = [Number(row.version), Number(row.resetVersion)];
      return [
        row.id,
        { ...row, version, resetVersion, rowLimit: Number(row.rowLimit), loggedRows: Number(row.loggedRows) },
      ];
    }),
  );
}

/** The record of a table whose earlier changes are no longer known. Versions never repeat, even after a table's record has gone. */
export function afterReset(id: string, earlier: TrackedTable | undefined, resetReason: string): TrackedTable {
  const version = earlier ? earlier.version + 1 : Date.now() * 1000;
  const { keepsRows = false, rowLimit = MIN_ROW_LIMIT } = earlier ?? {};
  return { id, version, resetVersion: version, resetReason, keepsRows, rowLimit, loggedRows: 0, seal: null };
}

export function trackedStatement(table: TableName, tracked: TrackedTable, isNew: boolean): string {
  const { id, version, resetVersion, resetReason, keepsRows, rowLimit, loggedRows, seal } = tracked;
  const values = {
    version,
    reset_version: resetVersion,
    reset_reason: resetReason,
    keeps_rows: keepsRows,
    row_limit: rowLimit,
    logged_rows: loggedRows,
    seal,
  };
  if (isNew) {
    return `
      insert into rowsmith.tracked_table (table_id, schema_name, table_name, ${Object.keys(values).join(', ')})
      values (${[id, table.schema, table.name, ...Object.values(values)].map(literal).join(', ')})`;
  }
  const settings = Object.entries(values).map(([name, value]) => `${name} = ${literal(value)}`);
  return `update rowsmith.tracked_table set ${settings.join(', ')} where table_id = ${literal(id)}`;
}

/** Keeps a table's records after `version` until the reader has used them. */
export function holdStatements(
  reader: string,
  holds: readonly { id: string; version: number; keepsRows: boolean }[],
): string {
  if (holds.length === 0) return '';
  const values = holds.map(({ id, version, keepsRows }) => `(${literals([reader, id])}, ${version}, ${keepsRows})`);
  return `
    delete from rowsmith.model_input
    where model_id = ${literal(reader)} and table_id in (${literals(holds.map(({ id }) => id))});
    insert into rowsmith.model_input values ${values.join(', ')};`;
}

export interface Readers {
  /** Whether any model reads the table, or is the table. */
  isNeeded: boolean;
  needsRows: boolean;
  /** The records up to this version are of use to no reader. */
  usedVersion: number;
}

/** A reader from before the last reset must rebuild anyway, and so holds nothing back. */
export async function readersOf(database: Queryable, { id, version, resetVersion }: TrackedTable): Promise<Readers> {
  const holds = await database.rows<{ version: string; keeps_rows: boolean }>(`
    select version, keeps_rows from rowsmith.model_input where table_id = ${literal(id)}
    union all
    select 0, false from rowsmith.model where model_id = ${literal(id)}`);
  const live = holds.filter((hold) => hold.keeps_rows).map((hold) => Number(hold.version));
  const usedVersion = Math.min(version, ...live.filter((held) => held >= resetVersion));
  return { isNeeded: holds.length > 0, needsRows: live.length > 0, usedVersion };
}

/** Deletes the records that every reader has used, and returns the table's record after that. */
export async function prune(
  database: Queryable,
  tracked: TrackedTable,
  { usedVersion }: Readers,
): Promise<TrackedTable> {
  if (tracked.loggedRows === 0 || usedVersion <= tracked.resetVersion) return tracked;
  const removed = await database.run(
    `delete from ${tableSql(changeLogOf(tracked.id))} where __version <= ${usedVersion}`,
  );
  const loggedRows = Math.max(0, tracked.loggedRows - removed);
  return { ...tracked, loggedRows, resetVersion: usedVersion };
}

export const untrackStatements = (id: string): string =>
  `${dropChangeLog(id)}; delete from rowsmith.tracked_table where table_id = ${literal(id)}`;
