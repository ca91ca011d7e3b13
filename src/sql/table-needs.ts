import { folded } from '../support/names.js';
import type { Scalar } from '../support/scope.js';
import { conjuncts } from './build.js';
import type { Query, Select, Source, Syntax, TableReference } from './syntax.js';
import { partsOfKind, tableReferences, walk } from './syntax.js';

/** Works out which part of a table a query can see, so that no more is copied. The query still does its own filtering. */

export interface Filter {
  /** In lower case. */
  column: string;
  operator: '=' | '<' | '<=' | '>' | '>=' | 'in';
  values: { kind: 'number' | 'text' | 'date' | 'boolean'; text: string }[];
}

export interface TableNeed {
  /** In lower case; some may be the names of other things. Undefined for all. */
  columns?: ReadonlySet<string>;
  filters?: readonly Filter[];
}

type Vars = Readonly<Record<string, Scalar>>;

const aliasOf = ({ alias, path }: TableReference): string => folded(alias ?? path.at(-1) ?? '');

/** It is asked before any table's columns are known, so it goes by the names that the query holds. */
export function tableNeed(query: Query, isTable: (path: readonly string[]) => boolean, vars: Vars): TableNeed {
  const tables = tableReferences(query).filter(({ path }) => isTable(path));
  if (tables.some(({ columnAliases }) => columnAliases.length > 0)) return {};
  const paths = partsOfKind(query, 'name').map(({ path }) => path.map(folded));
  const usings = partsOfKind(query, 'join').map(({ using }) => using);
  const seesAll =
    (['star', 'position', 'pivot', 'unknown'] as const).some((kind) => partsOfKind(query, kind).length > 0) ||
    usings.includes('natural') ||
    // A table's name alone stands for its whole row.
    tables.some((table) => paths.some((path) => path.at(-1) === aliasOf(table)));

  const [only, other] = tables;
  const filters: Filter[] = [];
  walk(query, (part) => {
    const select = 'body' in part && part.body.kind === 'select' ? part.body : undefined;
    if (only && !other && select?.from && !select.isSampled && isJoinedIn(select.from, only))
      filters.push(...filtersOf(select, only, vars));
  });
  return { columns: seesAll ? undefined : new Set([...paths.flat(), ...usings.flat().map(folded)]), filters };
}

/** Under these joins, a row that fails a condition which no null meets may as well not be there. */
function isJoinedIn(from: Source, table: TableReference): boolean {
  if (from.kind !== 'join') return from === table;
  const isPlain = !from.pairing && !from.alias && from.type !== 'semi' && from.type !== 'anti';
  return isPlain && (isJoinedIn(from.left, table) || isJoinedIn(from.right, table));
}

function filtersOf({ from, where }: Select, table: TableReference, vars: Vars): Filter[] {
  const filter = (operator: string, subject: Syntax | undefined, others: readonly Syntax[]): Filter[] => {
    const path = subject?.kind === 'name' ? subject.path.map(folded) : [];
    const isOwn = path.length === 1 ? from === table : path.length === 2 && path[0] === aliasOf(table);
    const values = others.flatMap((value) => constantOf(value, vars) ?? []);
    const isUsable = /^([<>]=?|=|in)$/.test(operator) && isOwn && values.length === others.length;
    return isUsable ? [{ column: path.at(-1) as string, operator: operator as Filter['operator'], values }] : [];
  };
  return (where ? conjuncts(where) : []).flatMap((condition) => {
    if (condition.kind !== 'call') return [];
    const [subject, ...others] = condition.args;
    if (condition.name !== 'between') return filter(condition.name, subject, others);
    return [...filter('>=', subject, others.slice(0, 1)), ...filter('<=', subject, others.slice(1))];
  });
}

function constantOf(value: Syntax, vars: Vars): Filter['values'][number] | undefined {
  if (value.kind === 'call' && value.name === 'cast' && value.target === 'date' && value.args[0]) {
    const inner = constantOf(value.args[0], vars);
    return inner?.kind === 'text' ? { ...inner, kind: 'date' } : undefined;
  }
  if (value.kind !== 'constant' || value.type === 'null') return undefined;
  if (value.type !== 'parameter') return { kind: value.type, text: value.value };
  const given = vars[value.value];
  const kind = typeof given === 'string' ? 'text' : Number.isInteger(given) ? 'number' : undefined;
  return kind && { kind, text: String(given) };
}
