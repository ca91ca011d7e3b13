import type { Queryable } from '../engine/duckdb/session.js';
import type { Column, Relation } from '../engine/frame/relation.js';
import type { TableName } from '../support/table-name.js';
import type { Scratch } from '../transform/nested/split-tables.js';

/** What a load may do in a warehouse, by job. Columns have DuckDB's types on both sides of this interface. */

/** Where warehouses differ. Shared code asks these, and never which database it has. */
export interface Capabilities {
  maxNameBytes: number;
  /** The most columns that a load may give a table. */
  maxColumns: number;
  hasUsersAndGrants: boolean;
  /** It has a number type without limits, which `ANY_NUMBER` stands for. */
  hasUnboundedNumbers: boolean;
  /** Its JSON type keeps only the last value of a key that an object has twice. */
  dropsRepeatedJsonKeys: boolean;
  /** A history's key has an index, so that records are found by it rather than by a scan. */
  indexesKeys: boolean;
  /** A history's current table is a view, rather than a partition that goes with the main table. */
  currentIsView: boolean;
  /** `stage` stores the rows. If not, their query runs each time that they are read. */
  storesStagedRows: boolean;
}

/** How names and types are spelled. */
export interface TypeRules {
  /** The name for a new column: the requested one, unless the warehouse keeps that for itself. */
  columnName(requested: string): string;
  /** The type that a new column would get. It may be `ANY_NUMBER`. */
  storedType(column: Column): string;
  /** The warehouse's name for a stored type. */
  typeSql(type: string): string;
  /** SQL that is true where two JSON values, which may be null, are equal whatever the order of their keys. */
  sameJson(a: string, b: string): string;
}

/** Moves rows between the scratch database and temporary tables of the warehouse. */
export interface Staging {
  /** The scratch database, as this transaction sees it: with the tables that predate it, and those from `keep`. */
  readonly scratch: Scratch;
  /** Makes scratch rows readable here, as something to put after FROM. */
  stage(relation: Relation): Promise<string>;
  /** Stores the rows of a query of the warehouse until the transaction ends. */
  temporary(sql: string): Promise<{ table: string; rows: number }>;
  /** The reverse of `stage`: a scratch query with the rows of a query of the warehouse. */
  fetch(sql: string): Promise<string>;
}

/** Which rows of a table a write applies to. The table goes by the alias `stored`. */
export interface RowChoice {
  /** Another table, with its alias. It must match each stored row at most once. */
  from?: string;
  where?: string;
}

/** Every write to the rows of a user's table goes through these, so that live models learn of it. Each returns a count. */
export interface RowWrites {
  /** Adds scratch rows, by column name. */
  insert(table: TableName, relation: Relation): Promise<number>;
  /** Adds the rows of a query of the warehouse. */
  insertQuery(table: TableName, columns: readonly string[], sql: string): Promise<number>;
  /** `values` has SQL for each column that is set. */
  update(table: TableName, values: ReadonlyMap<string, string>, choice: RowChoice): Promise<number>;
  delete(table: TableName, choice?: RowChoice): Promise<number>;
  /** Says that tables are about to be written in some other way, as by a user's own statement. */
  noteUnrecordedWrites(): Promise<void>;
}

export interface TableChanges {
  /** Undefined if there is no such table or view. */
  columns(table: TableName): Promise<Column[] | undefined>;
  /** Each definition is a quoted name and a type. */
  addColumns(table: TableName, definitions: readonly string[]): Promise<void>;
  /** With `trimsZeros`, a decimal that becomes text loses the zeros that its old type padded it with. */
  changeType(table: TableName, column: Column, type: string, trimsZeros?: boolean): Promise<void>;
  /** Whether changing a stored column's type would change any of its values. */
  wouldChange(table: TableName, column: Column, type: string): Promise<boolean>;
  /** Sees to it that no column has a size that would round or cut `rows`, which have the table's names and types. */
  makeRoom(table: TableName, rows: Relation): Promise<void>;
  /** Runs `work` with the views on a table out of the way, where they would hinder it. */
  keepingViews(table: TableName, work: () => Promise<void>): Promise<void>;
  /** Runs `work`, which drops a table and makes it again, and keeps users' views, grants and indexes. */
  rebuilding(table: TableName, work: () => Promise<void>, keepsIndexes?: boolean): Promise<void>;
  /**
   * Runs a user's statements about a table, once what they `made` the last time is gone. Returns what they have made
   * now: policies, indexes, triggers, rules and constraints.
   */
  setUp(table: TableName, statements: readonly string[], made: readonly string[]): Promise<string[]>;
  /** Runs a user's statement, in which a name without a schema is in `schema`. */
  runIn(schema: string, statement: string): Promise<void>;
}

/** How a table with history is laid out. */
export interface HistoryTables {
  /** Creates the main table of a history. */
  createMain(current: TableName, definitions: readonly string[]): Promise<void>;
  /** Makes the current table show all the columns of the main one. */
  showCurrent(current: TableName): Promise<void>;
  /** Called once a main table has its first rows, so that a few keys can be found without reading them all. */
  indexKey(main: TableName, key: readonly string[]): Promise<void>;
  /** Defines `mdblog()`, once `metadb.log` is there. */
  defineMdblog(): Promise<void>;
}

/** A transaction in which no other load runs. */
export interface Transaction extends Queryable, TypeRules, Staging, RowWrites, TableChanges, HistoryTables {
  readonly capabilities: Capabilities;
}
