import { hasRows } from '../../engine/duckdb/session.js';
import { columnNamed } from '../../engine/frame/relation.js';
import { ident } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';
import { rootFields } from '../../transform/nested/mapped-layout.js';
import { tableLabel, tableSql } from '../interface.js';
import type { Entry, Family } from '../metadata/managed-tables.js';
import type { Transaction } from '../transaction.js';

/**
 * For each child table of a family, SQL that is true where its row `stored` belongs to a row of `parents`, which has
 * the root's columns. `key` is the root's, where the family does not record it.
 */
export async function childConditions(
  transaction: Transaction,
  family: Family,
  parents: string,
  key: readonly string[] = [],
): Promise<Map<Entry, string>> {
  const { root } = family;
  const parent = { columns: (await transaction.columns(family.storedIn(root))) ?? [] };
  const conditions = new Map<Entry, string>();
  for (const entry of family.members.filter((member) => member.kind !== 'view' && member.key?.length)) {
    const child = { columns: (await transaction.columns(family.storedIn(entry))) ?? [] };
    const sameKey = (entry.key ?? []).map((link, index) => {
      const own = root.key?.[index];
      const column =
        parent.columns.find((one) => (own ? one.name === own : rootFields([{ ...one, sql: '' }])[0]?.name === link)) ??
        columnNamed(parent, key[index] ?? link);
      const value = ident('stored', link);
      const isAlike = columnNamed(child, link).type === column.type;
      return `${isAlike ? value : `cast(${value} as ${transaction.typeSql(column.type)})`} = ${ident('parent', column.name)}`;
    });
    if (root.kind === 'history') sameKey.push('stored.__origin = parent.__origin');
    conditions.set(entry, `exists (select 1 from ${parents} as parent where ${sameKey.join(' and ')})`);
  }
  return conditions;
}

/** Deletes the root's rows for which `where` is true of `stored`, and their child rows. Returns how many of the former. */
export async function deleteWithChildren(
  transaction: Transaction,
  family: Family,
  where: string,
  key: readonly string[],
): Promise<number> {
  const table = family.storedIn(family.root);
  const childrenOf = (condition: string): Promise<Map<Entry, string>> =>
    childConditions(transaction, family, `(select * from ${tableSql(table)} as stored where ${condition})`, key);
  const staying = await childrenOf(`(${where}) is not true`);
  for (const [entry, belongs] of await childrenOf(where)) {
    const child = family.storedIn(entry);
    if (
      await hasRows(
        `select 1 from ${tableSql(child)} as stored where ${belongs} and ${staying.get(entry)}`,
        transaction,
      )
    )
      throw new DataError(
        `rows of ${tableLabel(table)} that are to be replaced share their key with others, so their rows in ${tableLabel(child)} cannot be told apart`,
        { hint: 'Add the time or file column to the key, or leave the key out, and load into a new table.' },
      );
    await transaction.delete(child, { where: belongs });
  }
  return transaction.delete(table, { where });
}
