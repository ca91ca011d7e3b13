import { countRows, hasRows } from '../../engine/duckdb/session.js';
import { findColumn } from '../../engine/frame/match-columns.js';
import { type Column, namesOf } from '../../engine/frame/relation.js';
import { ident, idents, literal } from '../../sql/quote.js';
import { ConfigError } from '../../support/errors.js';
import { counted } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import { warn } from '../../support/scope.js';
import { rootFields } from '../../transform/nested/mapped-layout.js';
import type { TableName, Warehouse } from '../interface.js';
import { tableLabel, tableSql } from '../interface.js';
import { childConditions } from '../load/delete-records.js';
import { discountErased } from '../metadata/appended-files.js';
import { forgetErased, rememberErased } from '../metadata/erased-keys.js';
import { Family, missingTable, recordsOf } from '../metadata/managed-tables.js';
import { provideMetadb } from '../metadata/metadb.js';
import { readOwners } from '../metadata/owners.js';
import { ERASURE_NOTE, SCRUBBED } from '../metadata/receipts.js';
import { log, noteUpdates } from '../metadata/update-log.js';
import { twinGuard } from '../stored-twins.js';
import type { Transaction } from '../transaction.js';
import { columnsNamedBy, recordsNamedBy } from './equalities.js';
import { dropChangeRecords } from './models.js';
import { clearPositions } from './positions.js';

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

/**
 * The columns by which an erased record is known when it comes again: the key of the table's loads, or else those that
 * the condition gives values for.
 */
async function erasureKey(
  transaction: Transaction,
  table: TableName,
  condition: string,
): Promise<string[] | undefined> {
  const family = await Family.find(transaction, table);
  if (family?.root.key) return family.root.key;
  const columns = (await transaction.columns(table)) ?? [];
  const loads = (await readOwners(transaction, 'load', tableLabel(table))).filter(({ kind }) => kind === 'load');
  const keys = loads.map(({ definition }) => JSON.parse(definition) as string[]);
  const candidates = [...keys, columnsNamedBy(condition)];
  return candidates
    .map((names) => names.map((name) => findColumn(columns, name)?.name))
    .find((names): names is string[] => names.length > 0 && !names.includes(undefined));
}

async function wholeRow(transaction: Transaction, table: TableName): Promise<string[]> {
  const columns = (await transaction.columns(table)) ?? [];
  return namesOf(columns.filter(({ name, type }) => type !== 'JSON' && !name.startsWith('__')));
}

async function rememberKeys(
  transaction: Transaction,
  table: TableName,
  key: readonly string[],
  [stored, where]: [TableName, string],
): Promise<void> {
  if (key.length === 0) return;
  const origin = (await Family.find(transaction, table))?.root.key ? '__origin' : "cast('' as text) as __origin";
  const rows = `select ${idents(key)}, ${origin} from ${tableSql(stored)} as stored where ${where}`;
  await rememberErased(transaction, table, key, await transaction.fetch(rows));
}

async function refuseConfusedTwins(
  { dialect }: Warehouse,
  transaction: Transaction,
  table: TableName,
  condition: string,
): Promise<void> {
  const guard = await twinGuard(transaction, dialect.lexis);
  guard(`from ${tableSql(table)} where ${condition}`);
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
  let forgotten: string[] = [];
  const counts = await warehouse.transaction(async (transaction) => {
    const began = performance.now();
    const found: ErasedRows[] = [];
    await refuseConfusedTwins(warehouse, transaction, table, condition);
    const conditions = await conditionsFor(transaction, table, condition);
    if (removes) {
      const root = conditions.at(-1) as [TableName, string];
      const key = await erasureKey(transaction, table, condition);
      await rememberKeys(transaction, table, key ?? (await wholeRow(transaction, table)), root);
      forgotten = await clearPositions(transaction, table, conditions, [...(key ?? []), ...columnsNamedBy(condition)]);
    }
    for (const [target, where] of conditions) {
      const rows = await (removes
        ? transaction.delete(target, { where })
        : countRows(`select 1 from ${tableSql(target)} as stored where ${where}`, transaction));
      found.unshift({ table: target, rows });
    }
    if (!removes) return found;
    await discountErased(transaction, table, found[0]?.rows ?? 0);
    await provideMetadb(transaction);
    await noteUpdates(
      transaction,
      found.map((one) => ({ ...one.table, name: one.table.name.replace(/__$/, '') })),
      began,
    );
    // The message of a failure may quote any row.
    await transaction.run(`update rowsmith.log set message = ${literal(SCRUBBED)} where error_severity <> 'INFO'`);
    await log(
      transaction,
      'INFO',
      ERASURE_NOTE + found.map((one) => `${counted(one.rows, 'row')} of ${tableLabel(one.table)}`).join(', '),
    );
    return found;
  });
  for (const id of forgotten)
    warn(`the position of ${id} held an erased value and is forgotten, so that source is read from its beginning`);
  // The delete has just recorded its own rows, so they can go only once it has committed.
  if (removes)
    await dropChangeRecords(
      warehouse,
      counts.map((one) => one.table),
    );
  return counts;
}

/** Lets erased records be loaded again: those that `condition` spells out, or all. Returns how many. */
export function liftErasure(warehouse: Warehouse, table: TableName, condition: string | undefined): Promise<number> {
  const chosen = condition === undefined ? undefined : recordsNamedBy(condition);
  if (condition !== undefined && !chosen)
    throw new ConfigError('only a hash of each erased key is kept, so the condition must spell the keys out', {
      hint: "Write it like id = 7 or id in (7, 8). Without --where, all of the table's are lifted.",
    });
  return warehouse.transaction(async (transaction) => {
    if (condition !== undefined) await refuseConfusedTwins(warehouse, transaction, table, condition);
    const records = chosen?.map((record) => new Map([...record].map(([name, value]) => [folded(name), value])));
    const count = await forgetErased(transaction, table, records);
    if (count > 0) await log(transaction, 'INFO', `${ERASURE_NOTE}keys lifted: ${count} of ${tableLabel(table)}`);
    return count;
  });
}
