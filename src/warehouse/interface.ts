import type { Queryable } from '../engine/duckdb/session.js';
import type { Column, Relation, StoredRelation } from '../engine/frame/relation.js';
import { ident } from '../engine/sql/quote.js';
import { ConfigError } from '../support/errors.js';
import type { Scratch } from '../transform/nested/split-tables.js';

export interface TableName {
  schema: string;
  name: string;
}

export const tableSql = ({ schema, name }: TableName): string => ident(schema, name);
export const tableLabel = ({ schema, name }: TableName): string => `${schema}.${name}`;

/** The table with every version, given the one with the current versions. */
export const mainOf = ({ schema, name }: TableName): TableName => ({ schema, name: `${name}__` });

/** The stored type of PostgreSQL's `numeric`, which has no limit and so no twin in DuckDB. */
export const ANY_NUMBER = 'NUMERIC';

/** Reads `schema.table`, or a schema alone. */
export function parseTarget(text: string): { schema: string; name?: string } {
  const [schema = '', name, ...rest] = text.split('.');
  if (!schema || name === '' || rest.length > 0)
    throw new ConfigError(`"${text}" is not a table name`, { hint: 'Write it as schema.table.' });
  if (schema.toLowerCase() === 'rowsmith')
    throw new ConfigError('the schema "rowsmith" is kept for bookkeeping', { hint: 'Choose another.' });
  return { schema, name };
}

/** What a load did to one table. */
export interface TableReport {
  table: string;
  /** The table that this one's rows belong to, if it was split from nested values. */
  parent?: string;
  /** The rows that came in. */
  rows: number;
  /** Such as `2 new, 1 updated`. */
  effect: string;
}

/** A transaction that has the warehouse to itself. Columns have DuckDB's types on both sides of this seam. */
export interface Transaction extends Queryable {
  readonly dialect: 'duckdb' | 'postgres';
  readonly maxNameBytes: number;
  /** The name that a new column would like, unless the warehouse keeps that one for itself. */
  columnName(requested: string): string;
  /** The scratch database, as this transaction sees it: with the tables that predate it, and those from `keep`. */
  readonly scratch: Scratch;
  /** The type that a new column would get. It may be `ANY_NUMBER`. */
  storedType(column: Column): string;
  /** The warehouse's name for a stored type. */
  typeSql(type: string): string;
  /** SQL that is true where two JSON values, which may be null, are equal whatever the order of their keys. */
  sameJson(a: string, b: string): string;
  /** Undefined if there is no such table or view. */
  columns(table: TableName): Promise<Column[] | undefined>;
  /** Makes scratch rows readable here, as something to put after FROM. */
  stage(relation: Relation): Promise<string>;
  /** Adds scratch rows to a table, by column name. Returns how many. */
  insert(table: TableName, relation: Relation): Promise<number>;
  /** Stores the rows of a query of the warehouse until the transaction ends. */
  temporary(sql: string): Promise<{ table: string; rows: number }>;
  /** The reverse of `stage`: a scratch query with the rows of a query of the warehouse. */
  fetch(sql: string): Promise<string>;
  /** With `trimsZeros`, a decimal that becomes text loses the zeros that its old type padded it with. */
  changeType(table: TableName, column: Column, type: string, trimsZeros?: boolean): Promise<void>;
  /** Whether changing a stored column's type would change any of its values. */
  wouldChange(table: TableName, column: Column, type: string): Promise<boolean>;
  /** Sees to it that no column has a size that would round or cut `rows`, which have the table's names and types. */
  makeRoom(table: TableName, rows: Relation): Promise<void>;
  /** Runs `work`, which drops a table and makes it again, and keeps users' views, grants and indexes. */
  rebuilding(table: TableName, work: () => Promise<void>, keepsIndexes?: boolean): Promise<void>;
  /** Runs a user's statement, in which a name without a schema is in `schema`. */
  runIn(schema: string, statement: string): Promise<void>;
  /** Creates the main table of a history. */
  createMain(current: TableName, definitions: readonly string[]): Promise<void>;
  /** Makes the current table show all the columns of the main one. */
  showCurrent(current: TableName): Promise<void>;
  /** Called once a main table has its first rows, so that a few keys can be found without reading them all. */
  indexKey(main: TableName, key: readonly string[]): Promise<void>;
}

/** What a statement gave: rows as JSON lines, or a word on what it did. */
export type StatementResult = { columns: string[]; lines: AsyncIterable<string[]> } | { message: string };

/** A connection for a user's own statements. */
export interface Console {
  /** Any rows must be read before the next statement. */
  execute(sql: string): Promise<StatementResult>;
}

/** A read-only connection. */
export interface Reader extends Queryable {
  /** The format of Rowsmith's own tables; 0 if there are none. */
  readonly format: number;
  /** Undefined if there is no such table or view. */
  columns(table: TableName): Promise<Column[] | undefined>;
}

/** Where tables live. It holds no lock or connection between calls. */
export interface Warehouse {
  /** Its location, without secrets. */
  readonly label: string;
  transaction<T>(work: (transaction: Transaction) => Promise<T>): Promise<T>;
  /** A warehouse that does not exist yet is read as an empty one, and is not created. */
  read<T>(work: (reader: Reader) => Promise<T>): Promise<T>;
  /**
   * Lets `build` make a query over tables, and returns its rows stored in the scratch database.
   * If `needsRows` is false, the tables may come without their rows.
   */
  query(
    tables: readonly TableName[],
    build: (tables: Relation[]) => Promise<Relation>,
    needsRows?: boolean,
  ): Promise<StoredRelation>;
  console<T>(work: (console: Console) => Promise<T>, options: { readOnly: boolean }): Promise<T>;
}
