import type { Origin } from '../../sql/lineage.js';
import { ident } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';
import { counted, suggest } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import { engine, hasRows, scratchTable } from '../duckdb/session.js';
import type { Shape } from '../json/shape.js';
import { changesValue, convert, TEXT, wideningCandidates } from '../types/rules.js';
import { findColumn } from './match-columns.js';

/** `snapshot` is everything, `delta` is what is new, and `changes` is ordered inserts, updates and deletes. */
export type Extent = 'snapshot' | 'delta' | 'changes';

export interface Column {
  name: string;
  /** DuckDB's name for the type, such as `BIGINT` or `DECIMAL(18,2)`. */
  type: string;
  /** The columns that this one is made from: none for a constant or a source's own column, unset when unknown. */
  origins?: readonly Origin[];
  /** For a struct that a step has built, the origins of each leaf, by its path below the column. */
  fields?: readonly { path: readonly string[]; origins: readonly Origin[] | undefined }[];
  /** For a column extracted from a nested record, its key path, leaving out array indexes. */
  cutFrom?: readonly string[];
  /** The column's name at the source, if that collided with another name and was changed. */
  spelling?: string;
  /** Its name before a query or a join gave it a suffix, since a column beside it had that name in another case. */
  formerName?: string;
  /**
   * Other names that code may give the column when it rebuilds rows. Under these it keeps its type and key membership.
   */
  aliases?: readonly string[];
  /** Every value is null, so the type is a placeholder that any later type may replace. */
  untyped?: boolean;
  /** For a model's column, the warehouse's own name for its type. */
  nativeType?: string;
  /**
   * The column, or one that it is computed from, is missing from the source in this run. A merge keeps its stored
   * values.
   */
  absent?: boolean;
  /** For a JSON column, a shape that covers all its values, if a reader has already surveyed them. */
  shape?: Shape;
  /** The column holds numbers of any size, so it is stored as `numeric` if the warehouse has that type. */
  numeric?: boolean;
  /** Only for a load's input: the query gives each value's source text, so that a text column stores it as written. */
  spelled?: boolean;
}

/** The table that a feed's changes were made to. */
export interface SourceTable {
  schema: string;
  table: string;
  /** Goes before the schema's name in the warehouse, once any data origin has been split off. */
  schemaPrefix?: string;
  /** The database that it is in, if the feed may carry several. */
  database?: string;
  /** The names of its columns as of the last row, where the source says. */
  columns?: readonly string[];
  /** No change is given again once it has been loaded. */
  neverRepeats?: boolean;
  /** The step that read the changes. */
  feed?: string;
}

export interface FileReplacement {
  /** The column that names each row's file. */
  column: string;
  /** The names whose stored rows go. */
  replaced: readonly string[];
  /** The names of all the files that these rows come from. */
  given: readonly string[];
  /** Some of those have been loaded before, and are read again so that they take effect in order. */
  hasRereadFiles?: boolean;
}

/** A query and what is known about its rows. A Frame wraps one. */
export interface Relation {
  /** One SELECT over the scratch database. For changes it also gives the `CHANGE_COLUMNS`, with rows in event order. */
  readonly sql: string;
  readonly columns: readonly Column[];
  readonly key: readonly string[];
  readonly extent: Extent;
  /** In a merge, a row whose key is already stored is left out instead of replacing the stored one. */
  readonly ignoresConflicts?: boolean;
  /** The rows come from a `watch`, whose column `__op` says which of them stand for a delete. */
  readonly marksDeletes?: boolean;
  /** Set if the rows come from a landing folder. The stored rows of its changed files must go first. */
  readonly replaces?: FileReplacement;
  /** The number of rows, where it is known without running the query. */
  readonly rows?: number;
  /** The scratch table, if `sql` selects all of one. Its `rowid` gives the order of the rows. */
  readonly table?: string;
  /** While `sql` is this, it only reads files whose `rows` have been counted, and gives the same rows each time. */
  readonly fileScan?: string;
  readonly source?: SourceTable;
  /** Every key that a mirrored table has now, `listed` if any may have gone. It holds only while `key` is the rows'. */
  readonly allKeys?: { key: readonly string[]; listed?: Pick<Relation, 'sql' | 'columns'> };
  /** Its source has no new rows or columns since the last load, so a load has nothing to do. */
  readonly isUnchanged?: boolean;
  /** Set on changes that upsert every row that the source table had at this instant, so any other row was deleted. */
  readonly completeAt?: string;
}

/**
 * What a row of changes has besides its columns: `__op` (`upsert`, `delete` or `truncate`), the instant `__at`, and
 * `__unavailable`, a list (or null) of the columns that the source left out because they did not change. A
 * delete has such a list only if its key is changing, and the very next change takes those values from it.
 */
export const CHANGE_COLUMNS = ['__op', '__at', '__unavailable'] as const;

export const namesOf = (columns: readonly Column[]): string[] => columns.map((column) => column.name);

/** A column named rowid hides that of a scratch table, so the rows must be numbered some other way. */
export const hidesRowid = (columns: readonly Column[]): boolean => columns.some(({ name }) => folded(name) === 'rowid');

