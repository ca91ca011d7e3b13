import { findTwin } from '../../../engine/frame/match-columns.js';
import { type Column, namesOf, type Relation } from '../../../engine/frame/relation.js';
import { folded } from '../../../support/names.js';
import { warn } from '../../../support/scope.js';
import type { Field } from '../../../transform/nested/layout.js';
import { mappedTables } from '../../../transform/nested/mapped-layout.js';
import { firstKeyOf, pathLabel } from '../../../transform/nested/names.js';
import type { ChildRows } from '../../../transform/nested/split-tables.js';
import { type Mapping, unmappedParent } from '../../metadata/json-mappings.js';
import type { Entry, Family } from '../../metadata/managed-tables.js';
import type { Transaction } from '../../transaction.js';
import { entryFor, normalizedChildren } from '../child-tables.js';
import { RESERVED, type Rows, SYSTEM_COLUMNS } from '../prepare-rows.js';
import { asStored, type Evolution } from '../schema-evolution.js';
import { numberEvents } from './events.js';
import { dropViews, evolveHistory, showObjects } from './tables.js';
import { flagOf, withRowsMoved } from './unsent-values.js';
import { findChanges, keyAliases, type NumberedEvents, type Target, writeChanges } from './versions.js';

/** One table of a family, with the batch's rows for it. */
export interface Part extends Target {
  rows: Pick<Relation, 'sql'>;
  evolution: Evolution;
  /** The input column that its rows come from. */
  sourceColumn?: string;
  /** The table's data mapping has been dropped, so it receives only deletes. */
  isRetired?: boolean;
  staged?: string;
}

const CARRIED = ['__place', '__at'];
const NO_ROWS = { sql: 'select cast(null as bigint) as __place, now() as __at where false', columns: [] };

/** The input column that a stored one is, or was flattened from. */
export const sourceOf = ({ name, spelling }: Column): string => firstKeyOf(spelling ?? name);

export function isMappedBy({ column: wanted }: Mapping, column: Column, all: readonly Column[]): boolean {
  const spelled = all.find(({ name }) => name === wanted) ?? findTwin(all, wanted);
  if (spelled) return spelled === column;
  return [column.name, column.spelling].some((name) => name !== undefined && folded(name) === folded(wanted));
}

export function partOf(family: Family, entry: Entry, origin: string, rows: Part['rows'], evolution: Evolution): Part {
  const stored = [
    ...evolution.placements.map(({ incoming, stored }) => ({
      ...stored,
      spelling: incoming.spelling ?? incoming.name,
    })),
    ...evolution.absent,
  ].filter(({ name }) => !SYSTEM_COLUMNS.includes(name));
  const named = (names: readonly string[] = []): Column[] =>
    names.flatMap((name) => stored.filter((column) => column.name === name));
  const [key, ordinals] = [named(entry.key), named(entry.ordinals)];
  const values = stored.filter((column) => !key.includes(column) && !ordinals.includes(column));
  return { entry, main: family.storedIn(entry), origin, key, ordinals, values, rows, evolution, opened: 0, closed: 0 };
}

/** A part's rows in the warehouse, with `__place`. */
export async function stagedRows(transaction: Transaction, part: Part): Promise<string> {
  const { placements, absent } = part.evolution;
  const rows = asStored(part.rows, placements, absent, [{ name: '__place', type: 'BIGINT', sql: '__place' }]);
  // A child's query parses JSON, and would do so each time that it is read.
  const isParsed = part.entry.parent !== undefined && !transaction.capabilities.storesStagedRows;
  part.staged ??= isParsed ? await transaction.scratch.keep(rows.sql) : await transaction.stage(rows);
  return part.staged;
}

