import type { Queryable } from '../../engine/duckdb/session.js';
import { countRows } from '../../engine/duckdb/session.js';
import { literal, literals } from '../../sql/quote.js';
import { redact } from '../../support/secrets.js';
import type { Reader, TableName } from '../interface.js';
import { tableSql } from '../interface.js';
import type { Transaction } from '../transaction.js';
import { recordsOf } from './managed-tables.js';

/** What `metadb.table_update` and `mdblog()` show. */

const clock = (): string => `cast(${literal(new Date().toISOString())} as timestamptz)`;

/** `began` is a reading of `performance.now()`. */
export async function noteUpdates(
  transaction: Transaction,
  tables: readonly TableName[],
  began: number,
): Promise<void> {
  if (tables.length > 0) await transaction.run(updateStatements(tables, began));
}

export function updateStatements(tables: readonly TableName[], began: number): string {
  const seconds = ((performance.now() - began) / 1000).toFixed(3);
  const values = tables.map(({ schema, name }) => `(${literals([schema, name])}, ${clock()}, ${seconds})`);
  return `
    delete from rowsmith.table_update where (${tables.map(recordsOf).join(') or (')});
    insert into rowsmith.table_update values ${values.join(', ')}`;
}

/** When each table was last loaded, and how many rows it has, which shows most writes that no load made. */
export async function lastWrites(reader: Reader, tables: readonly TableName[]): Promise<unknown[]> {
  const stamps = [];
  for (const table of tables) {
    const current = { ...table, name: table.name.replace(/__$/, '') };
    const updates = `select cast(last_update as text) as "at" from rowsmith.table_update where ${recordsOf(current)}`;
    const rows = (await reader.columns(table)) && (await countRows(`select 1 from ${tableSql(table)}`, reader));
    stamps.push([reader.format > 0 ? await reader.rows(updates) : [], rows ?? null]);
  }
  return stamps;
}

export async function log(transaction: Queryable, severity: 'INFO' | 'WARNING', message: string): Promise<void> {
  await transaction.run(`insert into rowsmith.log values (${clock()}, ${literals([severity, redact(message)])})`);
}
