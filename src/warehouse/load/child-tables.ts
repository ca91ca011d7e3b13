import { ConfigError } from '../../support/errors.js';
import type { Field } from '../../transform/nested/layout.js';
import { rootFields } from '../../transform/nested/mapped-layout.js';
import { arrayTables, type ChildRows } from '../../transform/nested/split-tables.js';
import type { Entry, Family } from '../metadata/managed-tables.js';
import type { Transaction } from '../transaction.js';
import { RESERVED, type Rows } from './prepare-rows.js';
import { type Placement, storedValue } from './schema-evolution.js';

/** What every load mode needs for child tables, which hold nested values. */

/** The key as the parent stores it, so that its children agree with it. */
export function keyFields(placements: readonly Placement[], key: readonly string[]): Field[] {
  return key.map((name) => {
    const placement = placements.find(({ incoming }) => incoming.name === name) as Placement;
    return { name: placement.stored.name, type: placement.stored.type, sql: storedValue(placement) };
  });
}

/** The rows of each array of normalized rows, parents first. */
export async function normalizedChildren(
  { scratch }: Pick<Transaction, 'scratch'>,
  { nested, sql }: Rows,
  key: readonly Field[],
  carried: readonly string[],
): Promise<ChildRows[]> {
  if (!nested) return [];
  const shredding = { layout: nested.layout, scratch, carried, reserved: RESERVED };
  return arrayTables(shredding, nested.arrays, sql, { fields: rootFields(key), ordinals: 0 });
}

/** The entry for a child table, which is added if it is new. `column` is the one that a data mapping reads. */
export async function entryFor(family: Family, child: ChildRows, column?: string): Promise<Entry> {
  const parent = (child.parentPath && family.memberAt({ column, path: child.parentPath })) ?? family.root;
  const source = { column, path: child.path };
  const known = family.memberAt(source);
  // A table that external SQL has required already exists before its first load.
  const required = family.members.find(
    ({ name, key, kind }) => name === family.requestedNameFor(child.id) && !key && kind !== 'view',
  );
  if (!known && required) return Object.assign(required, { parent: parent.name, source });
  return known ?? family.add(child.id, { kind: family.root.kind, parent: parent.name, source });
}

export function refuseUnnormalized(family: Family, rows: Rows): void {
  if (rows.nested || rows.columns.length === 0 || family.members.every(({ source }) => source?.column !== undefined))
    return;
  throw new ConfigError(`${family.label(family.root)} is normalized, and this load is not`, {
    hint: 'Add --normalize (normalize: true in a project), or load into another table.',
  });
}
