import type { Queryable } from '../../engine/duckdb/session.js';
import { literal, literals } from '../../sql/quote.js';
import type { Hold } from '../change-tracking.js';
import type { TableName } from '../interface.js';

/** The tables whose changes are recorded, and the readers other than models that those records are kept for. */

/** What each adapter keeps for a table is its own. */
export type Tracked<Record> = Record & { table: TableName };

/** All of them, unless `ids` says which. */
export async function readTracked<Record>(
  database: Queryable,
  ids?: readonly string[],
): Promise<Map<string, Tracked<Record>>> {
  const rows = await database.rows<{ table_id: string; record: string }>(
    `select table_id, record from rowsmith.tracked_table${ids ? ` where table_id in (${literals(['', ...ids])})` : ''}`,
  );
  return new Map(rows.map(({ table_id, record }) => [table_id, JSON.parse(record) as Tracked<Record>]));
}

export function trackedStatement<Record>(id: string, record: Tracked<Record>, isNew: boolean): string {
  if (!isNew) return retrackStatement(new Map([[id, record]]));
  const values = [id, record.table.schema, record.table.name, JSON.stringify(record)];
  return `insert into rowsmith.tracked_table values (${literals(values)})`;
}

/** Changes the records of tables that have one. */
export function retrackStatement(records: ReadonlyMap<string, Tracked<object>>): string {
  const cases = [...records].map(([id, record]) => `when ${literal(id)} then ${literal(JSON.stringify(record))}`);
  return `update rowsmith.tracked_table set record = case table_id ${cases.join(' ')} end where table_id in (${literals([...records.keys()])})`;
}

export const untrackStatement = (id: string): string =>
  `delete from rowsmith.tracked_table where table_id = ${literal(id)}`;

/** Keeps records for a reader until it says otherwise, or until `expiresAt`. `holds` are by table id. */
export function holdStatements(reader: string, holds: Readonly<Record<string, Hold>>, expiresAt: Date): string {
  return `${releaseStatement(reader)};
    insert into rowsmith.change_reader values (${literals([reader, JSON.stringify(holds), expiresAt.toISOString()])})`;
}

export const releaseStatement = (reader: string): string =>
  `delete from rowsmith.change_reader where reader = ${literal(reader)}`;

/** The holds of each such reader. It forgets those that have lapsed. */
export async function readHolds(database: Queryable): Promise<Record<string, Hold>[]> {
  const rows = await database.rows<{ reader: string; holds: string; has_lapsed: boolean }>(
    'select reader, holds, expires_at < now() as has_lapsed from rowsmith.change_reader',
  );
  for (const { reader } of rows.filter((row) => row.has_lapsed)) await database.run(releaseStatement(reader));
  return rows.filter((row) => !row.has_lapsed).map(({ holds }) => JSON.parse(holds) as Record<string, Hold>);
}

/** The columns that any of these readers wants; undefined if none wants rows. */
export function columnsWanted(holds: readonly Pick<Hold, 'columns'>[]): string[] | undefined {
  return holds.some(({ columns }) => columns) ? [...new Set(holds.flatMap(({ columns = [] }) => columns))] : undefined;
}
