import { folded } from '../support/names.js';

/** A query as it is written, in one shape for both dialects. Each `at` is a byte offset into the query's text. */

/** SQL with holes: a number stands for the argument at that index. */
export type Template = readonly (string | number)[];

/** How something is written, with holes for its arguments: the parser's own node as JSON, until it has been printed. */
export type Form = string | Template;

export type Role = 'argument' | 'filter' | 'order' | 'partition' | 'other';

export interface Constant {
  kind: 'constant';
  /** A parameter's value is its name. */
  type: 'number' | 'text' | 'boolean' | 'null' | 'parameter';
  value: string;
}

/** A function, an operator, or any other construct that computes a value from values. */
export interface CallOf<Argument> {
  kind: 'call';
  /** In lower case: the function, the operator's symbol, or a word such as `and`, `cast`, `case` or `row`. */
  name: string;
  form: Form;
  args: Argument[];
  /** What each of `args` is to it. Unset if all are arguments. */
  roles?: Role[];
  isFunction?: boolean;
  isDistinct?: boolean;
  isWindow?: boolean;
  /** The type of a cast, or the collation of a COLLATE. */
  target?: string;
  /** The types within a cast's type, such as a list's. */
  innerTargets?: string[];
  at?: number;
}

export interface SyntaxCall extends CallOf<Syntax> {
  /** It is written as only an aggregate can be. */
  isAggregate?: boolean;
  /** The names that a lambda binds. */
  parameters?: string[];
  /** For `a.f(b)`, the call `f(a, b)`, which is what it means if `a` is a column rather than a schema. */
  asMethod?: SyntaxCall;
  /** In PostgreSQL's `(a).f`, the names after the dots. Each is a field, or else the call `f(a)`. */
  selected?: string[];
  /** Why its meaning depends on more than its arguments' values. */
  oddity?: string;
}

export interface Name {
  kind: 'name';
  path: string[];
  at: number;
}

export interface Star {
  kind: 'star';
  qualifier?: string;
  excluded: { table?: string; column: string }[];
  replaced: { column: string; value: Syntax }[];
  renamed: { table?: string; column: string; name: string }[];
  /** It is DuckDB's COLUMNS(), which repeats the expression around it. */
  isColumns?: boolean;
  pattern?: Syntax;
}

export interface SubqueryOf<Argument, Body> {
  kind: 'subquery';
  mode: 'scalar' | 'exists' | 'array' | 'any' | 'all';
  /** For `any` and `all`: the comparison, and in `args` the value that is tested. */
  operator?: string;
  args: Argument[];
  query: Body;
  at?: number;
}

export type Syntax =
  Constant | SyntaxCall | Name | Star | SubqueryOf<Syntax, Query> | { kind: 'position'; index: number };

export interface Aliased {
  alias?: string;
  columnAliases: string[];
}

export interface TableReference extends Aliased {
  kind: 'table';
  /** The dotted name as written, such as `['library', 'patron']`. */
  path: string[];
  /** With ONLY, it leaves out the tables that inherit from it. */
  isOnly?: boolean;
  native: object;
  at: number;
}

export interface FunctionSource extends Aliased {
  kind: 'function';
  /** The functions that give its rows. */
  names: string[];
  /** The whole item of FROM, alias included. */
  form: Form;
  args: Syntax[];
  hasOrdinality: boolean;
  /** `columnAliases` lists all of its columns. */
  isComplete?: boolean;
  at: number;
}

export interface JoinSource extends Aliased {
  kind: 'join';
  type: 'inner' | 'left' | 'right' | 'full' | 'semi' | 'anti';
  /** Set if rows are paired by something other than a condition. */
  pairing?: 'ASOF' | 'POSITIONAL' | 'NEAREST';
  left: Source;
  right: Source;
  on?: Syntax;
  using: string[] | 'natural';
}

export interface PivotSource extends Aliased {
  kind: 'pivot';
  source: Source;
  aggregates: Item[];
  groups?: string[];
  /** Each ON: what chooses, and the values that are listed. For UNPIVOT, the column of names and the columns that go. */
  pivots: { choosers: Syntax[]; names: string[]; entries: Item[] }[];
  /** For UNPIVOT, the columns of values. */
  valueNames?: string[];
}

export type Source =
  | TableReference
  | FunctionSource
  | JoinSource
  | PivotSource
  | (Aliased & { kind: 'subquery'; query: Query; isLateral: boolean })
  | { kind: 'sample'; source: Source }
  | (Aliased & { kind: 'unknown'; what: string; args: Syntax[] });

export interface Item {
  value: Syntax;
  alias?: string;
}

export interface OrderingOf<Value> {
  value: Value;
  /** What follows the value, such as `desc nulls last`. */
  direction: string;
}

export interface Select {
  kind: 'select';
  items: Item[];
  from?: Source;
  where?: Syntax;
  /** Each of `sets` holds indexes of `keys`. With `isDistinct`, sets of the same keys count once. */
  groupBy?: { keys: Syntax[]; sets: number[][]; isDistinct?: boolean } | 'all';
  having?: Syntax;
  qualify?: Syntax;
  /** The expressions of DISTINCT ON; none for a plain DISTINCT. */
  distinct?: Syntax[];
  isSampled?: boolean;
}

export type SetOperator = 'union' | 'intersect' | 'except';

