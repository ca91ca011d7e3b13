import { countRows, hasRows } from '../engine/duckdb/session.js';
import { type Column, namesOf } from '../engine/frame/relation.js';
import { ident, idents, literal, literals } from '../engine/sql/quote.js';
import { ConfigError } from '../support/errors.js';
import { counted } from '../support/messages.js';
import { folded } from '../support/names.js';
import { rootFields } from '../transform/nested/mapped-layout.js';
import type { TableName, Warehouse } from './interface.js';
import { tableLabel, tableSql } from './interface.js';
import { childConditions } from './load/delete-records.js';
import { Family, missingTable, recordsOf } from './metadata/managed-tables.js';
import { readModelStates } from './metadata/model-states.js';
import { ERASURE_NOTE } from './metadata/receipts.js';
import { changeLogOf, RESET_REASONS, readTracked } from './metadata/tracked-tables.js';
import { log, noteUpdates } from './metadata/update-log.js';
import { tableId } from './models/model.js';
import type { Transaction } from './transaction.js';

/** Removes records for good: every version, with their child rows and their change records. */

export interface ErasedRows {
  table: TableName;
  rows: number;
}

/** Where no key is on record: the columns that child rows refer to, which appended rows may share, or else all. */
function identifyingColumns({ members }: Family, columns: readonly Column[]): string[] {
  const links = members.find(({ key }) => key?.length)?.key ?? [];
  const linked = columns.filter((column) => links.includes(rootFields([{ ...column, sql: '' }])[0]?.name ?? ''));
  const isLinked = links.length > 0 && linked.length === links.length;
  return namesOf(isLinked ? linked : columns.filter(({ type }) => type !== 'JSON'));
}

/** For each table, SQL that is true of its rows, as `stored`, that are to go. The root is last. */
async function conditionsFor(
  transaction: Transaction,
  table: TableName,
  condition: string,
): Promise<[TableName, string][]> {
  if (await hasRows(`select 1 from rowsmith.model where ${recordsOf(table)}`, transaction))
    throw new ConfigError(`${tableLabel(table)} is a model, which would get the rows again`, {
      hint: 'Erase them from the table that it is built from.',
    });
  const family = await Family.find(transaction, table);
  if (!family) {
    if (!(await transaction.columns(table))) throw await missingTable(transaction, table);
    return [[table, `(${condition}\n)`]];
  }
  const { root } = family;
  const main = family.storedIn(root);
  if (![root.name, main.name].map(folded).includes(folded(table.name)))
    throw new ConfigError(`${tableLabel(table)} is filled from ${family.label(root)}`, {
      hint: 'Erase from that table. The condition may query this one.',
    });
  const key = root.key && [...root.key, '__origin'];
  // The matches are stored, since the condition may read the child tables that are emptied first.
  const columns = key ?? identifyingColumns(family, (await transaction.columns(main)) ?? []);
  const matched = await transaction.temporary(
    `select distinct ${idents(columns)} from ${tableSql(main)} as stored where (${condition}\n)`,
  );
  const children = await childConditions(transaction, family, matched.table);
  const same = columns.map(
    (name) => `${ident('stored', name)} ${key ? '=' : 'is not distinct from'} ${ident('parent', name)}`,
  );
  return [
    ...[...children].map(([entry, where]): [TableName, string] => [family.storedIn(entry), where]),
    [main, `exists (select 1 from ${matched.table} as parent where ${same.join(' and ')})`],
  ];
}

/** A record matches if any of its versions does. Unless `removes`, the rows are only counted. */
export async function eraseRecords(
  warehouse: Warehouse,
  table: TableName,
  condition: string,
  removes: boolean,
): Promise<ErasedRows[]> {
  // One condition, and nothing after it.
  await warehouse.dialect.parse(`select 1 where ${condition}\n and true`);
  const counts = await warehouse.transaction(async (transaction) => {
    const began = performance.now();
    const found: ErasedRows[] = [];
    for (const [target, where] of await conditionsFor(transaction, table, condition)) {
      const rows = await (removes
        ? transaction.delete(target, { where })
        : countRows(`select 1 from ${tableSql(target)} as stored where ${where}`, transaction));
      found.unshift({ table: target, rows });
    }
    if (!removes) return found;
    await noteUpdates(
      transaction,
      found.map((one) => ({ ...one.table, name: one.table.name.replace(/__$/, '') })),
      began,
    );
    await log(
      transaction,
      'INFO',
      ERASURE_NOTE + found.map((one) => `${counted(one.rows, 'row')} of ${tableLabel(one.table)}`).join(', '),
    );
    return found;
  });
  // The delete has just recorded its own rows, so they can go only once it has committed.
  if (removes)
    await warehouse.transaction((transaction) =>
      dropChangeRecords(
        transaction,
        counts.map((one) => tableId(one.table, warehouse.dialect)),
      ),
    );
  return counts;
}

/** The models that read these tables are then rebuilt, which drops their own records too. */
async function dropChangeRecords(transaction: Transaction, ids: readonly string[]): Promise<void> {
  for (const id of (await readTracked(transaction, ids)).keys())
    if (await transaction.columns(changeLogOf(id))) await transaction.run(`delete from ${tableSql(changeLogOf(id))}`);
  await transaction.run(`
    update rowsmith.tracked_table
    set version = version + 1, reset_version = version + 1, reset_reason = ${literal(RESET_REASONS.erased)}, logged_rows = 0
    where table_id in (${literals(ids)})`);
}

/** The stored models that are built from these tables, however indirectly. */
export async function modelsBuiltFrom(warehouse: Warehouse, tables: readonly TableName[]): Promise<TableName[]> {
  const states = await warehouse.rehearse((site) => readModelStates(site));
  const readersOf = (id: string): string[] =>
    [...states].filter(([, { inputs }]) => Object.hasOwn(inputs, id)).map(([reader]) => reader);
  const found = new Set(tables.map((table) => tableId(table, warehouse.dialect)));
  for (const id of found) for (const reader of readersOf(id)) found.add(reader);
  return [...found].flatMap((id) => states.get(id)?.table ?? []);
}
