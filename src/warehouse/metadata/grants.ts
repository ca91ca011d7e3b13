import { ident } from '../../sql/quote.js';
import { type TableName, tableSql } from '../interface.js';
import type { Transaction } from '../transaction.js';
import { recordsOf } from './managed-tables.js';

/** Restores users' grants on tables that were recreated. */
export async function restoreAccess(transaction: Transaction, tables: readonly TableName[]): Promise<void> {
  if (!transaction.capabilities.hasUsersAndGrants) return;
  for (const table of tables) {
    const users = await transaction.rows<{ user_name: string }>(`
      select user_name from rowsmith.access
      where ${recordsOf(table)} and user_name in (select rolname from pg_catalog.pg_roles)`);
    for (const { user_name: user } of users) await grantTable(transaction, table, user);
  }
}

export async function grantTable(transaction: Transaction, table: TableName, user: string): Promise<void> {
  await transaction.run(`
    grant usage on schema ${ident(table.schema)} to ${ident(user)};
    grant select on ${tableSql(table)} to ${ident(user)}`);
}
