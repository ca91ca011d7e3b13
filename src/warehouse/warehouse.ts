import { ConfigError } from '../engine/errors.js';
import type { Column, Relation, StoredRelation } from '../engine/relation.js';
import type { Queryable } from '../engine/session.js';
import { ident } from '../engine/sql.js';

export interface TableName {
  schema: string;
  name: string;
}

export const tableSql = ({ schema, name }: TableName): string => ident(schema, name);
export const tableLabel = ({ schema, name }: TableName): string => `${schema}.${name}`;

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
  readonly mostNameBytes: number;
  /** The warehouse's name for a type. */
  typeSql(type: string): string;
  /** Undefined if there is no such table. */
  columns(table: TableName): Promise<Column[] | undefined>;
  /** Makes scratch rows readable here, as something to put after FROM. Their tables must predate the transaction. */
  stage(relation: Relation): Promise<string>;
  changeType(table: TableName, column: Column, type: string): Promise<void>;
  /** Whether changing a stored column's type would change any of its values. */
  wouldChange(table: TableName, column: Column, type: string): Promise<boolean>;
}

/** What a statement gave: rows as JSON lines, or a word on what it did. */
export type StatementResult = { columns: string[]; lines: AsyncIterable<string[]> } | { message: string };

/** A connection for a user's own statements. */
export interface Console {
  /** Any rows must be read before the next statement. */
  execute(sql: string): Promise<StatementResult>;
}

/** Where tables live. It holds no lock or connection between calls. */
export interface Warehouse {
  /** Its location, without secrets. */
  readonly label: string;
  transaction<T>(work: (transaction: Transaction) => Promise<T>): Promise<T>;
  /** Lets `build` make a query over tables, and returns its rows stored in the scratch database. */
  query(tables: readonly TableName[], build: (tables: Relation[]) => Promise<Relation>): Promise<StoredRelation>;
  console<T>(work: (console: Console) => Promise<T>, options: { readOnly: boolean }): Promise<T>;
}
