import { ConfigError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import { defer, type Scalar } from '../../support/scope.js';
import { perEngine } from '../duckdb/instance.js';
import { engine, parameter } from '../duckdb/session.js';
import { replaceInCode } from './lexer.js';
import { literals } from './quote.js';

/** A node of DuckDB's parse tree. Only the fields that Rowsmith reads are named; empty ones are left out. */
export interface SyntaxNode {
  type?: string;
  class?: string;
  alias?: string;
  query_location?: number;
  query_location_length?: number;
  column_names?: string[];
  function_name?: string;
  identifier?: string;
  catalog_name?: string;
  schema_name?: string;
  table_name?: string;
  select_list?: SyntaxNode[];
  from_table?: SyntaxNode;
  cte_map?: { map?: { key: string; value: SyntaxNode }[] };
  [field: string]: unknown;
}

/** One SELECT and its tree, whose locations are byte offsets into `text`. */
export interface ParsedSql {
  readonly text: string;
  readonly tree: SyntaxNode;
}

export class SqlSyntaxError extends ConfigError {
  /** Where in the SQL text the mistake is, in characters. */
  readonly offset: number;

  constructor(message: string, offset = 0, hint?: string) {
    super(message, { hint });
    this.offset = offset;
  }
}

interface Serialized {
  error: boolean;
  error_type?: string;
  error_message?: string;
  position?: string;
  statements?: { node: SyntaxNode }[];
}

const parsedAhead = perEngine(() => new Map<string, string>());

async function serialized(texts: readonly string[]): Promise<string[]> {
  const rows = await engine.rows<{ tree: string }>(`
    select json_serialize_sql(text, skip_null := true, skip_empty := true)::varchar as tree
    from (select unnest([${literals(texts)}]) as text)`);
  return rows.map(({ tree }) => tree);
}

/** Parses many texts in one call, which costs little more than one, for `parseQuery` to find within this scope. */
export async function parseAhead(texts: readonly string[]): Promise<void> {
  if (texts.length < 2) return;
  const trees = await serialized(texts);
  const known = parsedAhead();
  for (const [index, text] of texts.entries()) known.set(text, trees[index] as string);
  defer(() => known.clear());
}

/** A step under `for_each` has the same text parsed for each item. */
let latest: { sql: string; tree: string } | undefined;

/** Parses one SELECT, and refuses anything else. */
export async function parseQuery(sql: string): Promise<ParsedSql> {
  const tree = latest?.sql === sql ? latest.tree : (parsedAhead().get(sql) ?? (await serialized([sql]))[0] ?? '{}');
  latest = { sql, tree };
  const parsed = JSON.parse(tree) as Serialized;
  if (parsed.error_type === 'parser') throw new SqlSyntaxError(`${parsed.error_message}`, Number(parsed.position ?? 0));
  const [statement, ...others] = parsed.statements ?? [];
  const writes =
    statement && nodesOf(statement.node).some((node) => /^(INSERT|UPDATE|DELETE|MERGE|COPY)_/.test(`${node.type}`));
  if (!statement || others.length > 0 || writes) {
    const hint = /\bpivot\b/i.test(sql) ? 'A PIVOT must list its values: ON column IN (...).' : undefined;
    throw new SqlSyntaxError('the SQL must be one SELECT statement', 0, hint);
  }
  // Blanking the semicolon lets the text be nested, and keeps every location.
  return { text: replaceInCode(sql, /;/g, () => ' '), tree: statement.node };
}

/** Parses one expression as `select <expression>`, and refuses whatever would reach outside it. */
export async function parseExpression(sql: string): Promise<ParsedSql & { expression: SyntaxNode }> {
  const prefix = 'select ';
  const parsed = await parseQuery(`${prefix}${sql}\n`).catch((error: unknown) => {
    if (!(error instanceof SqlSyntaxError)) throw error;
    throw new SqlSyntaxError(`not one SQL expression: ${error.message}`, Math.max(0, error.offset - prefix.length));
  });
  const {
    type,
    select_list: [expression, ...others] = [],
    from_table,
    cte_map,
    aggregate_handling,
    ...clauses
  } = parsed.tree;
  const alone = type === 'SELECT_NODE' && from_table?.type === 'EMPTY' && Object.keys(clauses).length === 0;
  if (
    !expression ||
    others.length > 0 ||
    expression.alias ||
    !alone ||
    aggregate_handling !== 'STANDARD_HANDLING' ||
    cte_map?.map
  ) {
    throw new SqlSyntaxError('not one SQL expression');
  }
  return { ...parsed, expression };
}

export function childrenOf(node: SyntaxNode): SyntaxNode[] {
  const children: SyntaxNode[] = [];
  const add = (value: unknown): void => {
    if (Array.isArray(value)) value.forEach(add);
    else if (typeof value === 'object' && value !== null) children.push(value as SyntaxNode);
  };
  for (const field in node) add(node[field]);
  return children;
}

/** A node and everything below it. */
export function nodesOf(node: SyntaxNode): SyntaxNode[] {
  const nodes: SyntaxNode[] = [];
  const visit = (next: SyntaxNode): void => {
    nodes.push(next);
    childrenOf(next).forEach(visit);
  };
  visit(node);
  return nodes;
}

export interface TableReference {
  /** The dotted name as written, such as `['library', 'patron']`. */
  path: string[];
  node: SyntaxNode;
}

export function pathOf(table: SyntaxNode): string[] {
  return [table.catalog_name, table.schema_name, table.table_name].filter((part) => part !== undefined);
}

/** The tables that a query reads, leaving out its own CTEs. */
export function tableReferences(node: SyntaxNode, ctes: ReadonlySet<string> = new Set()): TableReference[] {
  if (node.type === 'BASE_TABLE') {
    const path = pathOf(node);
    return path.length === 1 && ctes.has(folded(path.join())) ? [] : [{ path, node }];
  }
  const visible = new Set(ctes);
  if (typeof node.cte_name === 'string') visible.add(folded(node.cte_name));
  const references: TableReference[] = [];
  // A CTE sees only those before it, so `with a as (from a)` reads the outer `a`.
  for (const { key, value } of node.cte_map?.map ?? []) {
    references.push(...tableReferences(value, visible));
    visible.add(folded(key));
  }
  const rest = childrenOf(node).filter((child) => child !== node.cte_map);
  return [...references, ...rest.flatMap((child) => tableReferences(child, visible))];
}

/** Where a node starts in its text, in characters. */
export function offsetOf({ text }: ParsedSql, node: SyntaxNode): number {
  return Buffer.from(text).toString('utf8', 0, node.query_location).length;
}

export interface Edit {
  /** Byte offsets, as in the tree. */
  start: number;
  end: number;
  text: string;
}

function replacing(node: SyntaxNode, text: string): Edit {
  const start = node.query_location ?? 0;
  return { start, end: start + (node.query_location_length ?? 0), text };
}

/** The text with some spans replaced. A span that the tree holds twice, as in `CASE x WHEN`, is replaced once. */
export function applyEdits({ text }: ParsedSql, edits: readonly Edit[]): string {
  const bytes = Buffer.from(text);
  let edited = '';
  let done = 0;
  for (const edit of edits.toSorted((a, b) => a.start - b.start)) {
    if (edit.start < done) continue;
    edited += bytes.toString('utf8', done, edit.start) + edit.text;
    done = edit.end;
  }
  return edited + bytes.toString('utf8', done);
}

/** Edits that bind each `$name` to its value. */
export function parameterEdits(parsed: ParsedSql, values: Readonly<Record<string, Scalar>>): Edit[] {
  const placeholders = new Map<string, string>();
  return nodesOf(parsed.tree)
    .filter((node) => node.class === 'PARAMETER')
    .map((node) => {
      const name = `${node.identifier}`;
      if (!Object.hasOwn(values, name)) {
        const hint = suggest(name, Object.keys(values)) ?? `Add it under vars, or pass --var ${name}=VALUE.`;
        throw new SqlSyntaxError(`there is no var "${name}"`, offsetOf(parsed, node), hint);
      }
      if (!placeholders.has(name)) placeholders.set(name, parameter(values[name] ?? null));
      return replacing(node, placeholders.get(name) as string);
    });
}

/** The column that a call such as `name.upper()` is made on. The parser takes it for the function's schema. */
export function receiverOf(node: SyntaxNode): string[] {
  const path = node.class === 'FUNCTION' ? (node.qualified_name as { path: string[] }).path.slice(0, -1) : [];
  return path.filter((part) => !['main', 'system'].includes(part));
}
