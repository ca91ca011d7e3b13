import type { TableName } from '../../support/table-name.js';
import type { NewId } from '../build.js';
import type { FunctionFacts } from '../functions.js';
import type { Query, TableReference } from '../syntax.js';
import type { Call, ColumnId, Computed, Expression, Operator } from '../tree.js';
import type { TwinWatch } from './twins.js';

/** What the binder is told, and what it can see at each place in a query. */

export interface CatalogTable {
  /** Becomes the `source` of its scans. */
  source: string;
  table?: TableName;
  /** Unset if they are not known. It then has whichever are asked for. */
  columns?: readonly { name: string; type?: string; formerName?: string }[];
  primaryKey?: readonly string[];
  /** For a view, its query. */
  view?: Query;
}

/** What the binder needs of a dialect. */
export interface Names {
  /** As in `macros/NAME.duckdb.sql`. */
  name: string;
  /** The same text for any two spellings of one name. */
  nameKey(name: string): string;
  /** The form of a query without its own CTEs, with a hole for each of these tables. */
  queryForm(query: Query, tables: readonly TableReference[]): string;
}

export interface Catalog {
  dialect: Names;
  table(path: readonly string[]): CatalogTable;
  function(name: string, inFrom: boolean): FunctionFacts;
}

/** A query, bound. */
export interface Bound {
  operator: Operator;
  /** Its columns, in order. One whose name the warehouse makes up has none. */
  fields: { name?: string; id: ColumnId }[];
  /** Set if it has columns that are not known. It adds the one of this name. */
  open?(name: string): ColumnId;
}

export interface Field {
  name?: string;
  value: Expression;
}

/** One item of FROM. */
export interface Range {
  alias?: string;
  fields: Field[];
  /** What its alias means by itself. */
  row?: Expression;
  /** Finds a column that is not among `fields`, if the name may be one of its own. */
  lookUp?(name: string, isQualified: boolean): Expression | undefined;
  /** `fields` may not be all of its columns. */
  isOpen?: boolean;
  /** The columns that decide all its others. */
  key?: Expression[];
}

export interface From {
  operator: Operator;
  ranges: Range[];
  /** What `*` and a name by itself see: a column in USING is there once. */
  fields: Field[];
}

/** The calls that a SELECT works out before its items, by `keyOf`. */
export type Calls = Map<string, Computed<Call>>;

export interface Scope {
  from: From;
  outer?: Scope;
  aggregates?: Calls;
  windows?: Calls;
  /** The parameters of the lambdas around it. */
  locals?: readonly string[];
  /** In DuckDB, the item of this SELECT that a name means, given the column that it would otherwise mean. */
  item?(name: string, column: Expression | undefined): Expression | undefined;
}

/** Something that the tree cannot stand for. The query that it is in becomes opaque. */
export interface Doubt {
  /** It may be a call of a function that nothing has looked up. */
  mayBeCall?: boolean;
  reason: string;
  at?: number;
}

export interface Binding {
  catalog: Catalog;
  newId: NewId;
  /** By name. Each gives its query as one more reader sees it. */
  ctes: ReadonlyMap<string, (reader: Binding) => Bound>;
  views: Map<Query, Bound>;
  doubts: Doubt[];
  twins: TwinWatch;
  /** The names that stand alone somewhere in the text, and so may mean a whole row. */
  loneNames: ReadonlySet<string>;
  /** Within a view, the place that names it, since its own offsets are into another text. */
  viewAt?: number;
  bindQuery(query: Query, binding: Binding, outer?: Scope): Bound;
}

export const isDuckDb = ({ catalog }: Binding): boolean => catalog.dialect.name === 'duckdb';

export function isNamed(
  { catalog: { dialect } }: Binding,
  name: string | undefined,
  other: string | undefined,
): boolean {
  return (
    name !== undefined && other !== undefined && (name === other || dialect.nameKey(name) === dialect.nameKey(other))
  );
}

export function fieldCalled<F extends { name?: string }>(
  binding: Binding,
  fields: readonly F[],
  name: string | undefined,
): F | undefined {
  binding.twins.noteLookUp(fields, name);
  return fields.find((field) => isNamed(binding, field.name, name));
}

export const placeOf = (binding: Binding, at: number | undefined): number | undefined => binding.viewAt ?? at;

export function doubt(binding: Binding, reason: string, at?: number): void {
  binding.doubts.push({ reason, at: placeOf(binding, at) });
}

/** A value of which nothing is known, not even what it is made from. */
export function unknownValue(binding: Binding, reason: string, at?: number): Expression {
  doubt(binding, reason, at);
  return { kind: 'local', path: [], isUnknown: true };
}
