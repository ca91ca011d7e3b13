import { type Column, namesOf, type Relation } from '../../../engine/frame/relation.js';
import { idents } from '../../../sql/quote.js';
import type { ChildRows } from '../../../transform/nested/split-tables.js';
import { tableSql } from '../../interface.js';
import { restoreAccess } from '../../metadata/grants.js';
import type { Entry, Family } from '../../metadata/managed-tables.js';
import { provideMetadb } from '../../metadata/metadb.js';
import type { Transaction } from '../../transaction.js';
import { SYSTEM_COLUMNS } from '../prepare-rows.js';
import { type Evolution, evolveTable } from '../schema-evolution.js';
import { respellNumbers } from './number-spellings.js';

/** The `__end` of a version that is still open. */
export const OPEN_END = "timestamptz '9999-12-31 00:00:00+00'";

const SYSTEM_DEFINITIONS = [
  '__id bigint not null',
  '__start timestamptz not null',
  '__end timestamptz not null',
  '__current boolean not null',
  '__origin varchar(63) not null',
];

/** Creates or alters a main table and its current one so that they hold `rows`. */
export async function evolveHistory(
  transaction: Transaction,
  family: Family,
  entry: Entry,
  rows: Pick<Relation, 'sql' | 'columns'> & Partial<Pick<Relation, 'key' | 'source'>>,
): Promise<Evolution> {
  const current = family.table(entry);
  let isNew = false;
  const create = async (definitions: string[]): Promise<void> => {
    isNew = true;
    await provideMetadb(transaction);
    return transaction.createMain(current, [...SYSTEM_DEFINITIONS, ...definitions]);
  };
  const isFlat = !entry.parent && !('nested' in rows && rows.nested);
  const relation: Relation = { key: [], ...rows, extent: 'snapshot' };
  const evolution = await evolveTable(transaction, family.storedIn(entry), relation, {
    own: SYSTEM_COLUMNS,
    isFlat,
    create,
  });
  await respellNumbers(transaction, family.storedIn(entry), relation, evolution.placements);
  if (evolution.hasChanged) await transaction.showCurrent(current);
  if (isNew) await restoreAccess(transaction, [current]);
  return evolution;
}

/** Gives each nested object a main and a current view, over its own columns of the row that it is part of. */
export async function showObjects(
  transaction: Transaction,
  family: Family,
  entry: Entry,
  objects: ChildRows['objects'],
  hasChanged: boolean,
): Promise<void> {
  let columns: Column[] | undefined;
  for (const { path, prefix } of objects) {
    const source = { column: entry.source?.column, path };
    const id = prefix.slice(0, -2);
    const known = family.members.find(({ name }) => name === family.requestedNameFor(id));
    // Where a path holds arrays as well as objects, the name goes to the arrays' table.
    if (known && (known.kind !== 'view' || !hasChanged)) continue;
    const view = known ?? (await family.add(id, { kind: 'view', parent: entry.name, source }));
    columns ??= await transaction.columns(family.storedIn(entry));
    const identity = [...SYSTEM_COLUMNS, ...(entry.key ?? []), ...(entry.ordinals ?? [])];
    const shown = idents([...identity, ...namesOf(columns ?? []).filter((name) => name.startsWith(prefix))]);
    for (const [target, from] of [
      [family.storedIn(view), family.storedIn(entry)],
      [family.table(view), family.table(entry)],
    ] as const) {
      await transaction.run(`create or replace view ${tableSql(target)} as select ${shown} from ${tableSql(from)}`);
    }
    if (!known) await restoreAccess(transaction, [family.table(view), family.storedIn(view)]);
  }
}

export async function dropViews(transaction: Transaction, family: Family, view: Entry): Promise<void> {
  for (const table of [family.table(view), family.storedIn(view)])
    await transaction.run(`drop view if exists ${tableSql(table)}`);
  family.members = family.members.filter((member) => member !== view);
}
