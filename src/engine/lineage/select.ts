import { folded } from '../../support/names.js';
import type { Column } from '../frame/relation.js';
import { nodesOf, pathOf, type SyntaxNode } from '../sql/parse.js';
import {
  argumentsOf,
  isNamed,
  merged,
  type Names,
  nodesAt,
  type Table,
  type Traced,
  textOf,
  traceExpression,
  UNKNOWN,
} from './expression.js';
import { tracePivot } from './pivot.js';

/** The origins of a SELECT's columns, through its CTEs, joins, stars and set operations. */

/** Undefined if even the list of columns is unknown. */
type Outputs = readonly Traced[] | undefined;

interface Visible {
  columnsOf(path: readonly string[]): readonly Column[] | undefined;
  ctes: ReadonlyMap<string, Outputs>;
  outer?: Names;
}

export function traceQuery(tree: SyntaxNode, columnsOf: Visible['columnsOf']): Outputs {
  return outputsOf(tree, { columnsOf, ctes: new Map() });
}

const renamed = (outputs: Outputs, names: unknown): Outputs =>
  outputs?.map((output, index) => ({ ...output, name: (names as string[] | undefined)?.[index] ?? output.name }));

function outputsOf(node: SyntaxNode, around: Visible): Outputs {
  const ctes = new Map(around.ctes);
  const visible = { ...around, ctes };
  for (const { key, value } of node.cte_map?.map ?? [])
    ctes.set(folded(key), renamed(outputsOf(value.query_node as SyntaxNode, visible), value.aliases));
  if (node.type === 'SELECT_NODE') return selected(node, visible);
  if (node.type === 'RECURSIVE_CTE_NODE') return recursive(node, visible);
  if (node.type !== 'SET_OPERATION_NODE') return undefined;
  const sides = nodesAt(node, 'children').map((child) => outputsOf(child, visible));
  // The right side of EXCEPT only takes rows away.
  return node.setop_type === 'EXCEPT' ? sides[0] : united(sides, node.setop_type === 'UNION_BY_NAME');
}

function united(sides: readonly Outputs[], isByName = false): Outputs {
  if (!sides.every((side) => side !== undefined)) return undefined;
  const [first = []] = sides;
  const joined = (parts: Traced[]): Traced => ({
    ...merged(parts),
    name: parts[0]?.name,
    isCopy: parts.every(({ isCopy }) => isCopy),
  });
  if (!isByName) {
    const areAlike = sides.every((side) => side.length === first.length);
    return areAlike ? first.map((_, index) => joined(sides.map((side) => side[index] as Traced))) : undefined;
  }
  const all = sides.flat();
  if (all.some(({ name }) => name === undefined)) return undefined;
  const names = new Set(all.map(({ name = '' }) => folded(name)));
  return [...names].map((name) => joined(all.filter((output) => isNamed(output.name, name))));
}

/** Each round can carry an origin one column further, so as many rounds as columns find them all. */
function recursive(node: SyntaxNode, visible: Visible): Outputs {
  const start = renamed(outputsOf(node.left as SyntaxNode, visible), node.aliases);
  let outputs = start?.map((output): Traced => ({ name: output.name, origins: output.origins })) as Outputs;
  for (const _ of start ?? []) {
    const ctes = new Map([...visible.ctes, [folded(`${node.cte_name}`), outputs]]);
    outputs = united([outputs, outputsOf(node.right as SyntaxNode, { ...visible, ctes })]);
  }
  return outputs;
}

function trace(node: SyntaxNode, names: Names, visible: Visible): Traced {
  return traceExpression(node, names, (select, outer) => outputsOf(select, { ...visible, outer }));
}

function selected(select: SyntaxNode, visible: Visible): Outputs {
  const from = { ...namesIn(select.from_table ?? { type: 'EMPTY' }, visible), outer: visible.outer };
  const outputs: Traced[] = [];
  for (const item of select.select_list ?? []) {
    if (item.class === 'STAR') {
      const expanded = starred(item, from, visible);
      if (!expanded) return undefined;
      outputs.push(...expanded);
    } else {
      // COLUMNS inside an expression repeats it.
      if (nodesOf(item).some((node) => node.class === 'STAR' && node.columns)) return undefined;
      const traced = trace(item, { ...from, columns: [...from.columns, ...outputs] }, visible);
      outputs.push({ ...traced, name: item.alias ?? item.column_names?.at(-1) });
    }
  }
  return outputs;
}