export type QueryBody =
  | Select
  | { kind: 'set'; operator: SetOperator; isAll: boolean; isByName?: boolean; branches: Query[] }
  | { kind: 'values'; rows: Syntax[][]; names: string[] }
  | { kind: 'recursion'; name: string; columns: string[]; seed: Query; step: Query };

export interface LimitOf<Value> {
  count?: Value;
  offset?: Value;
  mode?: 'ties' | 'percent';
}

export interface Query {
  ctes: { name: string; columns: string[]; query: Query }[];
  body: QueryBody;
  order: OrderingOf<Syntax>[];
  limit?: LimitOf<Syntax>;
  /** A clause that this tree has no place for. */
  oddity?: string;
  native: object;
  at: number;
}

/** One SELECT and its tree. */
export interface ParsedSql {
  readonly text: string;
  readonly syntax: Query;
}

/** Each expression, source and query that stands directly in one, leaving out its CTEs. */
function partsOf(part: Query | Source | Syntax): (Query | Source | Syntax | undefined)[] {
  if (!('kind' in part))
    return [...bodyParts(part.body), ...part.order.map(syntaxOf), part.limit?.count, part.limit?.offset];
  switch (part.kind) {
    case 'join':
      return [part.left, part.right, part.on];
    case 'sample':
      return [part.source];
    case 'pivot':
      return [
        part.source,
        ...part.aggregates.map(syntaxOf),
        ...part.pivots.flatMap(({ choosers, entries }) => [...choosers, ...entries.map(syntaxOf)]),
      ];
    case 'star':
      return [part.pattern, ...part.replaced.map(syntaxOf)];
    case 'subquery':
      return [...('args' in part ? part.args : []), part.query];
    case 'call':
      return (part.asMethod ?? part).args;
    default:
      return 'args' in part ? part.args : [];
  }
}

const syntaxOf = ({ value }: { value: Syntax }): Syntax => value;

function bodyParts(body: QueryBody): (Query | Source | Syntax | undefined)[] {
  if (body.kind === 'set') return body.branches;
  if (body.kind === 'values') return body.rows.flat();
  if (body.kind === 'recursion') return [body.seed, body.step];
  const { items, from, where, groupBy, having, qualify, distinct = [] } = body;
  const keys = typeof groupBy === 'object' ? groupBy.keys : [];
  return [...items.map(syntaxOf), from, where, ...keys, having, qualify, ...distinct];
}

export type Part = Query | Source | Syntax;

/** Visits every part at any depth, with the names of the CTEs that it can see, in lower case. */
export function walk(root: Part, visit: (part: Part, ctes: ReadonlySet<string>) => void): void {
  const enter = (part: Part, outer: ReadonlySet<string>): void => {
    visit(part, outer);
    let ctes = outer;
    if (!('kind' in part)) {
      // A CTE sees only those before it, so `with a as (from a)` reads the outer `a`.
      for (const { name, query } of part.ctes) {
        enter(query, ctes);
        ctes = new Set(ctes).add(folded(name));
      }
      if (part.body.kind === 'recursion') ctes = new Set(ctes).add(folded(part.body.name));
    }
    for (const child of partsOf(part)) if (child) enter(child, ctes);
  };
  enter(root, new Set());
}

/** Every part of one kind, at any depth. */
export function partsOfKind<Kind extends (Source | Syntax)['kind']>(
  root: Part,
  kind: Kind,
): Extract<Source | Syntax, { kind: Kind }>[] {
  const found: Part[] = [];
  walk(root, (part) => {
    if ('kind' in part && part.kind === kind) found.push(part);
  });
  return found as Extract<Source | Syntax, { kind: Kind }>[];
}

/** The tables that a query reads, leaving out its own CTEs. */
export function tableReferences(query: Query): TableReference[] {
  const found: TableReference[] = [];
  walk(query, (part, ctes) => {
    if ('kind' in part && part.kind === 'table' && !(part.path.length === 1 && ctes.has(folded(part.path.join()))))
      found.push(part);
  });
  return found;
}

/** The fields that a query selects, as in `(t).f`. PostgreSQL takes that for `f(t)`, unless `t` has such a field. */
export const fieldsSelectedBy = (root: Part): string[] =>
  partsOfKind(root, 'call').flatMap(({ selected = [] }) => selected);

/** The names of the functions, operators, types and collations that a query uses. */
export function namesUsedBy(root: Part): string[] {
  const calls = partsOfKind(root, 'call').flatMap(({ name, isFunction, target, innerTargets = [] }) =>
    target ? [target, ...innerTargets] : isFunction || /^\W+$/.test(name) ? [name] : [],
  );
  return [
    ...new Set([...calls, ...fieldsSelectedBy(root), ...partsOfKind(root, 'function').flatMap(({ names }) => names)]),
  ];
}

export function argumentsIn<Argument>({ args, roles }: CallOf<Argument>, role: Role = 'argument'): Argument[] {
  return args.filter((_, index) => (roles?.[index] ?? 'argument') === role);
}

const HOLE = /"?rowsmith_hole_(\d+)"?/;

/** What stands in a native node for the argument at `index`. */
export const holeName = (index: number): string => `rowsmith_hole_${index}`;

/** The template of a node that has been printed with its holes. */
export const templateOf = (printed: string): Template =>
  printed.split(HOLE).map((part, index) => (index % 2 === 0 ? part : Number(part)));
