import { literal, literals } from '../../sql/quote.js';
import { ConfigError } from '../../support/errors.js';
import { folded } from '../../support/names.js';
import { warn } from '../../support/scope.js';
import { type TableName, tableLabel } from '../interface.js';
import type { Transaction } from '../transaction.js';
import { recordsOf } from './managed-tables.js';

/** Data mappings and data origins, as they are stored. A mapping's table is named without its closing `__`. */

export interface Mapping {
  column: string;
  path: string;
  id: string;
}

export interface StoredMapping extends Mapping {
  /** The mapping was created after the table had rows, and has not been applied to them. */
  isPending: boolean;
}

export function mappingsOf(transaction: Transaction, table: TableName): Promise<StoredMapping[]> {
  return transaction.rows<StoredMapping>(`
    select column_name as "column", object_path as path, target_identifier as id, is_pending as "isPending"
    from rowsmith.data_mapping
    where ${recordsOf(table)}
    order by column_name, object_path`);
}

export function checkPath(path: string): void {
  if (/^\$(\..*)?$/s.test(path) && !/\[(\*|\d+)\]/.test(path)) return;
  throw new ConfigError(`"${path}" is not a path`, {
    hint: 'Write $ and then keys, each after a dot. Arrays are crossed without brackets, as in $.lines.funds.',
  });
}

export function checkIdentifier(id: string): void {
  if (/^[a-z][a-z0-9]{0,15}$/.test(id)) return;
  throw new ConfigError(`"${id}" is not a target identifier`, {
    hint: 'Use a lowercase letter, then up to 15 lowercase letters or digits.',
  });
}

const samePlace = (a: Omit<Mapping, 'id'>, b: Omit<Mapping, 'id'>): boolean =>
  folded(a.column) === folded(b.column) && a.path === b.path;

/** The nearest path above a mapping that has none of its own. */
export function unmappedParent(mapping: Mapping, all: readonly Mapping[]): string | undefined {
  const parents = [...mapping.path.matchAll(/\./g)].map(({ index }) => mapping.path.slice(0, index));
  return parents.reverse().find((path) => !all.some((other) => samePlace(other, { ...mapping, path })));
}

export function warnIfOrphan(mapping: Mapping, all: readonly Mapping[]): void {
  const parent = unmappedParent(mapping, all);
  if (parent !== undefined) warn(`the path ${mapping.path} gives nothing until its parent ${parent} is mapped too`);
}

export async function addMapping(
  transaction: Transaction,
  table: TableName,
  mapping: Mapping,
  isPending: boolean,
): Promise<void> {
  checkPath(mapping.path);
  checkIdentifier(mapping.id);
  const rival = (await mappingsOf(transaction, table)).find(
    (other) => samePlace(other, mapping) || other.id === mapping.id,
  );
  if (rival) {
    throw new ConfigError(
      `${tableLabel(table)}__ already maps the path ${rival.path} of column ${rival.column} to '${rival.id}'`,
      { hint: 'A path is mapped once, and an identifier is used once in a table. Drop that mapping first.' },
    );
  }
  await transaction.run(`
    insert into rowsmith.data_mapping
    values (${literals([table.schema, table.name, mapping.column, mapping.path, mapping.id])}, ${isPending})`);
}

export async function dropMapping(
  transaction: Transaction,
  table: TableName,
  { column, path }: Omit<Mapping, 'id'>,
): Promise<void> {
  const dropped = await transaction.run(`
    delete from rowsmith.data_mapping
    where ${recordsOf(table)} and lower(column_name) = lower(${literal(column)}) and object_path = ${literal(path)}`);
  if (dropped > 0) return;
  throw new ConfigError(`${tableLabel(table)}__ has no mapping for the path ${path} of column ${column}`, {
    hint: 'See them all with: list data_mappings;',
  });
}

/** Stores the mappings that a step declares, unless they are there already. Returns all that the table has. */
export async function declareMappings(
  transaction: Transaction,
  table: TableName,
  declared: readonly Mapping[],
  isPending: boolean,
): Promise<StoredMapping[]> {
  const stored = await mappingsOf(transaction, table);
  const fresh = declared.filter(
    (mapping) => !stored.some((other) => samePlace(other, mapping) && other.id === mapping.id),
  );
  for (const mapping of fresh) {
    await addMapping(transaction, table, mapping, isPending);
    warnIfOrphan(mapping, [...stored, ...fresh]);
  }
  return [...stored, ...fresh.map((mapping) => ({ ...mapping, isPending }))];
}

/** With the origin `west`, the schema `west_library` is `library`. */
export async function splitOrigin(
  transaction: Transaction,
  schema: string,
): Promise<{ origin: string; schema: string }> {
  const origins = await transaction.rows<{ name: string }>(
    'select name from rowsmith.data_origin order by length(name) desc',
  );
  const origin = origins.find(({ name }) => schema.startsWith(`${name}_`) && schema.length > name.length + 1)?.name;
  return origin === undefined ? { origin: '', schema } : { origin, schema: schema.slice(origin.length + 1) };
}

export function checkOrigin(origin: string): void {
  if (origin.length === 0 || Buffer.byteLength(origin) > 63) throw new ConfigError('an origin has 1 to 63 bytes');
}
