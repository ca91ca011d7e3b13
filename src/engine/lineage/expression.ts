import { folded } from '../../support/names.js';
import { type Column, mergeOrigins, type Origin } from '../frame/relation.js';
import { childrenOf, receiverOf, type SyntaxNode } from '../sql/parse.js';

/** Which columns an expression's value is made from. Whatever is not understood is unknown. */

export interface Traced {
  name?: string;
  origins: readonly Origin[] | undefined;
  /** The value is its origin unchanged, so a path into it is a path into the origin. */
  isCopy?: boolean;
  fields?: Column['fields'];
}

/** One item of FROM. */
export interface Table {
  alias?: string;
  columns: readonly Traced[];
  /** Set if the table may have unlisted columns too. This is their lineage. */
  rest?: Traced;
}

/** The tables and columns that are in scope at some point in a query. */
export interface Names {
  tables: readonly Table[];
  /** What an unqualified name or `*` sees: a column in USING is there once. */
  columns: readonly Traced[];
  outer?: Names;
}

export type Subquery = (node: SyntaxNode, outer: Names) => readonly Traced[] | undefined;

export const UNKNOWN: Traced = { origins: undefined };

export const isNamed = (name: string | undefined, other: string | undefined): boolean =>
  name !== undefined && other !== undefined && folded(name) === folded(other);

export const merged = (parts: readonly Traced[]): Traced => ({ origins: mergeOrigins(parts) });

export const nodesAt = (node: SyntaxNode, field: string): SyntaxNode[] => (node[field] ?? []) as SyntaxNode[];

export function argumentsOf(call: SyntaxNode): SyntaxNode[] {
  return nodesAt(call, 'arguments').map((argument) => argument.expression as SyntaxNode);
}

export function textOf(node: SyntaxNode | undefined): string | undefined {
  return node?.class === 'CONSTANT' ? (node.literal as { text?: string } | undefined)?.text : undefined;
}

/** The part of a struct or JSON value at a path. */
function inside(value: Traced, path: readonly string[]): Traced {
  if (path.length === 0) return value;
  const fields = value.fields?.filter((field) => path.every((part, index) => isNamed(part, field.path[index])));
  if (fields?.length) return merged(fields);
  if (!value.isCopy) return { origins: value.origins };
  return { isCopy: true, origins: value.origins?.map((at) => ({ ...at, path: [...(at.path ?? []), ...path] })) };
}

function reference(path: readonly string[], names: Names | undefined): Traced {
  if (!names) return UNKNOWN;
  // The table may be written with its schema.
  for (const at of [0, 1]) {
    const table = names.tables.find(({ alias }) => isNamed(alias, path[at]));
    const column = table?.columns.find(({ name }) => isNamed(name, path[at + 1]));
    if (column) return inside(column, path.slice(at + 2));
    if (table?.rest && path.length > at + 1) return table.rest;
  }
  const column = names.columns.find(({ name }) => isNamed(name, path[0]));
  if (column) return inside(column, path.slice(1));
  const row = names.tables.find(({ alias }) => isNamed(alias, path[0]));
  if (row) return path.length === 1 ? merged([...row.columns, ...(row.rest ? [row.rest] : [])]) : UNKNOWN;
  const outer = reference(path, names.outer);
  const [open, other] = names.tables.flatMap(({ rest }) => rest ?? []);
  // The lineage is unknown if the column could come from a table with unlisted columns and from another.
  return !open ? outer : other || outer !== UNKNOWN ? UNKNOWN : open;
}

const ACCESSOR = /^(->>?|jsonb?_(extract|value)(_string|_path|_path_text)?|struct_extract)$/i;

/** For `a.b`, `a['b']`, `a->'b'->>'c'` and their like: the value, and then each key. */
function operandsOf(node: SyntaxNode): SyntaxNode[] {
  const operands =
    node.syntax_type === 'SINGLE_ARROW'
      ? ([node.lhs, node.expr] as SyntaxNode[])
      : node.type === 'STRUCT_EXTRACT' || node.type === 'ARRAY_EXTRACT'
        ? nodesAt(node, 'children')
        : ACCESSOR.test(node.function_name ?? '')
          ? argumentsOf(node)
          : undefined;
  return operands?.flatMap(operandsOf) ?? [node];
}

function keysOf(text: string): string[] {
  if (text.startsWith('/')) return text.slice(1).split('/');
  if (!/^\$([.[]|$)/.test(text)) return [text];
  return [...text.slice(1).matchAll(/"([^"]*)"|[^.[\]]+/g)].map(([bare, quoted]) => quoted ?? bare);
}

export function traceExpression(node: SyntaxNode, names: Names, subquery: Subquery): Traced {
  const trace = (child: SyntaxNode): Traced => traceExpression(child, names, subquery);
  const [value, ...keys] = operandsOf(node);
  if (value && keys.length > 0) {
    const texts = keys.map(textOf);
    if (texts.every((text) => text !== undefined)) return inside(trace(value), texts.flatMap(keysOf));
    return merged([value, ...keys].map(trace));
  }
  switch (node.class) {
    case 'COLUMN_REF':
      return reference(node.column_names ?? [], names);
    case 'STAR':
    case 'POSITIONAL_REFERENCE':
      return UNKNOWN;
    case 'CAST': {
      const child = trace(node.child as SyntaxNode);
      return { origins: child.origins, isCopy: child.isCopy };
    }
    case 'LAMBDA': {
      const lhs = node.lhs as SyntaxNode;
      const parameters = lhs.column_names ? [lhs] : [...argumentsOf(lhs), ...nodesAt(lhs, 'children')];
      const columns = parameters.map((parameter) => ({ name: parameter.column_names?.[0], origins: [] }));
      return merged([traceExpression(node.expr as SyntaxNode, { tables: [], columns, outer: names }, subquery)]);
    }
    case 'SUBQUERY': {
      const select = (node.subquery as { node: SyntaxNode }).node;
      // EXISTS has no value but its condition.
      const asked = node.subquery_type === 'EXISTS' && select.where_clause ? [select.where_clause as SyntaxNode] : [];
      const outputs = subquery(asked.length > 0 ? { ...select, select_list: asked } : select, names) ?? [UNKNOWN];
      return merged([...outputs, ...(node.child ? [trace(node.child as SyntaxNode)] : [])]);
    }
    default: {
      const receiver = receiverOf(node);
      return merged([...(receiver.length > 0 ? [reference(receiver, names)] : []), ...childrenOf(node).map(trace)]);
    }
  }
}