function starred(star: SyntaxNode, from: Names, visible: Visible): Outputs {
  const qualifier = star.relation_name as string | undefined;
  const tables = from.tables.filter(({ alias }) => qualifier === undefined || isNamed(alias, qualifier));
  const pattern = textOf(star.expr as SyntaxNode | undefined);
  const isPlainPattern = pattern !== undefined && /^[\w.*+^$|]+$/.test(pattern) && !/^[*+]|[*+|^$][*+]/.test(pattern);
  if (tables.length === 0 || tables.some(({ rest }) => rest) || (star.expr && !isPlainPattern) || star.alias)
    return undefined;

  type Qualified = { table?: string; column: string };
  const isMeant = (column: Traced, { table, column: name }: Qualified): boolean =>
    isNamed(column.name, name) &&
    (!table || from.tables.some(({ alias, columns }) => isNamed(alias, table) && columns.includes(column)));
  const excluded = [
    ...((star.exclude_list ?? []) as string[]).map((column) => ({ column })),
    ...((star.qualified_exclude_list ?? []) as Qualified[]),
  ];
  const replacements = (star.replace_list ?? []) as { key: string; value: SyntaxNode }[];
  const renames = (star.rename_list ?? []) as { key: Qualified; value: string }[];
  return (qualifier === undefined ? from.columns : tables.flatMap(({ columns }) => columns))
    .filter((column) => !excluded.some((name) => isMeant(column, name)))
    .filter(({ name = '' }) => !isPlainPattern || new RegExp(pattern).test(name))
    .map((column) => {
      const replacement = replacements.find(({ key }) => isNamed(key, column.name));
      const name = renames.find(({ key }) => isMeant(column, key))?.value ?? column.name;
      return { ...(replacement ? trace(replacement.value, from, visible) : column), name };
    });
}

function namesIn(node: SyntaxNode, visible: Visible): Names {
  if (node.type === 'EMPTY') return { tables: [], columns: [] };
  if (node.type === 'JOIN' && !node.alias) return joined(node, visible);
  const table = tableOf(node, visible);
  return { tables: [table], columns: table.columns };
}

function joined(join: SyntaxNode, visible: Visible): Names {
  const left = namesIn(join.left as SyntaxNode, visible);
  if (join.join_type === 'SEMI' || join.join_type === 'ANTI') return left;
  const right = namesIn(join.right as SyntaxNode, { ...visible, outer: { ...left, outer: visible.outer } });
  const isShared = (name: string | undefined): boolean =>
    join.ref_type === 'NATURAL'
      ? left.columns.some((column) => isNamed(column.name, name))
      : ((join.using_columns ?? []) as string[]).some((used) => isNamed(used, name));
  const shared = right.columns.filter(({ name }) => isShared(name));
  const leftColumns = left.columns.map((column) => {
    if (!isShared(column.name) || (join.join_type !== 'RIGHT' && join.join_type !== 'FULL')) return column;
    const partner = shared.find(({ name }) => isNamed(name, column.name));
    if (!partner) return join.ref_type === 'NATURAL' ? column : { ...UNKNOWN, name: column.name };
    return join.join_type === 'RIGHT' ? partner : { ...merged([column, partner]), name: column.name };
  });
  return {
    tables: [...left.tables, ...right.tables],
    columns: [...leftColumns, ...right.columns.filter((column) => !shared.includes(column))],
  };
}

function tableOf(node: SyntaxNode, visible: Visible): Table {
  const alias = node.alias ?? node.table_name;
  const names = node.column_name_alias as string[] | undefined;
  const outer = visible.outer ?? { tables: [], columns: [] };
  const closed = (outputs: Outputs): Table =>
    outputs ? { alias, columns: renamed(outputs, names) ?? [] } : { alias, columns: [], rest: UNKNOWN };
  if (node.type === 'SUBQUERY') return closed(outputsOf((node.subquery as { node: SyntaxNode }).node, visible));
  if (node.type === 'EXPRESSION_LIST') {
    const rows = (node.values as SyntaxNode[][]).map((row) => row.map((cell) => trace(cell, outer, visible)));
    return closed(united(rows)?.map((column, index) => ({ ...column, name: `col${index}` })));
  }
  if (node.type === 'TABLE_FUNCTION') {
    const call = node.function as SyntaxNode;
    const isMadeOfArguments =
      /^(unnest|range|generate_series|(rowsmith_)?jsonb?_\w+|regexp_split_to_table|string_to_table)$/i.test(
        `${call.function_name}`,
      );
    const rest = isMadeOfArguments ? merged(argumentsOf(call).map((item) => trace(item, outer, visible))) : UNKNOWN;
    const columns = (names ?? []).map((name) => ({ ...rest, name }));
    const isOneColumn = /^(unnest|range|generate_series)$/i.test(`${call.function_name}`) && columns.length > 0;
    return { alias, columns, rest: isOneColumn ? undefined : rest };
  }
  if (node.type === 'PIVOT') {
    const from = namesIn(node.source as SyntaxNode, visible);
    if (from.tables.some(({ rest }) => rest)) return closed(undefined);
    return closed(
      tracePivot(node, {
        columns: from.columns,
        trace: (expression) => trace(expression, from, visible),
        expand: (star) => starred(star, from, visible),
      }),
    );
  }
  if (node.type !== 'BASE_TABLE') return closed(undefined);
  const path = pathOf(node);
  const cte = folded(path.join('.'));
  if (path.length === 1 && visible.ctes.has(cte)) return closed(visible.ctes.get(cte));
  return closed(
    visible.columnsOf(path)?.map(({ name, origins, fields }) => ({
      name,
      origins,
      fields,
      isCopy: origins?.length === 1 && origins[0]?.column === name,
    })),
  );
}