/** The rows' `allKeys`, if those are of this key. */
export const allKeysOf = ({ allKeys, key: own }: Relation, key = own): Relation['allKeys'] =>
  allKeys?.key.join('\0') === key.join('\0') ? allKeys : undefined;

/** `name` may differ in letter case, so callers must use the returned column's name. */
export function columnNamed(relation: Pick<Relation, 'columns'>, name: string): Column {
  const column = findColumn(relation.columns, name);
  if (column) return column;
  throw new DataError(`there is no column "${name}"`, { hint: suggest(name, namesOf(relation.columns)) });
}

/** Binds a query without running it. */
export async function describe(sql: string): Promise<Relation> {
  const described = await engine.rows<{ column_name: string; column_type: string }>(`describe from (${sql})`);
  const columns = described.map(
    ({ column_name: name, column_type: type }): Column =>
      type === '"NULL"' ? { name, type: TEXT, untyped: true } : { name, type },
  );
  const retyped = columns.filter((column) => column.untyped).map(({ name }) => `null::${TEXT} as ${ident(name)}`);
  const typedSql = retyped.length > 0 ? `select * replace (${retyped.join(', ')}) from (${sql})` : sql;
  return { sql: typedSql, columns, key: [], extent: 'snapshot' };
}

/** The most columns that a file or a set of records may have. */
export const MAX_COLUMNS = 10_000;

/** A relation with no columns and no rows, as an empty file gives. */
export const NOTHING: Relation = {
  sql: 'select null::varchar as __nothing where false',
  columns: [],
  key: [],
  extent: 'snapshot',
  rows: 0,
};

export type StoredRelation = Relation & { readonly table: string; readonly rows: number };

/** Fails if reading a file gave another number of rows than its survey counted: rows were lost or went unchecked. */
export function checkRowCount({ rows: expected }: Pick<Relation, 'rows'>, rows: number): void {
  if (expected === undefined || expected === rows) return;
  throw new DataError(`${counted(rows, 'row')} were read where ${expected} had been counted`, {
    hint: 'A file changed while it was being read. Run again once it is complete.',
  });
}

/** Runs the query once and keeps its rows for the current scope. */
export async function materialize(relation: Relation): Promise<StoredRelation> {
  if (relation.table !== undefined && relation.rows !== undefined) return relation as StoredRelation;
  const { table, rows } = await scratchTable(relation.sql);
  checkRowCount(relation, rows);
  return { ...relation, sql: `select * from ${table}`, table, rows };
}

/** One input to type widening: a column, and a test of whether a type would change any of its values. */
export interface Values {
  column: Column;
  wouldChange(type: string): Promise<boolean>;
}

export function valuesOf(relation: Relation, column: Column): Values {
  return {
    column,
    wouldChange: (type) =>
      hasRows(`from (${relation.sql}) where ${changesValue(ident(column.name), column.type, type)}`),
  };
}

/** The narrowest type that holds every value of every side exactly. */
export async function commonType(sides: readonly Values[]): Promise<string> {
  const typed = sides.filter((side) => !side.column.untyped);
  let common = typed[0]?.column.type ?? TEXT;
  for (const [index, side] of typed.entries()) {
    common = await firstExact(wideningCandidates(common, side.column.type), typed.slice(0, index + 1));
  }
  return common;
}

async function firstExact(candidates: readonly string[], sides: readonly Values[]): Promise<string> {
  for (const type of candidates.slice(0, -1)) {
    let exact = true;
    for (const side of sides) exact &&= side.column.type === type || !(await side.wouldChange(type));
    if (exact) return type;
  }
  return candidates.at(-1) ?? TEXT;
}

/** SQL for a relation's rows as the given columns, which must be at least as wide. Missing ones are null. */
export function selectAs(relation: Relation, columns: readonly Column[]): string {
  const own = new Map(relation.columns.map((column) => [column.name, column]));
  const items = columns.map(({ name, type }) => {
    const column = own.get(name);
    const value = column && !column.untyped ? convert(ident(name), column.type, type) : `cast(null as ${type})`;
    return `${value} as ${ident(name)}`;
  });
  if (relation.extent === 'changes') items.push(...CHANGE_COLUMNS);
  return items.length > 0 ? `select ${items.join(', ')} from (${relation.sql})` : relation.sql;
}

/** The same rows, with each column as its own origin. */
export function rootedAt(source: string, relation: Relation): Relation {
  const columns = relation.columns.map(({ fields, ...column }) => ({
    ...column,
    origins: [{ source, column: column.name }],
    ...(fields && { fields: fields.map(({ path }) => ({ path, origins: [{ source, column: column.name, path }] })) }),
  }));
  return { ...relation, columns };
}

export function refuseChanges(relation: Pick<Relation, 'extent'>, operation: string): void {
  if (relation.extent !== 'changes') return;
  throw new DataError(`changes cannot pass through ${operation}, because their deletes and updates would be lost`, {
    hint: 'Only renames and choices of columns that keep the key are allowed. Load the changes, then query the table.',
  });
}

/** The extent of rows made from these inputs: partial if any input is. */
export function combinedExtent(inputs: readonly Relation[], operation: string): Extent {
  for (const input of inputs) refuseChanges(input, operation);
  return inputs.some((input) => input.extent === 'delta') ? 'delta' : 'snapshot';
}
