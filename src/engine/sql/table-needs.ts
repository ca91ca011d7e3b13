import { folded } from '../../support/names.js';
import type { Scalar } from '../../support/scope.js';
import type { SyntaxNode } from './parse.js';
import { nodesOf, tableReferences } from './parse.js';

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

const OPERATORS: Record<string, Filter['operator'] | undefined> = {
  COMPARE_EQUAL: '=',
  COMPARE_LESSTHAN: '<',
  COMPARE_LESSTHANOREQUALTO: '<=',
  COMPARE_GREATERTHAN: '>',
  COMPARE_GREATERTHANOREQUALTO: '>=',
  COMPARE_IN: 'in',
};
const KINDS: Record<string, Filter['values'][number]['kind'] | undefined> = {
  INTEGER: 'number',
  NUMERIC: 'number',
  STRING: 'text',
  BOOLEAN: 'boolean',
};

const aliasOf = (table: SyntaxNode): string => folded(table.alias ?? table.table_name ?? '');

export function tableNeed(tree: SyntaxNode, isTable: (path: readonly string[]) => boolean, vars: Vars): TableNeed {
  const tables = tableReferences(tree).flatMap(({ path, node }) => (isTable(path) ? [node] : []));
  const nodes = nodesOf(tree);
  const names = nodes.flatMap((node) => [...(node.column_names ?? []), ...((node.using_columns ?? []) as string[])]);
  const seesAll = nodes.some(
    (node) =>
      ['STAR', 'POSITIONAL_REFERENCE'].includes(node.class ?? '') ||
      ['PIVOT', 'SHOW_REF'].includes(node.type ?? '') ||
      node.ref_type === 'NATURAL' ||
      // A table's name alone stands for its whole row.
      tables.some((table) => aliasOf(table) === folded(node.column_names?.at(-1) ?? '')),
  );
  if (tables.some((table) => table.column_name_alias)) return {};
  const [only, other] = tables;
  const select = only && !other && nodes.find(({ from_table }) => from_table && isJoinedIn(from_table, only));
  const filters = select && !select.sample && !only.sample ? filtersOf(select, only, vars) : [];
  return { columns: seesAll ? undefined : new Set(names.map(folded)), filters };
}

/** Under these joins, a row that fails a condition which no null meets may as well not be there. */
function isJoinedIn(from: SyntaxNode, table: SyntaxNode): boolean {
  const isPlain = /^(REGULAR|CROSS) (INNER|LEFT|RIGHT|FULL|OUTER)$/.test(`${from.ref_type} ${from.join_type}`);
  return (
    from === table ||
    (isPlain &&
      !from.sample &&
      !from.alias &&
      [from.left, from.right].some((side) => isJoinedIn(side as SyntaxNode, table)))
  );
}

function filtersOf(select: SyntaxNode, table: SyntaxNode, vars: Vars): Filter[] {
  const filter = (operator: Filter['operator'] | undefined, operands: unknown[]): Filter[] => {
    const [subject, ...others] = operands as SyntaxNode[];
    const path = (subject?.column_names ?? []).map(folded);
    const isOwn = path.length === 1 ? select.from_table === table : path.length === 2 && path[0] === aliasOf(table);
    const values = others.flatMap((node) => constantOf(node, vars) ?? []);
    return operator && isOwn && values.length === others.length
      ? [{ column: path.at(-1) as string, operator, values }]
      : [];
  };
  const within = (node: SyntaxNode): Filter[] => {
    const children = (node.children ?? [node.left, node.right]) as SyntaxNode[];
    if (node.type === 'CONJUNCTION_AND') return children.flatMap(within);
    if (node.type === 'COMPARE_BETWEEN')
      return [...filter('>=', [node.input, node.lower]), ...filter('<=', [node.input, node.upper])];
    const operator = OPERATORS[node.type ?? ''];
    return operator ? filter(operator, children) : [];
  };
  return select.where_clause ? within(select.where_clause as SyntaxNode) : [];
}

function constantOf(node: SyntaxNode, vars: Vars): Filter['values'][number] | undefined {
  if (node.class === 'CAST' && /^date$/i.test(`${(node.type_expr as SyntaxNode | undefined)?.type_name}`)) {
    const inner = constantOf(node.child as SyntaxNode, vars);
    return inner?.kind === 'text' ? { ...inner, kind: 'date' } : undefined;
  }
  if (node.class === 'PARAMETER') {
    const value = vars[node.identifier ?? ''];
    const kind = typeof value === 'string' ? 'text' : Number.isInteger(value) ? 'number' : undefined;
    return kind && { kind, text: String(value) };
  }
  const { kind = '', text = '' } = (node.class === 'CONSTANT' ? (node.literal ?? {}) : {}) as Record<string, string>;
  return KINDS[kind] && { kind: KINDS[kind], text };
}
