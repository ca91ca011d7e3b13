import type { Queryable } from '../engine/duckdb/session.js';
import type { Column, Relation } from '../engine/frame/relation.js';
import type { Dialect } from './dialect.js';
import type { TableName } from './interface.js';
import type { TrackedTable } from './metadata/tracked-tables.js';

/** What a model needs of a warehouse. Each adapter provides it; all that decides how to refresh is shared. */

export type NativeColumn = Column & { nativeType: string };

export interface StoredObject {
  /** As it is spelled in the warehouse. */
  table: TableName;
  columns: NativeColumn[];
  /** The query of a view. */
  definition?: string;
  /** Whether that query, as the warehouse prints it, may not be the one that the view runs. */
  isAmbiguous?: boolean;
  /** Whether Rowsmith can learn of every change to its rows. */
  isTrackable: boolean;
}

/** A function that is not built in, or one that is and may give another result for the same arguments. */
export interface FunctionFacts {
  name: string;
  isAggregate?: boolean;
  isVolatile?: boolean;
  /** For a user's function, text that changes when it does. */
  definition?: string;
  /** Its SQL, if it must be read to tell what the function depends on. */
  body?: string;
}

export interface QuerySite extends Queryable {
  readonly dialect: Dialect;
  /** Whether Rowsmith's tables for models are there. */
  readonly hasModelTables: boolean;
  /** For answers that hold from one model to the next. Only a warehouse that nobody else can write to meanwhile has it. */
  readonly memo?: Map<string, unknown>;
  objects(tables: readonly TableName[]): Promise<(StoredObject | undefined)[]>;
  functions(names: readonly string[]): Promise<FunctionFacts[]>;
  /** A query's columns, without running it. */
  describe(sql: string): Promise<NativeColumn[]>;
  /** The same for a query that may be refused, which must not end the transaction. */
  tryDescribe(sql: string): Promise<NativeColumn[]>;
  /** A query's rows, as JSON. */
  lines(sql: string): Promise<string[]>;
  /** A query's rows, in the scratch database. */
  fetch(sql: string): Promise<Relation>;
  /** SQL for a value without what the order of a sum's terms can change: a float's last digits, a decimal's zeros. */
  settled(value: string, column: Column): string;
  /** Sets where a name without a schema is looked up. */
  searchIn(schema: string): Promise<void>;
  /** Runs a statement that creates a function. In a rehearsal the function does not outlast it. */
  defineMacro(statement: string): Promise<void>;
  /** SQL for a value that is equal for two rows, nulls included, only if they hold the same. */
  rowIdentity(values: readonly string[]): string;
  /** Stores the rows of a query until the transaction ends. */
  temporary(sql: string): Promise<{ table: string; rows: number }>;
}

/** What a table's change records must be good for. */
export interface TrackingNeed {
  object: StoredObject;
  /** The changed rows themselves, rather than just the fact of a change. */
  keepsRows: boolean;
}

export interface Rebuilt {
  isLive: boolean;
  rows: number;
  /** Whether to record its changed rows, if it has no record yet to say so. */
  keepsRows: boolean;
}

export interface ChangeTracking {
  /** The tables' records as they stand. One that has been changed behind them is given a new version, or left out. */
  current(needs: readonly TrackingNeed[]): Promise<(TrackedTable | undefined)[]>;
  /** Starts or mends a table's records, and keeps them for `reader` from now on. It may commit. */
  start(need: TrackingNeed, reader: string): Promise<TrackedTable | undefined>;
  /** Says that the model's own table is new. Returns its version. */
  noteRebuilt(table: TableName, facts: Rebuilt): Promise<number>;
  /** Says that these rows, whose last column is `__sign`, were added to the model and taken from it. Returns its version. */
  noteChanged(table: TableName, changes: string): Promise<number>;
  /** After the commit: drops the records that no reader needs, and all tracking of a table that none reads. */
  tidy(ids: readonly string[]): Promise<void>;
}

export interface BuildSite extends QuerySite {
  readonly changes: ChangeTracking;
  /** Differs once the snapshot has been left, as by a commit. */
  readonly snapshotNumber: number;
  /** From here on, reads see one state of the warehouse, in which these tables keep their columns. */
  beginSnapshot(tables: readonly TableName[]): Promise<void>;
  /** From here on, reads see what others have committed. Readers still see the old table until the end. */
  beginPublishing(): Promise<void>;

  /** Creates a table with a query's rows, where no reader sees it before `publish`. `draft` is a name that is free. */
  createDraft(table: TableName, draft: TableName, sql: string): Promise<{ table: TableName; rows: number }>;
  /** Puts a draft, or a view of a query, in the table's place. Views on it, and its grants and indexes, stay. */
  publish(
    table: TableName,
    source: { draft: TableName } | { view: string },
    options: { keepsIndexes: boolean },
  ): Promise<void>;
  /** Runs a statement of a user's about the model's table. */
  runOwn(statement: string): Promise<void>;
  /** About how many rows each table has. */
  sizes(tables: readonly TableName[]): Promise<number[]>;
  /** Makes a column quick to search, where an index does that. It may commit, unless the table is the model's own. */
  makeSearchable(table: TableName, column: string): Promise<void>;
  /** SQL for where the row of the table with this alias is stored. */
  rowAddress(alias: string): string;
  /** Deletes the rows at the addresses that a query gives. */
  deleteAt(table: TableName, addresses: string): Promise<number>;
}
