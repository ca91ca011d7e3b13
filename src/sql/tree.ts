import type { TableName } from '../support/table-name.js';
import type { Volatility } from './functions.js';
import type { CallOf, Constant, Form, LimitOf, OrderingOf, SetOperator, SubqueryOf } from './syntax.js';

/** A query whose names have been bound: relational operators over numbered columns. It is plain data. */

/** No two columns that can be seen from one place have the same id. */
export type ColumnId = number;

export interface Call extends CallOf<Expression> {
  isBuiltIn?: boolean;
  isSetReturning?: boolean;
  volatility?: Volatility;
}

export type Subquery = SubqueryOf<Expression, Operator>;

export type Expression =
  | { kind: 'column'; id: ColumnId }
  /** A lambda's parameter, or with `isUnknown` a name that could not be bound. */
  | { kind: 'local'; path: string[]; isUnknown?: boolean }
  | Constant
  | Call
  | Subquery;

export interface Computed<Value = Expression> {
  id: ColumnId;
  value: Value;
}

/** A column that is found by a name. Its type is the warehouse's own, where that is known. */
export interface NamedColumn {
  id: ColumnId;
  name: string;
  type?: string;
}

export interface Scan {
  kind: 'scan';
  /** What is read: SQL that can stand in FROM, or a key that the printer is told how to turn into that. */
  source: string;
  /** Set for a stored table. */
  table?: TableName;
  columns: NamedColumn[];
  at?: number;
}

export interface Values {
  kind: 'values';
  rows: Expression[][];
  columns: ColumnId[];
}

export interface TableFunction {
  kind: 'function';
  name: string;
  form: Form;
  args: Expression[];
  /** Each with the dotted name that finds it beside the call. */
  columns: { id: ColumnId; path: string[] }[];
  volatility?: Volatility;
  at?: number;
}

/** An item that is set-returning gives several rows for one. */
export interface Project {
  kind: 'project';
  input: Operator;
  items: Computed[];
}

export interface Filter {
  kind: 'filter';
  input: Operator;
  conditions: Expression[];
}

/** Every combination of rows of inputs that do not read each other. Of no inputs, it is one row. */
export interface Product {
  kind: 'product';
  inputs: Operator[];
}

/** `right` may read the columns of `left`. */
export interface Join {
  kind: 'join';
  type: 'inner' | 'left' | 'full' | 'semi' | 'anti';
  left: Operator;
  right: Operator;
  conditions: Expression[];
}

/** What an operator was written as, such as `GROUP BY` or `DISTINCT`, and where. */
export interface Written {
  clause: string;
  at?: number;
}

/** Its keys keep their ids. As it is bound, the arguments of its calls are columns or constants. */
export interface Aggregate extends Written {
  kind: 'aggregate';
  input: Operator;
  keys: ColumnId[];
  /** Unset unless it has grouping sets. */
  sets?: ColumnId[][];
  calls: Computed<Call>[];
  /** Its calls are only `count`, exact `sum`, `min`, `max` and `grouping`, and equal keys are the same. */
  isDecomposed?: boolean;
}

/** Adds a column for each call, whose arguments are columns or constants. */
export interface Window extends Written {
  kind: 'window';
  input: Operator;
  calls: Computed<Call>[];
}

/** Its inputs' columns are matched by position. A union is always UNION ALL. */
export interface SetOperation {
  kind: 'set';
  operator: SetOperator;
  isAll: boolean;
  inputs: Operator[];
  columns: ColumnId[];
  at?: number;
}

/** Sorts its input, and with a limit takes some of it. */
export interface Top {
  kind: 'top';
  input: Operator;
  order: OrderingOf<ColumnId>[];
  limit?: LimitOf<Expression>;
  at?: number;
}

/** A CTE or a view. Each place that reads it holds this same object, under a projection to ids of its own. */
export interface Shared {
  kind: 'shared';
  input: Operator;
}

