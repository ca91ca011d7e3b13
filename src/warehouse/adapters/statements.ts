import { ident, idents } from '../../sql/quote.js';
import type { TableName } from '../interface.js';
import { tableSql } from '../interface.js';
import type { RowChoice } from '../transaction.js';

/** The writes that both warehouses spell alike. */

export const insertStatement = (table: TableName, columns: readonly string[], sql: string): string =>
  `insert into ${tableSql(table)} (${idents(columns)}) ${sql}`;

export function updateStatement(
  table: TableName,
  values: ReadonlyMap<string, string>,
  { from, where }: RowChoice,
): string {
  return `
    update ${tableSql(table)} as stored
    set ${[...values].map(([name, value]) => `${ident(name)} = ${value}`).join(', ')}
    ${from ? `from ${from}` : ''}
    ${where ? `where ${where}` : ''}`;
}

export function deleteStatement(table: TableName, { from, where }: RowChoice = {}): string {
  return `delete from ${tableSql(table)} as stored${from ? ` using ${from}` : ''}${where ? ` where ${where}` : ''}`;
}

export const addColumnStatements = (table: string, definitions: readonly string[]): string =>
  definitions.map((definition) => `alter table ${table} add column ${definition}`).join(';\n');