/** Splits the upserts in `rows` into child rows, and creates or alters their tables. Every child table gets a part. */
export async function childParts(
  transaction: Transaction,
  family: Family,
  origin: string,
  rows: Rows,
  key: readonly Field[],
  mappings: readonly Mapping[],
): Promise<Part[]> {
  const groups = [
    { column: undefined as string | undefined, tables: await normalizedChildren(transaction, rows, key, CARRIED) },
  ];
  for (const column of rows.columns) {
    const own = mappings.filter((mapping) => isMappedBy(mapping, column, rows.columns));
    if (!own[0] || column.untyped) continue;
    if (column.type !== 'JSON') {
      warn(
        `column "${column.name}" of ${family.label(family.root)} does not hold JSON, so its data mappings give nothing`,
      );
      continue;
    }
    const context = { scratch: transaction.scratch, carried: CARRIED, reserved: RESERVED };
    const targets = new Map(own.map(({ path, id }) => [path, id]));
    groups.push({ column: own[0].column, tables: await mappedTables(context, rows.sql, column, key, targets) });
  }

  const parts: Part[] = [];
  const shown: [Part, ChildRows][] = [];
  for (const { column, tables } of groups) {
    for (const child of tables) {
      const entry = await (column === undefined
        ? entryFor(family, child)
        : mappedEntry(transaction, family, child, column));
      const keyed = { ...child, key: namesOf(child.columns.slice(0, key.length)) };
      const evolution = await evolveHistory(transaction, family, entry, keyed);
      const names = evolution.placements.map(({ stored }) => stored.name);
      Object.assign(entry, {
        key: names.slice(0, key.length),
        ordinals: names.slice(key.length, key.length + child.ordinals),
      });
      parts.push(partOf(family, entry, origin, child, evolution));
      if (column !== undefined) shown.push([parts.at(-1) as Part, child]);
    }
  }
  for (const [{ entry, evolution }, { objects }] of shown)
    await showObjects(transaction, family, entry, objects, evolution.hasChanged);
  for (const entry of family.members) {
    if (entry.kind === 'view' || !entry.key || parts.some((part) => part.entry === entry)) continue;
    parts.push(partOf(family, entry, origin, NO_ROWS, await evolveHistory(transaction, family, entry, NO_ROWS)));
  }
  return parts.map((part) => ({ ...part, ...provenanceOf(family, part.entry, rows, mappings) }));
}

/** A mapping's table is named by its identifier, so a mapping that is made again may take an old table or a new one. */
async function mappedEntry(transaction: Transaction, family: Family, child: ChildRows, column: string): Promise<Entry> {
  const source = { column, path: child.path };
  const sameName = family.members.find(({ name }) => name === family.requestedNameFor(child.id));
  if (
    sameName?.kind === 'history' &&
    sameName.source?.column !== undefined &&
    sameName.ordinals?.length === child.ordinals
  ) {
    return Object.assign(sameName, { source });
  }
  if (sameName?.kind === 'view') await dropViews(transaction, family, sameName);
  const earlier = family.memberAt(source);
  if (earlier && sameName && earlier.kind === 'history' && sameName.kind === 'history') return earlier;
  if (earlier) earlier.source = { column: '', path: [] };
  return entryFor(family, child, column);
}

function provenanceOf(
  family: Family,
  entry: Entry,
  rows: Rows,
  mappings: readonly Mapping[],
): Pick<Part, 'sourceColumn' | 'isRetired'> {
  const { column, path = [] } = entry.source ?? {};
  if (column === undefined) return { sourceColumn: path[0] };
  const mapping = mappings.find((other) => folded(other.column) === folded(column) && other.path === pathLabel(path));
  const source = mapping && rows.columns.find((candidate) => isMappedBy(mapping, candidate, rows.columns));
  const isRetired =
    !mapping ||
    !entry.name.startsWith(family.requestedNameFor(mapping.id)) ||
    unmappedParent(mapping, mappings) !== undefined;
  return { sourceColumn: source ? sourceOf(source) : column, isRetired };
}

/**
 * Applies each record's events to every child table. `key` is the record's key, as `numbered` names it. `moves` has the
 * traced events, if any changes a key.
 */
export async function applyToChildren(
  transaction: Transaction,
  parts: readonly Part[],
  numbered: NumberedEvents,
  key: readonly Column[],
  unavailable: readonly string[],
  moves?: string,
): Promise<void> {
  for (const part of parts) {
    const ownKey = keyAliases(key).map((alias, index) => {
      const { type } = part.key[index] as Column;
      return type === key[index]?.type ? alias : `cast(${alias} as ${transaction.typeSql(type)})`;
    });
    const flag = unavailable.includes(part.sourceColumn ?? '') && flagOf(unavailable, part.sourceColumn ?? '');
    const lacks = flag && `(not ${flag}${moves ? ` or place in (select place from ${moves} where has_moved)` : ''})`;
    const condition = part.isRetired ? 'gone' : lacks || undefined;
    const differs = condition !== undefined || ownKey.join() !== keyAliases(key).join();
    const own = differs ? await numberEvents(transaction, numbered.table, ownKey, [], condition) : numbered;
    const staged = await stagedRows(transaction, part);
    const rows = flag && moves ? await withRowsMoved(transaction, part, moves, staged, flag) : staged;
    const changes = await findChanges(transaction, part, own, rows);
    if (changes.rows > 0) await writeChanges(transaction, part, own, rows, changes.table);
  }
}
