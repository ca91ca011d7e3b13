import { redact } from '../engine/secrets.js';
import { literal, literals } from '../engine/sql.js';
import { recordsOf } from './catalog.js';
import type { TableName, Transaction } from './warehouse.js';

/** What `metadb.table_update` and `mdblog()` show. */

const clock = (): string => `cast(${literal(new Date().toISOString())} as timestamptz)`;

/** `began` is a reading of `performance.now()`. */
export async function noteUpdates(
  transaction: Transaction,
  tables: readonly TableName[],
  began: number,
): Promise<void> {
  if (tables.length === 0) return;
  const seconds = ((performance.now() - began) / 1000).toFixed(3);
  const values = tables.map(({ schema, name }) => `(${literals([schema, name])}, ${clock()}, ${seconds})`);
  await transaction.run(`delete from rowsmith.table_update where (${tables.map(recordsOf).join(') or (')})`);
  await transaction.run(`insert into rowsmith.table_update values ${values.join(', ')}`);
}

export async function log(transaction: Transaction, severity: 'INFO' | 'WARNING', message: string): Promise<void> {
  await transaction.run(`insert into rowsmith.log values (${clock()}, ${literals([severity, redact(message)])})`);
}