/** A query that is not understood, and is run as it was written. It reads no column of a query around it. */
export interface Opaque {
  kind: 'opaque';
  /** What in it is not understood. */
  reason: string;
  /** The query, with a hole for each input. */
  form: Form;
  /** The tables that it reads, and the names by which it knows their columns. */
  inputs: Operator[];
  inputNames: string[][];
  /** Not all of an input's columns are known, so it can be run only as part of the whole query. */
  isPartlyKnown: boolean;
  /** Found by name if all have one, and else by position. */
  columns: { id: ColumnId; name?: string }[];
  volatility?: Volatility;
  /** As much of it as could be bound, with the same ids for its columns. It serves for lineage, never for rows. */
  sketch?: Operator;
  at?: number;
}

/** Only within a sketch: something that no other operator stands for. */
export interface Unknown {
  kind: 'unknown';
  what: string;
  inputs: Operator[];
  /** Those of `inputs` that it needs whole, by index. */
  wholeInputs: number[];
  /** Each of its columns, as something that has the same origins. They may name each other. */
  items: Computed[];
}

export type Operator =
  | Scan
  | Values
  | TableFunction
  | Project
  | Filter
  | Product
  | Join
  | Aggregate
  | Window
  | SetOperation
  | Top
  | Shared
  | Opaque
  | Unknown;

export const idsOf = (columns: readonly { id: ColumnId }[]): ColumnId[] => columns.map(({ id }) => id);

export function columnsOf(node: Operator): ColumnId[] {
  switch (node.kind) {
    case 'scan':
    case 'function':
    case 'opaque':
      return idsOf(node.columns);
    case 'values':
    case 'set':
      return node.columns;
    case 'project':
    case 'unknown':
      return idsOf(node.items);
    case 'product':
      return node.inputs.flatMap(columnsOf);
    case 'join':
      return node.type === 'semi' || node.type === 'anti'
        ? columnsOf(node.left)
        : [...columnsOf(node.left), ...columnsOf(node.right)];
    case 'aggregate':
      return [...node.keys, ...idsOf(node.calls)];
    case 'window':
      return [...columnsOf(node.input), ...idsOf(node.calls)];
    default:
      return columnsOf(node.input);
  }
}

export function inputsOf(node: Operator): Operator[] {
  if (node.kind === 'join') return [node.left, node.right];
  return 'inputs' in node ? node.inputs : 'input' in node ? [node.input] : [];
}

export function withInputs<Node extends Operator>(node: Node, inputs: Operator[]): Node {
  if (node.kind === 'join') return { ...node, left: inputs[0], right: inputs[1] };
  return 'inputs' in node ? { ...node, inputs } : 'input' in node ? { ...node, input: inputs[0] } : node;
}

/** The operator with each of its own expressions changed. */
export function mapExpressions<Node extends Operator>(node: Node, change: (value: Expression) => Expression): Node {
  const computed = (items: readonly Computed[]): Computed[] =>
    items.map(({ id, value }) => ({ id, value: change(value) }));
  switch (node.kind) {
    case 'values':
      return { ...node, rows: node.rows.map((row) => row.map(change)) };
    case 'function':
      return { ...node, args: node.args.map(change) };
    case 'project':
    case 'unknown':
      return { ...node, items: computed(node.items) };
    case 'filter':
    case 'join':
      return { ...node, conditions: node.conditions.map(change) };
    case 'aggregate':
    case 'window':
      return { ...node, calls: computed(node.calls) };
    case 'top': {
      const { count, offset, mode } = node.limit ?? {};
      return node.limit
        ? { ...node, limit: { count: count && change(count), offset: offset && change(offset), mode } }
        : node;
    }
    default:
      return node;
  }
}

export function expressionsOf(node: Operator): Expression[] {
  const found: Expression[] = [];
  mapExpressions(node, (value) => {
    found.push(value);
    return value;
  });
  return found;
}

