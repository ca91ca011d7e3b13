import type { Queryable } from '../engine/duckdb/session.js';
import type { Column, Relation, StoredRelation } from '../engine/frame/relation.js';
import { ident } from '../sql/quote.js';
import type { TableNeed } from '../sql/table-needs.js';
import { ConfigError } from '../support/errors.js';
import type { TableName } from '../support/table-name.js';
import type { Dialect } from './dialect.js';
import type { BuildSite, QuerySite } from './model-site.js';
import type { Transaction } from './transaction.js';

export type { TableName };

/** A table, and the part of it that is wanted. More may be given. */
export type TableRequest = TableName & { need?: TableNeed };

export const tableSql = ({ schema, name }: TableName): string => ident(schema, name);
export const tableLabel = ({ schema, name }: TableName): string => `${schema}.${name}`;

/** What a name that a user wrote may stand for, in order: PostgreSQL stores one that was not quoted in lower case. */
export const spellingsOf = (table: TableName): TableName[] => [
  table,
  { schema: table.schema.toLowerCase(), name: table.name.toLowerCase() },
];

/** The table with every version, given the one with the current versions. */
export const mainOf = ({ schema, name }: TableName): TableName => ({ schema, name: `${name}__` });

/** Marks PostgreSQL's unbounded `numeric`. DuckDB has no equivalent type. */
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

/** Reads `schema.table`. */
export function parseTableName(written: string): TableName {
  const { schema, name } = parseTarget(written);
  if (name) return { schema, name };
  throw new ConfigError(`"${written}" names no table`, { hint: 'Write it as schema.table.' });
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

/** Where tables live. It holds no lock or connection between calls, apart from a moment after a model. */
export interface Warehouse {
  /** Its location, without secrets. */
  readonly label: string;
  readonly dialect: Dialect;
  /** Set if its transactions run in the scratch database, where they can read files themselves. */
  readonly sharesEngine?: boolean;
  /** True if it is plain, without a connection, that it has not been made yet. */
  readonly isAbsent?: boolean;
  transaction<T>(work: (transaction: Transaction) => Promise<T>): Promise<T>;
  /** Runs `work` as the only builder of `table`, and commits. Loads and other models need not wait for it. */
  build<T>(table: TableName, work: (site: BuildSite) => Promise<T>): Promise<T>;
  /**
   * Runs `work`, in which the builds of `tables` all see one state of `inputs`. If that cannot be, as when one of them
   * must change a table's columns, none of them is kept and it says why: they are `busy` for now, or must go `apart`.
   */
  jointly(
    tables: readonly TableName[],
    inputs: readonly TableName[],
    work: () => Promise<void>,
  ): Promise<'done' | 'busy' | 'apart'>;
  /** Runs `work` on one consistent state of the warehouse, and keeps nothing that it does. */
  rehearse<T>(work: (site: QuerySite) => Promise<T>): Promise<T>;
  /** Lets go of what is kept open for the next model. */
  release(): Promise<void>;
  /** A warehouse that does not exist yet is read as an empty one, and is not created. */
  read<T>(work: (reader: Reader) => Promise<T>): Promise<T>;
  /**
   * Lets `build` make a query over tables, and returns its rows stored in the scratch database.
   * If `needsRows` is false, the tables may come without their rows.
   */
  query(
    tables: readonly TableRequest[],
    build: (tables: Relation[]) => Promise<Relation>,
    needsRows?: boolean,
  ): Promise<StoredRelation>;
  console<T>(work: (console: Console) => Promise<T>, options: { readOnly: boolean }): Promise<T>;
}
