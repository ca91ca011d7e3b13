import { distinctNames, folded } from '../engine/names.js';
import { type Column, commonType, namesOf, type Relation, valuesOf } from '../engine/relation.js';
import { warn } from '../engine/scope.js';
import { hasRows } from '../engine/session.js';
import { ident, literal, literals } from '../engine/sql.js';
import { TEXT, typeLabel } from '../engine/types.js';
import { type TableName, type Transaction, tableLabel, tableSql } from './warehouse.js';

/** Schema evolution: a table gains columns and widens them, and never narrows or drops one by itself. */

/** An incoming column and the stored one that takes its values. */
export interface Placement {
  incoming: Column;
  stored: Column;
}

interface NameRecord {
  source_key: string;
  column_name: string;
  untyped: boolean;
}

/** As JSON, so that a NUL in a key can be stored. */
const keyOf = (column: Column): string => JSON.stringify(column.spelling ?? column.name);
const recordsOf = ({ schema, name }: TableName): string =>
  `schema_name = ${literal(schema)} and table_name = ${literal(name)}`;

/** Creates or alters a table so that it holds `relation` exactly. Returns where each column goes, and those left over. */
export async function evolveTable(
  transaction: Transaction,
  table: TableName,
  relation: Relation,
): Promise<{ placements: Placement[]; absent: Column[] }> {
  const existing = await transaction.columns(table);
  if (!existing) await transaction.run(`delete from rowsmith.column_name where ${recordsOf(table)}`);
  const records = await transaction.rows<NameRecord>(
    `select source_key, column_name, untyped from rowsmith.column_name where ${recordsOf(table)}`,
  );
  const matches = matchColumns(relation.columns, existing ?? [], records);
  const fresh = relation.columns.filter((column) => !matches.has(column));
  const names = distinctNames(namesOf(fresh), { taken: namesOf(existing ?? []), maxBytes: transaction.mostNameBytes });

  const placements: Placement[] = [];
  const added: Column[] = [];
  for (const incoming of relation.columns) {
    const match = matches.get(incoming);
    const untyped = records.some((record) => record.column_name === match?.name && record.untyped);
    const stored = match
      ? await widen(transaction, table, { ...match, untyped }, relation, incoming)
      : { ...incoming, name: names.get(incoming.name) as string };
    if (!match) added.push(stored);
    if (!match && stored.name !== incoming.name)
      warn(`"${incoming.name}" is stored as column "${stored.name}" of ${tableLabel(table)}`);
    placements.push({ incoming, stored });
  }
  await addColumns(transaction, table, added, existing === undefined);
  await recordNames(transaction, table, placements, records);
  const used = new Set(matches.values());
  return { placements, absent: (existing ?? []).filter((column) => !used.has(column)) };
}

/** By the choice stored earlier, else by name, else by a name that differs only in case. */
function matchColumns(
  incoming: readonly Column[],
  existing: readonly Column[],
  records: readonly NameRecord[],
): Map<Column, Column> {
  const chosen = new Map(records.map((record) => [record.source_key, record.column_name]));
  const rules: ((column: Column, stored: Column) => boolean)[] = [
    (column, stored) => chosen.get(keyOf(column)) === stored.name,
    (column, stored) => column.name === stored.name,
    (column, stored) => folded(column.name) === folded(stored.name),
  ];
  const free = new Set(existing);
  const matches = new Map<Column, Column>();
  for (const rule of rules) {
    for (const column of incoming.filter((candidate) => !matches.has(candidate))) {
      const stored = [...free].find((candidate) => rule(column, candidate));
      if (stored && free.delete(stored)) matches.set(column, stored);
    }
  }
  return matches;
}

async function widen(
  transaction: Transaction,
  table: TableName,
  stored: Column,
  relation: Relation,
  incoming: Column,
): Promise<Column> {
  if (incoming.untyped) return stored;
  // A user may have filled the column since it was noted as empty.
  const untyped =
    stored.untyped &&
    !(await hasRows(`select 1 from ${tableSql(table)} where ${ident(stored.name)} is not null`, transaction));
  if (stored.type === TEXT && !untyped) return { ...stored, untyped };
  const storedValues = {
    column: { ...stored, untyped },
    wouldChange: (type: string) => transaction.wouldChange(table, stored, type),
  };
  const type = await commonType([storedValues, valuesOf(relation, incoming)]);
  if (transaction.typeSql(type) !== transaction.typeSql(stored.type)) {
    if (type === TEXT)
      warn(`column "${stored.name}" of ${tableLabel(table)} widens from ${typeLabel(stored.type)} to text`);
    await transaction.changeType(table, stored, type);
  }
  return { name: stored.name, type };
}

async function addColumns(
  transaction: Transaction,
  table: TableName,
  columns: readonly Column[],
  isNewTable: boolean,
): Promise<void> {
  const definitions = columns.map(({ name, type }) => `${ident(name)} ${transaction.typeSql(type)}`);
  if (isNewTable) {
    await transaction.run(`create schema if not exists ${ident(table.schema)}`);
    await transaction.run(`create table ${tableSql(table)} (${definitions.join(', ')})`);
    return;
  }
  for (const definition of definitions)
    await transaction.run(`alter table ${tableSql(table)} add column ${definition}`);
}

async function recordNames(
  transaction: Transaction,
  table: TableName,
  placements: readonly Placement[],
  records: readonly NameRecord[],
): Promise<void> {
  const known = new Map(records.map((record) => [record.source_key, record]));
  const changed = placements.filter(({ incoming, stored }) => {
    const record = known.get(keyOf(incoming));
    return record?.column_name !== stored.name || record.untyped !== Boolean(stored.untyped);
  });
  if (changed.length === 0) return;
  const keys = changed.map(({ incoming }) => keyOf(incoming));
  const values = changed.map(
    ({ incoming, stored }) =>
      `(${literals([table.schema, table.name, keyOf(incoming), stored.name])}, ${Boolean(stored.untyped)})`,
  );
  await transaction.run(
    `delete from rowsmith.column_name where ${recordsOf(table)} and source_key in (${literals(keys)})`,
  );
  await transaction.run(`insert into rowsmith.column_name values ${values.join(', ')}`);
}