/** An expression and all within it, leaving out the queries of subqueries. */
export function termsOf(value: Expression, found: Expression[] = []): Expression[] {
  found.push(value);
  if ('args' in value) for (const argument of value.args) termsOf(argument, found);
  return found;
}

export const subqueriesIn = (values: readonly Expression[]): Subquery[] =>
  values.flatMap((value) => termsOf(value)).filter((term) => term.kind === 'subquery');

/** The operators directly below one: its inputs, and the queries of its subqueries. */
export const childrenOf = (node: Operator): Operator[] => [
  ...inputsOf(node),
  ...subqueriesIn(expressionsOf(node)).map(({ query }) => query),
];

/** The expression with each outermost term replaced for which `replacement` gives something. */
export function replaceTerms(value: Expression, replacement: (term: Expression) => Expression | undefined): Expression {
  const replaced = replacement(value);
  if (replaced || !('args' in value)) return replaced ?? value;
  return { ...value, args: value.args.map((argument) => replaceTerms(argument, replacement)) };
}

/** The operator with the query of each of its subqueries changed. */
export function mapSubqueries<Node extends Operator>(
  node: Node,
  change: (query: Operator, subquery: Subquery) => Operator,
): Node {
  if (subqueriesIn(expressionsOf(node)).length === 0) return node;
  const within = (value: Expression): Expression =>
    replaceTerms(value, (term) =>
      term.kind === 'subquery' ? { ...term, args: term.args.map(within), query: change(term.query, term) } : undefined,
    );
  return mapExpressions(node, within);
}

export const mapChildren = <Node extends Operator>(node: Node, change: (child: Operator) => Operator): Node =>
  mapSubqueries(withInputs(node, inputsOf(node).map(change)), change);

/** Every operator at or below one, each once, after those below it. */
export function operatorsOf(root: Operator): Operator[] {
  const seen = new Set<Operator>();
  const visit = (node: Operator): void => {
    if (seen.has(node)) return;
    childrenOf(node).forEach(visit);
    seen.add(node);
  };
  visit(root);
  return [...seen];
}

/** Rebuilds a tree from its leaves up. What is shared stays shared. */
export function rewrite(root: Operator, change: (node: Operator) => Operator): Operator {
  const done = new Map<Operator, Operator>();
  const visit = (node: Operator): Operator => {
    if (!done.has(node)) done.set(node, change(mapChildren(node, visit)));
    return done.get(node) as Operator;
  };
  return visit(root);
}

/** The columns that expressions read, those that their subqueries read from outside included. */
export function columnsReadBy(values: readonly Expression[]): ColumnId[] {
  const terms = values.flatMap((value) => termsOf(value));
  return [
    ...new Set(
      terms.flatMap((term) =>
        term.kind === 'column' ? term.id : term.kind === 'subquery' ? outerColumnsOf(term.query) : [],
      ),
    ),
  ];
}

const outerColumns = new WeakMap<Operator, ColumnId[]>();

/** The columns that an operator reads from a query around it. With none, it can be run by itself. */
export function outerColumnsOf(node: Operator): ColumnId[] {
  if (node.kind === 'shared' || node.kind === 'opaque') return [];
  if (!outerColumns.has(node)) {
    const read = new Set([...columnsReadBy(expressionsOf(node)), ...inputsOf(node).flatMap(outerColumnsOf)]);
    for (const id of node.kind === 'unknown' ? columnsOf(node) : []) read.delete(id);
    for (const id of inputsOf(node).flatMap(columnsOf)) read.delete(id);
    outerColumns.set(node, [...read]);
  }
  return outerColumns.get(node) as ColumnId[];
}

export const isCorrelated = (node: Operator): boolean => outerColumnsOf(node).length > 0;

/** Whether `reader` reads a column of `other`. */
export function readsFrom(reader: Operator, other: Operator): boolean {
  const outer = outerColumnsOf(reader);
  return outer.length > 0 && columnsOf(other).some((id) => outer.includes(id));
}
